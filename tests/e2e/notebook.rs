//! What the strategy agent is shown and what it leaves: the notebook, the reach of a pass, its tools.

use serde_json::{Value, json};

use crate::support::export::run_in;
use crate::support::script::{
    asked, attempt, give_up, go_raft, hunter, scenario_with, submit_attempt,
};
use crate::support::{Case, Home, Reply, Request, Server};

/// The passing attempt holds an election, and proposes nothing.
const VOTES: &str = "election.go:18 handleVoteRequest";
const PROPOSALS: &str = "replication.go Propose";

fn hunt(home: &Home, flags: &[&str]) {
    home.run(&[&["--repo", "./go-raft", "--iterations"], flags].concat()).exits(0);
}

fn home_of(server: &Server) -> Home {
    let home = Home::with_model(server);
    home.copy_fixture("go-raft", "go-raft");
    home
}

fn notebook(home: &Home) -> Value {
    let known: Value =
        serde_json::from_str(&home.read("data/repo_knowledge/go-raft.json")).unwrap();
    known["notebook"].clone()
}

/// The component of the suspicion that the request hands over.
fn offered(request: &Request) -> Option<String> {
    let text = request.text();
    let (_, task) = text.split_once("# Test this suspicion")?;
    Some(task.split(['[', ']']).nth(1)?.to_owned())
}

/// Its first reading leaves four suspicions and two notes. After that it tests what it is handed.
fn reader() -> Server {
    Server::start(|request| {
        let suspect = |component: &str| json!({"component": component, "hypothesis": format!("Doubt {component}")});
        let fields = match offered(request) {
            _ if request.offers("submit_test") && request.turn() > 0 => return give_up(),
            _ if request.offers("submit_test") => return submit_attempt(&attempt("passing")),
            Some(component) if component.contains("advanceCommit") => return give_up(),
            Some(component) => json!({ "component": component }),
            None if request.text().contains("Notes from earlier") => json!({}),
            None => json!({
                "suspicions": ([VOTES, PROPOSALS, "advanceCommit", "Node.countVote"].map(suspect)),
                "notes": [
                    {"component": "election.go countVote", "text": "A majority elects."},
                    {"component": "election.go: Campaign", "text": "It votes for itself."},
                ],
            }),
        };
        Reply::tool("submit_scenario", scenario_with(fields))
    })
}

#[test]
fn later_runs_take_the_suspicions_in_order_and_only_a_pass_that_ran_its_code_rules_one_out() {
    let server = reader();
    let home = home_of(&server);
    hunt(&home, &["2"]);
    hunt(&home, &["2"]);
    let strategy = asked(&server, "submit_scenario");
    let handed: Vec<_> = strategy.iter().filter_map(offered).collect();
    assert_eq!(handed, [VOTES, PROPOSALS, "advanceCommit"]);
    for part in ["granted := upToDate", "A majority elects.", "Doubt Node.countVote"] {
        assert!(strategy[1].last_text().contains(part), "{part}");
    }
    assert!(strategy.iter().all(|it| it.messages()[0] == strategy[0].messages()[0]));

    let suspicions = notebook(&home)["suspicions"].take();
    let kinds: Vec<_> = (0..4).map(|at| suspicions[at]["resolution"]["kind"].as_str()).collect();
    assert_eq!(kinds, [Some("ruled_out"), Some("unsettled"), Some("dropped"), None]);
    assert!(strategy[3].last_text().contains("the test passed, but never ran Propose"));
    home.run(&["memory", "search", "doubt"]).exits(0).says("ruled out by a test");
}

#[test]
fn an_entry_expires_with_its_own_function_and_not_with_its_file() {
    let server = reader();
    let home = home_of(&server);
    hunt(&home, &["1"]);
    let changed = home
        .read("go-raft/election.go")
        .replace("\tn.voters = append", "\t// Counts.\n\tn.voters = append");
    home.write(
        "go-raft/election.go",
        changed.replace("package miniraft", "// Moved.\npackage miniraft"),
    );
    hunt(&home, &["1"]);
    let task = asked(&server, "submit_scenario")[1].last_text();
    assert!(
        task.contains("It votes for itself.") && task.contains("Doubt election.go:18"),
        "{task}"
    );
    assert!(!notebook(&home).to_string().contains("countVote"));
    let moved = &notebook(&home)["suspicions"][0];
    assert_eq!(moved["resolution"]["kind"], "unsettled", "its line is now another");
}

#[test]
fn no_two_iterations_get_one_suspicion_and_a_focus_gets_none_from_another_hunt() {
    let server = reader();
    let home = home_of(&server);
    hunt(&home, &["1"]);
    hunt(&home, &["1", "--focus", "restarts"]);
    hunt(&home, &["4", "--parallel", "4"]);
    let strategy = asked(&server, "submit_scenario");
    assert_eq!(offered(&strategy[1]), None);
    let handed: std::collections::BTreeSet<_> = strategy.iter().filter_map(offered).collect();
    assert_eq!(handed.len(), 4);
}

