//! The slow things: each runs apart from the controller, and comes back as a report.

use std::io::{self, Read, Seek};
use std::os::unix::process::CommandExt;
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::Value;

use super::Parts;
use super::outbox::Task;
use crate::engine::{LeaseId, PrKey};
use crate::fixers::Argv;
use crate::fleet::{ForgeError, WriteOutcome};
use crate::ledger::{Command, Lane};
use crate::store::StoreError;

/// How long the escalation command, or the rebuild command, may take.
const COMMAND_LIMIT: Duration = Duration::from_secs(120);

/// A call that may take long. One that is lost is handed out again by the next controller.
pub struct Errand(Box<dyn FnOnce() -> Outcome + Send>);

/// For [`Controller::receive`](super::Controller::receive).
pub struct Report(pub(super) Outcome);

pub(super) enum Outcome {
    Read(LeaseId, Result<(), ForgeError>),
    /// With the first line that its command printed.
    Performed(Box<Task>, WriteOutcome, String),
    Published(Result<(), StoreError>),
}

impl Errand {
    pub fn run(self) -> Report {
        Report((self.0)())
    }

    pub(super) fn new(call: impl FnOnce() -> Outcome + Send + 'static) -> Self {
        Self(Box::new(call))
    }

    /// The fresh read after which the end of a run may be told to the engine.
    pub(super) fn read(parts: &Parts, lease: LeaseId, prs: Vec<PrKey>) -> Self {
        let forge = parts.forge.clone();
        Self::new(move || Outcome::Read(lease, forge.read_now(&prs).map(drop)))
    }

    pub(super) fn perform(parts: &Parts, task: Task) -> Self {
        let (forge, ledger) = (parts.forge.clone(), parts.ledger.clone());
        let settings = parts.settings.clone();
        Self::new(move || {
            let mut printed = String::new();
            let mut call = |command: Option<Argv>, setting, input, failed: fn(_) -> _| {
                let Some(command) = command else {
                    return WriteOutcome::Dropped(format!("`controller.{setting}` is not set"));
                };
                match run_command(&command, input) {
                    Ok(line) => printed = line,
                    Err(error) => return failed(format!("{}: {error}", command.program())),
                }
                WriteOutcome::Done
            };
            let outcome = match &task {
                Task::Write { write, .. } => forge.write(write),
                Task::Escalate { dedupe_key, text, .. } => {
                    let row =
                        Command::Escalate { dedupe_key: dedupe_key.clone(), text: text.clone() };
                    let written = ledger.write(&Lane::controller(), &row);
                    written.map_or_else(
                        |e| WriteOutcome::TryLater(e.to_string()),
                        |_| WriteOutcome::Done,
                    )
                }
                Task::Page { input, .. } => {
                    call(settings.on_escalation, "on_escalation", input, WriteOutcome::TryLater)
                }
                // The engine has its own retries for a producer that fails.
                Task::Rebuild { input, .. } => {
                    call(settings.rebuild_command, "rebuild_command", input, WriteOutcome::Dropped)
                }
            };
            Outcome::Performed(Box::new(task), outcome, printed)
        })
    }
}

/// Returns the first line that the command printed. Files stand in for pipes, which could fill.
fn run_command(command: &Argv, input: &Value) -> io::Result<String> {
    let [mut stdin, stdout, stderr] =
        [tempfile::tempfile()?, tempfile::tempfile()?, tempfile::tempfile()?];
    io::Write::write_all(&mut stdin, format!("{input}\n").as_bytes())?;
    stdin.rewind()?;
    let mut command = command.command();
    command.stdin(stdin).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    let (mut child, start) = (command.process_group(0).spawn()?, Instant::now());
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break status;
        } else if start.elapsed() > COMMAND_LIMIT {
            kill_process_group(Pid::from_child(&child), Signal::KILL)?;
            child.wait()?;
            return Err(io::Error::other(format!("no answer in {}s", COMMAND_LIMIT.as_secs())));
        }
        thread::sleep(Duration::from_millis(20));
    };
    let first_line = |mut file: std::fs::File| -> io::Result<String> {
        let mut bytes = Vec::new();
        file.rewind()?;
        file.take(300).read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).lines().next().unwrap_or_default().trim().into())
    };
    match status.success() {
        true => first_line(stdout),
        false => Err(io::Error::other(format!("{status} {}", first_line(stderr)?).trim_end())),
    }
}
