//! What the tests and the benchmarks share.

pub mod postgres;
pub mod sandbox;
