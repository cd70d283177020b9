//! Recording, merging, finding again and dismissing.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fs;

use proptest::prelude::*;

use super::{contents, edit_json, empty, finding, read_json, schedule, seeded, signature};
use crate::domain::{Evidence, Failure, Finding, Grade, Provenance, Witness};
use crate::memory::Memory;
use crate::memory::witnesses::MAX_FURTHER;

const DISMISSED: &str = "agora-dismissed.yaml";

fn record(memory: &Memory, place: &str) -> Finding {
    memory.findings().record(signature(place), finding().evidence, None).unwrap().finding
}

fn strength(evidence: &Evidence) -> (Reverse<Grade>, usize) {
    let Witness::Schedule(schedule) = &evidence.witness else { panic!("not a schedule") };
    (Reverse(evidence.verdict.grade()), schedule.steps.len())
}

proptest! {
    #![proptest_config(seeded(16))]

    #[test]
    fn a_finding_keeps_its_strongest_distinct_witnesses(
        witnesses in prop::collection::vec((any::<bool>(), 1..14usize), 1..20),
    ) {
        let (home, memory) = empty();
        let (mut news, mut confirmations, mut expected) = (0, 0, Vec::new());
        for (confirmed, steps) in &witnesses {
            let evidence = schedule(if *confirmed { Grade::Confirmed } else { Grade::Suspected }, *steps);
            expected.push(strength(&evidence));
            let recorded = memory.findings().record(signature("here"), evidence, None).unwrap();
            news += usize::from(recorded.new);
            confirmations += usize::from(recorded.newly_confirmed);
        }
        expected.sort();
        let mut seen = BTreeSet::new();
        expected.retain(|(_, steps)| seen.insert(*steps));
        expected.truncate(1 + MAX_FURTHER);

        let [stored] = &memory.findings().list(None).unwrap()[..] else { panic!("not one finding") };
        let kept: Vec<_> = [&stored.evidence].into_iter().chain(&stored.further).map(strength).collect();
        prop_assert_eq!(&kept, &expected);
        prop_assert_eq!((news, confirmations), (1, usize::from(witnesses.iter().any(|w| w.0))));
        prop_assert_eq!(contents(&home.path().join("bug_reports")).len(), 2);
        let diagram = fs::read_to_string(home.path().join(&stored.report).with_extension("svg")).unwrap();
        prop_assert_eq!(diagram, format!("<svg><!-- {} --></svg>", expected[0].1));
    }

    #[test]
    fn no_name_leaves_its_folder(name in r"(\.\.|/|\\|\x00|-|é|a| |\n){0,12}") {
        let (outer, _) = empty();
        let home = outer.path().join("a/b/c/d/home");
        let memory = Memory::open(&home).unwrap();
        let (mut signature, mut evidence) = (signature("here"), finding().evidence);
        signature.target = name.clone();
        evidence.scenario.name = name.clone();
        let Witness::Test(test) = &mut evidence.witness else { panic!("not a test") };
        test.path = name.clone();
        let stored = memory.findings().record(signature, evidence, Some(name.clone())).unwrap().finding;
        let iteration = crate::domain::Iteration { repo: name.clone(), ..super::iteration(&name) };
        memory.history().record(&iteration, &"transcript".into()).unwrap();
        memory.knowledge().add_lesson(&name, "a lesson").unwrap();
        memory.documents("fix").save(&format!("{name}/state.json"), &1).unwrap();

        prop_assert_eq!(memory.findings().list(Some(&name)).unwrap(), [stored]);
        let folders = ["bug_reports", "data/test_history", "data/repo_knowledge", "data/fix"];
        let counts = folders.map(|folder| contents(&home.join(folder)).len());
        prop_assert_eq!(counts, [1, 5, 1, 1]);
        prop_assert_eq!(contents(outer.path()).len(), 8);
    }
}

#[test]
fn rejected_evidence_is_refused() {
    let (home, memory) = empty();
    assert!(
        memory.findings().record(signature("here"), schedule(Grade::Rejected, 1), None).is_err()
    );
    assert!(contents(home.path()).is_empty());
}

#[test]
fn findings_of_one_name_and_second_get_a_report_each() {
    let (_home, memory) = empty();
    let stem = "bug_reports/toy/20260102_030405_DoubleVoteAfterRestart";
    assert_eq!(record(&memory, "here").report, format!("{stem}.md"));
    assert_eq!(record(&memory, "there").report, format!("{stem}_2.md"));
    assert_eq!(record(&memory, "here").report, format!("{stem}.md"));
}

