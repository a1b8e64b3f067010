//! The configuration file. Each module defines the table that it reads.

use std::path::PathBuf;

use serde::Deserialize;

use crate::engine::Policy;
use crate::home::Home;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Config {
    /// What to watch when no repo is named.
    pub repos: Vec<String>,
    /// The name on the rows that this user writes.
    pub lane: Option<String>,
    pub ledger: Option<PathBuf>,
    /// A `postgres://` address, in place of the embedded store.
    pub store: Option<String>,
    pub policy: Policy,
    pub collect: crate::collect::Settings,
    pub controller: crate::controller::Settings,
    pub fixers: crate::fixers::Settings,
    pub github: crate::github::Settings,
    pub evidence: crate::evidence::Settings,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(String);

impl Config {
    /// Reads the user's file; without one, everything has its default.
    pub fn load(home: &Home) -> Result<Self, ConfigError> {
        match std::fs::read_to_string(home.config_file()) {
            Ok(text) => toml::from_str(&text).map_err(|error| ConfigError(error.to_string())),
            Err(_) => Ok(Self::default()),
        }
    }
}
