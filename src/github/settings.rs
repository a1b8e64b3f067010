//! The `github` table of the configuration.

use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// An Enterprise host, such as `github.acme.com`. `GH_HOST` overrides it.
    pub host: Option<String>,
    /// How often to look for new pushes and at running checks; a second at the least.
    #[serde(with = "humantime_serde")]
    pub interval: Duration,
    /// The most that polling may spend of the hourly budget, which the user's other tools share.
    pub budget_percent: Percent,
    /// `squash`, `merge` or `rebase`. By default, the first of these that the repo allows.
    pub merge_method: Option<MergeMethod>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MergeMethod {
    Squash,
    Merge,
    Rebase,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            host: None,
            interval: Duration::from_secs(10),
            budget_percent: Percent(50),
            merge_method: None,
        }
    }
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "i64")]
pub struct Percent(u8);

impl Percent {
    pub fn of(self, whole: u32) -> f64 {
        f64::from(whole) * f64::from(self.0) / 100.0
    }
}

impl TryFrom<i64> for Percent {
    type Error = String;

    fn try_from(number: i64) -> Result<Self, String> {
        match number {
            1..=100 => Ok(Self(number as u8)),
            _ => Err(format!("{number} is not a percentage from 1 to 100")),
        }
    }
}
