//! What the engine remembers from one tick to the next.

use std::sync::Arc;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use super::{
    CauseKey, CheckName, LeaseId, Member, Policy, Pr, PrKey, ProfileName, Repo, Sha, Signature,
    Subject, Time, after, is_default, seconds,
};

/// A hash of what a PR waits on; empty for a subject that is not in the facts.
pub type Fingerprint = CompactString;

/// A hash of a companion's target repo and members.
pub type RebuildKey = CompactString;

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    pub last_tick: u64,
    pub next_lease_id: LeaseId,
    pub leases: Vec<Lease>,
    pub records: Vec<PrRecord>,
    pub causes: Vec<Cause>,
    pub revoked_lease_ids: Vec<LeaseId>,
    pub token_holder: Option<PrKey>,
    pub draining_repos: Vec<Repo>,
    pub observe_only_repos: Vec<Repo>,
    pub rebuilds: Vec<Rebuild>,
    pub uncovered: Vec<Uncovered>,
    pub eligibility_reruns: Vec<EligibilityRerun>,
    pub close_requested: Vec<PrKey>,
}

impl Default for State {
    fn default() -> Self {
        Self {
            last_tick: 0,
            next_lease_id: LeaseId(1),
            leases: Vec::new(),
            records: Vec::new(),
            causes: Vec::new(),
            revoked_lease_ids: Vec::new(),
            token_holder: None,
            draining_repos: Vec::new(),
            observe_only_repos: Vec::new(),
            rebuilds: Vec::new(),
            uncovered: Vec::new(),
            eligibility_reruns: Vec::new(),
            close_requested: Vec::new(),
        }
    }
}

/// One fixer's exclusive, timed right to a subject.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Lease {
    #[serde(rename = "pr")]
    pub subject: Subject,
    pub lease_id: LeaseId,
    pub brief_class: BriefClass,
    pub engine: ProfileName,
    pub dispatched_at: Time,
    pub deadline_at: Time,
    pub dispatch_head: Sha,
    pub seen_heads: Vec<Sha>,
    pub last_seen_head: Sha,
    #[serde(default)]
    pub dispatch_red_checks: Vec<CheckName>,
    pub result_recorded_at: Option<Time>,
    pub kill_sent_tick: Option<u64>,
    #[serde(default)]
    pub revoked: bool,
    #[serde(default)]
    pub stuck: bool,
}

impl Lease {
    /// When it runs out, given that time spent queued does not count.
    pub fn deadline(&self, waited_seconds: u32) -> Time {
        after(self.deadline_at, seconds(waited_seconds))
    }
}

/// The kind of work that a fixer is sent to do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BriefClass {
    RealRed,
    CascadeRed,
    Runtime,
    Behind,
    ConflictMechanical,
    ConflictSubstantive,
    CompanionRed,
    CompanionOrphan,
    SharedCause,
}

/// How a lease, or a wait on a parent, turned out.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Merged,
    Armed,
    FixSubmitted,
    ExternalBlocker,
    BlockedOn,
    Invalid,
    TimedOut,
    CauseFixSubmitted,
    CauseNotShared,
}

/// Why an outcome is `Invalid` or `TimedOut`.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
#[serde(rename_all = "snake_case")]
pub enum OutcomeReason {
    #[default]
    None,
    WaitingCi,
    WaitingOrder,
    ReportOnly,
    Unparseable,
    BareBlocked,
    UnverifiedClaim,
    HeadMismatch,
    MissingEvidence,
    UnauthorizedRewrite,
    Revoked,
    Deadline,
    Exited,
}

/// What has been tried on a PR.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PrRecord {
    pub pr: PrKey,
    pub outcome: Option<Outcome>,
    #[serde(default)]
    pub reason: OutcomeReason,
    #[serde(default)]
    pub blocker_fingerprint: Fingerprint,
    pub awaiting_head: Option<Sha>,
    #[serde(default)]
    pub attempt_red_checks: Vec<CheckName>,
    #[serde(default)]
    pub ladder_index: u32,
    pub parked_head: Option<Sha>,
    #[serde(default)]
    pub parked_fingerprint: Fingerprint,
    #[serde(default)]
    pub rerun_heads: Vec<Sha>,
    #[serde(default)]
    pub update_heads: Vec<Sha>,
    #[serde(default)]
    pub stale_refreshes: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub unverified: Option<UnverifiedHead>,
}

