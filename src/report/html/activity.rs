//! Sums a history of any length into a bounded timeline and a count of the components tried.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::TIME;
use crate::domain::{Ending, Grade, Iteration, text};

const MAX_BARS: i64 = 60;
const MIN_BARS: i64 = 12;
/// Each divides the next, so that bars merge exactly. Beyond the last they double.
const STEPS_SECONDS: [i64; 7] = [60, 300, 900, 3600, 6 * 3600, 86_400, 7 * 86_400];
const COMPONENTS_COUNTED: usize = 5_000;
const COMPONENTS_SHOWN: usize = 40;
/// From the bottom of a bar upwards.
const RESULTS: [&str; 5] = ["confirmed", "suspected", "rejected", "held", "no result"];

#[derive(Clone, Copy, Default)]
struct Sum {
    /// Iterations, in the order of `RESULTS`.
    results: [u64; 5],
    cost_usd: f64,
}

impl Sum {
    fn of(iteration: &Iteration) -> Self {
        let mut results = [0; 5];
        results[match iteration.candidates.iter().map(|candidate| candidate.grade).max() {
            Some(Grade::Confirmed) => 0,
            Some(Grade::Suspected) => 1,
            _ if iteration.ending == Ending::Passed => 3,
            Some(Grade::Rejected) => 2,
            None => 4,
        }] = 1;
        Self { results, cost_usd: iteration.usage.plausible().cost_usd }
    }

    fn add(&mut self, other: Self) {
        self.results.iter_mut().zip(other.results).for_each(|(ours, theirs)| *ours += theirs);
        self.cost_usd += other.cost_usd;
    }

    fn count(&self) -> u64 {
        self.results.iter().sum()
    }

    /// The results that occurred, stacked on a scale where `most` is 100.
    fn stack(&self, most: u64) -> Vec<Value> {
        let (mut below, share) = (0, |count: u64| (count * 10_000 / most.max(1)) as f64 / 100.0);
        let occurred = RESULTS.iter().zip(self.results).filter(|(_, count)| *count > 0);
        let parts = occurred.map(|(name, count)| {
            below += count;
            json!({"name": name, "count": count, "from": share(below - count), "size": share(count)})
        });
        parts.collect()
    }
}

pub struct Activity {
    step_seconds: i64,
    /// By their start, in steps since the epoch.
    bars: BTreeMap<i64, Sum>,
    /// By target and component.
    components: BTreeMap<(String, String), Sum>,
    /// The iterations on components past `COMPONENTS_COUNTED`.
    uncounted: u64,
}

impl Default for Activity {
    fn default() -> Self {
        let (bars, components) = Default::default();
        Self { step_seconds: STEPS_SECONDS[0], bars, components, uncounted: 0 }
    }
}

impl Activity {
    pub fn add(&mut self, iteration: &Iteration) {
        let sum = Sum::of(iteration);
        let at = iteration.started.as_second().div_euclid(self.step_seconds);
        self.bars.entry(at).or_default().add(sum);
        while self.span().is_some_and(|(first, last)| last - first >= MAX_BARS) {
            self.widen();
        }
        let component = iteration.scenario.as_ref().map(|s| text::one_line(&s.component, 100));
        let Some(component) = component.filter(|component| !component.is_empty()) else { return };
        let key = (text::one_line(&iteration.repo, 60), component);
        if self.components.len() < COMPONENTS_COUNTED || self.components.contains_key(&key) {
            self.components.entry(key).or_default().add(sum);
        } else {
            self.uncounted += 1;
        }
    }

    fn span(&self) -> Option<(i64, i64)> {
        Some((*self.bars.keys().next()?, *self.bars.keys().next_back()?))
    }

    fn widen(&mut self) {
        let old = self.step_seconds;
        self.step_seconds = STEPS_SECONDS.into_iter().find(|step| *step > old).unwrap_or(old * 2);
        for (at, sum) in std::mem::take(&mut self.bars) {
            self.bars.entry(at.div_euclid(self.step_seconds / old)).or_default().add(sum);
        }
    }

    /// `None` for an empty history.
    pub fn timeline(&self) -> Option<Value> {
        let (first, last) = self.span()?;
        let last = last.max(first + MIN_BARS - 1);
        let time = |at: i64| {
            let time = Timestamp::from_second(at * self.step_seconds);
            time.map(|time| time.strftime(TIME).to_string()).unwrap_or_default()
        };
        let mut total = Sum::default();
        self.bars.values().for_each(|sum| total.add(*sum));
        let most = self.bars.values().map(Sum::count).max()?;
        let mut spent = 0.0;
        let bars = (first..=last).map(|at| {
            let sum = self.bars.get(&at).copied().unwrap_or_default();
            spent += sum.cost_usd;
            let share = if total.cost_usd > 0.0 { (spent / total.cost_usd * 1e4).round() } else { 0.0 };
            json!({"time": time(at), "stack": sum.stack(most), "spent": spent, "share": share / 100.0})
        });
        let step = match self.step_seconds {
            60 => "minute".to_owned(),
            3600 => "hour".to_owned(),
            86_400 => "day".to_owned(),
            seconds @ ..3600 => format!("{} minutes", seconds / 60),
            seconds @ ..86_400 => format!("{} hours", seconds / 3600),
            seconds => format!("{} days", seconds / 86_400),
        };
        Some(json!({
            "bars": bars.collect::<Vec<Value>>(),
            "legend": total.stack(1),
            "most": most,
            "step": step,
            "from": time(first),
            "to": time(last + 1),
        }))
    }

    /// The most tried first.
    pub fn components(&self) -> Value {
        let mut all: Vec<_> = self.components.iter().collect();
        all.sort_by_key(|(_, sum)| Reverse((sum.count(), sum.results)));
        let rest = all.split_off(all.len().min(COMPONENTS_SHOWN));
        let most = all.first().map_or(0, |(_, sum)| sum.count());
        let rows = all.iter().map(|((repo, name), sum)| {
            json!({"repo": repo, "name": name, "tried": sum.count(), "stack": sum.stack(most)})
        });
        let elsewhere = self.uncounted + rest.iter().map(|(_, sum)| sum.count()).sum::<u64>();
        json!({"rows": rows.collect::<Vec<Value>>(), "elsewhere": elsewhere})
    }
}
