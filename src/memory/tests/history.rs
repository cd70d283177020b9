//! The history, its summary and the near-duplicate rule.

use std::fs;

use proptest::prelude::*;
use serde_json::Value;

use super::{contents, empty, iteration, seeded};
use crate::domain::{Ending, Failure, Fault, Grade, Scenario, Source};
use crate::memory::{Memory, format};

const LOG: &str = "data/test_history/toy/history.jsonl";
const SUMMARY: &str = "data/test_history/toy/summary.json";

fn record(memory: &Memory, id: impl ToString) {
    memory.history().record(&iteration(id), &Value::Null).unwrap();
}

fn recent_ids(memory: &Memory) -> Vec<String> {
    memory.history().summary("toy").unwrap().recent.into_iter().map(|recent| recent.id).collect()
}

#[derive(Debug, Clone)]
enum Step {
    Record,
    TearALine(usize),
    LoseTheSummary,
    GarbleTheSummary,
    DeleteTheFirstLine,
    CleanUp,
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let step = prop_oneof![
        5 => Just(Step::Record),
        1 => (1..400usize).prop_map(Step::TearALine),
        1 => Just(Step::LoseTheSummary),
        1 => Just(Step::GarbleTheSummary),
        1 => Just(Step::DeleteTheFirstLine),
        1 => Just(Step::CleanUp),
    ];
    prop::collection::vec(step, 1..20)
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn the_summary_follows_the_log_through_tears_edits_and_lost_summaries(steps in steps()) {
        let (home, memory) = empty();
        let (log, summary) = (home.path().join(LOG), home.path().join(SUMMARY));
        record(&memory, "first");
        let mut expected = vec!["first".to_owned()];
        for (number, step) in steps.into_iter().enumerate() {
            let text = fs::read_to_string(&log).unwrap();
            match step {
                Step::Record => {
                    record(&memory, number);
                    expected.push(number.to_string());
                }
                Step::TearALine(length) => {
                    let line = format::stamp(&iteration("torn")).unwrap().to_string();
                    fs::write(&log, text + &line[..length]).unwrap();
                }
                Step::LoseTheSummary => drop(fs::remove_file(&summary)),
                Step::GarbleTheSummary => fs::write(&summary, "{\"format\": 1, \"end").unwrap(),
                Step::DeleteTheFirstLine => {
                    let (first, rest) = text.split_once('\n').unwrap_or((&text, ""));
                    expected.retain(|id| !(first.ends_with("}}") && first.contains(&format!("\"id\":\"{id}\""))));
                    fs::write(&log, rest).unwrap();
                }
                Step::CleanUp => {
                    memory.cleanup(true).unwrap();
                    prop_assert_eq!(memory.cleanup(false).unwrap(), []);
                }
            }
            prop_assert_eq!(&recent_ids(&memory), &expected);
            let counted = memory.history().stats(None).unwrap().total.iterations;
            prop_assert_eq!(counted, expected.len() as u64);
        }
    }
}

#[test]
fn the_summary_stops_growing_while_the_count_goes_on() {
    let (home, memory) = empty();
    record(&memory, 0);
    let summary_size_at = |length: usize| {
        let lines = (0..length).map(|number| {
            let mut iteration = iteration(number);
            iteration.scenario.as_mut().unwrap().component = format!("component {number:04}");
            iteration.candidates[0].grade = Grade::Rejected;
            format!("{}\n", format::stamp(&iteration).unwrap())
        });
        fs::write(home.path().join(LOG), lines.collect::<String>()).unwrap();
        let summary = memory.history().summary("toy").unwrap();
        assert_eq!(summary.iterations, length as u64);
        assert_eq!(summary.recent.last().unwrap().id, (length - 1).to_string());
        assert_eq!(
            (summary.recent.len(), summary.rejected.len(), summary.components.len()),
            (40, 20, 300)
        );
        assert_eq!(summary.rejected[0].scenario, "DoubleVoteAfterRestart");
        fs::metadata(home.path().join(SUMMARY)).unwrap().len()
    };
    let (short, long) = (summary_size_at(600), summary_size_at(1200));
    assert!(long < short + short / 20, "{short} bytes became {long}");
}

