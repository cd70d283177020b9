//! Who judged a finding, what its headline says of that, and which findings are one.

use serde_json::{Value, json};

use crate::support::script::{asked, give_up, hunter};
use crate::support::{Case, Home, Reply, Server, only_finding};

fn vote_bug() -> Case {
    Case::load("bugs/go-raft/vote-lost-on-restart")
}

fn review(home: &Home, id: &Value, ruling: &[&str]) -> crate::support::Run {
    home.run(&[&["findings", "review", id.as_str().unwrap(), "--json"], ruling].concat())
}

/// The report, the list and the page.
fn views(home: &Home, finding: &Value) -> [String; 3] {
    home.run(&["report"]).exits(0);
    let list = home.run(&["findings"]).exits(0).stdout;
    [home.read(finding["report"].as_str().unwrap()), list, home.read("bug_reports/index.html")]
}

#[test]
fn an_unreviewed_finding_says_so_everywhere_until_a_person_rules_and_their_refutation_stands() {
    let (home, case) = (Home::new(), vote_bug());
    let (target, witness) = (case.planted(&home), case.witness().display().to_string());
    let verify = ["verify", "--repo", &target, "--test", &witness, "--name", &case.name];
    let said = home.run(&verify).exits(0).stdout;
    let headline = said.lines().find(|line| line.contains("  confirmed  ")).unwrap();
    assert!(headline.ends_with("(nobody reviewed the assertion)"), "{said}");
    let finding = only_finding(home.run(&["findings", "--json"]));
    assert_eq!(finding["reviewed"], false);
    assert!(
        views(&home, &finding).iter().all(|view| view.contains("nobody reviewed the assertion"))
    );

    let id = &finding["id"];
    review(&home, id, &["--why", "no ruling"]).exits(2);
    review(&home, id, &["--refute", "--why", " "]).exits(2).says("--why");
    let refuted =
        only_finding(review(&home, id, &["--refute", "--why", "Votes are *ours* to keep."]));
    assert_eq!((&refuted["grade"], &refuted["reviewed"]), (&json!("suspected"), &json!(true)));
    assert!(home.files("data/pattern_memory").is_empty());
    home.write("go-raft/NOTES", "another revision");
    home.run(&[&verify[..], &["--fail-on", "confirmed"]].concat()).exits(0).says("ours");

    let upheld =
        only_finding(review(&home, id, &["--uphold", "--why", "Not so.", "--by", "<b>QA"]));
    assert_eq!((&upheld["grade"], &upheld["caveat"]), (&json!("confirmed"), &json!(null)));
    let [report, _, page] = views(&home, &finding);
    assert!(
        report.contains("Reviewed by a person") && report.contains("An earlier review by a person")
    );
    assert!(page.contains("a person, &lt;b&gt;QA") && !page.contains("nobody reviewed"));
    assert_eq!(home.files("data/pattern_memory").len(), 1);
    assert_eq!(only_finding(home.run(&[&verify[..], &["--json"]].concat()))["grade"], "confirmed");
    assert_eq!(only_finding(home.run(&["findings", "--json"]))["reviewed"], true);
}

#[test]
fn a_conditional_review_leaves_a_finding_suspected_with_its_conditions_in_the_headline() {
    let server = hunter(|request| match request.offers("submit_review") {
        true => Reply::tool(
            "submit_review",
            json!({"verdict": "conditional", "reason": "The vote is lost.", "conditions": "nodes restart from this store"}),
        ),
        false => vote_bug().play(request),
    });
    let home = Home::with_model(&server);
    let hunt =
        ["--repo", &vote_bug().planted(&home), "--iterations", "1", "--fail-on", "confirmed"];
    let said = home.run(&hunt).exits(0).stdout;
    let headline = said.lines().find(|line| line.contains("  suspected  ")).unwrap();
    assert!(headline.ends_with("(only if: nodes restart from this store)"), "{said}");
    assert_eq!(asked(&server, "submit_test").len(), 1, "the test itself has no flaw to mend");
    let finding = only_finding(home.run(&["findings", "--json"]));
    let views = views(&home, &finding);
    assert!(views.iter().all(|view| view.contains("only if: nodes restart from this store")));
    assert!(views[0].contains("Reviewed by the model anthropic/"));

    let upheld = only_finding(review(&home, &finding["id"], &["--uphold", "--why", "They do."]));
    assert_eq!(upheld["grade"], "confirmed");
}

#[test]
fn an_objection_reaches_the_same_test_whenever_and_wherever_it_ran_unreviewed() {
    let server = Server::start(|request| {
        let verdict = if request.turn() == 0 { "upheld" } else { "conditional" };
        let review = json!({"verdict": verdict, "reason": "Lost.", "conditions": "it restarts"});
        Reply::tool("submit_review", review)
    });
    let home = Home::new();
    let target = vote_bug().planted(&home);
    assert_eq!(only_finding(vote_bug().verify(&home, &target))["grade"], "confirmed");

    let home = home.env("LLM_BASE_URL", server.url());
    vote_bug().verify(&home, &target).exits(0);
    let home = home.env("LLM_BASE_URL", "");
    assert_eq!(only_finding(home.run(&["findings", "--json"]))["caveat"], "only if: it restarts");
    assert!(home.files("data/pattern_memory").is_empty());

    let moved = Case { path: "other_test.go".into(), ..vote_bug() };
    assert_eq!(only_finding(moved.verify(&home, &target))["grade"], "suspected");
    assert_eq!(only_finding(home.run(&["findings", "--json"]))["grade"], "suspected");
}

