//! Writes a command's result, to standard output or to a file.

use std::io::{ErrorKind, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;

use super::progress;
use crate::domain::{Failure, text};

static PRINTED: AtomicBool = AtomicBool::new(false);

/// Prints a result. A reader that has seen enough, such as `head`, is no error.
pub fn print(result: &str) -> Result<()> {
    print_whole(&format!("{}\n", result.trim_end_matches('\n')))
}

/// The same with no line added or dropped, as a patch needs.
pub fn print_whole(result: &str) -> Result<()> {
    PRINTED.store(true, Ordering::Relaxed);
    match progress::suspend(|| std::io::stdout().write_all(result.as_bytes())) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Prints `value` under `--json`, and otherwise what `plain` says, made safe for a terminal.
pub fn show(
    json: bool,
    value: &impl serde::Serialize,
    plain: impl FnOnce() -> String,
) -> Result<()> {
    if json { print_json(value) } else { print(&text::printable(&plain())) }
}

pub fn print_json(value: &impl serde::Serialize) -> Result<()> {
    print(&serde_json::to_string(value)?)
}

/// Writes a result to the file that `--output` names.
pub fn write_file(file: &Path, result: &str) -> Result<()> {
    std::fs::write(file, result).map_err(|error| {
        let file = file.display();
        Failure::usage(format!("cannot write {file} ({error}); choose another --output"))
    })
}

pub fn has_printed() -> bool {
    PRINTED.load(Ordering::Relaxed)
}
