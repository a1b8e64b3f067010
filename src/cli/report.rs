//! `redwatch report`

use std::io::{self, Write};
use std::sync::Arc;

use chrono::TimeDelta;

use super::Failure;
use super::desk::parse_length;
use super::source::{SourceArgs, settings, setup_failure};
use super::status::fail_on_errors;
use crate::engine::Time;
use crate::picture::Problem;
use crate::report::Report;
use crate::session::{Session, Watcher};
use crate::snapshot::{Origin, Snapshot};

/// Of a longer history it reads this many ticks, evenly spread.
const MOST_TICKS: usize = 250;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
    /// How far back to go
    #[arg(long, value_name = "DURATION", default_value = "8h", value_parser = parse_length)]
    since: TimeDelta,
}

pub fn run(args: &Args) -> Result<(), Failure> {
    let (home, config) = settings()?;
    let session = Arc::new(args.source.session(args.source.source(), config, home)?);
    let mut present = Watcher::look(session.clone()).map_err(setup_failure)?;
    let since = present.standing.at.checked_sub_signed(args.since).unwrap_or(Time::UNIX_EPOCH);
    let mut report = Report::new(since);
    if let Err(why) = read_history(&session, &present, since, &mut report) {
        present.problems.insert(0, Problem::error(why));
    }
    report.observe(&present);
    let mut text = String::new();
    report.write(&mut text, &present)?;
    io::stdout().write_all(text.as_bytes())?;
    fail_on_errors(&present)
}

fn read_history(
    session: &Session,
    present: &Snapshot,
    since: Time,
    report: &mut Report,
) -> Result<(), String> {
    for (origin, at) in session.ticks_since(since, MOST_TICKS)? {
        // The controller's history may be of other repos than those asked about.
        let only =
            Some(present.repos.iter().cloned().collect()).filter(|_| origin == Origin::Controller);
        session.recall(&origin, only, at)?.inspect(|past| report.observe(past));
    }
    Ok(())
}
