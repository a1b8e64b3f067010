//! `redwatch status`: one fresh look, for people or scripts.

use std::io::{self, BufWriter, Write};
use std::sync::Arc;

use color_eyre::eyre::eyre;
use itertools::Itertools;
use serde::Serialize;

use super::Failure;
use super::source::{SourceArgs, settings, setup_failure};
use crate::engine::{Decision, Facts, Time};
use crate::fleet::Polling;
use crate::ledger::Order;
use crate::picture::{Insight, Problem, Severity};
use crate::session::Watcher;
use crate::snapshot::{Cluster, EscalationState, Incident, Snapshot, Tone};
use crate::text::{count, harmless, span};

/// How many lines of a list the text has. The JSON has all.
const LISTED: usize = 15;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<(), Failure> {
    let (home, config) = settings()?;
    let session = args.source.session(args.source.source(), config, home)?;
    let snapshot = Watcher::look(Arc::new(session)).map_err(setup_failure)?;
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    if args.json {
        serde_json::to_writer(&mut out, &Json::of(&snapshot)).map_err(io::Error::from)?;
        writeln!(out)?;
    } else {
        text(&snapshot).iter().try_for_each(|line| writeln!(out, "{}", harmless(line)))?;
    }
    out.flush()?;
    fail_on_errors(&snapshot)
}

/// What could be read has been printed; the exit status tells that it was not everything.
pub fn fail_on_errors(snapshot: &Snapshot) -> Result<(), Failure> {
    let errors = snapshot.problems.iter().filter(|problem| problem.severity == Severity::Error);
    if snapshot.has_errors() {
        Err(eyre!(errors.take(LISTED).join("\nredwatch: ")).into())
    } else {
        Ok(())
    }
}

#[derive(Serialize)]
struct Json<'a> {
    read_at: Option<Time>,
    facts: &'a Facts,
    decision: &'a Decision,
    incidents: Vec<&'a Incident>,
    clusters: Vec<ClusterJson<'a>>,
    unread_checks: Vec<&'a Cluster>,
    holds: Vec<OrderJson<'a>>,
    claims: Vec<OrderJson<'a>>,
    problems: &'a [Problem],
    polling: &'a Polling,
}

#[derive(Serialize)]
struct ClusterJson<'a> {
    #[serde(flatten)]
    cluster: &'a Cluster,
    #[serde(flatten)]
    insight: Option<&'a Insight>,
}

#[derive(Serialize)]
struct OrderJson<'a> {
    #[serde(flatten)]
    order: &'a Order,
    enforced: bool,
    enforcement: String,
}

impl<'a> Json<'a> {
    fn of(snapshot: &'a Snapshot) -> Self {
        let order = |order| {
            let enforcement = snapshot.enforcement(order, snapshot.standing.at);
            OrderJson {
                order,
                enforced: enforcement.is_enforced(),
                enforcement: enforcement.to_string(),
            }
        };
        let (clusters, unread_checks): (Vec<_>, _) =
            snapshot.clusters.values().partition(|it| it.key().is_some());
        let with_insight = |cluster: &'a Cluster| ClusterJson {
            cluster,
            insight: cluster.key().and_then(|key| snapshot.insight(&key)),
        };
        Self {
            read_at: snapshot.picture().read_at,
            facts: &snapshot.facts,
            decision: &snapshot.decision,
            incidents: snapshot.incidents.values().collect(),
            clusters: clusters.into_iter().map(with_insight).collect(),
            unread_checks,
            holds: snapshot.standing.holds.iter().map(order).collect(),
            claims: snapshot.standing.claims.iter().map(order).collect(),
            problems: &snapshot.problems,
            polling: &snapshot.picture().polling,
        }
    }
}

