//! Which step of which run may run, and for how long. Time is an argument, and nothing is done
//! here: [`Queue::orders`] says what the state calls for, as often as it is asked.
//!
//! A step's window opens when its process starts. Until then it is waiting, and cannot be late.

use std::collections::{BTreeMap, VecDeque};

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};

use crate::engine::{LeaseId, Time};

/// The window of a step that declares none.
pub const DEFAULT_WINDOW: TimeDelta = TimeDelta::hours(2);
/// How long fetching and checking out may take before the start counts as failed.
pub const START_LIMIT: TimeDelta = TimeDelta::minutes(30);
/// The pause before each further try of a start that failed.
pub const RETRY_PAUSES: [TimeDelta; 2] = [TimeDelta::seconds(5), TimeDelta::seconds(60)];

/// How long a step has to answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Window {
    For(TimeDelta),
    Until(Time),
}

impl Default for Window {
    fn default() -> Self {
        Self::For(DEFAULT_WINDOW)
    }
}

impl Window {
    /// `None` when the end lies past what a clock can tell.
    fn end(self, opened: Time) -> Option<Time> {
        match self {
            Self::For(span) => opened.checked_add_signed(span),
            Self::Until(deadline) => Some(deadline),
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Queue {
    runs: BTreeMap<LeaseId, Run>,
    /// The queued runs of all copies, first come first.
    line: VecDeque<LeaseId>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Run {
    /// The name of the exclusive copy that it needs, if any.
    pub copy: Option<String>,
    pub windows: Vec<Window>,
    /// An index into `windows`.
    pub step: usize,
    pub phase: Phase,
    /// Counts its starts, so that one is never taken for another.
    pub launch: u32,
    /// Whether a process of any step has started.
    pub begun: bool,
    /// Set from when a step is due until its process starts.
    pub waiting_since: Option<Time>,
    waited: TimeDelta,
    failed_starts: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Queued,
    Retrying {
        due: Time,
    },
    Starting {
        until: Time,
    },
    Running {
        since: Time,
        until: Time,
    },
    /// Nothing follows until every process of the launch is confirmed dead.
    Stopping {
        since: Time,
        then: Then,
    },
    Ended(Ending),
}

/// What follows a launch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Then {
    Proceed,
    Retry,
    Lapse,
    End(Ending),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// Its last step succeeded, so its result is to be read.
    Finished,
    Failed,
    Stopped,
}

/// What a host sees of one launch.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Sighting {
    /// False until the order to start has been carried out.
    pub launched: bool,
    /// Whether any process of it lives, be it only the one that prepares the working copy.
    pub alive: bool,
    pub started_at: Option<Time>,
    pub exit_status: Option<i32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Order {
    Start,
    Signal(Signal),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Signal {
    Term,
    Kill,
}

/// Something about a step that the operator should be told, once.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Finding {
    pub lease: LeaseId,
    pub step: usize,
    pub kind: FindingKind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum FindingKind {
    Started,
    StartFailed,
    Unanswered,
    /// With no status, its processes vanished without one being recorded.
    Failed(Option<i32>),
    /// No timer can be set for its window, so it has the default one.
    NotArmed,
}

/// A queued run's place in the line for its copy.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Wait {
    pub holder: Option<LeaseId>,
    /// Counted from 1.
    pub place: usize,
    pub since: Time,
}

impl Run {
    /// All the time in which it was ready and no process of it had started.
    pub fn waited(&self, now: Time) -> TimeDelta {
        let current = self.waiting_since.map(|since| (now - since).max(TimeDelta::zero()));
        self.waited + current.unwrap_or_default()
    }

    /// Whether processes of it may live. Such a run holds its copy.
    pub fn is_launched(&self) -> bool {
        matches!(
            self.phase,
            Phase::Starting { .. } | Phase::Running { .. } | Phase::Stopping { .. }
        )
    }

    pub fn ending(&self) -> Option<Ending> {
        match self.phase {
            Phase::Ended(ending) => Some(ending),
            _ => None,
        }
    }

    fn stop_waiting(&mut self, now: Time) {
        self.waited = self.waited(now);
        self.waiting_since = None;
    }

    fn end(&mut self, ending: Ending, now: Time) {
        self.stop_waiting(now);
        self.phase = Phase::Ended(ending);
    }

    /// Queues the next step, or after the last one ends the run as `ending`.
    fn move_on(&mut self, ending: Ending, now: Time) {
        if self.step + 1 == self.windows.len() {
            return self.end(ending, now);
        }
        self.step += 1;
        self.failed_starts = 0;
        self.phase = Phase::Queued;
        self.waiting_since.get_or_insert(now);
    }

    fn watch_start(&mut self, seen: Sighting, now: Time, note: &mut impl FnMut(FindingKind)) {
        let Phase::Starting { until } = self.phase else { return };
        if let Some(since) = seen.started_at {
            note(FindingKind::Started);
            let until = self.windows[self.step].end(since).unwrap_or_else(|| {
                note(FindingKind::NotArmed);
                since + DEFAULT_WINDOW
            });
            self.stop_waiting(since);
            self.begun = true;
            self.phase = Phase::Running { since, until };
        } else if seen.launched && (!seen.alive || now >= until) {
            note(FindingKind::StartFailed);
            self.phase = Phase::Stopping { since: now, then: Then::Retry };
        } else if now >= until {
            // The controller was away before it gave the order, which is not the step's fault.
            self.phase = Phase::Starting { until: now + START_LIMIT };
        }
    }

    fn watch_step(&mut self, seen: Sighting, now: Time, note: &mut impl FnMut(FindingKind)) {
        let Phase::Running { until, .. } = self.phase else { return };
        let then = if seen.exit_status == Some(0) {
            Then::Proceed
        } else if seen.exit_status.is_some() || !seen.alive {
            note(FindingKind::Failed(seen.exit_status));
            Then::End(Ending::Failed)
        } else if now >= until {
            note(FindingKind::Unanswered);
            Then::Lapse
        } else {
            return;
        };
        self.phase = Phase::Stopping { since: now, then };
    }

    fn follow_up(&mut self, then: Then, now: Time, note: &mut impl FnMut(FindingKind)) {
        match (then, RETRY_PAUSES.get(self.failed_starts)) {
            (Then::Proceed, _) => self.move_on(Ending::Finished, now),
            (Then::Retry, Some(&pause)) => {
                self.failed_starts += 1;
                self.phase = Phase::Retrying { due: now + pause };
            }
            (Then::Retry, None) => {
                note(FindingKind::Unanswered);
                self.move_on(Ending::Failed, now);
            }
            (Then::Lapse, _) => self.move_on(Ending::Failed, now),
            (Then::End(ending), _) => self.end(ending, now),
        }
    }
}

impl Queue {
    pub fn runs(&self) -> &BTreeMap<LeaseId, Run> {
        &self.runs
    }

    /// Puts a new run at the end of the line. `windows` has an entry for each step.
    pub fn admit(&mut self, lease: LeaseId, copy: Option<String>, windows: Vec<Window>, now: Time) {
        let mut run = Run {
            copy,
            windows,
            step: 0,
            phase: Phase::Queued,
            launch: 0,
            begun: false,
            waiting_since: Some(now),
            waited: TimeDelta::zero(),
            failed_starts: 0,
        };
        if run.windows.is_empty() {
            run.end(Ending::Failed, now);
        } else {
            self.line.push_back(lease);
        }
        self.runs.insert(lease, run);
    }

    /// Moves each run on by what is seen of its launch. One that cannot be seen stays as it is.
    pub fn observe(
        &mut self,
        now: Time,
        mut look: impl FnMut(LeaseId, &Run) -> Option<Sighting>,
    ) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (&lease, run) in &mut self.runs {
            if matches!(run.phase, Phase::Retrying { due } if now >= due) {
                run.phase = Phase::Queued;
                self.line.push_back(lease);
            }
            let Some(seen) = run.is_launched().then(|| look(lease, run)).flatten() else {
                continue;
            };
            let step = run.step;
            let mut note = |kind| findings.push(Finding { lease, step, kind });
            run.watch_start(seen, now, &mut note);
            run.watch_step(seen, now, &mut note);
            let (Phase::Stopping { then, .. }, false) = (run.phase, seen.alive) else { continue };
            run.follow_up(then, now, &mut note);
            match (run.phase, then) {
                // The next step builds on what this one left in the copy, so it goes first.
                (Phase::Queued, Then::Proceed) => self.line.push_front(lease),
                (Phase::Queued, _) => self.line.push_back(lease),
                _ => {}
            }
        }
        findings
    }

    /// Starts the step that is first in line for each free copy, and those that need none.
    pub fn hand_off(&mut self, now: Time) -> Vec<Finding> {
        let mut findings = Vec::new();
        for lease in std::mem::take(&mut self.line) {
            let taken = self.holder(lease).is_some();
            let Some(run) = self.runs.get_mut(&lease) else { continue };
            // A step whose deadline went by while it waited is passed over when its turn comes.
            while !taken && run.phase == Phase::Queued {
                if matches!(run.windows[run.step], Window::Until(deadline) if now >= deadline) {
                    findings.push(Finding { lease, step: run.step, kind: FindingKind::Unanswered });
                    run.move_on(Ending::Failed, now);
                } else {
                    run.launch += 1;
                    run.phase = Phase::Starting { until: now + START_LIMIT };
                }
            }
            if taken {
                self.line.push_back(lease);
            }
        }
        findings
    }

    /// Ends a run early: at once if it is waiting, else when its processes are dead.
    pub fn stop(&mut self, lease: LeaseId, now: Time) {
        let Some(run) = self.runs.get_mut(&lease) else { return };
        let then = Then::End(Ending::Stopped);
        match run.phase {
            Phase::Queued | Phase::Retrying { .. } => run.end(Ending::Stopped, now),
            Phase::Starting { .. } | Phase::Running { .. } => {
                run.phase = Phase::Stopping { since: now, then };
            }
            Phase::Stopping { since, .. } => run.phase = Phase::Stopping { since, then },
            Phase::Ended(_) => {}
        }
        self.line.retain(|&queued| queued != lease);
    }

    /// Drops a run whose lease is over.
    pub fn forget(&mut self, lease: LeaseId) {
        self.runs.remove(&lease);
        self.line.retain(|&queued| queued != lease);
    }

    /// What the hosts should be doing. Carrying out an order twice must do no harm.
    pub fn orders(&self, now: Time, grace: TimeDelta) -> impl Iterator<Item = (LeaseId, Order)> {
        self.runs.iter().filter_map(move |(&lease, run)| {
            let order = match run.phase {
                Phase::Starting { .. } => Order::Start,
                Phase::Stopping { since, .. } if now - since < grace => Order::Signal(Signal::Term),
                Phase::Stopping { .. } => Order::Signal(Signal::Kill),
                _ => return None,
            };
            Some((lease, order))
        })
    }

    /// The next time at which something happens although no process does anything.
    pub fn next_timer(&self, now: Time, grace: TimeDelta) -> Option<Time> {
        let timers = self.runs.values().filter_map(|run| match run.phase {
            Phase::Retrying { due } => Some(due),
            Phase::Starting { until } | Phase::Running { until, .. } => Some(until),
            Phase::Stopping { since, .. } => since.checked_add_signed(grace),
            Phase::Queued | Phase::Ended(_) => None,
        });
        timers.filter(|&timer| timer > now).min()
    }

    /// Who has the copy that this run needs.
    fn holder(&self, lease: LeaseId) -> Option<LeaseId> {
        let copy = self.runs.get(&lease)?.copy.as_ref()?;
        let holds = |run: &Run| run.is_launched() && run.copy.as_ref() == Some(copy);
        self.runs.iter().find(|(_, run)| holds(run)).map(|(&holder, _)| holder)
    }

    /// `None` unless the run is in line for an exclusive copy.
    pub fn wait(&self, lease: LeaseId) -> Option<Wait> {
        let run = self.runs.get(&lease).filter(|run| run.copy.is_some())?;
        let mut rivals = self.line.iter().filter(|rival| self.runs[rival].copy == run.copy);
        let place = rivals.position(|&rival| rival == lease)? + 1;
        Some(Wait { holder: self.holder(lease), place, since: run.waiting_since? })
    }

    /// The clock was set, or the machine slept: no step had the use of that time.
    pub fn clock_jumped(&mut self, by: TimeDelta) {
        for run in self.runs.values_mut() {
            run.waited += by.max(TimeDelta::zero());
            run.waiting_since = run.waiting_since.map(|since| since + by);
            match &mut run.phase {
                Phase::Retrying { due: time }
                | Phase::Starting { until: time }
                | Phase::Stopping { since: time, .. } => *time += by,
                Phase::Running { since, until } => {
                    *since += by;
                    *until = run.windows[run.step].end(*since).unwrap_or(*until + by);
                }
                Phase::Queued | Phase::Ended(_) => {}
            }
        }
    }
}
