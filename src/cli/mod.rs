//! The command line. Each command has a file with its `Args` and its `run`.

mod failure;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use failure::Failure;

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {}

pub fn main() -> ExitCode {
    let outcome: Result<(), Failure> = match Cli::parse().command {
        None => Err(Failure::usage("name a command")),
    };
    outcome.map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}
