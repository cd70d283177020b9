//! What each campaign of an ablation measured, and the spread across trials.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;
use strum::{Display, EnumIter, IntoEnumIterator};

use super::arm::Arm;
use super::rediscovery::RediscoveryScore;
use super::run_config::RunConfig;
use crate::domain::{Stopped, Summary, Untested, text};
use crate::memory::{Memory, Totals};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Display, EnumIter)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Metric {
    Iterations,
    Confirmed,
    Suspected,
    Rejected,
    Rediscovered,
    CompileRate,
    Tokens,
    CostUsd,
    CostPerFindingUsd,
}

#[derive(Debug, Serialize)]
pub struct AblationResults {
    /// Never `budget`: a run that spends its share has ended normally.
    pub stopped: Stopped,
    pub folder: PathBuf,
    pub budget_each_usd: f64,
    pub cost_usd: f64,
    pub rows: Vec<ResultRow>,
    pub runs: Vec<AblationRun>,
}

/// One arm with one model, over the trials that ran to their end or to their budget.
#[derive(Debug, Serialize)]
pub struct ResultRow {
    pub arm: Arm,
    pub model: String,
    pub trials: usize,
    pub stopped_at_budget: usize,
    #[serde(flatten)]
    pub metrics: BTreeMap<Metric, Option<Spread>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Spread {
    pub mean: f64,
    /// The sample standard deviation. One trial has none.
    pub sd: Option<f64>,
    pub min: f64,
    pub max: f64,
}

#[derive(Debug, Serialize)]
pub struct AblationRun {
    pub arm: Arm,
    model: String,
    trial: u32,
    home: PathBuf,
    pub stopped: Stopped,
    pub errors: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub untested: Option<Untested>,
    #[serde(flatten)]
    totals: Totals,
    pub rediscovery: Option<RediscoveryScore>,
}

impl AblationRun {
    pub(super) fn new(config: &RunConfig<'_>, memory: &Memory, summary: Summary) -> Result<Self> {
        Ok(Self {
            arm: config.arm,
            model: config.model.to_owned(),
            trial: config.trial,
            home: memory.home().to_owned(),
            stopped: summary.stopped,
            errors: summary.errors,
            untested: summary.untested,
            totals: memory.history().stats(None)?.total,
            rediscovery: None,
        })
    }

    pub(super) fn failed(
        config: &RunConfig<'_>,
        memory: &Memory,
        error: &anyhow::Error,
    ) -> Result<Self> {
        let errors = BTreeMap::from([(config.arm.to_string(), format!("{error:#}"))]);
        Self::new(config, memory, Summary { stopped: Stopped::Error, errors, ..Summary::default() })
    }

    pub fn is_complete(&self) -> bool {
        matches!(self.stopped, Stopped::Done | Stopped::Budget)
    }