#[test]
fn a_scenario_about_other_code_settles_nothing_about_the_suspicion() {
    let server = Server::start(|request| match request.offers("submit_test") {
        true => submit_attempt(&attempt("passing")),
        false => {
            let suspicions =
                json!([{"component": "handleVoteReply", "hypothesis": "Counts twice."}]);
            Reply::tool(
                "submit_scenario",
                scenario_with(json!({"component": VOTES, "suspicions": suspicions})),
            )
        }
    });
    let home = home_of(&server);
    hunt(&home, &["2"]);
    assert_eq!(notebook(&home)["suspicions"][0]["resolution"]["kind"], "dropped");
}

#[test]
fn a_pass_that_missed_its_line_goes_back_once_and_may_be_tried_again() {
    let reaching =
        attempt("passing").replace("\tif leaders", "\tc.replicate(1, \"x\")\n\tif leaders");
    let (same, tests) =
        (scenario_with(json!({"component": "replication.go:11"})), std::sync::Mutex::new(0));
    let server = Server::start(move |request| {
        if request.offers("submit_scenario") {
            return Reply::tool("submit_scenario", &same);
        }
        let mut tests = tests.lock().unwrap();
        *tests += 1;
        submit_attempt(&if *tests < 4 { attempt("passing") } else { reaching.clone() })
    });
    let home = home_of(&server);
    hunt(&home, &["2"]);
    let testgen = asked(&server, "submit_test");
    assert_eq!(testgen.iter().map(Request::turn).collect::<Vec<_>>(), [0, 1, 0, 1]);
    assert!(testgen[1].last_text().contains("never ran replication.go:11"));
    let stats = home.run(&["stats", "--json"]).exits(0).json();
    assert_eq!(stats["total"]["endings"], json!({"unreached": 1, "passed": 1}));
}

#[test]
fn a_known_finding_has_one_line_and_takes_no_patterns_place() {
    let case = Case::load("bugs/go-raft/vote-lost-on-restart");
    let played = case.clone();
    let server = Server::start(move |request| match request.text().contains("Known findings") {
        true => give_up(),
        false => played.play(request),
    });
    let home = Home::with_model(&server).env("MAX_BUG_EXPLOITATION_ATTEMPTS", "0");
    case.planted(&home);
    hunt(&home, &["2"]);
    let task = asked(&server, "submit_scenario")[1].last_text();
    assert_eq!(task.matches(&case.name).count(), 1, "{task}");
    assert!(task.matches("starter): ").count() >= 6, "{task}");
}

#[test]
fn the_strategy_agent_has_a_shell_the_memories_and_only_the_past_of_the_source() {
    let home = Home::new();
    home.copy_fixture("go-raft", "go-raft");
    let commit = |message: &str| {
        let script = r#"git init -q; git add -A; git -c user.name=t -c user.email=t@example.com commit -qm "$0"; git rev-parse HEAD"#;
        run_in(home.path().join("go-raft"), "sh", &["-c", script, message]).exits(0).stdout
    };
    commit("Start");
    home.write("go-raft/notes.txt", "PASSWORD");
    home.write("go-raft/election.go", home.read("go-raft/election.go") + "// Mended.\n");
    let fix = commit("Fix the count of votes");
    home.write("go-raft/election.go", home.read("go-raft/election.go") + "// Future.\n");
    let later = commit("Fix what is sought");
    run_in(home.path().join("go-raft"), "git", &["checkout", "-q", fix.trim()]).exits(0);

    let server = Server::start(move |request| match request.turn() {
        0 => Reply::tool("git_history", json!({"words": "VOTES sought", "path": "election.go"}))
            .and_tool("git_history", json!({ "commit": fix }))
            .and_tool("git_history", json!({ "commit": later }))
            .and_tool("git_history", json!({"commit": "--output=x", "path": "../.."}))
            .and_tool("shell", json!({"command": "echo $((6 * 7))"}))
            .and_tool("search_memory", json!({"query": "leaderless replicas"})),
        _ => give_up(),
    });
    let mut command = home.command(&["--repo", "./go-raft", "--iterations", "1"]);
    crate::support::Run::from(command.env("OPENROUTER_BASE_URL", server.url()).output().unwrap())
        .exits(0);
    let requests = server.requests();
    for part in ["Fix the count of votes", "# Invariants of Raft"] {
        assert!(requests[0].text().contains(part), "{part}");
    }
    let seen = requests[1].last_text();
    for part in ["Fix the count", "+// Mended.", "42", "pattern: Leaderless"] {
        assert!(seen.contains(part), "{part} in {seen}");
    }
    assert_eq!(seen.matches("not the hash of a commit").count(), 2);
    assert!(
        ["PASSWORD", "Future", "what is sought"].iter().all(|it| !requests[1].text().contains(it))
    );

    let server = hunter(|_| give_up());
    let outside = Home::with_model(&server);
    outside.copy_folder(std::path::Path::new(&go_raft()), "go-raft");
    hunt(&outside, &["1"]);
    assert!(!server.requests()[0].offers("git_history"));
}
