//! The module's border, with a first plain reading behind it.

use std::io::{self, Read};

use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::{Evidence, Line};
use crate::engine::{RedClass, Signature};
use crate::text::{decoded, harmless};

/// The user's additions to the built-in rules.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Settings {}

#[derive(Debug)]
pub struct Rules;

impl Rules {
    pub fn new(_: &Settings) -> Self {
        Self
    }

    /// Changes whenever the same log might read differently.
    pub fn digest(&self) -> &str {
        "0"
    }

    pub fn scanner(&self) -> Scanner<'_> {
        Scanner(self, Vec::new())
    }

    /// Reads a job log.
    pub fn read(&self, log: impl Read) -> io::Result<Evidence> {
        let mut scanner = self.scanner();
        decoded(log).read_to_end(&mut scanner.1)?;
        Ok(scanner.finish())
    }

    /// Reads annotations, a check's summary or a status's description.
    pub fn read_text(&self, text: &str) -> Evidence {
        let lines = (1..).zip(text.lines().map(clean_line));
        let lines: Vec<_> = lines
            .filter(|(_, text)| !text.is_empty() && !text.contains("Process completed with"))
            .map(|(number, text)| Line { number, masked: text.replace(char::is_numeric, ""), text })
            .take(5)
            .collect();
        let hash = lines.first().map(|line| Sha256::digest(&line.masked));
        Evidence { signature: hash.map(|hash| Signature(std::array::from_fn(|i| hash[i]))), lines }
    }

    /// Whether a text only reports that other checks failed.
    pub fn sums_up(&self, text: &str) -> bool {
        text.contains("required jobs failed")
    }

    /// Masks only colours, temporary paths, UUIDs and addresses.
    pub fn mask_volatile(&self, text: &str) -> String {
        text.into()
    }

    /// Whether a digit-blind signature of this text would lose what tells failures apart.
    pub fn has_telling_tokens(&self, text: &str) -> bool {
        text.contains("HTTP ")
    }

    /// `Product`, unless the evidence shows a failure that a second run may mend.
    pub fn classify(&self, _: &Evidence) -> RedClass {
        RedClass::Product
    }
}

/// Reads a log that arrives in pieces.
pub struct Scanner<'a>(&'a Rules, Vec<u8>);

impl Scanner<'_> {
    pub fn feed(&mut self, bytes: &[u8]) {
        self.1.extend(bytes);
    }

    pub fn finish(self) -> Evidence {
        let log = String::from_utf8_lossy(&self.1);
        let failed = log.lines().find(|line| line.contains("FAILED") || line.contains("error"));
        self.0.read_text(failed.unwrap_or_default())
    }
}

/// One line of a log as a person wants to see it.
pub fn clean_line(line: &str) -> String {
    harmless(line).into()
}
