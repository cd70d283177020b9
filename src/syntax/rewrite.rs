//! Cuts and moves source text, leaving the layout that a person would.

/// Stands where code was removed, until `close_gaps`.
pub const GAP: &str = "\u{fffe}";

/// Drops each line that holds only a gap, and a blank line that this leaves out of place.
pub fn close_gaps(source: &str) -> String {
    let mut kept: Vec<String> = Vec::new();
    let mut after_gap = false;
    for line in source.split_inclusive('\n') {
        let rest = line.replace(GAP, "");
        let is_blank = rest.trim().is_empty();
        if line.contains(GAP) && rest.trim().trim_matches(';').is_empty() {
            after_gap = true;
            continue;
        }
        let previous = kept.last().map_or("", |previous| previous.trim());
        if after_gap && is_blank && (previous.is_empty() || previous.ends_with(['{', '('])) {
            continue;
        } else if after_gap && previous.is_empty() && rest.trim().starts_with(['}', ')']) {
            kept.pop();
        }
        after_gap = false;
        kept.push(if line.contains(GAP) { format!("{}\n", rest.trim_end()) } else { rest });
    }
    format!("{}\n", kept.concat().trim_end())
}

/// The white space that opens the line on which `byte` lies.
pub fn indent_at(source: &str, byte: usize) -> &str {
    let line = source[..byte].rsplit('\n').next().unwrap_or_default();
    &line[..line.len() - line.trim_start().len()]
}

/// The inside of a block, to be written where a line with `indent` has already begun.
pub fn dedent(inner: &str, indent: &str) -> String {
    let old = indent_at(inner, inner.len() - inner.trim_start().len());
    inner.trim().replace(&format!("\n{old}"), &format!("\n{indent}"))
}
