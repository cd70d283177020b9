//! Reports, as a Markdown parser and as a person read them.

use proptest::prelude::*;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::{escape, finding_id, tracker};
use crate::domain::{
    Blob, Check, CheckKind, Finding, FuzzInput, Grade, IssueTracker, TrackerKind, Verdict, Witness,
};
use crate::memory::tests::{finding, schedule, seeded};

fn markdown(finding: &Finding) -> String {
    super::markdown(finding, &Default::default(), None)
}

/// Everything in a document but its text.
fn structure(markdown: &str) -> Vec<String> {
    let options = Options::ENABLE_TABLES
        | Options::ENABLE_STRIKETHROUGH
        | Options::ENABLE_TASKLISTS
        | Options::ENABLE_FOOTNOTES
        | Options::ENABLE_MATH;
    let (mut structure, mut in_code) = (Vec::new(), false);
    for event in Parser::new_ext(markdown, options) {
        match event {
            Event::Text(text) => {
                assert!(in_code || !text.contains("http://"), "a bare link: {text}")
            }
            Event::Code(_) | Event::Start(Tag::Paragraph) | Event::End(TagEnd::Paragraph) => {}
            other => {
                in_code = matches!(other, Event::Start(Tag::CodeBlock(_)));
                structure.push(format!("{other:?}"));
            }
        }
    }
    structure
}

fn saying(text: &str) -> Finding {
    let (mut finding, text) = (finding(), text.to_owned());
    let evidence = &mut finding.evidence;
    let scenario = &mut evidence.scenario;
    for field in [&mut scenario.name, &mut scenario.component, &mut scenario.hypothesis] {
        field.clone_from(&text);
    }
    for field in [&mut scenario.expected, &mut scenario.impact, &mut evidence.runs[0].output] {
        field.clone_from(&text);
    }
    for list in [&mut scenario.steps, &mut scenario.preconditions, &mut evidence.notes] {
        *list = vec![text.clone(); 2];
    }
    evidence.verdict = Verdict::of(vec![Check::failed(CheckKind::Review, &text)]);
    evidence.revision.protocol.issue_tracker = None;
    let Witness::Test(test) = &mut evidence.witness else { panic!("not a test") };
    (test.name, test.code) = (text.clone(), text);
    finding
}

fn markup() -> impl Strategy<Value = String> {
    let pieces = [
        "`",
        "```",
        "~~~",
        "\n",
        "\n\n",
        "\r",
        "    ",
        " ",
        "# ",
        "> ",
        "- ",
        "1. ",
        "===",
        "---",
        "|",
        "\\",
        "*",
        "_",
        "$",
        "!",
        "[",
        "]",
        "(",
        ")",
        ":",
        "<",
        ">",
        "<b>",
        "<!--",
        "&lt;",
        "x",
        "@",
        "[a](b)",
        "[a]: b",
        "[ ] ",
        "http://example.com",
        "agora replay 00",
        "\u{1b}[2J",
        "é",
    ];
    let text = prop::collection::vec(prop::sample::select(pieces.to_vec()), 1..14);
    text.prop_map(|pieces| pieces.concat() + "x")
}

proptest! {
    #![proptest_config(seeded(600))]

    #[test]
    fn no_text_changes_the_structure_of_a_report(text in markup()) {
        let report = markdown(&saying(&text));
        prop_assert_eq!(structure(&report), structure(&markdown(&saying("plain"))), "{}", report);
        prop_assert_eq!(finding_id(&report), Some(&*finding().id));
        prop_assert!(!report.contains(|c: char| c.is_control() && c != '\n'));
    }
}

#[test]
fn ordinary_technical_text_is_left_as_it_is() {
    for text in [
        "raft_log.go:12 reads entries[i] when i < n && term <= 3 (off-by-one)",
        "`commit_to(n)` isn't guarded; a -> b, 50% of runs, #12",
        "1.5 seconds pass",
    ] {
        assert_eq!(escape::inline(text), text);
    }
}

