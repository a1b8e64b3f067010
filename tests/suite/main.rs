//! All tests, in one binary so that they link once.

mod engine;
mod evidence;
mod ledger;
mod store;
pub mod support;