fn text(snapshot: &Snapshot) -> Vec<String> {
    let (now, picture) = (snapshot.standing.at, snapshot.picture());
    let muted: u32 = picture.context.prs.values().map(|pr| pr.checks.muted).sum();
    let header = [
        Some(snapshot.scope()).filter(|scope| !scope.is_empty()),
        Some(format!(
            "{} red of {}",
            snapshot.red_count,
            count(snapshot.open_prs.len(), "open PR")
        )),
        (muted > 0).then(|| count(muted as usize, "muted check")),
        Some(snapshot.freshness(now).1),
        snapshot.controller(now).map(|(_, text)| text),
        picture.polling.budget.map(|budget| format!("API {}/{}", budget.remaining, budget.limit)),
    ];
    let mut lines = vec![header.into_iter().flatten().join(" · ")];
    let mut list = |title: &str, items: Vec<Vec<String>>| {
        if !items.is_empty() {
            let more = (items.len() > LISTED)
                .then(|| format!("  and {} more, which --json lists", items.len() - LISTED));
            lines.extend([String::new(), format!("{title} ({})", items.len())]);
            lines.extend(items.into_iter().take(LISTED).flatten().chain(more));
        }
    };
    let item = |tone: Tone, text: String| vec![format!("{} {text}", tone.symbol())];

    let orders = snapshot.orders().map(|order| {
        let left =
            order.until.map(|until| format!(", {} left", span(until - now))).unwrap_or_default();
        let (name, enforcement) = (snapshot.order_name(order), snapshot.enforcement(order, now));
        let reason =
            if order.reason.is_empty() { String::new() } else { format!(": {}", order.reason) };
        [
            item(Tone::Held, format!("{name} by {}{left}{reason}", order.lane)),
            vec![format!("    {enforcement}; id {}", order.id)],
        ]
        .concat()
    });
    list("In force", orders.collect());
    list(
        "Causes",
        snapshot.incidents.values().map(|incident| incident_text(snapshot, incident)).collect(),
    );
    let clusters = |read: bool| {
        let others = snapshot
            .clusters
            .values()
            .filter(move |it| it.cause.is_none() && it.key().is_some() == read);
        others.map(move |it| {
            let (size, repo) = (count(it.members.len(), "PR"), snapshot.short(&it.id.repo));
            let what = if read {
                format!("{}: {} ({})", it.id.check, it.headline, it.standing)
            } else {
                it.headline.clone()
            };
            item(it.tone(), format!("{size} in {repo}, {what}"))
        })
    };
    list("Other clusters", clusters(true).collect());
    list("Red checks that give nothing to go by", clusters(false).collect());
    let timers = snapshot.timers_at(now);
    let runs = snapshot.runs.iter().map(|run| {
        let status = run.status(snapshot, timers);
        item(
            status.tone,
            format!(
                "{} {} {}: {}",
                run.lease.lease_id,
                snapshot.name(&run.lease.subject),
                status.word,
                status.next
            ),
        )
    });
    list("Leases", runs.collect());
    let parks = snapshot.parks.values().map(|park| {
        let end = park.window.map_or("until its next push".into(), |(_, until)| {
            format!("{} left", span(until - timers))
        });
        item(Tone::Warn, format!("{}, {end}", snapshot.name(&park.subject)))
    });
    list("Parks", parks.collect());
    let escalations = snapshot.escalations.values().map(|escalation| {
        let (tone, state) = match &escalation.state {
            EscalationState::Open(Some(id)) => (Tone::Bad, format!("unseen; id {id}")),
            EscalationState::Open(None) => (Tone::Bad, "unseen".into()),
            EscalationState::Seen(ack) => (Tone::Good, format!("seen by {}", ack.lane)),
            EscalationState::Predicted => (Tone::Quiet, "predicted".into()),
        };
        let subject =
            escalation.subject.as_ref().map(|it| snapshot.name(it) + ": ").unwrap_or_default();
        item(tone, format!("{subject}{} ({state})", escalation.text))
    });
    list("Escalations", escalations.collect());
    let warnings = snapshot.problems.iter().filter(|problem| problem.severity == Severity::Warning);
    list("Warnings", warnings.map(|problem| item(Tone::Warn, problem.to_string())).collect());
    if snapshot.incidents.is_empty() {
        lines.insert(1, snapshot.without_causes(now).1);
    }
    lines
}

fn incident_text(snapshot: &Snapshot, incident: &Incident) -> Vec<String> {
    let now = snapshot.standing.at;
    let title = format!("{} {}", incident.status(snapshot, now).tone.symbol(), incident.headline);
    let notes = snapshot
        .explain_incident(incident, now)
        .into_iter()
        .map(|note| format!("    {:7}{}", note.label, note.text));
    let more = if incident.members.len() > 2 * LISTED { " …" } else { "" };
    let members = incident.members.iter().take(2 * LISTED).map(|pr| snapshot.name(pr)).join(" ");
    [title].into_iter().chain(notes).chain([format!("    {:7}{members}{more}", "PRs")]).collect()
}
