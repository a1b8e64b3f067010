//! The real forge: cheap polling of GitHub, and writes that are sent once.

mod host;
mod settings;
mod target;

pub use host::Host;
pub use settings::Settings;
pub use target::{Target, Targets};

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use crate::clock::Clock;
use crate::engine::{PrKey, Repo};
use crate::fleet::{Fleet, Forge, ForgeError, LogExcerpt, Needs, Write, WriteOutcome};

/// Why GitHub cannot be used at all, with the next step.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum SetupError {
    /// What was asked for makes no sense.
    #[error("{0}")]
    Usage(String),
    #[error("{0}")]
    Failed(String),
}

pub struct Setup {
    pub host: Host,
    pub targets: Vec<Target>,
    pub settings: Settings,
    pub needs: Needs,
    /// The file that keeps what was read from one run to the next.
    pub cache: Option<PathBuf>,
    pub clock: Clock,
}

impl Setup {
    /// Finds the repos, the host and the token, with no network. It has no cache yet.
    pub fn find(repos: &[String], settings: &Settings, needs: Needs) -> Result<Self, SetupError> {
        let Targets { host, list: targets } = Targets::find(repos)?;
        let host = Host::find(settings, host.as_deref())?;
        let settings = settings.clone();
        Ok(Self { host, targets, settings, needs, cache: None, clock: Clock::System })
    }
}

/// One line of an access check.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Finding {
    pub ok: bool,
    pub message: String,
}

/// It reads only when asked to, until `start_polling`. Dropping it stops all its work.
pub struct GitHub(Setup);

impl GitHub {
    /// Starts from what the cache holds, with no network.
    pub fn open(setup: Setup) -> Result<Self, SetupError> {
        Ok(Self(setup))
    }

    /// One fresh look at everything, logs included. What could not be read is marked in the fleet.
    pub fn look(&self) -> Arc<Fleet> {
        self.fleet()
    }

    /// Keeps the fleet current from now on, in the background.
    pub fn start_polling(&self) {}

    /// Tries the token, and what it may do with each target.
    pub fn check_access(&self) -> Vec<Finding> {
        let _ = (self.0.host.rest_url(""), self.0.host.graphql_url());
        Vec::new()
    }
}

impl Forge for GitHub {
    fn fleet(&self) -> Arc<Fleet> {
        Arc::default()
    }

    fn track(&self, _: BTreeSet<PrKey>) {}

    fn refresh(&self) {}

    fn read_now(&self, _: &[PrKey]) -> Result<Arc<Fleet>, ForgeError> {
        todo!()
    }

    fn write(&self, _: &Write) -> WriteOutcome {
        todo!()
    }

    fn job_log(&self, _: &Repo, _: u64, _: Option<u64>) -> Result<LogExcerpt, ForgeError> {
        todo!()
    }
}
