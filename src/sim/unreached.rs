//! Sums up the lines that the simulator never reached, for a model to read.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::library_lines;
use crate::domain::{Coverage, line_ranges};
use crate::lab::Target;
use crate::sim::Simulator;
use crate::syntax;
use crate::tools::is_plumbing;

const MAX_FUNCTIONS: usize = 40;

impl Simulator {
    /// A line for each function with code that it has never run. Empty if lines are not counted.
    pub async fn unreached_lines(&self) -> Result<Vec<String>> {
        Ok(self
            .line_coverage()
            .await?
            .map(|it| by_function(self.target(), &it))
            .unwrap_or_default())
    }
}

/// Those that ran in part come first, since their other branches are the rare cases.
fn by_function(target: &Target, coverage: &Coverage) -> Vec<String> {
    let mut gaps: Vec<((bool, usize), String)> = Vec::new();
    for (file, lines) in library_lines::of(target, coverage) {
        let symbols = syntax::symbols(target.language(), &library_lines::source_of(target, &file));
        let function_at =
            |line: u32| syntax::function_at(&symbols, line as usize).filter(|it| !is_plumbing(it));
        let entered: BTreeSet<String> = lines
            .ran
            .iter()
            .filter_map(|&line| Some(function_at(line)?.qualified_name()))
            .collect();
        let mut missed: BTreeMap<String, BTreeSet<u32>> = BTreeMap::new();
        for (line, function) in
            lines.not_run.iter().filter_map(|&line| Some((line, function_at(line)?)))
        {
            missed.entry(function.qualified_name()).or_default().insert(line);
        }
        gaps.extend(missed.into_iter().map(|(function, lines)| {
            let is_entered = entered.contains(&function);
            let which = if is_entered { line_ranges(&lines) } else { "all of it".to_owned() };
            ((is_entered, lines.len()), format!("{file} {function}: {which}"))
        }));
    }
    gaps.sort_by_key(|(weight, _)| Reverse(*weight));
    gaps.into_iter().take(MAX_FUNCTIONS).map(|(_, line)| line).collect()
}
