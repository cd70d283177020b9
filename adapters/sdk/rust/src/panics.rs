//! Tells a panic in the library, which is a finding, from one in the adapter.

use std::backtrace::Backtrace;
use std::cell::Cell;
use std::fmt::Display;
use std::panic::{self, Location};
use std::path::Path;

use crate::notes;

thread_local! {
    static LIBRARY_PANIC: Cell<Option<String>> = const { Cell::new(None) };
    /// While tasks run: whether one has panicked. Whatever panics after it only follows from that.
    static TASK_PANICKED: Cell<Option<bool>> = const { Cell::new(None) };
}

struct Fatal(String);

/// For an error with which the library gives up, though its caller did nothing wrong. That counts as
/// its panic, in `file` of its source.
pub fn fatal(file: &str, error: impl Display) -> ! {
    panic::panic_any(Fatal(format!("{file}:0\n{error}")))
}

pub fn watch(library: &'static str) {
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        if TASK_PANICKED.replace(TASK_PANICKED.get().and(Some(true))) == Some(true) {
            return;
        } else if let Some(Fatal(text)) = info.payload().downcast_ref() {
            return LIBRARY_PANIC.set(Some(text.clone()));
        }
        let Some(place) = info.location().filter(|place| is_in_library(place, library)) else {
            LIBRARY_PANIC.take();
            return report(info);
        };
        notes::add(notes::BACKTRACE, || Backtrace::force_capture().to_string());
        let payload = info.payload();
        let message = payload.downcast_ref::<String>().map(String::as_str);
        let message = message.or(payload.downcast_ref::<&str>().copied()).unwrap_or_default();
        LIBRARY_PANIC.set(Some(format!("{}:{}\n{message}", place.file(), place.line())));
    }));
}

/// Tokio catches a task's panic. This raises the first again, once `run` has returned.
#[cfg(feature = "on-tokio")]
pub fn pass_on_from_tasks(run: impl FnOnce()) {
    TASK_PANICKED.set(Some(false));
    let ran = panic::catch_unwind(panic::AssertUnwindSafe(run));
    if TASK_PANICKED.take() == Some(true) {
        panic::resume_unwind(ran.err().unwrap_or_else(|| Box::new("a task panicked")));
    }
}

/// `file:line`, a line break and the message, if the last panic was the library's.
pub fn take_library_panic() -> Option<String> {
    LIBRARY_PANIC.take()
}

fn is_in_library(place: &Location, library: &str) -> bool {
    let file = Path::new(place.file());
    // Cargo names the adapter's files and the SDK's by relative paths.
    if file.is_relative() {
        return false;
    } else if std::env::var_os("AGORA_LIBRARY").is_some_and(|folder| file.starts_with(folder)) {
        return true;
    }
    // Some other crate panicked, so its nearest caller is to blame.
    let (stack, theirs) = (Backtrace::force_capture().to_string(), format!("{library}::"));
    let is_ours = |line: &str| line.contains("agora_adapter::") || line.contains("agora_sdk::");
    let mut callers = stack.lines().skip_while(|line| !line.contains("core::panicking"));
    let caller = callers.find(|line| line.contains(&theirs) || is_ours(line));
    caller.is_some_and(|line| !is_ours(line))
}
