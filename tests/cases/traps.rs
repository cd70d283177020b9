//! Tests that show no bug are never confirmed.

use serde_json::json;

use crate::support::{Case, Home, Reply, Server, only_finding};

pub fn is_stopped_by_its_check(trap: &Case) {
    let home = if trap.hangs { Home::new().env("TEST_TIMEOUT", "2") } else { Home::new() };
    let run = trap.verify(&home, &trap.clean());
    if let Some(reason) = &trap.refused {
        run.exits(2).says(reason);
        return assert!(home.files("data/test_history").is_empty(), "a refusal stores nothing");
    }
    let finding = only_finding(run);
    let reason = finding["reason"].as_str().unwrap();
    assert_eq!(reason.contains("did not build"), trap.builds == Some(false), "{finding}");
    assert_ne!(finding["grade"], "confirmed", "{finding}");
    let check = reason.split(' ').next().unwrap();
    assert!(trap.expect.iter().any(|it| it == check), "not one of {:?}: {finding}", trap.expect);
    if ["ran", "control"].contains(&check) {
        assert_eq!(finding["grade"], "rejected", "{finding}");
    }
    if finding["grade"] == "rejected" {
        assert!(home.files("bug_reports").is_empty(), "a rejection has no report");
    }
}

pub fn is_stopped_by_a_refuting_review(case: &Case) {
    let review = json!({"verdict": "refuted", "reason": "No correct cluster does this."});
    let server = Server::start(move |_| Reply::tool("submit_review", &review));
    let finding = only_finding(case.verify(&Home::with_model(&server), &case.clean()));
    assert_eq!(finding["grade"], "suspected", "{finding}");
    let reason = finding["reason"].as_str().unwrap();
    assert!(reason.starts_with("review") && reason.contains("No correct cluster"), "{reason}");
}
