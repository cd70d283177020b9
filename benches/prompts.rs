//! What a hunt's prompts cost. The model is a script, billed at four bytes a token, so this measures
//! what Agora asks of a model and not a model's habits.

pub mod rig;

use rig::support::script::{asked, go_raft, harness_and_test, hunter};
use rig::support::{Home, Reply, Request};
use rig::{Target, report};
use serde_json::{Value, json};

const ITERATIONS: usize = 6;

/// It writes a harness only if it is shown none.
fn test_for(request: &Request) -> Value {
    let [harness, code] = harness_and_test("go");
    let mut test =
        json!({"path": "sweep_test.go", "name": "TestOneVotePerTermAcrossRestart", "code": code});
    if !request.text().contains(harness.trim()) {
        test["harness"] = json!(harness);
    }
    test
}

/// The tools, and then each message.
fn parts(request: &Request) -> Vec<String> {
    [&request.body["tools"]].into_iter().chain(request.messages()).map(Value::to_string).collect()
}

fn main() {
    let server = hunter(|request| Reply::tool("submit_test", test_for(request)));
    let hunt = ["--repo", &go_raft(), "--iterations", &ITERATIONS.to_string()];
    Home::with_model(&server).run(&hunt).exits(0);

    for (role, tool) in [("strategy", "submit_scenario"), ("testgen", "submit_test")] {
        let requests: Vec<Vec<String>> = asked(&server, tool).iter().map(parts).collect();
        let (first, last) = (&requests[0], &requests[ITERATIONS - 1]);
        let shared = first.iter().zip(last).take_while(|(a, b)| a == b).map(|(part, _)| part.len());
        let share = shared.sum::<usize>() as f64 / last.concat().len() as f64;
        report(
            &format!("{role}: share of the last opening request that repeats the first"),
            share,
            Target::AtLeast(0.5),
        );
    }
    let written: Vec<usize> =
        asked(&server, "submit_test").iter().map(|it| test_for(it).to_string().len()).collect();
    report(
        "output for the second test / the first",
        written[1] as f64 / written[0] as f64,
        Target::AtMost(0.5),
    );
}
