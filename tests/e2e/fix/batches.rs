//! Many samples, bad input, resuming, and the experiments.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde_json::json;

use super::*;
use crate::support::Reply;
use crate::support::fixers::*;

fn column<'a>(shown: &'a Value, key: &str) -> Vec<&'a Value> {
    shown["results"].as_array().unwrap().iter().map(|result| &result[key]).collect()
}

#[test]
fn a_bad_record_is_named_and_the_rest_of_the_batch_runs() {
    let server = model(&[&[SOUND_PYTHON]]);
    let home = home(&server);
    let records = [
        sample(
            json!({ "sample_id": "../by name", "poc_test": "test_a_name_cannot_leave_the_root" }),
        ),
        sample(json!({ "sample_id": "bad", "test_paths": 7 })),
        sample(
            json!({ "sample_id": "by command", "poc_test": "cd tests && python -m pytest test_escape.py" }),
        ),
    ];
    home.write(
        "samples.json",
        format!("\u{feff}{}\r\n\r\n{}\r\n{}", records[0], records[1], records[2]),
    );
    let shown = fix(&home, &[]).exits(1).says("line 3: `test_paths`").json();
    assert_eq!(column(&shown, "sample_id"), ["../by name", "by command"]);
    assert_eq!(column(&shown, "status"), ["success"; 2]);
    assert_eq!(home.files("data").iter().filter(|file| file.ends_with("patch.diff")).count(), 2);
}

#[test]
fn an_unusable_file_or_a_missing_model_is_a_usage_error() {
    let server = model(&[]);
    let home = home(&server);
    let keyless = Home::new();
    keyless.copy_fixture("fix/python", "repo");
    keyless.write("samples.json", home.read("samples.json"));
    fix(&keyless, &[]).exits(2).says("OPENROUTER_API_KEY");
    fix(&home, &["--submission", "samples.json"]).exits(2).says("the file of samples");
    home.run(&["fix", "--sample", "samples.json", "--apply"]).exits(2).says("--repo");

    home.write("samples.json", "{\"sample_id\": \"a\"}");
    fix(&home, &[]).exits(2).says("line 1: `file_path`");
    fs::File::create(home.path().join("samples.json")).unwrap().set_len(201 << 20).unwrap();
    fix(&home, &[]).exits(2).says("200 MB");
}

#[test]
fn a_named_experiment_learns_from_no_other_and_rounds_have_both_sets_of_keys() {
    let server = model(&[&[SOUND_PYTHON]]);
    let home = home(&server);
    let named = |name: &str| {
        let run = fix(&home, &["--experiment-name", name]);
        assert_eq!(run.json()["experiment_name"], name);
        ends(run, "success")
    };
    let (first, other, again) = (named("first"), named("../other"), named("first"));
    assert_eq!([&first["reused"], &other["reused"], &again["reused"]], [false, false, true]);
    assert!(home.read("data/fix/shelf.full.precise.first/patch.diff").contains("paths.py"));
    let round = &again["rounds"][0];
    assert_eq!((&round["round"], &round["round_number"]), (&json!(1), &json!(1)));
    assert_eq!(round["decision_record"]["decision"], "continue");
    assert_eq!(round["patch_result"], again["final_patch"]);
    assert_eq!(round["verification_result"]["ruling"], "verified");
}

/// Each fixes many samples.
mod slow {
    use super::*;

    #[test]
    fn a_batch_resumes_where_it_stopped_then_learns_and_fresh_forgets() {
        let outage = Arc::new(AtomicBool::new(true));
        let (down, script) = (outage.clone(), fixers(vec![vec![arguments(IDLE_PYTHON)]]));
        let server = Server::start(move |request| {
            let is_cut = request.text().contains("second") && request.offers("submit_patch");
            if is_cut && down.load(SeqCst) {
                Reply::error(402, "no credit")
            } else {
                script(request)
            }
        });
        let home = home(&server);
        let second = sample(json!({ "sample_id": "b", "problem_statement": "The second flaw." }));
        home.write("samples.json", json!([sample(json!({})), second]).to_string());
        let run = |flags: &[&str]| {
            let sent = server.requests().len();
            let shown = fix(&home, &[&["--max-rounds", "1", "--parallel", "1"], flags].concat())
                .exits(1)
                .json();
            (shown, server.requests().split_off(sent))
        };
        assert_eq!(column(&run(&[]).0, "status"), ["fail_max_rounds", "fail_error"]);

        outage.store(false, SeqCst);
        let (shown, requests) = run(&[]);
        assert_eq!(column(&shown, "status"), ["fail_max_rounds"; 2]);
        assert_eq!(column(&shown, "reused"), [true, false]);
        assert!(
            requests[0].turn() > 0
                && requests.iter().all(|request| request.text().contains("second"))
        );

        assert!(run(&[]).1[0].last_text().contains("An earlier run failed"));
        let fresh = &run(&["--fresh"]).1[0];
        assert!(fresh.turn() == 0 && !fresh.text().contains("earlier run"));
    }

    #[test]
    fn each_experiment_withholds_what_it_names() {
        let server = model(&[&[SOUND_PYTHON]]);
        let home = home(&server);
        let prompts = |flags: &[&str]| {
            let sent = server.requests().len();
            ends(fix(&home, flags), "success");
            server.requests()[sent..]
                .iter()
                .map(|request| request.body.to_string())
                .collect::<String>()
        };
        let knowledge = ["CVE-0000-0001", "CWE-22", "A crafted name"];
        let full = prompts(&[]);
        assert!(
            knowledge.iter().all(|fact| full.contains(fact))
                && full.contains("paths.py, lines 10-11")
        );
        assert_eq!(prompts(&[]), "", "a verified patch is not paid for twice");

        let blind = prompts(&["--mode", "without_knowledge", "--line-hints", "approximate"]);
        assert!(knowledge.iter().all(|fact| !blind.contains(fact)));
        assert!(blind.contains("somewhere in lines 1-40") && !blind.contains("10-11"));
        let alone = prompts(&["--mode", "without_context", "--line-hints", "absent"]);
        assert!(!alone.contains("submit_constraints") && alone.contains(r"In shelf/paths.py\n"));
    }
}