#[test]
fn a_line_of_a_newer_format_is_refused_untouched_wherever_it_is() {
    let (home, memory) = empty();
    (0..45).for_each(|id| record(&memory, id));
    let log = home.path().join(LOG);
    fs::write(&log, fs::read_to_string(&log).unwrap().replacen("\"format\":1", "\"format\":2", 1))
        .unwrap();
    let later = std::time::SystemTime::now() + std::time::Duration::from_secs(1);
    fs::File::open(&log).unwrap().set_modified(later).unwrap();
    let before = contents(home.path());

    assert!(Failure::is_usage(&memory.check("toy").unwrap_err()));
    assert!(memory.history().record(&iteration("new"), &"transcript".into()).is_err());
    assert!(memory.cleanup(true).is_err());
    assert_eq!(contents(home.path()), before);
}

#[test]
fn a_log_saved_by_an_editor_reads_like_a_clean_one() {
    let (home, memory) = empty();
    (0..2).for_each(|id| record(&memory, id));
    let log = home.path().join(LOG);
    let edited = fs::read_to_string(&log).unwrap().trim_end().replace('\n', "\r\n\r\n");
    fs::write(&log, format!("\u{feff}{edited}")).unwrap();
    assert_eq!(recent_ids(&memory), ["0", "1"]);
    record(&memory, 2);
    assert_eq!(recent_ids(&memory), ["0", "1", "2"]);
    assert_eq!(memory.cleanup(false).unwrap(), []);
}

#[test]
fn only_a_scenario_that_says_the_same_is_a_duplicate() {
    let (_home, memory) = empty();
    record(&memory, "earlier");
    let repeats = |change: fn(&mut Scenario)| {
        let mut scenario = iteration("").scenario.unwrap();
        scenario.name = "Renamed".to_owned();
        change(&mut scenario);
        memory.history().near_duplicate("toy", &scenario)
    };
    let same: [fn(&mut Scenario); 5] = [
        |_| {},
        |s| s.faults.reverse(),
        |s| s.component = "vote.go:handleVote()".to_owned(),
        |s| s.hypothesis = s.hypothesis.replace("so a restarted", "and so the freshly restarted"),
        |s| {
            s.name = "double_vote_after_restart".to_owned();
            s.hypothesis = s.hypothesis.replace("saving", "persisting");
        },
    ];
    for (number, change) in same.into_iter().enumerate() {
        assert_eq!(repeats(change).as_deref(), Some("DoubleVoteAfterRestart"), "case {number}");
    }
    let different: [fn(&mut Scenario); 8] = [
        |s| s.component = "log.go: append".to_owned(),
        |s| s.faults.push(Fault::MessageDrop),
        |s| s.hypothesis = s.hypothesis.replace("votedFor", "currentTerm"),
        |s| s.hypothesis = s.hypothesis.replace("grants", "never grants"),
        |s| s.hypothesis += " Variant 2.",
        |s| s.steps.swap(0, 1),
        |s| s.steps.push("Partition the leader from both followers".to_owned()),
        |s| s.nodes = Some(5),
    ];
    for (number, change) in different.into_iter().enumerate() {
        assert_eq!(repeats(change), None, "case {number}");
    }
}

#[test]
fn a_scenario_that_had_no_fair_try_may_come_again() {
    let (_home, memory) = empty();
    let mut untried = [iteration(1), iteration(2), iteration(3)];
    untried[0].ending = Ending::Stopped;
    untried[1].ending = Ending::Error { message: "the provider is down".to_owned() };
    untried[2].source = Source::User;
    for iteration in &untried {
        memory.history().record(iteration, &Value::Null).unwrap();
    }
    let scenario = untried[0].scenario.as_ref().unwrap();
    assert_eq!(memory.history().near_duplicate("toy", scenario), None);
    let summary = memory.history().summary("toy").unwrap();
    assert_eq!((summary.iterations, summary.components.len()), (2, 0));
}
