//! All tests, in one binary so that they link once.

mod collect;
mod engine;
mod evidence;
mod controller;
mod fixers;
mod ledger;
mod sim;
mod store;
pub mod support;
