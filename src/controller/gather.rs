//! The facts of one tick: what GitHub shows, what the ledger says and how the runs are doing.

use std::collections::BTreeSet;
use std::sync::Arc;

use chrono::{SubsecRound, TimeDelta};

use super::Parts;
use super::journal::{Journal, word};
use super::runs::{Assignment, blocker};
use super::term::{Read, Term};
use crate::engine::{
    BlockerRef, Ci, Facts, FixerResult, LeaseId, MergeState, PrKey, PrState, Probe, RebuildAck,
    Repo, Subject, Suspension, Time,
};
use crate::fixers::queue::Run;
use crate::ledger::Standing;
use crate::picture::{Picture, Problem};

/// Nothing is done in a repo that was last confirmed longer ago than this.
const STALE: TimeDelta = TimeDelta::minutes(10);

impl Term {
    pub(super) fn gather(
        &mut self,
        parts: &mut Parts,
        standing: &Standing,
        now: Time,
        journal: &mut Journal,
    ) -> Picture {
        let mut picture = parts.collector.picture(&self.fleet, &parts.policy, now);
        self.mark_unread(&mut picture, now);
        let facts = &mut picture.facts;
        parts.settings.limit(facts, &parts.fixers);
        facts.load1 = parts.host.load();
        facts.tick = self.memory.state.last_tick + 1;

        self.write_off_gone_hosts(standing, parts.host.name(), now, journal);
        self.withdraw_settled(facts, journal);
        self.add_runs(facts);
        self.add_blockers(facts);
        self.add_deliveries(facts);
        self.leave_unwatched_alone(facts);
        facts.state = self.memory.state.clone();
        standing.apply(facts, &picture.context.repos);
        if self.is_sound() {
            let drained = |repo: &Repo| facts.drain_requested.contains(repo);
            for repo in facts.state.observe_only_repos.extract_if(.., |repo| !drained(repo)) {
                journal.did(now, None, format!("took {repo} back"));
            }
            facts.state.draining_repos.retain(drained);
        }
        picture
    }

    /// The engine takes no action in an unread repo but to kill, which is also all that is safe
    /// without the ledger or the store.
    fn mark_unread(&self, picture: &mut Picture, now: Time) {
        let (fleet, state) = (&self.fleet, &self.memory.state);
        let mut unread: BTreeSet<_> = picture.facts.unread_repos.drain(..).collect();
        for (repo, read) in &fleet.repos {
            if read.confirmed_at.is_none_or(|at| now - at > STALE) && unread.insert(repo.clone()) {
                let message = "its data is out of date, so nothing is done there until it is read";
                picture.problems.push(Problem::warning(message).in_repo(repo.clone()));
            }
        }
        let remembered = (state.causes.iter().map(|cause| &cause.repo))
            .chain(state.records.iter().map(|record| &record.pr.repo))
            .chain(state.leases.iter().map(|lease| lease.subject.repo()));
        let companions = picture.facts.companions.iter().map(|companion| &companion.pr.repo);
        let all: BTreeSet<_> = fleet.repos.keys().chain(remembered).chain(companions).collect();
        // Until every owner has been listed, a repo that is missing may only be late.
        let listed =
            !fleet.repos.is_empty() && fleet.errors.is_empty() && fleet.polling.progress.is_none();
        let is_unread =
            |repo: &&Repo| !self.is_sound() || !(listed || fleet.repos.contains_key(repo));
        unread.extend(all.into_iter().filter(is_unread).cloned());
        picture.facts.unread_repos = unread.into_iter().collect();
    }

    fn write_off_gone_hosts(
        &mut self,
        standing: &Standing,
        ours: &str,
        now: Time,
        journal: &mut Journal,
    ) {
        let is_gone = |(assignment, run): &(&Assignment, &Run)| {
            let declared = standing.gone_hosts.get(&assignment.host);
            let since_dispatch =
                declared.is_some_and(|&at| at >= assignment.id.dispatched_at.trunc_subsecs(0));
            since_dispatch && assignment.host != ours && run.ending().is_none()
        };
        let gone =
            self.memory.runs.iter().filter(is_gone).map(|(assignment, _)| assignment.id.lease);
        for lease in gone.collect::<Vec<_>>() {
            self.memory.runs.write_off(lease, now);
            self.revoke(lease, "its host was declared gone", now, journal);
        }
    }

