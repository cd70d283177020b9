//! Findings as bugs: their order, the known issues, and a team's marks.

use serde_json::{Value, json};

use crate::support::Home;
use crate::support::stocked::{LISTED, UNLISTED, stocked};

const LINK: &str = "https://example.com/issues/7";

fn standing(home: &Home, id: &str) -> Value {
    let shown = home.run(&["findings", "show", id, "--json"]).exits(0).json();
    json!([shown["bug"], shown["status"], shown["upstream"]])
}

#[test]
fn an_old_finding_gets_a_title_a_severity_and_its_known_issue() {
    let home = stocked();
    let shown = home.run(&["findings", "show", LISTED, "--json"]).exits(0).json();
    assert_eq!(
        json!([shown["title"], shown["severity"], shown["seen_on"], shown["needs"]]),
        json!([
            "A client reads stale data: a read request reaches the leader twice.",
            "high",
            ["0.7.0"],
            null
        ])
    );
    assert_eq!(standing(&home, LISTED), json!(["raft-rs/repeated-read", "open", null]));
    assert_eq!(standing(&home, UNLISTED), json!([UNLISTED, "open", null]));
    home.run(&["findings", "show", LISTED]).says("**Why:** `read_only`").says("not measured");
}

#[test]
fn a_mark_shows_everywhere_and_puts_its_bug_behind_the_unreported() {
    let home = stocked();
    let order = || {
        let listed = home.run(&["findings"]).exits(0).stdout;
        listed.find(UNLISTED).unwrap() < listed.find(LISTED).unwrap()
    };
    assert!(order(), "of two equally severe bugs, the new one is first");
    home.run(&["findings", "mark", &UNLISTED[..5], "filed", "--link", LINK]).exits(0);
    assert!(!order());
    home.run(&["findings"]).says(&format!("filed: {LINK}"));
    assert!(home.files("bug_reports/toy").iter().any(|report| home.read(report).contains(LINK)));
    home.run(&["report"]).exits(0);
    assert!(home.read("bug_reports/index.html").replace("&#x2f;", "/").contains(LINK));

    home.run(&["findings", "mark", UNLISTED, "wont-fix"]).exits(0);
    assert_eq!(standing(&home, UNLISTED), json!([UNLISTED, "wont-fix", LINK]));
    let colleague = stocked();
    colleague.write("agora-marks.yaml", home.read("agora-marks.yaml"));
    assert_eq!(standing(&colleague, UNLISTED), standing(&home, UNLISTED));
    home.run(&["findings", "mark", UNLISTED, "open"]).exits(0);
    assert_eq!(standing(&home, UNLISTED), json!([UNLISTED, "open", null]));
}

#[test]
fn a_bad_mark_is_refused_and_a_damaged_file_is_never_overwritten() {
    let home = stocked();
    for link in
        ["javascript:alert(1)", "issue 7", "https://me@example.com", "https://:pw@example.com"]
    {
        home.run(&["findings", "mark", LISTED, "filed", "--link", link]).exits(2).says("--link");
    }
    home.run(&["findings", "mark", "ffff", "filed"]).exits(2);
    assert!(!home.path().join("agora-marks.yaml").exists());

    let damaged = format!("marks:\n  - {{id: {LISTED}, status: soon}}\n");
    home.write("agora-marks.yaml", &damaged);
    home.run(&["findings"]).exits(0).says("needs a `status`").says(LISTED);
    home.run(&["findings", "mark", LISTED, "known"]).exits(2).says("agora-marks.yaml");
    assert_eq!(home.read("agora-marks.yaml"), damaged);
}

#[test]
fn until_takes_only_a_step_of_a_schedule() {
    let home = stocked();
    home.run(&["replay", LISTED, "--until", "999"]).exits(2).says("a step from 1 to");
    home.run(&["replay", UNLISTED, "--until", "1"]).exits(2).says("has no steps");
}

fn listed(home: &Home, flags: &[&str]) -> Vec<String> {
    let shown = home.run(&[&["findings", "--json"], flags].concat()).exits(0).json();
    let findings = shown["findings"].as_array().unwrap().iter();
    let mut ids: Vec<_> = findings.map(|it| it["id"].as_str().unwrap().to_owned()).collect();
    ids.sort();
    ids
}

#[test]
fn the_list_is_filtered_by_grade_severity_and_version() {
    let home = stocked();
    home.run(&["findings", "review", UNLISTED, "--refute", "--why", "the test is wrong"]).exits(0);
    for (flags, ids) in [
        (&["--grade", "confirmed"][..], &[LISTED][..]),
        (&["--grade", "Suspected"], &[UNLISTED]),
        (&["--severity", "low,HIGH"], &[UNLISTED, LISTED]),
        (&["--severity", "critical"], &[]),
        (&["--version", "v0.7.0"], &[LISTED]),
        (&["--version", "0.7"], &[LISTED]),
        (&["--version", "0.7.01"], &[]),
        (&["--version", "0.7", "--grade", "suspected"], &[]),
    ] {
        assert_eq!(listed(&home, flags), ids, "{flags:?}");
    }
    home.run(&["findings", "--severity", "low"]).exits(0).says("leave out 2 findings");
    home.run(&["findings", "--severity", "grave"]).exits(2).says("critical");
    home.run(&["findings", "--grade", "confirmed", "show", LISTED]).exits(2).says("action first");
}

#[test]
fn the_dismissed_are_listed_with_their_reasons_even_without_a_bundle() {
    let (home, colleague) = (stocked(), Home::new());
    home.run(&["findings", "--dismissed"]).exits(0).says("No dismissed findings");
    home.run(&["findings", "dismiss", LISTED, "--why", "we never retry a read"]).exits(0);
    assert_eq!([listed(&home, &[]), listed(&home, &["--dismissed"])], [[UNLISTED], [LISTED]]);
    home.run(&["findings", "--dismissed"]).says("reads stale data").says("we never retry a read");
    home.run(&["findings", "--dismissed", "--severity", "low"]).says("No dismissed findings");

    colleague.write("agora-dismissed.yaml", home.read("agora-dismissed.yaml"));
    colleague.run(&["findings", "--dismissed"]).exits(0).says(LISTED).says("we never retry");
}