#[test]
fn a_report_opens_with_what_breaks_and_why_and_then_gives_the_evidence() {
    let mut finding = finding();
    finding.parent = Some("0123456789".to_owned());
    finding.further.push(schedule(Grade::Suspected, 4));
    finding.evidence.verdict = Verdict::of(vec![
        Check::passed(CheckKind::Ran, "it failed"),
        Check::missing(CheckKind::Reach, "no profile"),
        Check::failed(CheckKind::Review, "refuted"),
    ]);
    let report = markdown(&finding);
    let mut rest = report.as_str();
    for part in [
        "# Node B voted twice.\n\n**Verdict: suspected, refuted in review** (reach not run: no profile)",
        "handleVote replies without saving",
        "Two leaders in one term.",
        &format!("agora replay {}\n", finding.id),
        "2. Crash and restart node B",
        "```go\npackage toy",
        "AGORA_VIOLATION: node B voted twice",
        "| ran | passed | it failed |\n| reach | not run | no profile |\n| review | failed | refuted |",
        "example.com/toy@v1.0.0",
        "findings/0123456789/",
        "a schedule of 4 steps",
        "$0.5000",
        "(https://github.com/example/toy/issues?q=double+vote+restart)",
    ] {
        rest =
            rest.split_once(part).unwrap_or_else(|| panic!("no {part:?} in order in\n{report}")).1;
    }
}

#[test]
fn schedules_and_fuzz_inputs_show_their_own_evidence() {
    let mut finding = Finding { evidence: schedule(Grade::Confirmed, 2), ..finding() };
    let steps = "1. tick\n2. tick\n\n![Space-time diagram of the schedule](20260102_030405_DoubleVoteAfterRestart.svg)";
    assert!(markdown(&finding).contains(steps));

    finding.evidence.runs[0].output = "noise\n".repeat(100_000);
    finding.evidence.witness = Witness::Input(FuzzInput {
        function: "decode".to_owned(),
        path: "fuzz.cc".to_owned(),
        code: "int LLVMFuzzerTestOneInput();".to_owned(),
        build_script: None,
        input: Blob(b"\xff\n".repeat(50_000)),
        crash: "heap-buffer-overflow".to_owned(),
        stack: vec!["decode wire.cc:9".to_owned()],
    });
    let report = markdown(&finding);
    for part in ["```cpp\nint LLVM", "100000 bytes", "\"\\xff\\n", "decode wire.cc:9"] {
        assert!(report.contains(part), "{part}");
    }
    assert!(report.len() < 12_000);
}

#[test]
fn the_search_link_fits_the_tracker_and_carries_no_credentials() {
    let link = |kind, url: &str| {
        let tracker = IssueTracker { kind, url: url.to_owned(), project_key: None };
        tracker::search_link(&tracker, &finding())
    };
    assert_eq!(
        link(TrackerKind::Github, "https://me:token@example.com/org/repo/").unwrap(),
        "https://example.com/org/repo/issues?q=double+vote+restart"
    );
    assert_eq!(
        link(TrackerKind::Jira, "https://example.com/jira/projects/TOY/issues").unwrap(),
        "https://example.com/jira/issues/?jql=project+%3D+%22TOY%22+AND+text+%7E+%22double+vote+restart%22"
    );
    assert_eq!(link(TrackerKind::Github, "javascript:alert(1)"), None);
}

#[test]
fn the_search_for_a_schedule_has_no_word_that_says_nothing_about_it() {
    let url = "https://example.com/org/repo".to_owned();
    let tracker = IssueTracker { kind: TrackerKind::Github, url, project_key: None };
    for (invariant, cause, words) in [
        ("reads_are_not_stale", "an old reply counts", "stale+read"),
        ("reads_are_not_stale", "a lease is kept", "stale+read+lease"),
        ("election_safety", "a vote is forgotten", "vote"),
        ("election_safety", "two win", "safety"),
    ] {
        let mut finding = Finding { evidence: schedule(Grade::Confirmed, 1), ..finding() };
        let Witness::Schedule(witness) = &mut finding.evidence.witness else { unreachable!() };
        (witness.invariant, finding.signature.place) = (invariant.into(), cause.into());
        let link = tracker::search_link(&tracker, &finding).unwrap();
        assert_eq!(link.split_once("?q=").unwrap().1, words);
    }
}
