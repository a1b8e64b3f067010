//! Documents as both stores hold them: JSON, compressed and with a checksum.

use std::io::{self, BufWriter};
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Result, StoreError};
use crate::engine::Time;
use crate::fleet::Polling;
use crate::picture::{ControllerReport, Picture, Problem};

pub fn pack(value: &impl Serialize) -> Result<Vec<u8>> {
    let pack = || -> io::Result<_> {
        let mut encoder = zstd::Encoder::new(Vec::new(), 1)?;
        encoder.include_checksum(true)?;
        let mut out = BufWriter::with_capacity(1 << 16, encoder);
        serde_json::to_writer(&mut out, value)?;
        out.into_inner()?.finish()
    };
    pack().map_err(|error| StoreError::Unusable(format!("cannot pack a document: {error}")))
}

pub fn unpack<T: DeserializeOwned>(bytes: &[u8], what: &str) -> Result<T> {
    let unpack = || -> io::Result<T> { Ok(serde_json::from_slice(&zstd::decode_all(bytes)?)?) };
    unpack().map_err(|error| {
        let advice =
            "run the version of redwatch that wrote it, or restore the store from a backup";
        StoreError::Unusable(format!("cannot read {what} in the store ({error}); {advice}"))
    })
}

/// The part of a picture that a heartbeat carries.
#[derive(Serialize, Deserialize)]
struct Pulse {
    read_at: Option<Time>,
    polling: Polling,
    problems: Vec<Problem>,
    controller: Option<ControllerReport>,
}

pub fn pulse(picture: &Picture) -> Result<Vec<u8>> {
    pack(&Pulse {
        read_at: picture.read_at,
        polling: picture.polling.clone(),
        problems: picture.problems.clone(),
        controller: picture.controller.clone(),
    })
}

/// A console's copy of the latest picture, brought up to date by whichever part has changed.
#[derive(Default)]
pub struct Latest {
    /// Names the published picture, so that the store can leave out one that is here already.
    pub edition: i64,
    pulse: Option<Vec<u8>>,
    picture: Option<Result<Arc<Picture>>>,
}

impl Latest {
    pub fn picture(&self) -> Result<Option<Arc<Picture>>> {
        self.picture.clone().transpose()
    }

    pub fn update(&mut self, edition: i64, published: Option<Vec<u8>>, pulse: Option<Vec<u8>>) {
        if edition != self.edition {
            self.picture = published.map(|bytes| unpack(&bytes, "the latest picture"));
            (self.edition, self.pulse) = (edition, None);
        }
        if pulse != self.pulse
            && let (Some(bytes), Some(Ok(picture))) = (&pulse, &self.picture)
        {
            let (facts, context) = (picture.facts.clone(), picture.context.clone());
            self.picture = Some(unpack(bytes, "the heartbeat").map(|pulse| {
                let Pulse { read_at, polling, problems, controller } = pulse;
                Arc::new(Picture { facts, context, read_at, polling, problems, controller })
            }));
        }
        self.pulse = pulse;
    }
}

/// A name for a newly published picture. It is random, since a counter would repeat itself in a
/// store that was restored from a backup.
pub fn new_edition() -> i64 {
    fastrand::i64(1..)
}
