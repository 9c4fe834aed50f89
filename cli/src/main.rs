//! The `tripline` command. It exits with 0, with 1 for a failure, and with 2 for wrong usage.

mod allocator;
mod client;
mod commands;
mod connection;
mod output;
mod profiles;
mod testing;
mod values;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    allocator::return_memory_promptly();
    let cli = commands::Cli::parse();
    let outcome = match cli.has_agent() {
        true => tripline_agent::lend_main_thread(|| cli.execute()),
        false => cli.execute(),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            output::note(&format!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}
