//! The command that runs one added test, and the options that it runs with.

use crate::domain::paths::folder_of;
use crate::domain::{TRIGGER_VARIABLE, TestFile};
use crate::lab::process::Job;
use crate::lab::workspace::Workspace;

/// The file in a workspace's `out` that says the build is over and the test has begun.
pub const STARTED: &str = "started";

#[derive(Debug, Clone, Copy, Default)]
pub struct RunOptions {
    /// Runs with `AGORA_TRIGGER=off`.
    pub control: bool,
    pub coverage: bool,
    /// Runs a quick failure again several times, without building again.
    pub repeat: bool,
    /// Builds so that a crash shows who supplied a null value. That is slower, and has no coverage.
    pub trace_nulls: bool,
}

/// The job that runs `test` in `folder`: the catalog's own command, or else `usual`.
/// Its clock starts when the runner creates the file `STARTED`.
pub fn test_job(
    workspace: &Workspace,
    test: &TestFile,
    folder: &str,
    usual: Job,
    options: RunOptions,
) -> Job {
    let job = match &workspace.target().protocol().build.test_command {
        // `name_error` has admitted only a plain name, which no shell quoting can turn into code.
        Some(command) => {
            Job::shell(&command.replace("{test_name}", &test.name)).folder(folder_of(&test.path))
        }
        None => usual.folder(folder),
    };
    job.env(TRIGGER_VARIABLE, if options.control { "off" } else { "on" })
        .env("AGORA_REPEAT", if options.repeat { "yes" } else { "" })
        .timeout(workspace.test_timeout())
        .clock_starts_at(workspace.out().join(STARTED))
}
