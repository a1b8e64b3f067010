//! The command line. Each command has a file with its `Args` and its `run`.

mod decide;
mod evidence;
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
enum Command {
    /// Run the engine on facts documents, and print one decision a line
    Decide(decide::Args),
    /// Say why the job of a saved log failed
    Evidence(evidence::Args),
}

pub fn main() -> ExitCode {
    let outcome: Result<(), Failure> = match Cli::parse().command {
        Some(Command::Decide(args)) => decide::run(&args),
        Some(Command::Evidence(args)) => evidence::run(&args),
        None => Err(Failure::usage("name a command")),
    };
    outcome.map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}
