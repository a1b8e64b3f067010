//! Facts that GitHub cannot know, from a program of the user's.

use std::fs::File;
use std::io::{self, Seek};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use compact_str::CompactString;
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use rustix::process::{Pid, Signal, kill_process_group};
use serde::Deserialize;

use super::Settings;
use crate::engine::{
    BlockerRef, Companion, Facts, Pr, PrKey, RebuildAck, RebuildKey, Repo, RepoScope, Suspension,
    Time,
};
use crate::picture::{Picture, Problem};
use crate::text::{harmless, read_limited};

const MOST_OUTPUT: u64 = 64 << 20;

/// What the program may say. It adds to the facts, and cannot turn a check green.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Answer {
    prs: Vec<PrAnswer>,
    companions: Vec<Companion>,
    rebuild_acks: Vec<RebuildAck>,
    producer_failures: Vec<RebuildKey>,
    producer_release: CompactString,
    drain_requested: Vec<Repo>,
    fixer_hold: Vec<RepoScope>,
    floor_breached_repos: Vec<Repo>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct PrAnswer {
    pr: PrKey,
    #[serde(default)]
    suspensions: Vec<Suspension>,
    gate_since: Option<Time>,
    #[serde(default)]
    runtime: bool,
    #[serde(default)]
    process_fix: bool,
    #[serde(default)]
    parents: Vec<PrKey>,
    #[serde(default)]
    open_parents: Vec<PrKey>,
    #[serde(default)]
    blocker_refs: Vec<BlockerRef>,
}

#[derive(Debug, Default)]
pub(super) struct FactsCommand {
    asked_at: Option<Time>,
    /// The last one that could be read.
    answer: Answer,
    failure: Option<String>,
}

impl FactsCommand {
    pub fn add_to(&mut self, picture: &mut Picture, settings: &Settings) {
        let Some((program, arguments)) = settings.facts_command.split_first() else { return };
        let now = picture.facts.observed_at;
        let is_fresh =
            |at: Time| (now - at).to_std().is_ok_and(|age| age < settings.facts_interval);
        if !self.asked_at.is_some_and(is_fresh) {
            self.asked_at = Some(now);
            let answer = ask(program, arguments, settings.facts_timeout);
            self.failure = answer.map(|answer| self.answer = answer).err().map(|error| {
                format!(
                    "the facts command `{program}` failed: {error}; nothing is acted on until it \
                     works, so run it by hand, or change `facts_command` under [collect]"
                )
            });
        }
        self.answer.add_to(&mut picture.facts);
        if let Some(failure) = &self.failure {
            // What it would have said may be all that keeps a PR from being merged.
            let unread = &mut picture.facts.unread_repos;
            *unread =
                unread.iter().chain(&picture.context.repos).cloned().sorted().dedup().collect();
            picture.problems.push(Problem::error(failure));
        }
    }
}

impl Answer {
    fn add_to(&self, facts: &mut Facts) {
        let companions: HashSet<_> = self.companions.iter().map(|it| &it.pr).collect();
        facts.prs.retain(|pr| !companions.contains(&pr.pr));
        let answers: HashMap<_, _> = self.prs.iter().map(|it| (&it.pr, it)).collect();
        for pr in &mut facts.prs {
            if let Some(answer) = answers.get(&pr.pr) {
                answer.add_to(Arc::make_mut(pr));
            }
        }
        facts.companions = self.companions.iter().unique_by(|it| &it.pr).cloned().collect();
        facts.rebuild_acks.clone_from(&self.rebuild_acks);
        facts.producer_failures.clone_from(&self.producer_failures);
        facts.producer_release.clone_from(&self.producer_release);
        unite(&mut facts.drain_requested, &self.drain_requested);
        unite(&mut facts.fixer_hold, &self.fixer_hold);
        unite(&mut facts.floor_breached_repos, &self.floor_breached_repos);
    }
}

impl PrAnswer {
    fn add_to(&self, pr: &mut Pr) {
        unite(&mut pr.suspensions, &self.suspensions);
        unite(&mut pr.parents, self.parents.iter().chain(&self.open_parents));
        unite(&mut pr.open_parents, &self.open_parents);
        pr.blocker_refs.extend_from_slice(&self.blocker_refs);
        pr.gate_since = self.gate_since.or(pr.gate_since);
        pr.runtime |= self.runtime;
        pr.process_fix |= self.process_fix;
    }
}

fn unite<'a, T: Ord + Clone + 'a>(list: &mut Vec<T>, more: impl IntoIterator<Item = &'a T>) {
    list.extend(more.into_iter().cloned());
    list.sort();
    list.dedup();
}

fn ask(program: &str, arguments: &[String], limit: Duration) -> io::Result<Answer> {
    // Unlike pipes, files neither fill up nor wait for a child that the program left behind.
    let (output, errors) = (tempfile::tempfile()?, tempfile::tempfile()?);
    let mut command = Command::new(program);
    command.args(arguments).process_group(0).stdin(Stdio::null());
    let mut child = command.stdout(output.try_clone()?).stderr(errors.try_clone()?).spawn()?;
    let started = Instant::now();
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break status;
        }
        let flooded = output.metadata()?.len() + errors.metadata()?.len() > MOST_OUTPUT;
        if flooded || started.elapsed() > limit {
            kill_process_group(Pid::from_child(&child), Signal::KILL)?;
            child.wait()?;
            return Err(io::Error::other(if flooded {
                format!("it printed more than {} MiB", MOST_OUTPUT >> 20)
            } else {
                format!("it took longer than {}", humantime::format_duration(limit))
            }));
        }
        thread::sleep(Duration::from_millis(5));
    };
    let text = |mut file: File| file.rewind().and_then(|()| read_limited(file, MOST_OUTPUT));
    if !status.success() {
        let errors = text(errors).unwrap_or_default();
        let last_words = harmless(errors.trim_end().lines().last().unwrap_or("no message"));
        return Err(io::Error::other(format!("{last_words:.200} ({status})")));
    }
    let output = text(output)?;
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(&output))
        .map_err(|error| io::Error::other(format!("its JSON is wrong at {error}")))
}