impl PrRecord {
    pub fn new(pr: PrKey) -> Self {
        Self {
            pr,
            outcome: None,
            reason: OutcomeReason::None,
            blocker_fingerprint: Fingerprint::default(),
            awaiting_head: None,
            attempt_red_checks: Vec::new(),
            ladder_index: 0,
            parked_head: None,
            parked_fingerprint: Fingerprint::default(),
            rerun_heads: Vec::new(),
            update_heads: Vec::new(),
            stale_refreshes: 0,
            unverified: None,
        }
    }

    /// Whether its park holds for the PR as it is now.
    pub fn is_parked(&self, pr: &Pr) -> bool {
        self.parked_head == Some(pr.head_sha) && self.parked_fingerprint == pr.fingerprint()
    }
}

/// A head that a fixer left without a verified result. It is not merged.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct UnverifiedHead {
    pub head_sha: Sha,
    pub since: Time,
}

/// A cluster that the engine has adopted: one key, one fixer, one budget.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Cause {
    pub key: CauseKey,
    pub repo: Repo,
    pub members: Vec<Member>,
    #[serde(default)]
    pub pairs: Vec<Pair>,
    #[serde(default)]
    pub attempts: u32,
    #[serde(default)]
    pub spawn_failures: u32,
    pub outcome: Option<Outcome>,
    #[serde(default)]
    pub reason: OutcomeReason,
    pub fix_ref: Option<PrKey>,
    pub fix_head: Option<Sha>,
    pub rerun_at: Option<Time>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub rerun_heads: Vec<Member>,
    pub parked_until: Option<Time>,
    /// The dedupe key of the latest park, also after that park has ended.
    pub escalated: Option<String>,
    /// The checks that have failed on the base as the members do.
    #[serde(default, skip_serializing_if = "is_default")]
    pub base_checks: Vec<CheckName>,
    /// Those checks pass again, which counts as a merged fix until the members are graded.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fixed_on_base: bool,
    /// The start of the wait on the fix, and then of that on the grades.
    #[serde(default, skip_serializing_if = "is_default")]
    pub waiting_since: Option<Time>,
    /// The last tick in which it formed or was active.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_live_at: Option<Time>,
}

impl Cause {
    /// A record with no members and no history.
    pub fn new(key: CauseKey) -> Self {
        Self {
            repo: key.repo.clone(),
            key,
            members: Vec::new(),
            pairs: Vec::new(),
            attempts: 0,
            spawn_failures: 0,
            outcome: None,
            reason: OutcomeReason::None,
            fix_ref: None,
            fix_head: None,
            rerun_at: None,
            rerun_heads: Vec::new(),
            parked_until: None,
            escalated: None,
            base_checks: Vec::new(),
            fixed_on_base: false,
            waiting_since: None,
            last_live_at: None,
        }
    }

    /// Whether it waits on a fix, or on the members' grades after one.
    pub fn has_fix(&self) -> bool {
        self.fixed_on_base || self.outcome == Some(Outcome::CauseFixSubmitted)
    }

    /// Whether a fixer or a fix is on its way, so that the members need none of their own.
    pub fn is_working(&self, leased: bool) -> bool {
        self.has_fix() || (leased && self.outcome != Some(Outcome::CauseNotShared))
    }

    /// When the wait on its fix or its grades turns into a park.
    pub fn wait_ends(&self, policy: &Policy) -> Option<Time> {
        Some(after(self.waiting_since?, policy.fix_wait())).filter(|_| policy.extended_rules)
    }

    /// Until when what it has spent is remembered, should it not form again.
    pub fn remembered_until(&self, policy: &Policy) -> Option<Time> {
        let has_spent = self.attempts > 0 || self.spawn_failures > 0;
        Some(after(self.last_live_at?, policy.park()))
            .filter(|_| has_spent && policy.extended_rules)
    }
}

/// A check and the way it fails.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Pair {
    pub check: CheckName,
    pub signature: Signature,
    pub example: Arc<str>,
    pub members: u32,
}

/// A request for a new companion.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Rebuild {
    pub key: RebuildKey,
    pub target_repo: Repo,
    pub members: Vec<Member>,
    pub status: RebuildStatus,
    pub attempts: u32,
    pub old_companion: Option<PrKey>,
    pub delivered_tick: Option<u64>,
    pub run_id: Option<CompactString>,
    pub next_retry_tick: Option<u64>,
    pub replacement: Option<PrKey>,
    #[serde(default)]
    pub producer_release: CompactString,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RebuildStatus {
    Pending,
    Succeeded,
    Failed,
    Exhausted,
}

/// A PR that was left out of a rebuilt companion, and is owed one of its own.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Uncovered {
    pub pr: PrKey,
    pub target_repo: Repo,
}

/// A rerun that a PR is owed once its companion has merged.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct EligibilityRerun {
    pub pr: PrKey,
    pub companion: PrKey,
}