    /// A run that is still waiting to start is called off once there is nothing left for it to do.
    fn withdraw_settled(&mut self, facts: &Facts, journal: &mut Journal) {
        let mut settled = Vec::new();
        for (assignment, run) in self.memory.runs.iter() {
            let brief = &assignment.brief;
            if run.waiting_since.is_none() || facts.unread_repos.contains(&brief.repo) {
                continue;
            }
            let open = |key: &PrKey| {
                facts.prs.iter().find(|pr| pr.pr == *key && pr.state == PrState::Open)
            };
            let why = match &brief.subject {
                Subject::Pr(key) if facts.companions.iter().any(|it| it.pr == *key) => continue,
                Subject::Pr(key) => match open(key) {
                    None => "the PR is no longer open",
                    Some(_) if run.begun => continue,
                    Some(pr) if pr.head_sha != brief.head_sha => "the head has moved",
                    Some(pr) if pr.ci == Ci::Green && pr.merge_state == MergeState::Clean => {
                        "it passes now"
                    }
                    Some(_) => continue,
                },
                Subject::Cause(key) => {
                    let cause = self.memory.state.causes.iter().filter(|cause| cause.key == *key);
                    let members: BTreeSet<_> =
                        cause.flat_map(|it| &it.members).map(|it| &it.pr).collect();
                    let mut red =
                        facts.prs.iter().filter(|pr| pr.ci == Ci::Red && pr.state == PrState::Open);
                    if run.begun || red.any(|pr| members.contains(&pr.pr)) {
                        continue;
                    }
                    "no member is red any more"
                }
            };
            settled.push((assignment.id.lease, why));
        }
        for (lease, why) in settled {
            self.revoke(lease, why, facts.observed_at, journal);
        }
        self.disown_foreign_heads(facts);
    }

    /// A head that appears before any step was launched is somebody else's, and needs no vouching.
    fn disown_foreign_heads(&mut self, facts: &Facts) {
        let runs = self.memory.runs.queue.runs();
        for lease in &mut self.memory.state.leases {
            if let (Subject::Pr(key), Some(0)) =
                (&lease.subject, runs.get(&lease.lease_id).map(|run| run.launch))
                && let Some(pr) = facts.prs.iter().find(|pr| pr.pr == *key)
            {
                (lease.dispatch_head, lease.last_seen_head) = (pr.head_sha, pr.head_sha);
                lease.seen_heads = vec![pr.head_sha];
            }
        }
    }

    /// The engine then orders the kill, and charges no attempt.
    fn revoke(&mut self, id: LeaseId, why: &str, now: Time, journal: &mut Journal) {
        let state = &mut self.memory.state;
        if let Some(lease) = state.leases.iter_mut().find(|it| it.lease_id == id && !it.revoked) {
            lease.revoked = true;
            state.revoked_lease_ids.push(id);
            journal.did(now, Some(lease.subject.clone()), format!("withdrew {id}: {why}"));
        }
    }

    fn add_runs(&mut self, facts: &mut Facts) {
        let may_be_judged = |assignment: &Assignment| {
            self.reads.get(&assignment.id.lease) == Some(&Read::Complete)
                && !facts.unread_repos.contains(&assignment.brief.repo)
        };
        let judged = self.memory.runs.assignments.values().filter(|it| may_be_judged(it));
        facts.results = judged.filter_map(|assignment| assignment.result.clone()).collect();
        facts.probes = self.probes(facts.observed_at, may_be_judged);
    }

    /// A run counts as alive, queued or not, until it `is_over`.
    pub(super) fn probes(&self, now: Time, is_over: impl Fn(&Assignment) -> bool) -> Vec<Probe> {
        let probe = |(assignment, run): (&Assignment, &Run)| Probe {
            lease_id: assignment.id.lease,
            group_alive: !is_over(assignment),
            tagged_alive: !is_over(assignment),
            waited_seconds: run.waited(now).num_seconds().try_into().unwrap_or(u32::MAX),
        };
        self.memory.runs.iter().map(probe).collect()
    }

    /// A PR that is blocked by another is worth a new try when that one changes.
    fn add_blockers(&mut self, facts: &mut Facts) {
        let blockers = &mut self.memory.blockers;
        let named = |it: &FixerResult| Some((it.subject.as_pr()?.clone(), (blocker(it)?, None)));
        blockers.extend(facts.results.iter().filter_map(named));
        for pr in &mut facts.prs {
            let Some((by, last_seen)) = blockers.get_mut(&pr.pr) else { continue };
            if let Some(seen) = self.fleet.pr(by) {
                let (name, state) = (by.to_string().into(), word(seen.state).into());
                *last_seen = Some(BlockerRef { name, state, head_sha: Some(seen.head.sha) });
            }
            Arc::make_mut(pr).blocker_refs.extend(last_seen.clone());
        }
    }

    /// A fixer can name any PR as its fix or its blocker, which must not put that PR in our power.
    fn leave_unwatched_alone(&self, facts: &mut Facts) {
        let unwatched: Vec<_> = self.fleet.repos.iter().filter(|(_, read)| !read.watched).collect();
        for pr in &mut facts.prs {
            if unwatched.iter().any(|(repo, _)| **repo == pr.pr.repo) {
                Arc::make_mut(pr).suspensions.push(Suspension::DoNotLand);
            }
        }
    }

    fn add_deliveries(&self, facts: &mut Facts) {
        for (key, run) in self.memory.deliveries.clone() {
            match run {
                Some(run_id) => facts.rebuild_acks.push(RebuildAck { key, run_id }),
                None => facts.producer_failures.push(key),
            }
        }
    }
}
