//! Makes a new snapshot whenever the picture, the ledger or the passing of time calls for one.

use std::sync::{Arc, Weak};

use chrono::TimeDelta;

use super::facts_file::FactsFile;
use super::live::Live;
use super::{Session, Source};
use crate::engine::Time;
use crate::github::SetupError;
use crate::ledger::{Command, Ledger};
use crate::picture::{Picture, Problem};
use crate::snapshot::{Origin, Sight, Snapshot};
use crate::store::Series;

/// How often a snapshot is renewed with no other cause, and the most often that one is recorded.
const ROUND: TimeDelta = TimeDelta::seconds(30);

enum Feed {
    Live(Box<Live>),
    File(FactsFile),
}

pub struct Watcher {
    session: Arc<Session>,
    feed: Feed,
    sight: Sight,
    /// The last that could be read, and why there is no later one.
    ledger: (Arc<Ledger>, Option<Problem>),
    /// What went wrong in the last round of housekeeping.
    troubles: Vec<Problem>,
    /// The last snapshot, for as long as someone shows it.
    shown: Weak<Snapshot>,
    renew_at: Time,
    kept_at: Option<Time>,
    recorded: Option<Arc<Picture>>,
}

impl Watcher {
    /// Starts from what is at hand, with no wait for the network.
    pub fn start(session: Arc<Session>) -> Result<Self, SetupError> {
        Self::open(session, false)
    }

    /// One fresh look, logs included.
    pub fn look(session: Arc<Session>) -> Result<Snapshot, SetupError> {
        Self::open(session, true).map(|mut watcher| watcher.work_out())
    }

    fn open(session: Arc<Session>, once: bool) -> Result<Self, SetupError> {
        let (feed, sight) = if let Source::File { path, .. } = &session.source {
            let file = FactsFile::open(path).map_err(SetupError::Usage)?;
            session.series.get_or_init(|| {
                Series::watching([path.canonicalize().as_ref().unwrap_or(path).display()])
            });
            let sight = file.sight();
            (Feed::File(file), sight)
        } else {
            let (live, sight) = Live::open(&session, once)?;
            (Feed::Live(live.into()), sight)
        };
        let (ledger, troubles, shown, renew_at) = Default::default();
        let mut watcher = Self {
            session,
            feed,
            sight,
            ledger,
            troubles,
            shown,
            renew_at,
            kept_at: None,
            recorded: None,
        };
        watcher.read_ledger();
        Ok(watcher)
    }

    pub fn snapshot(&mut self) -> Arc<Snapshot> {
        let snapshot = self.work_out();
        self.keep(snapshot)
    }

    fn keep(&mut self, snapshot: Snapshot) -> Arc<Snapshot> {
        let snapshot = Arc::new(snapshot);
        self.shown = Arc::downgrade(&snapshot);
        snapshot
    }

    fn work_out(&mut self) -> Snapshot {
        let now = self.session.clock.now();
        let snapshot = Snapshot::new(self.whole_sight(), self.ledger.0.clone(), now);
        self.renew_at = snapshot.standing.next_expiry().unwrap_or(Time::MAX_UTC).min(now + ROUND);
        snapshot
    }

    fn whole_sight(&self) -> Sight {
        let mut sight = self.sight.clone();
        sight.problems.extend(self.ledger.1.iter().chain(&self.troubles).cloned());
        sight
    }

    /// A new snapshot, if the last is out of date. Asking is cheap.
    pub fn changed(&mut self) -> Option<Arc<Snapshot>> {
        let now = self.session.clock.now();
        let sight = match &mut self.feed {
            Feed::Live(live) => live.changed(&self.session, now, &self.sight),
            Feed::File(file) => file.changed(),
        };
        let seen = sight.map(|sight| self.sight = sight).is_some();
        // A clock that was set back must not put the renewal off.
        let due = !(now..=now + ROUND).contains(&self.renew_at);
        let shown = self.shown.upgrade();
        let fell_silent = self.sight.enforcer.as_ref().is_some_and(|it| it.silence(now).is_some())
            && shown.as_ref().is_some_and(|shown| !shown.controller_is_silent());
        if self.read_ledger() || due || fell_silent {
            return Some(self.snapshot());
        }
        seen.then(|| {
            let confirmed = shown.and_then(|it| it.confirmed_by(&self.whole_sight(), now));
            let snapshot = confirmed.unwrap_or_else(|| self.work_out());
            self.keep(snapshot)
        })
    }

    fn read_ledger(&mut self) -> bool {
        let (old, was_unreadable) = self.ledger.clone();
        self.ledger = match self.session.ledger() {
            Ok(ledger) if ledger.line_count() == 0 && old.line_count() == 0 => (old.clone(), None),
            Ok(ledger) => (ledger, None),
            Err(error) => (old.clone(), Some(Problem::error(error))),
        };
        !Arc::ptr_eq(&old, &self.ledger.0) || was_unreadable != self.ledger.1
    }

    /// Records history, and keeps this lane's CLAIMs alive for readers that go by its last row.
    pub fn keep_house(&mut self) {
        let (session, picture) = (&self.session, &self.sight.picture);
        let now = session.clock.now();
        let is_whole = picture.read_at.is_some() && picture.polling.progress.is_none();
        if !is_whole || self.kept_at.is_some_and(|at| (now - at).abs() < ROUND) {
            return;
        }
        self.kept_at = Some(now);
        self.troubles.clear();
        let is_new = self.recorded.as_ref().is_none_or(|last| {
            last.facts.prs != picture.facts.prs || last.facts.state != picture.facts.state
        });
        if is_new && matches!(self.sight.origin, Origin::Watching | Origin::File(_)) {
            match session.record(&Snapshot::new(self.sight.clone(), self.ledger.0.clone(), now)) {
                Ok(()) => self.recorded = Some(picture.clone()),
                Err(why) => self.troubles.push(Problem::warning(why)),
            }
        }
        let is_due = Command::KeepAlive
            .draft(&self.ledger.0, &session.lane, now)
            .is_ok_and(|rows| !rows.is_empty());
        if is_due && session.read_only.is_none() {
            self.troubles.extend(session.write(&Command::KeepAlive).err().map(Problem::warning));
        }
    }
}
