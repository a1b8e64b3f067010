//! All tests, in one binary so that they link once.

mod engine;
mod evidence;
mod collect;
mod ledger;
mod sim;
mod store;
pub mod support;
