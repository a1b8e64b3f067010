CREATE SCHEMA IF NOT EXISTS redwatch;

CREATE TABLE redwatch.version (version integer NOT NULL);
INSERT INTO redwatch.version VALUES (0);

-- One line of the ledger's text form. A client gives only the text.
CREATE TABLE redwatch.ledger (
    line bigint PRIMARY KEY,
    text text NOT NULL CHECK (strpos(text, E'\n') = 0),
    written_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    written_by name NOT NULL DEFAULT session_user
);

-- Writers take turns until they commit, so lines have no gaps and appear in their order.
CREATE FUNCTION redwatch.lock_ledger() RETURNS void LANGUAGE sql
    RETURN pg_advisory_xact_lock(hashtext('redwatch ledger'), 0);

CREATE FUNCTION redwatch.number_line() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM redwatch.lock_ledger(), pg_notify('redwatch_ledger', '');
    NEW.line := coalesce((SELECT line FROM redwatch.ledger ORDER BY line DESC LIMIT 1), 0) + 1;
    RETURN NEW;
END $$;
CREATE TRIGGER number_line BEFORE INSERT ON redwatch.ledger
    FOR EACH ROW EXECUTE FUNCTION redwatch.number_line();

-- No role is granted these, and this also stops a slip by the owner.
CREATE FUNCTION redwatch.refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'the ledger is append-only';
END $$;
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON redwatch.ledger
    EXECUTE FUNCTION redwatch.refuse_change();

-- These three hold one row each.
CREATE TABLE redwatch.leader (
    epoch integer NOT NULL,
    name text NOT NULL,
    since timestamptz NOT NULL,
    -- When it was last heard from, and how long it may be silent. Null once it has stepped down.
    heard_at timestamptz,
    patience interval NOT NULL,
    pulse bytea
);
INSERT INTO redwatch.leader VALUES (0, '', now(), NULL, '0', NULL);
CREATE TABLE redwatch.state (document bytea);
INSERT INTO redwatch.state VALUES (NULL);
CREATE TABLE redwatch.latest (edition bigint NOT NULL, picture bytea);
INSERT INTO redwatch.latest VALUES (0, NULL);

-- What each standby says of the fixers on its host.
CREATE TABLE redwatch.reports (host text PRIMARY KEY, report bytea NOT NULL);

-- `at` is in microseconds since 1970.
CREATE TABLE redwatch.history (
    series text,
    at bigint,
    recap bytea NOT NULL,
    picture bytea NOT NULL,
    PRIMARY KEY (series, at)
);