#[test]
fn unknown_keys_stay_with_their_witness_when_a_stronger_one_arrives() {
    let (_home, memory) = empty();
    let record = |steps| {
        memory.findings().record(signature("here"), schedule(Grade::Confirmed, steps), None)
    };
    let file = memory.findings().bundle(&record(9).unwrap().finding).join("finding.json");
    edit_json(&file, |json| {
        json["owner"] = "top".into();
        json["signature"]["extra"] = "nested".into();
        json["evidence"]["runs"][1]["extra"] = "in a list".into();
        json["evidence"]["extra"] = "moves".into();
    });
    record(3).unwrap();
    record(5).unwrap();

    let json = read_json(&file);
    assert_eq!(json["owner"], "top");
    assert_eq!(json["signature"]["extra"], "nested");
    assert_eq!(json["further"][1]["extra"], "moves");
    assert_eq!(json["further"][1]["runs"][1]["extra"], "in a list");
    assert_eq!(json.to_string().matches("extra").count(), 3);
}

#[test]
fn a_damaged_bundle_is_kept_aside_when_its_bug_is_found_again() {
    let (home, memory) = empty();
    let first = record(&memory, "here");
    fs::write(memory.findings().bundle(&first).join("finding.json"), "{\"half").unwrap();
    assert_eq!(memory.findings().list(None).unwrap(), []);

    assert_eq!(record(&memory, "here"), first);
    assert!(contents(&home.path().join("data/damaged")).values().any(|bytes| bytes == b"{\"half"));
}

#[test]
fn a_bundle_cannot_send_its_report_out_of_the_reports_folder() {
    let (home, memory) = empty();
    let first = record(&memory, "here");
    let file = memory.findings().bundle(&first).join("finding.json");
    edit_json(&file, |json| json["report"] = "bug_reports/toy/../../README.md".into());
    assert_eq!(record(&memory, "here").report, first.report);
    assert!(!home.path().join("README.md").exists());
}

#[test]
fn a_finding_loads_by_id_prefix_report_or_bundle_from_anywhere() {
    let ((home, memory), (elsewhere, stranger)) = (empty(), empty());
    let stored = record(&memory, "here");
    for reference in [&stored.id, &stored.id[..4].to_uppercase(), &stored.report] {
        assert_eq!(memory.findings().load(reference).unwrap(), stored);
    }
    let (report, bundle) = (home.path().join(&stored.report), memory.findings().bundle(&stored));
    let load = |path: &std::path::Path| stranger.findings().load(path.to_str().unwrap());
    let copy = elsewhere.path().join("copy.md");
    fs::copy(&report, &copy).unwrap();
    assert!(load(&copy).unwrap_err().to_string().contains("next to the report"));

    fs::create_dir(elsewhere.path().join(&stored.id)).unwrap();
    fs::copy(bundle.join("finding.json"), elsewhere.path().join(&stored.id).join("finding.json"))
        .unwrap();
    for path in [&report, &bundle, &bundle.join("finding.json"), &copy] {
        assert_eq!(load(path).unwrap(), stored);
    }
    for wrong in ["", "ffffffffff", "data", "/"] {
        assert!(Failure::is_usage(&memory.findings().load(wrong).unwrap_err()), "{wrong:?}");
    }
}

#[test]
fn a_prefix_of_several_ids_is_refused_with_their_names() {
    let (_home, memory) = empty();
    let places = (0..).map(|number: u32| number.to_string());
    let twins = places.filter(|place| signature(place).id().starts_with('a')).take(2);
    let ids: Vec<String> = twins.map(|place| record(&memory, &place).id).collect();
    let refusal = memory.findings().load("a").unwrap_err().to_string();
    assert!(ids.iter().all(|id| refusal.contains(id)), "{refusal}");
}