    fn measure(&self, metric: Metric) -> Option<f64> {
        let totals = &self.totals;
        match metric {
            Metric::Iterations => Some(totals.iterations as f64),
            Metric::Confirmed => Some(totals.confirmed as f64),
            Metric::Suspected => Some(totals.suspected as f64),
            Metric::Rejected => Some(totals.rejected as f64),
            Metric::Rediscovered => Some(self.rediscovery.as_ref()?.rediscovered as f64),
            Metric::CompileRate => totals.compile_rate,
            Metric::Tokens => Some(totals.tokens as f64),
            Metric::CostUsd => Some(totals.cost_usd),
            Metric::CostPerFindingUsd => totals.cost_per_finding_usd,
        }
    }
}

impl Spread {
    fn of(values: &[f64]) -> Option<Self> {
        let min = values.iter().copied().reduce(f64::min)?;
        let max = values.iter().copied().reduce(f64::max)?;
        let count = values.len() as f64;
        let mean = values.iter().sum::<f64>() / count;
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        let sd = (values.len() > 1).then(|| (squares / (count - 1.0)).sqrt());
        Some(Self { mean, sd, min, max })
    }
}

impl ResultRow {
    fn of(arm: Arm, model: &str, runs: &[AblationRun]) -> Self {
        let counts = |run: &&AblationRun| run.arm == arm && run.model == model && run.is_complete();
        let runs: Vec<&AblationRun> = runs.iter().filter(counts).collect();
        let values = |metric| runs.iter().filter_map(|run| run.measure(metric)).collect::<Vec<_>>();
        let mut metrics: BTreeMap<Metric, Option<Spread>> =
            Metric::iter().map(|metric| (metric, Spread::of(&values(metric)))).collect();
        // A mean of ratios would forget what the trials without a finding cost.
        if let Some(Some(spread)) = metrics.get_mut(&Metric::CostPerFindingUsd) {
            let total = |metric| values(metric).iter().sum::<f64>();
            spread.mean = total(Metric::CostUsd) / total(Metric::Confirmed);
        }
        let stopped_at_budget = runs.iter().filter(|run| run.stopped == Stopped::Budget).count();
        Self { arm, model: model.to_owned(), trials: runs.len(), stopped_at_budget, metrics }
    }

    pub fn spread(&self, metric: Metric) -> Option<Spread> {
        *self.metrics.get(&metric)?
    }
}

impl AblationResults {
    pub(super) fn new(folder: PathBuf, budget_each_usd: f64) -> Self {
        let (rows, runs) = (Vec::new(), Vec::new());
        Self { stopped: Stopped::Done, folder, budget_each_usd, cost_usd: 0.0, rows, runs }
    }

    pub(super) fn add(&mut self, run: AblationRun) {
        self.cost_usd += run.totals.cost_usd;
        if !run.is_complete() {
            self.stopped = run.stopped;
        }
        let (arm, model) = (run.arm, run.model.clone());
        self.runs.push(run);
        let row = ResultRow::of(arm, &model, &self.runs);
        match self.rows.iter_mut().find(|row| row.arm == arm && row.model == model) {
            Some(earlier) => *earlier = row,
            None => self.rows.push(row),
        }
    }

    pub fn csv(&self) -> String {
        let mut csv = String::from("arm,model,trials,stopped_at_budget");
        for metric in Metric::iter() {
            csv += &format!(",{metric}_mean,{metric}_sd,{metric}_min,{metric}_max");
        }
        for row @ ResultRow { arm, model, trials, stopped_at_budget, .. } in &self.rows {
            csv += &format!("\n{arm},{},{trials},{stopped_at_budget}", text_cell(model));
            for spread in Metric::iter().map(|metric| row.spread(metric)) {
                let figures = spread.map(|s| [Some(s.mean), s.sd, Some(s.min), Some(s.max)]);
                for figure in figures.unwrap_or_default() {
                    let rounded = figure.map(|figure| ((figure * 1e6).round() / 1e6).to_string());
                    csv += &format!(",{}", rounded.unwrap_or_default());
                }
            }
        }
        csv + "\n"
    }
}

/// A spreadsheet runs a cell that starts like a formula, quoted or not.
fn text_cell(text: &str) -> String {
    let line = text::one_line(text, usize::MAX);
    let guard = if line.starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    format!("\"{guard}{}\"", line.replace('"', "\"\""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_spread_is_the_sample_standard_deviation() {
        let spread = Spread { mean: 4.0, sd: Some(3.0), min: 1.0, max: 7.0 };
        assert_eq!(Spread::of(&[4.0, 1.0, 7.0]), Some(spread));
        assert_eq!(Spread::of(&[2.0]).unwrap().sd, None);
        assert_eq!(Spread::of(&[]), None);
    }

    #[test]
    fn text_cannot_become_a_formula_or_another_cell() {
        assert_eq!(text_cell("\t=A1,\"b\"\nc"), r#""'=A1,""b"" c""#);
        assert_eq!(text_cell("a/b-c"), r#""a/b-c""#);
    }
}
