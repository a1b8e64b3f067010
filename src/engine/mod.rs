//! The decision engine: facts and the last state in, actions and the next state out.
//!
//! It reads no clock and does no I/O, and the order of its input lists changes no output byte.
//! `rules` holds the tick; the other modules are its input, its output and their upkeep.

mod cluster;
mod decision;
mod facts;
mod hash;
mod key;
mod policy;
mod reader;
mod reason;
mod rules;
mod state;
mod upkeep;
mod validate;

pub use cluster::*;
pub use decision::*;
pub use facts::*;
pub use hash::{family, rebuild_key, signature};
pub use key::*;
pub use policy::Policy;
pub use reader::{DOCUMENT_LIMIT, FactsReader, ReadError};
pub use reason::*;
pub use rules::{decide, decide_with_clusters};
pub use state::*;
pub use upkeep::{next_change, prune, take_back};
pub use validate::Invalid;

/// Lets serde leave out a field that holds nothing.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Adds without overflow, since both the time and the span come from input.
fn after(time: Time, span: chrono::TimeDelta) -> Time {
    time.checked_add_signed(span).unwrap_or(Time::MAX_UTC)
}

fn seconds(count: u32) -> chrono::TimeDelta {
    chrono::TimeDelta::seconds(count.into())
}