#[test]
fn a_dismissal_retires_the_finding_here_and_for_whoever_gets_the_file() {
    let ((home, memory), (other_home, colleague)) = (empty(), empty());
    let [stored, _] = [&memory, &colleague].map(|memory| {
        let stored = record(memory, "here");
        memory.patterns().learn(&stored).unwrap();
        stored
    });
    memory.findings().dismiss(&stored.id[..5], "Documented: see #12").unwrap();
    assert!(fs::read_to_string(home.path().join(&stored.report)).unwrap().contains("Dismissed"));
    assert!(contents(&home.path().join("data/pattern_memory")).is_empty());
    fs::copy(home.path().join(DISMISSED), other_home.path().join(DISMISSED)).unwrap();

    for memory in [memory, colleague] {
        let before = contents(memory.home());
        let again = memory
            .findings()
            .record(signature("here"), schedule(Grade::Confirmed, 2), None)
            .unwrap();
        memory.patterns().learn(&again.finding).unwrap();
        assert_eq!(again.dismissed.as_deref(), Some("Documented: see #12"));
        assert_eq!(contents(memory.home()), before);
        assert_eq!(memory.findings().stored(&stored.signature).unwrap().unwrap(), stored);
        assert_eq!(memory.findings().list(None).unwrap(), []);
        assert!(
            memory
                .patterns()
                .all(None)
                .unwrap()
                .iter()
                .all(|p| p.provenance == Provenance::Starter)
        );
        assert!(memory.history().near_duplicate("toy", &stored.evidence.scenario).is_some());
        assert!(memory.history().near_duplicate("other", &stored.evidence.scenario).is_none());
    }
}

#[test]
fn dismissing_keeps_what_people_wrote_in_the_file() {
    let cases = [
        (
            "\u{feff}# ours\r\ndismissed:\r\n- id: 1234e56789 # by hand\r\n  ticket: T-1",
            "# by hand",
        ),
        ("dismissed:\n    - id: 0123456789\n      ticket: T-1\n# ours\n", "# ours"),
        ("dismissed: [{id: 12345678e1, ticket: T-1}]\nteam: storage\n", "team: storage"),
    ];
    for (written, kept) in cases {
        let (home, memory) = empty();
        fs::write(home.path().join(DISMISSED), written).unwrap();
        let mut expected = memory.findings().dismissals(Some("toy")).unwrap();
        assert!(written.contains(&format!("id: {}", expected[0].id)));
        for place in ["here", "there"] {
            expected.push(
                memory.findings().dismiss(&record(&memory, place).id, "a: b\n\n- c").unwrap(),
            );
        }
        assert_eq!(memory.findings().dismissals(Some("toy")).unwrap(), expected);
        let text = fs::read_to_string(home.path().join(DISMISSED)).unwrap();
        assert!(text.contains(kept) && text.contains("ticket: T-1"), "{text}");
    }
}

#[test]
fn a_dismissal_holds_however_it_is_spelled_and_the_file_takes_another() {
    for written in
        ["Dismissed:\n- ID: @\n", "dismissed:\n  - @\n", "DISMISSED: [@]\n", "dismissed:\u{a0}@"]
    {
        let (home, memory) = empty();
        let (first, second) = (record(&memory, "here"), record(&memory, "there"));
        fs::write(home.path().join(DISMISSED), written.replace('@', &first.id)).unwrap();
        assert_eq!(
            memory.findings().list(None).unwrap(),
            std::slice::from_ref(&second),
            "{written}"
        );
        memory.findings().dismiss(&second.id, "no bug").unwrap();
        assert_eq!(memory.findings().list(None).unwrap(), [], "{written}");
    }
}

#[test]
fn a_broken_dismissal_file_loses_no_finding_and_is_not_overwritten() {
    let (home, memory) = empty();
    fs::write(home.path().join(DISMISSED), "dismissed: [").unwrap();
    let stored = record(&memory, "here");
    assert!(Failure::is_usage(&memory.findings().dismiss(&stored.id, "no bug").unwrap_err()));
    assert_eq!(fs::read_to_string(home.path().join(DISMISSED)).unwrap(), "dismissed: [");
}

#[test]
fn a_misspelled_list_of_dismissals_is_refused_and_a_teams_own_key_is_not() {
    for (key, is_refused) in [("dismissals", true), ("id", true), ("dismantled", false)] {
        let (home, memory) = empty();
        fs::write(home.path().join(DISMISSED), format!("{key}: 235fb739e9\n")).unwrap();
        let dismissed = memory.findings().dismiss(&record(&memory, "here").id, "no bug");
        assert_eq!(dismissed.is_err(), is_refused, "{key}");
    }
}
