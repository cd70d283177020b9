//! Decides each next step of a trial, and nothing else: state and event in, step out.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::config::FuzzSettings;

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum FuzzStage {
    FunctionAnalyzer,
    Prototyper,
    Build,
    Enhancer,
    Run,
    CrashAnalyzer,
    ContextAnalyzer,
    CoverageAnalyzer,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum EndReason {
    #[strum(to_string = "it found a bug")]
    BugFound,
    #[strum(to_string = "coverage is good and stable")]
    GoodCoverage,
    #[strum(to_string = "coverage has stopped growing")]
    Stalled,
    #[strum(to_string = "the last round is over")]
    RoundLimit,
    #[strum(to_string = "one step came round too often")]
    VisitLimit,
    #[strum(to_string = "it failed: no fuzz target built and reached the function")]
    BuildFailed,
    #[strum(to_string = "no improved fuzz target built")]
    RepairLimit,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    Visit(FuzzStage),
    End(EndReason),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Event {
    FunctionAnalyzed,
    HarnessWritten,
    Built,
    /// No fuzz target was submitted, it did not build, or it never reached the function.
    Unusable,
    /// A round ended at this coverage with no failure.
    Ran(f64),
    /// A round ended with a failure in the target that reproduces.
    Crashed,
    /// A round ended with a failure that the gate rejects without asking anyone.
    RejectedCrash,
    CrashAnalyzed,
    RealBug,
    FalseCrash,
    CoverageAnalyzed,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Supervisor {
    pub step: Step,
    visits: BTreeMap<FuzzStage, u32>,
    /// Since the last round or restart.
    repairs: u32,
    restarts: u32,
    rounds: u32,
    /// Rounds in a row that gained next to nothing.
    stalled: u32,
    best_percent: f64,
}

impl Default for Supervisor {
    fn default() -> Self {
        Self {
            step: Step::Visit(FuzzStage::FunctionAnalyzer),
            visits: [(FuzzStage::FunctionAnalyzer, 1)].into(),
            repairs: 0,
            restarts: 0,
            rounds: 0,
            stalled: 0,
            best_percent: 0.0,
        }
    }
}

impl Supervisor {
    /// Every event costs a visit and visits are bounded, so every sequence of events ends.
    pub fn advance(&mut self, event: Event, limits: &FuzzSettings) {
        if matches!(self.step, Step::End(_)) {
            return;
        }
        self.step = self.route(event, limits);
        if let Step::Visit(stage) = self.step {
            let visits = self.visits.entry(stage).or_default();
            *visits += 1;
            if *visits > limits.max_visits {
                self.step = Step::End(EndReason::VisitLimit);
            }
        }
    }

    fn route(&mut self, event: Event, limits: &FuzzSettings) -> Step {
        if matches!(event, Event::Ran(_) | Event::Crashed | Event::RejectedCrash) {
            self.rounds += 1;
            self.repairs = 0;
        }
        match event {
            Event::FunctionAnalyzed => Step::Visit(FuzzStage::Prototyper),
            Event::HarnessWritten => Step::Visit(FuzzStage::Build),
            Event::Built => Step::Visit(FuzzStage::Run),
            Event::Unusable => self.repair(limits),
            Event::Ran(percent) => self.after_round(percent, limits),
            Event::Crashed => Step::Visit(FuzzStage::CrashAnalyzer),
            Event::CrashAnalyzed => Step::Visit(FuzzStage::ContextAnalyzer),
            Event::RealBug => Step::End(EndReason::BugFound),
            Event::RejectedCrash | Event::FalseCrash => {
                self.unless_last(FuzzStage::Enhancer, limits)
            }
            Event::CoverageAnalyzed => Step::Visit(FuzzStage::Enhancer),
        }
    }

    fn repair(&mut self, limits: &FuzzSettings) -> Step {
        if self.repairs < limits.max_repairs {
            self.repairs += 1;
            Step::Visit(FuzzStage::Enhancer)
        } else if self.rounds > 0 {
            Step::End(EndReason::RepairLimit)
        } else if self.restarts < limits.max_restarts {
            (self.restarts, self.repairs) = (self.restarts + 1, 0);
            Step::Visit(FuzzStage::Prototyper)
        } else {
            Step::End(EndReason::BuildFailed)
        }
    }

    fn after_round(&mut self, percent: f64, limits: &FuzzSettings) -> Step {
        let gain = percent - self.best_percent;
        self.best_percent = self.best_percent.max(percent);
        self.stalled = if gain < limits.stalled_gain { self.stalled + 1 } else { 0 };
        let is_good = self.best_percent >= limits.good_coverage;
        // A plateau is stable once the Coverage Analyzer has had its try, or has nothing to add.
        let is_tried = self.visits.contains_key(&FuzzStage::CoverageAnalyzer) || percent >= 100.0;
        if is_good && self.stalled > 0 && is_tried {
            Step::End(EndReason::GoodCoverage)
        } else if self.stalled >= limits.max_stalled_rounds {
            Step::End(EndReason::Stalled)
        } else if percent < limits.good_coverage || gain < limits.good_gain {
            self.unless_last(FuzzStage::CoverageAnalyzer, limits)
        } else {
            self.unless_last(FuzzStage::Run, limits)
        }
    }

    fn unless_last(&self, next: FuzzStage, limits: &FuzzSettings) -> Step {
        if self.rounds < limits.max_rounds {
            Step::Visit(next)
        } else {
            Step::End(EndReason::RoundLimit)
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::Event::*;
    use super::*;

    const BUILT: [Event; 3] = [FunctionAnalyzed, HarnessWritten, Built];
    const ENHANCED: [Event; 3] = [CoverageAnalyzed, HarnessWritten, Built];

    fn after(parts: &[&[Event]]) -> Step {
        after_under(&FuzzSettings::default(), parts)
    }

    fn after_under(limits: &FuzzSettings, parts: &[&[Event]]) -> Step {
        let mut supervisor = Supervisor::default();
        for event in parts.concat() {
            assert!(matches!(supervisor.step, Step::Visit(_)), "it ended before {event:?}");
            supervisor.advance(event, limits);
        }
        supervisor.step
    }

    #[test]
    fn a_build_error_is_repaired_three_times_then_restarts_once_then_fails() {
        let failures = |n| after(&[&[FunctionAnalyzed], &[HarnessWritten, Unusable].repeat(n)]);
        for n in [1, 2, 3, 5, 6, 7] {
            assert_eq!(failures(n), Step::Visit(FuzzStage::Enhancer));
        }
        assert_eq!(failures(4), Step::Visit(FuzzStage::Prototyper));
        assert_eq!(failures(8), Step::End(EndReason::BuildFailed));
    }

    #[test]
    fn a_working_target_is_not_thrown_away_for_a_restart() {
        let broken = [HarnessWritten, Unusable].repeat(4);
        let step = after(&[&BUILT, &[Ran(10.0), CoverageAnalyzed], &broken]);
        assert_eq!(step, Step::End(EndReason::RepairLimit));
    }

    #[test]
    fn a_crash_goes_to_both_analyzers_and_ends_the_run_only_if_real() {
        let crash = [Crashed, CrashAnalyzed];
        assert_eq!(after(&[&BUILT, &crash[..1]]), Step::Visit(FuzzStage::CrashAnalyzer));
        assert_eq!(after(&[&BUILT, &crash]), Step::Visit(FuzzStage::ContextAnalyzer));
        assert_eq!(after(&[&BUILT, &crash, &[RealBug]]), Step::End(EndReason::BugFound));
        assert_eq!(after(&[&BUILT, &crash, &[FalseCrash]]), Step::Visit(FuzzStage::Enhancer));
        assert_eq!(after(&[&BUILT, &[RejectedCrash]]), Step::Visit(FuzzStage::Enhancer));
    }

    #[test]
    fn low_coverage_or_a_small_gain_goes_to_the_coverage_analyzer_then_the_enhancer() {
        let analyzer = Step::Visit(FuzzStage::CoverageAnalyzer);
        assert_eq!(after(&[&BUILT, &[Ran(49.0)]]), analyzer);
        assert_eq!(after(&[&BUILT, &[Ran(50.0)]]), Step::Visit(FuzzStage::Run));
        assert_eq!(after(&[&BUILT, &[Ran(60.0), Ran(64.0)]]), analyzer);
        assert_eq!(after(&[&BUILT, &[Ran(60.0), Ran(60.0)]]), analyzer);
        assert_eq!(after(&[&BUILT, &[Ran(60.0), Ran(65.0)]]), Step::Visit(FuzzStage::Run));
        assert_eq!(
            after(&[&BUILT, &[Ran(9.0), CoverageAnalyzed]]),
            Step::Visit(FuzzStage::Enhancer)
        );
    }

    #[test]
    fn good_coverage_ends_the_run_once_it_is_stable() {
        let good = Step::End(EndReason::GoodCoverage);
        assert_eq!(after(&[&BUILT, &[Ran(60.0), Ran(60.0)], &ENHANCED, &[Ran(60.5)]]), good);
        assert_eq!(after(&[&BUILT, &[Ran(100.0), Ran(100.0)]]), good);
    }

    #[test]
    fn three_rounds_without_gain_or_five_in_all_end_the_run() {
        let rounds = |percents: &[f64]| {
            let later = percents.iter().flat_map(|p| ENHANCED.into_iter().chain([Ran(*p)]));
            after(&[&BUILT, &[Ran(10.0)], &later.collect::<Vec<Event>>()])
        };
        assert_eq!(rounds(&[10.5, 3.0, 11.0]), Step::End(EndReason::Stalled));
        assert_eq!(rounds(&[10.0, 10.0, 20.0]), Step::Visit(FuzzStage::CoverageAnalyzer));
        assert_eq!(rounds(&[15.0, 20.0, 25.0, 30.0]), Step::End(EndReason::RoundLimit));
        let rejected_crashes = [HarnessWritten, Built, RejectedCrash].repeat(5);
        assert_eq!(
            after(&[&[FunctionAnalyzed], &rejected_crashes]),
            Step::End(EndReason::RoundLimit)
        );
    }

    #[test]
    fn an_eleventh_visit_ends_the_run() {
        let limits = FuzzSettings { max_repairs: 99, ..FuzzSettings::default() };
        let tries = [HarnessWritten, Unusable].repeat(10);
        let step = after_under(&limits, &[&[FunctionAnalyzed], &tries, &[HarnessWritten]]);
        assert_eq!(step, Step::End(EndReason::VisitLimit));
    }

    fn any_event() -> impl Strategy<Value = Event> {
        let plain =
            [&BUILT[..], &[Unusable, RejectedCrash, CrashAnalyzed, FalseCrash, CoverageAnalyzed]];
        prop_oneof![
            40 => prop::sample::select(plain.concat()),
            8 => (0.0..=100.0).prop_map(Ran),
            4 => Just(Crashed),
            1 => Just(RealBug),
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn every_sequence_of_events_ends_and_a_saved_state_goes_on_alike(
            events in prop::collection::vec(any_event(), 8 * 12),
            (max_repairs, max_restarts, max_rounds) in (0..50_u32, 0..50_u32, 1..50_u32),
            max_visits in 1..=12_u32,
        ) {
            let limits = FuzzSettings {
                max_repairs, max_restarts, max_rounds, max_visits, ..FuzzSettings::default()
            };
            let (mut live, mut saved) = (Supervisor::default(), Supervisor::default());
            for event in events.into_iter().take(8 * max_visits as usize) {
                let before = live.step;
                live.advance(event, &limits);
                saved = serde_json::from_value(serde_json::json!(saved)).unwrap();
                saved.advance(event, &limits);
                prop_assert_eq!(&live, &saved);
                prop_assert!(matches!(before, Step::Visit(_)) || live.step == before);
            }
            prop_assert!(matches!(live.step, Step::End(_)));
        }
    }
}