#[test]
fn two_tests_by_a_person_are_two_findings_where_they_trigger_two_functions_of_a_file() {
    let home = Home::new();
    let rule = |name: &str| {
        format!("func {name}(n int) int {{\n\tif n < 0 {{\n\t\treturn 2\n\t}}\n\treturn 1\n}}\n")
    };
    home.write("rules/go.mod", "module rules\n");
    home.write("rules/rules.go", format!("package rules\n{}{}", rule("Fast"), rule("Chained")));
    let id = |function: &str, input: i32| {
        let code =
            std::fs::read_to_string(crate::support::fixture("attempts/one_rule.go.txt")).unwrap();
        let code = code.replace("RULE", function).replace("INPUT", &input.to_string());
        home.write("a_test.go", code);
        let verify =
            ["verify", "--json", "--repo", "./rules", "--test", "a_test.go", "--name", "TestRule"];
        only_finding(home.run(&verify))["id"].clone()
    };
    let (fast, chained) = (id("Fast", -1), id("Chained", -1));
    assert_ne!(fast, chained);
    assert_eq!((id("Chained", -2), id("Fast", -2)), (chained, fast));
}

#[test]
fn no_person_outweighs_a_failed_check() {
    let (home, case) = (Home::new(), vote_bug());
    // A fresh workspace has no such file, so only a repeat finds it.
    let once = "\tif _, err := os.OpenFile(\"ran\", os.O_CREATE|os.O_EXCL, 0o600); err != nil {\n\t\treturn\n\t}\n\tc := newCluster(";
    let code =
        std::fs::read_to_string(case.witness()).unwrap().replacen("\tc := newCluster(", once, 1);
    let flaky = only_finding(case.verify_file(
        &home,
        &case.planted(&home),
        &home.write("once_test.go", code),
    ));
    review(&home, &flaky["id"], &["--uphold", "--why", "I am sure."])
        .exits(2)
        .says("reproduces failed");
    assert_eq!(only_finding(home.run(&["findings", "--json"]))["grade"], "suspected");
}

#[test]
fn one_assertion_makes_one_finding_only_where_the_place_agrees() {
    let components =
        ["node.go: Node.Step", "election.go: Campaign", "Step, in node.go", "other.go: Relay.Step"];
    let server = Server::start(move |request| {
        let (number, mut case) = (request.number / 3, vote_bug());
        let name = std::mem::replace(&mut case.name, format!("TestAgain{number}"));
        if request.offers("submit_scenario") {
            let mut scenario = crate::support::script::scenario();
            scenario["component"] = components[number].into();
            Reply::tool("submit_scenario", scenario)
        } else if request.offers("submit_test") {
            let code = std::fs::read_to_string(case.witness()).unwrap().replace(&name, &case.name);
            Reply::tool("submit_test", json!({"path": case.path, "name": case.name, "code": code}))
        } else {
            case.play(request)
        }
    });
    let home = Home::with_model(&server).env("MAX_BUG_EXPLOITATION_ATTEMPTS", "3");
    home.run(&["--repo", &vote_bug().planted(&home), "--iterations", "1"]).exits(0);
    let listed = home.run(&["findings", "--json"]).json();
    let witnesses = listed["findings"].as_array().unwrap().iter().map(|it| it["witnesses"].clone());
    assert_eq!(witnesses.collect::<Value>(), json!([2, 1, 1]), "{listed}");
}

#[test]
fn the_tolerance_limits_liveness_and_lies_but_not_safety_under_crashes() {
    let home = Home::new();
    let target = vote_bug().planted(&home);
    for (category, grade) in [("safety", "confirmed"), ("liveness", "rejected")] {
        let case =
            Case { category: category.into(), nodes: Some(3), faulty_nodes: Some(3), ..vote_bug() };
        assert_eq!(only_finding(case.verify(&home, &target))["grade"], grade);
    }

    let code = std::fs::read_to_string(vote_bug().witness()).unwrap();
    let undeclared =
        home.write("stall_test.go", code.replace("VIOLATION:", "VIOLATION: liveness:"));
    let case = Case { nodes: Some(3), faulty_nodes: Some(3), ..vote_bug() };
    let finding = only_finding(case.verify_file(&home, &target, &undeclared));
    assert!(finding["reason"].as_str().unwrap().contains("beyond the tolerance"), "{finding}");

    // Three crashed nodes of four are legal, and three that lie are not.
    let case = Case {
        faults: vec!["node_crash".into()],
        faulty_nodes: Some(3),
        ..Case::load("bugs/go-bft/quorum-too-small")
    };
    let target = case.planted(&home);
    let server = Server::start(move |request| {
        let mut test = json!({"path": case.path, "name": case.name, "faults": ["equivocation"]});
        test["code"] = std::fs::read_to_string(case.witness()).unwrap().into();
        match (request.offers("submit_test"), request.turn()) {
            (true, 0) => Reply::tool("submit_test", test),
            (true, 1) => {
                test["faulty_nodes"] = 1.into();
                Reply::tool("submit_test", test)
            }
            (true, _) => give_up(),
            _ => case.play(request),
        }
    });
    let home = Home::with_model(&server).env("MAX_BUG_EXPLOITATION_ATTEMPTS", "0");
    let run = home.run(&["--repo", &target, "--type", "bft", "--iterations", "1", "--json"]);
    assert_eq!(only_finding(run)["grade"], "confirmed");
    let asked = asked(&server, "submit_test");
    assert!(asked[1].last_text().contains("beyond the tolerance"));
    let rules = asked[0].text();
    assert!(
        rules.contains("anything in its own name")
            && !rules.contains("a message that no node sent")
    );
}
