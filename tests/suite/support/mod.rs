//! What the tests and the benchmarks share.

pub mod github;
pub mod memory;
pub mod origin;
pub mod postgres;
mod processes;
pub mod sandbox;
pub mod terminal;
pub mod watch;
