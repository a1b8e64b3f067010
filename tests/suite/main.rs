//! All tests, in one binary so that they link once.

mod ledger;
mod store;
mod evidence;
pub mod support;
