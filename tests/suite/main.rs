//! All tests, in one binary so that they link once.

mod cli;
mod collect;
mod console;
mod controller;
mod engine;
mod evidence;
mod github;
mod fixers;
mod ledger;
mod sim;
mod store;
pub mod support;
