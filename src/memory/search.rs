//! One search, by words, over the patterns, findings, repo knowledge and recent scenarios.

use anyhow::Result;
use serde::Serialize;

use super::{Memory, disk, ranking};
use crate::domain::{Note, Scenario, Suspicion, text};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::Display, strum::EnumIter)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum EntryKind {
    Pattern,
    Finding,
    Lesson,
    Note,
    Suspicion,
    Scenario,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct MemoryHit {
    pub kind: EntryKind,
    /// The entry's own; for a lesson or a note, the target's name.
    pub id: String,
    pub text: String,
    pub score: f64,
}

impl Memory {
    /// At most `limit` entries that share a word with `query`, the closest first.
    pub fn search(&self, query: &str, limit: usize) -> Result<Vec<MemoryHit>> {
        let mut hits = Vec::new();
        let mut add = |kind, id, text| hits.push(MemoryHit { kind, id, text, score: 0.0 });
        self.findings().each(None, |finding| {
            let told = tell(finding.repo(), &finding.evidence.scenario);
            add(EntryKind::Finding, finding.id.clone(), format!("{}: {told}", finding.grade()));
        })?;
        for pattern in self.patterns().all(None)? {
            add(EntryKind::Pattern, pattern.id.clone(), pattern.to_string());
        }
        for (repo, knowledge) in self.knowledge().all()? {
            knowledge
                .lessons
                .into_iter()
                .for_each(|lesson| add(EntryKind::Lesson, repo.clone(), lesson));
            for Note { component, text, .. } in knowledge.notebook.notes {
                add(EntryKind::Note, repo.clone(), format!("({repo}, {component}): {text}"));
            }
            for Suspicion { id, component, hypothesis, resolution, .. } in
                knowledge.notebook.suspicions
            {
                let state = resolution.map_or("open".to_owned(), |it| it.to_string());
                add(
                    EntryKind::Suspicion,
                    id,
                    format!("({repo}, {component}; {state}): {hypothesis}"),
                );
            }
        }
        for folder in self.store.repo_folders(None)? {
            for iteration in self.history().peek(disk::name_of(&folder))?.recent {
                if let Some(scenario) = &iteration.scenario {
                    add(EntryKind::Scenario, iteration.id, tell(&iteration.repo, scenario));
                }
            }
        }
        let texts: Vec<String> = hits.iter().map(|hit| hit.text.clone()).collect();
        let ranked = ranking::best_first(hits, ranking::bm25(query, &texts)).into_iter();
        let matching = ranked.take_while(|(_, score)| *score > 0.0).take(limit);
        Ok(matching.map(|(hit, score)| MemoryHit { score, ..hit }).collect())
    }
}

fn tell(repo: &str, scenario: &Scenario) -> String {
    let Scenario { name, component, hypothesis, .. } = scenario;
    text::one_line(&format!("{name} ({repo}, {component}): {hypothesis}"), 1200)
}
