//! Parses a command line, calls a workflow and shows its result.

mod memory;
mod stats;
mod validate_api;

/// Runs the `agora` command with this process's arguments.
pub fn main() -> std::process::ExitCode {
    std::process::ExitCode::SUCCESS
}
