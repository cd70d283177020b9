//! Which lines of one file ran.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct LinesRun {
    pub ran: BTreeSet<u32>,
    pub not_run: BTreeSet<u32>,
}

impl LinesRun {
    pub fn percent_run(&self) -> usize {
        100 * self.ran.len() / (self.ran.len() + self.not_run.len())
    }

    pub fn not_run_as_ranges(&self) -> String {
        line_ranges(&self.not_run)
    }
}

impl std::fmt::Display for LinesRun {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let parts = [(&self.ran, "ran"), (&self.not_run, "did not run")].into_iter();
        let parts = parts.filter(|(lines, _)| !lines.is_empty()).map(|(lines, fate)| {
            format!("line{} {} {fate}", if lines.len() == 1 { "" } else { "s" }, line_ranges(lines))
        });
        match parts.collect::<Vec<String>>().join("; ").as_str() {
            "" => f.write_str("none holds code"),
            said => f.write_str(said),
        }
    }
}

/// Such as `3 7-9`.
pub fn line_ranges(lines: &BTreeSet<u32>) -> String {
    let lines: Vec<u32> = lines.iter().copied().collect();
    let runs = lines.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    if lines.is_empty() { "none".to_owned() } else { runs.collect::<Vec<String>>().join(" ") }
}
