//! The command line. Each command has a file with its `Args` and its `run`.

mod ack;
mod claim;
mod decide;
mod desk;
mod evidence;
mod failure;
mod hold;
mod ledger;
mod release;
mod result;
mod run;
mod store;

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
    /// Stop the fixers in repos, or keep the controller off pull requests
    Hold(hold::Args),
    /// Lift a HOLD or a CLAIM, or end a park
    Release(release::Args),
    /// Take a cause or a pull request for yourself
    Claim(claim::Args),
    /// Mark an escalation as seen
    Ack(ack::Args),
    /// List the ledger's rows, and what is in force
    Ledger(ledger::Args),
    /// Run the controller, which starts fixers and writes to GitHub as far as it is allowed
    Run(run::Args),
    /// Write a fixer's result, from within its run
    Result(result::Args),
    #[command(hide = true)]
    Supervise,
    /// Set up a team's store, or copy between stores
    Store(store::Args),
}

pub fn main() -> ExitCode {
    let outcome: Result<(), Failure> = match Cli::parse().command {
        Some(Command::Decide(args)) => decide::run(&args),
        Some(Command::Evidence(args)) => evidence::run(&args),
        Some(Command::Hold(args)) => hold::run(args),
        Some(Command::Release(args)) => release::run(args),
        Some(Command::Claim(args)) => claim::run(args),
        Some(Command::Ack(args)) => ack::run(args),
        Some(Command::Ledger(args)) => ledger::run(args),
        Some(Command::Run(args)) => run::run(args),
        Some(Command::Result(args)) => result::run(args),
        Some(Command::Supervise) => crate::fixers::supervise().map_err(Failure::from),
        Some(Command::Store(args)) => store::run(args),
        None => Err(Failure::usage("name a command")),
    };
    outcome.map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}
