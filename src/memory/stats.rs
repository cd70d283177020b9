//! Totals over the history and the findings, in one pass that holds a line at a time.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};

use super::log::{self, LOG_FILE};
use super::{Findings, History};
use crate::domain::{Grade, Iteration, Outcome, Source, Usage, text};

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Stats {
    pub repos: BTreeMap<String, Totals>,
    /// A finding counts for each model whose witness reached the finding's grade.
    pub models: BTreeMap<String, Totals>,
    pub total: Totals,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Totals {
    /// Without the runs of `agora verify`.
    pub iterations: u64,
    /// Attempts: each first test and each repair.
    pub tests_run: u64,
    pub schedules: u64,
    /// How many of them reached each rare situation.
    pub situations: BTreeMap<String, u64>,
    /// Distinct findings that are not dismissed.
    pub confirmed: u64,
    pub suspected: u64,
    /// Candidates.
    pub rejected: u64,
    pub cost_usd: f64,
    pub tokens: u64,
    /// Attempts by their outcome.
    pub outcomes: BTreeMap<&'static str, u64>,
    /// Iterations by how they ended.
    pub endings: BTreeMap<&'static str, u64>,
    /// Rejected candidates by the check that failed.
    pub rejection_reasons: BTreeMap<String, u64>,
    /// The share of attempts that built.
    pub compile_rate: Option<f64>,
    /// The cost for each confirmed finding.
    pub cost_per_finding_usd: Option<f64>,
}

impl History {
    pub fn stats(&self, repo: Option<&str>) -> Result<Stats> {
        let mut stats = Stats::default();
        let mut grades: HashMap<String, Grade> = HashMap::new();
        Findings { store: self.store.clone() }.each(repo, |finding| {
            stats.total.add_finding(finding.grade());
            stats.repos.entry(finding.repo().to_owned()).or_default().add_finding(finding.grade());
            grades.insert(finding.id.clone(), finding.grade());
        })?;

        let mut credited: HashSet<(String, String)> = HashSet::new();
        for folder in self.store.repo_folders(repo)? {
            let (log, mut doubted) = (folder.join(LOG_FILE), Vec::new());
            log::scan(&self.store, &log, |mut iteration, line| {
                iteration.usage = iteration.usage.plausible();
                if !is_as_written(iteration.usage, &line["usage"]) && doubted.len() < 5 {
                    doubted.push(text::one_line(&iteration.id, 40));
                }
                stats.total.add(&iteration);
                stats.repos.entry(iteration.repo.clone()).or_default().add(&iteration);
                let Some(model) = &iteration.model else { return Ok(()) };
                let tally = stats.models.entry(model.clone()).or_default();
                tally.add(&iteration);
                for candidate in &iteration.candidates {
                    if grades.get(&candidate.id) == Some(&candidate.grade)
                        && credited.insert((model.clone(), candidate.id.clone()))
                    {
                        tally.add_finding(candidate.grade);
                    }
                }
                Ok(())
            })?;
            if !doubted.is_empty() {
                tracing::warn!(
                    "{}: the totals leave out a cost or a token count that cannot be true, in \
                     iterations such as {}",
                    text::printable(&log.display().to_string()),
                    doubted.join(", ")
                );
            }
        }
        let tallies = stats.repos.values_mut().chain(stats.models.values_mut());
        tallies.chain([&mut stats.total]).for_each(Totals::derive_rates);
        Ok(stats)
    }
}

fn is_as_written(usage: Usage, written: &Value) -> bool {
    let counted = json!(usage);
    let mut figures = counted.as_object().into_iter().flatten();
    figures.all(|(key, figure)| written.get(key).is_none_or(|it| it.as_f64() == figure.as_f64()))
}

impl Totals {
    fn add(&mut self, iteration: &Iteration) {
        if iteration.source != Source::User {
            self.iterations += 1;
            *self.endings.entry((&iteration.ending).into()).or_default() += 1;
        }
        self.schedules = self.schedules.saturating_add(iteration.schedules);
        for (situation, &count) in &iteration.situations {
            let sum = self.situations.entry(text::one_line(situation, 60)).or_default();
            *sum = sum.saturating_add(count);
        }
        self.tokens = self.tokens.saturating_add(iteration.usage.tokens());
        self.cost_usd += iteration.usage.cost_usd;
        for attempt in &iteration.attempts {
            self.tests_run += 1;
            *self.outcomes.entry(attempt.outcome.kind()).or_default() += 1;
        }
        for candidate in iteration.candidates.iter().filter(|c| c.grade == Grade::Rejected) {
            self.rejected += 1;
            let check = candidate.obstacle.map_or("other".to_owned(), |check| check.to_string());
            *self.rejection_reasons.entry(check).or_default() += 1;
        }
    }

    fn add_finding(&mut self, grade: Grade) {
        self.confirmed += u64::from(grade == Grade::Confirmed);
        self.suspected += u64::from(grade == Grade::Suspected);
    }

    fn derive_rates(&mut self) {
        let per = |amount: f64, count: u64| (count > 0).then(|| amount / count as f64);
        let unbuilt = self.outcomes.get(Outcome::BuildError.kind()).copied().unwrap_or(0);
        self.compile_rate = per((self.tests_run - unbuilt) as f64, self.tests_run);
        self.cost_per_finding_usd = per(self.cost_usd, self.confirmed);
    }
}
