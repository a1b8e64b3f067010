//! The decision engine: facts and the last state in, actions and the next state out.
//!
//! It reads no clock and does no I/O, and the order of its input lists changes no output byte.

mod decision;
mod facts;
mod key;
mod policy;
mod reason;
mod state;

pub use decision::*;
pub use facts::*;
pub use key::*;
pub use policy::Policy;
pub use reason::*;
pub use state::*;

/// Lets serde leave out a field that holds nothing.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
