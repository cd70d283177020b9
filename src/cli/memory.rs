//! `agora memory`: list, search, import and clean up what Agora remembers.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Subcommand;
use serde_json::{Value, json};

use crate::config::Catalog;
use crate::domain::{Failure, ProtocolType, text};
use crate::memory::{Imported, Memory, Repair};

#[derive(Debug, Clone, Subcommand)]
pub enum MemoryCommand {
    /// List the patterns, the repo knowledge and the size of each history
    List {
        /// Only the patterns of this fault model
        #[arg(long = "type", value_name = "cft|bft")]
        kind: Option<ProtocolType>,
    },
    /// Search the patterns, findings, lessons, notebooks and recent scenarios by their words
    Search {
        #[arg(required = true)]
        text: Vec<String>,
        /// The most results to show
        #[arg(long, value_name = "N", default_value_t = 10)]
        limit: usize,
    },
    /// Merge in another home, its data/ folder, or the Python prototype's
    Import { dir: PathBuf },
    /// Show what is damaged; with --execute, move it to data/damaged/
    Cleanup {
        /// Make the changes. Nothing is ever deleted
        #[arg(long)]
        execute: bool,
    },
}

/// A result, for programs and for people.
struct MemoryOutput {
    json: Value,
    lines: Vec<String>,
}

pub fn run(memory: &Memory, catalog: &Catalog, command: &MemoryCommand, json: bool) -> Result<()> {
    let answer = match command {
        MemoryCommand::List { kind } => list(memory, *kind)?,
        MemoryCommand::Search { text, limit } => search(memory, &text.join(" "), *limit)?,
        MemoryCommand::Import { dir } => import(memory, catalog, dir)?,
        MemoryCommand::Cleanup { execute } => cleanup(memory, *execute)?,
    };
    let shown =
        if json { answer.json.to_string() } else { text::printable(&answer.lines.join("\n")) };
    super::output::print(&shown)
}

fn list(memory: &Memory, kind: Option<ProtocolType>) -> Result<MemoryOutput> {
    let patterns = memory.patterns().all(kind)?;
    let knowledge = memory.knowledge().all()?;
    let repos = memory.history().stats(None)?.repos;

    let mut lines = vec![format!("Patterns: {}", patterns.len())];
    lines.extend(patterns.iter().map(|pattern| {
        let (kind, provenance) = (pattern.kind, pattern.provenance);
        format!("  {kind}  {provenance:<10}  {}", text::one_line(&pattern.name, 80))
    }));
    lines.push(format!("Repo knowledge: {}", knowledge.len()));
    lines.extend(knowledge.iter().map(|(repo, known)| {
        let (helpers, hooks) = (known.helpers.len(), known.fault_hooks.len());
        let (lessons, open) = (known.lessons.len(), known.notebook.open(None).len());
        format!("  {repo}: helpers {helpers}, fault hooks {hooks}, lessons {lessons}, open suspicions {open}")
    }));
    lines.push(format!("Histories: {}", repos.len()));
    let mut history = BTreeMap::new();
    for (repo, tally) in &repos {
        let (iterations, findings) = (tally.iterations, tally.confirmed + tally.suspected);
        lines.push(format!(
            "  {}: iterations {iterations}, findings {findings}",
            text::one_line(repo, 60)
        ));
        history.insert(repo, json!({"iterations": iterations, "findings": findings}));
    }
    Ok(MemoryOutput {
        json: json!({"patterns": patterns, "repo_knowledge": knowledge, "history": history}),
        lines,
    })
}

fn search(memory: &Memory, query: &str, limit: usize) -> Result<MemoryOutput> {
    if query.trim().is_empty() {
        return Err(Failure::usage("give the words to look for: agora memory search TEXT"));
    }
    let hits = memory.search(query, limit)?;
    let mut lines = Vec::new();
    for hit in &hits {
        lines.push(format!("{} {}", hit.kind, text::one_line(&hit.id, 80)));
        lines.push(format!("  {}", text::one_line(&hit.text, 600)));
    }
    if hits.is_empty() {
        lines.push(format!("Nothing in memory matches `{}`.", text::one_line(query, 80)));
    }
    Ok(MemoryOutput { json: json!({"results": hits}), lines })
}

fn import(memory: &Memory, catalog: &Catalog, folder: &Path) -> Result<MemoryOutput> {
    let imported = memory.import(folder, catalog.protocols())?;
    let Imported { patterns, repo_knowledge, iterations, findings, dismissals, .. } = imported;
    let mut lines = vec![format!(
        "Imported: patterns {patterns}, repo knowledge {repo_knowledge}, iterations {iterations}, \
         findings {findings}, dismissals {dismissals}."
    )];
    let counts = [
        ("Helpers dropped because their target lacks them", imported.helpers_dropped as u64),
        (
            "Lessons dropped because their target has no room for more",
            imported.lessons_dropped as u64,
        ),
        ("Files of the prototype that were copied whole to data/prototype/", imported.originals),
    ];
    let counts = counts.into_iter().filter(|(_, count)| *count > 0);
    lines.extend(counts.map(|(what, count)| format!("{what}: {count}.")));
    for (kind, keys) in &imported.unused_keys {
        lines.extend(listed(&format!("Only in data/prototype/, of each {kind} record"), keys));
    }
    lines.extend(listed("Only in data/prototype/, in whole or in part", &imported.unused_files));
    lines.extend(listed("Not imported", &imported.left_behind));
    Ok(MemoryOutput { json: json!({"imported": imported}), lines })
}

fn listed(what: &str, names: &BTreeSet<String>) -> Option<String> {
    const SHOWN: usize = 25;
    let shown: Vec<&str> = names.iter().take(SHOWN).map(String::as_str).collect();
    let rest = match names.len() - shown.len() {
        0 => String::new(),
        more => format!(", and {more} more that --json lists"),
    };
    (!shown.is_empty()).then(|| format!("{what}: {}{rest}.", shown.join(", ")))
}

fn cleanup(memory: &Memory, execute: bool) -> Result<MemoryOutput> {
    let repairs = memory.cleanup(execute)?;
    let describe = |Repair { path, problem, moved_to }: &Repair| {
        let tense = if execute { "" } else { "would be " };
        let remedy = match moved_to {
            Some(place) => format!("moved to {}", place.display()),
            None => "written again".to_owned(),
        };
        format!("{}: {problem}; {tense}{remedy}", path.display())
    };
    let mut lines: Vec<String> = repairs.iter().map(describe).collect();
    if repairs.is_empty() {
        lines.push("Nothing is damaged.".to_owned());
    } else if !execute {
        lines.push(
            "This was a dry run; `agora memory cleanup --execute` makes the changes.".to_owned(),
        );
    }
    Ok(MemoryOutput { json: json!({"executed": execute, "repairs": repairs}), lines })
}
