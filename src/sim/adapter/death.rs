//! Reads what a dying Go process printed, to tell whether it died in the library's own code.

/// The place and the cause, written as a panic's are, if the innermost frame that belongs to the
/// library or to the adapter is the library's.
pub fn in_library(stderr: &str, package: &str) -> Option<String> {
    let cause_in = |line: &'_ str| {
        line.strip_prefix("fatal error: ").or(line.strip_prefix("panic: ")).map(str::to_owned)
    };
    let mut lines = stderr.lines();
    let cause = lines.find_map(cause_in)?;
    let first_goroutine = lines.skip_while(|line| !line.starts_with("goroutine "));
    let mut frames = first_goroutine.take_while(|line| !line.is_empty());
    let is_in = |function: &str, package: &str| {
        let function = function.replace("%2e", ".");
        function.strip_prefix(package).is_some_and(|rest| rest.starts_with(['.', '/']))
    };
    let owners = [package, "main", "agora/sdk"];
    let function = frames.find(|line| owners.iter().any(|owner| is_in(line, owner)))?;
    let place = frames.next()?.split_whitespace().next()?;
    is_in(function, package).then(|| format!("{place}\n{cause}"))
}
