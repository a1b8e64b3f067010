//! What the tests and the benchmarks share.

pub mod github;
pub mod postgres;
pub mod sandbox;
