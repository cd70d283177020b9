//! Published packages: their real bugs are confirmed, and their source can be read and tested.

use serde_json::json;

use crate::support::script::asked;
use crate::support::{Case, Home, Reply, Server, only_finding};

pub fn is_confirmed_until_its_fix(bug: &Case) {
    let finding = only_finding(bug.verify(&Home::new(), bug.buggy.as_ref().unwrap()));
    assert_eq!(finding["grade"], "confirmed", "{finding}");

    let Some(fixed) = &bug.fixed else { return };
    let ported = Some(bug.folder.join("fixed_test.go")).filter(|file| file.exists());
    let run = bug.verify_file(&Home::new(), fixed, &ported.unwrap_or_else(|| bug.witness()));
    let finding = only_finding(run);
    assert_eq!(finding["grade"], "rejected", "{finding}");
    // A test that no longer builds would be rejected too, and would show nothing.
    assert!(finding["reason"].as_str().unwrap().contains("the test passed"), "{finding}");
}

pub fn passes_in_a_hunt(case: &Case) {
    let played = case.clone();
    let server = Server::start(move |request| match request.turn() {
        0 if request.offers("submit_test") => {
            Reply::tool("read_file", json!({"path": played.reads}))
        }
        _ => played.play(request),
    });
    let home = Home::with_model(&server).env("SIM_SCHEDULES_PER_ITERATION", "0");
    let run = home.run(&["--repo", case.target.as_ref().unwrap(), "--iterations", "1", "--json"]);
    assert_eq!(run.exits(0).says("the property held").json()["tests_run"], 1);
    let source = asked(&server, "submit_test")[1].last_text();
    assert!(source.contains(case.says.as_ref().unwrap()), "{source}");
}
