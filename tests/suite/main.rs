//! All tests, in one binary so that they link once.

mod evidence;
mod ledger;
mod store;
pub mod support;
