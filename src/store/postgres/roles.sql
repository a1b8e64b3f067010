DO $$
DECLARE
    role text;
BEGIN
    FOREACH role IN ARRAY ARRAY['redwatch_viewer', 'redwatch_operator', 'redwatch_controller'] LOOP
        IF to_regrole(role) IS NULL THEN
            EXECUTE format('CREATE ROLE %I NOLOGIN', role);
        END IF;
    END LOOP;
END $$;

GRANT USAGE ON SCHEMA redwatch TO redwatch_viewer, redwatch_operator, redwatch_controller;
GRANT SELECT ON redwatch.version, redwatch.ledger, redwatch.leader, redwatch.latest, redwatch.history
    TO redwatch_viewer, redwatch_operator, redwatch_controller;
GRANT INSERT (text) ON redwatch.ledger TO redwatch_operator, redwatch_controller;
GRANT SELECT, UPDATE ON redwatch.leader, redwatch.state, redwatch.latest TO redwatch_controller;
GRANT SELECT, INSERT, UPDATE, DELETE ON redwatch.reports, redwatch.history TO redwatch_controller;
