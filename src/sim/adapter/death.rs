//! Reads what a dying Go process printed, to tell whether it died in the library's own code.

use super::library_copy::ADDED_FILE_PREFIX;

/// The cause of a death by the SDK's watchdog.
pub const ENDLESS_LOOP: &str = "an endless loop";
const WATCHDOG_SIGNAL: &str = "SIGVTALRM: ";

pub fn is_by_watchdog(stderr: &str) -> bool {
    stderr.lines().any(|line| line.starts_with(WATCHDOG_SIGNAL))
}

/// The place and the cause, written as a panic's are, if the innermost frame that belongs to the
/// library or to the adapter is the library's.
pub fn in_library(stderr: &str, package: &str) -> Option<String> {
    let cause_in = |line: &'_ str| {
        let looping = line.starts_with(WATCHDOG_SIGNAL).then_some(ENDLESS_LOOP);
        let panic = line.strip_prefix("fatal error: ").or(line.strip_prefix("panic: "));
        panic.or(looping).map(str::to_owned)
    };
    let mut lines = stderr.lines();
    let cause = lines.find_map(cause_in)?;
    // Goroutine 0 is the runtime's own stack.
    let is_header =
        |line: &str| line.starts_with("goroutine ") && !line.starts_with("goroutine 0 ");
    let first_goroutine = lines.skip_while(|line| !is_header(line));
    let mut frames = first_goroutine.take_while(|line| !line.is_empty());
    let is_in = |function: &str, package: &str| {
        let function = function.replace("%2e", ".");
        function.strip_prefix(package).is_some_and(|rest| rest.starts_with(['.', '/']))
    };
    let owners = [package, "main", "agora/sdk"];
    // Which inlined call a loop was caught in is chance.
    let counts = |line: &str| cause != ENDLESS_LOOP || !line.ends_with("(...)");
    let function =
        frames.find(|line| counts(line) && owners.iter().any(|owner| is_in(line, owner)))?;
    let place = frames.next()?.split_whitespace().next()?;
    let is_added = place.rsplit('/').next().is_some_and(|file| file.starts_with(ADDED_FILE_PREFIX));
    (is_in(function, package) && !is_added).then(|| format!("{place}\n{cause}"))
}
