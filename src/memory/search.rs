//! One search, by words, over the patterns, findings, lessons and recent scenarios.

use anyhow::Result;
use serde::Serialize;

use super::{Memory, disk, ranking};
use crate::domain::{Scenario, text};

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct MemoryHit {
    /// `pattern`, `finding`, `lesson` or `scenario`.
    pub kind: &'static str,
    /// The id of the pattern, finding or iteration; for a lesson, the target's name.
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
            add("finding", finding.id.clone(), format!("{}: {told}", finding.grade()));
        })?;
        for pattern in self.patterns().all(None)? {
            add("pattern", pattern.id.clone(), pattern.to_string());
        }
        for (repo, knowledge) in self.knowledge().all()? {
            knowledge.lessons.into_iter().for_each(|lesson| add("lesson", repo.clone(), lesson));
        }
        for folder in self.store.repo_folders(None)? {
            for iteration in self.history().peek(disk::name_of(&folder))?.recent {
                if let Some(scenario) = &iteration.scenario {
                    add("scenario", iteration.id, tell(&iteration.repo, scenario));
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
