//! Findings as bugs: their order, the known issues, and a team's marks.

use serde_json::{Value, json};

use crate::support::{Home, fixture};

/// A stale read in raft-rs, stored before findings had conditions.
const LISTED: &str = "a22bb63b46";
const UNLISTED: &str = "235fb739e9";
const LINK: &str = "https://example.com/issues/7";

fn stocked() -> Home {
    let home = Home::new();
    home.run(&["memory", "import", fixture("memory/home").to_str().unwrap()]).exits(0);
    home.copy_fixture("memory/schedule", &format!("data/test_history/raft-rs/findings/{LISTED}"));
    home
}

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
