//! The command line.

mod advice;
mod client;
mod commands;
mod data;
mod datasets;
mod discovery;
mod inbox;
mod migrated;
mod project;
mod project_test;
mod report_format;
mod scheduled_checks;
mod schema_files;
mod simulation;
mod terminal;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use weir_core::ErrorKind;

use crate::commands::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Holds records to data contracts, stores them durably, and answers SQL on them.
#[derive(Parser)]
#[command(
    version,
    after_help = "Example:\n  weir demo\n\nExit status: 0 passed (warnings allowed), 1 the data or the contract failed, 2 could not run."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Demo(demo::Demo),
    Infer(infer::Infer),
    Profile(profile::Profile),
    Advise(advise::Advise),
    Check(check::Check),
    Forecast(forecast::Forecast),
    Lint(lint::Lint),
    Diff(diff::Diff),
    Docs(docs::Docs),
    Import(exchange::Import),
    Export(exchange::Export),
    Serve(serve::Serve),
    Apply(apply::Apply),
    Plan(apply::Plan),
    Test(test::Test),
    Push(push::Push),
    Sql(sql::Sql),
    Queries(queries::Queries),
    Tail(tail::Tail),
    Streams(streams::Streams),
    Status(status::ShowStatus),
    Incidents(incidents::Incidents),
    Mute(incidents::Mute),
    Catalog(catalog::Catalog),
    Lineage(lineage::Lineage),
    Impact(lineage::Impact),
    Trace(trace::Trace),
    Pipelines(pipelines::Pipelines),
    Templates(templates::Templates),
    #[command(visible_alias = "connector")]
    Connectors(connectors::Connectors),
    Replay(replay::Replay),
    Retract(retract::Retract),
    Rename(rename::Rename),
    Delete(streams::Delete),
    Partners(partners::Partners),
    Tenant(access::Tenant),
    Token(access::Token),
    Doctor(doctor::Doctor),
    Backup(backup::Backup),
    Restore(backup::Restore),
}

fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Demo(command) => command.run(),
        Command::Infer(command) => command.run(),
        Command::Profile(command) => command.run(),
        Command::Advise(command) => command.run(),
        Command::Check(command) => command.run(),
        Command::Forecast(command) => command.run(),
        Command::Lint(command) => command.run(),
        Command::Diff(command) => command.run(),
        Command::Docs(command) => command.run(),
        Command::Import(command) => command.run(),
        Command::Export(command) => command.run(),
        Command::Serve(command) => command.run(),
        Command::Apply(command) => command.run(),
        Command::Plan(command) => command.run(),
        Command::Test(command) => command.run(),
        Command::Push(command) => command.run(),
        Command::Sql(command) => command.run(),
        Command::Queries(command) => command.run(),
        Command::Tail(command) => command.run(),
        Command::Streams(command) => command.run(),
        Command::Status(command) => command.run(),
        Command::Incidents(command) => command.run(),
        Command::Mute(command) => command.run(),
        Command::Catalog(command) => command.run(),
        Command::Lineage(command) => command.run(),
        Command::Impact(command) => command.run(),
        Command::Trace(command) => command.run(),
        Command::Pipelines(command) => command.run(),
        Command::Templates(command) => command.run(),
        Command::Connectors(command) => command.run(),
        Command::Replay(command) => command.run(),
        Command::Retract(command) => command.run(),
        Command::Rename(command) => command.run(),
        Command::Delete(command) => command.run(),
        Command::Partners(command) => command.run(),
        Command::Tenant(command) => command.run(),
        Command::Token(command) => command.run(),
        Command::Doctor(command) => command.run(),
        Command::Backup(command) => command.run(),
        Command::Restore(command) => command.run(),
    };
    let status = outcome.unwrap_or_else(|error| {
        terminal::report_error(&error);
        if error.kind == ErrorKind::Contract { Status::Failed } else { Status::CouldNotRun }
    });
    ExitCode::from(status as u8)
}
