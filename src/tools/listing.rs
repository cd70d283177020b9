//! Numbered source lines within a byte limit, since every byte of a tool's result is paid for.

use std::ops::RangeInclusive;

/// What one call may return.
pub const MAX_RESULT_BYTES: usize = 8000;
/// Room for a whole paragraph of a README, where a library states its contract.
pub const MAX_LINE_BYTES: usize = 2000;

/// Numbers as many of the lines as fit, and gives the number of the last one shown.
pub fn numbered(text: &str, lines: RangeInclusive<usize>, max_bytes: usize) -> (String, usize) {
    let mut listing = String::new();
    let mut last = lines.start().saturating_sub(1);
    for (number, line) in (1..=*lines.end()).zip(text.lines()).skip(last) {
        let row = format!("{number}\t{}\n", shortened(line, MAX_LINE_BYTES));
        if listing.len() + row.len() > max_bytes && !listing.is_empty() {
            break;
        }
        listing.push_str(&row);
        last = number;
    }
    (listing, last)
}

pub fn shortened(line: &str, max_bytes: usize) -> String {
    let kept = &line[..line.floor_char_boundary(max_bytes)];
    if kept.len() < line.len() { format!("{kept}…") } else { line.to_owned() }
}

/// Joins as many items as fit, and counts the rest.
pub fn joined<T: AsRef<str>>(items: &[T], separator: &str, max_bytes: usize) -> String {
    let mut used = 0;
    let fits = |item: &&str| {
        used += item.len() + separator.len();
        used <= max_bytes
    };
    let mut shown: Vec<&str> = items.iter().map(AsRef::as_ref).take_while(fits).collect();
    let more = format!("… {} more", items.len() - shown.len());
    if shown.len() < items.len() {
        shown.push(&more);
    }
    shown.join(separator)
}
