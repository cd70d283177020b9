//! `agora mcp`, through the official Python client and on its bare standard streams.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Lines, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::sim::with_adapter;
use crate::support::{Case, Home, Run, Server, cache_dir, fixture};

const BUG: &str = "bugs/go-raft/vote-lost-on-restart";

/// A Python that has the pinned client, installed on first use.
fn python() -> PathBuf {
    let (pins, folder) = (fixture("../mcp/requirements.txt"), cache_dir().with_extension("python"));
    let lock = File::create(folder.with_extension("python-lock")).unwrap();
    lock.lock().unwrap();
    let (python, installed) = (folder.join("bin/python"), folder.join("installed.txt"));
    if fs::read(&installed).ok() != fs::read(&pins).ok() || !python.exists() {
        let venv = Command::new("python3").args(["-m", "venv", "--clear"]).arg(&folder).output();
        Run::from(venv.expect("install python3, with its venv module")).exits(0);
        let pip = Command::new(&python).args(["-m", "pip", "install", "-r"]).arg(&pins).output();
        Run::from(pip.unwrap()).exits(0);
        fs::copy(pins, installed).unwrap();
    }
    python
}

/// A process that reads and writes one JSON value a line.
struct Peer {
    child: Child,
    replies: Lines<BufReader<ChildStdout>>,
}

impl Peer {
    fn start(mut command: Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        Self { replies: BufReader::new(child.stdout.take().unwrap()).lines(), child }
    }

    /// The official client, connected to a server in `home`, and the tools that it sees.
    fn client(home: &Home) -> (Self, Value) {
        let (server, mut client) = (home.command(&["mcp"]), Command::new(python()));
        client.arg(fixture("../mcp/client.py")).arg(server.get_program()).args(server.get_args());
        for (name, value) in server.get_envs() {
            match value {
                Some(value) => client.env(name, value),
                None => client.env_remove(name),
            };
        }
        client.current_dir(home.path());
        let mut peer = Self::start(client);
        let tools = peer.receive();
        (peer, tools)
    }

    /// The bare server, after the handshake. It logs to the home's file `log`.
    fn server(home: &Home) -> Self {
        let mut command = home.command(&["mcp", "--verbose"]);
        command.stderr(File::create(home.path().join("log")).unwrap());
        let mut server = Self::start(command);
        let hello = json!({
            "protocolVersion": "2025-06-18", "capabilities": {},
            "clientInfo": {"name": "test", "version": "1"},
        });
        server.request(1, "initialize", hello);
        assert_eq!(server.receive()["result"]["serverInfo"]["name"], "agora");
        server.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        server
    }

    fn request(&mut self, id: u64, method: &str, params: Value) {
        self.send(json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}));
    }

    fn send(&mut self, line: impl std::fmt::Display) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    fn receive(&mut self) -> Value {
        serde_json::from_str(&self.replies.next().expect("a reply").unwrap()).unwrap()
    }

    fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.send(json!({"tool": tool, "arguments": arguments}));
        self.receive()
    }

    /// The answer of a call that must succeed: its object, or else its text.
    #[track_caller]
    fn ask(&mut self, tool: &str, arguments: Value) -> Value {
        let mut reply = self.call(tool, arguments);
        assert_eq!(reply["error"], false, "{tool}: {reply}");
        if reply["json"].is_null() { reply["text"].take() } else { reply["json"].take() }
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        let _ = self.child.wait();
    }
}

#[track_caller]
fn assert_has(answer: &Value, text: &str) {
    assert!(answer.to_string().contains(text), "no {text:?} in {answer}");
}

fn claim(case: &Case, repo: &str) -> Value {
    let code = fs::read_to_string(case.witness()).unwrap();
    let test = json!({"path": case.path, "name": case.name, "code": code});
    json!({"repo": repo, "scenario": case.scenario(), "test": test})
}

/// A call whose test sleeps, and the name that its process shows.
fn sleeper() -> (Value, String) {
    let name = format!("TestSleeps{}", fastrand::u64(..));
    let code = format!(
        "package miniraft\nimport (\"testing\"; \"time\")\n\
         func {name}(t *testing.T) {{ time.Sleep(280 * time.Second) }}\n"
    );
    let test = json!({"path": "sleep_test.go", "name": name, "code": code});
    (json!({"repo": fixture("go-raft"), "test": test}), name)
}

fn wait_until_running(name: &str, wanted: bool) {
    let is_test = |entry: fs::DirEntry| {
        let line = fs::read_to_string(entry.path().join("cmdline")).unwrap_or_default();
        line.contains(name) && (!wanted || line.contains("-test.run"))
    };
    for _ in 0..1800 {
        if fs::read_dir("/proc").unwrap().flatten().any(is_test) == wanted {
            return;
        }
        std::thread::sleep(Duration::from_millis(100));
    }
    panic!("{name} never {}", if wanted { "started" } else { "ended" });
}

#[test]
fn stdout_carries_only_the_protocol_and_the_end_of_input_ends_a_running_test() {
    let (home, (arguments, name)) = (Home::new(), sleeper());
    assert_eq!(home.run(&["mcp"]).exits(0).stdout, "");
    assert_eq!(home.run(&["mcp", "--json", "--config", "missing.yaml"]).exits(2).stdout, "");

    let mut server = Peer::server(&home);
    server.send("not JSON");
    let call = json!({"name": "run_test", "arguments": arguments});
    server.request(2, "tools/call", call);
    wait_until_running(&name, true);
    drop(server.child.stdin.take());
    wait_until_running(&name, false);
    for line in server.replies.by_ref() {
        assert_eq!(serde_json::from_str::<Value>(&line.unwrap()).unwrap()["jsonrpc"], "2.0");
    }
    assert!(server.child.wait().unwrap().success());
}

#[test]
fn the_hints_say_which_tools_store_run_or_download_and_a_prompt_runs_the_hunt() {
    let home = Home::new();
    let mut server = Peer::server(&home);
    server.request(2, "tools/list", json!({}));
    let tools = server.receive()["result"]["tools"].take();
    let tools = tools.as_array().unwrap();
    let hints = |name: &str| {
        let tool = tools.iter().find(|tool| tool["name"] == name).unwrap();
        ["readOnlyHint", "openWorldHint"].map(|hint| tool["annotations"][hint].as_bool().unwrap())
    };
    let found = ["list_findings", "grep", "add_lesson", "run_test", "replay"].map(hints);
    assert_eq!(found, [[true, false], [true, true], [false, false], [false, true], [false, true]]);

    server.request(3, "prompts/list", json!({}));
    assert_eq!(server.receive()["result"]["prompts"][0]["name"], "hunt");
    server.request(4, "prompts/get", json!({"name": "hunt", "arguments": {"repo": "{{ x }}"}}));
    let task = server.receive()["result"]["messages"][0]["content"]["text"].take();
    assert_has(&task, "`{{ x }}`");
    let named =
        task.as_str().unwrap().split('`').skip(1).step_by(2).filter(|word| word.contains('_'));
    assert!(
        named.map(|name| tools.iter().any(|tool| tool["name"] == name)).eq([true; 7]),
        "{task}"
    );
    server.request(5, "prompts/get", json!({"name": "hunt"}));
    assert_has(&server.receive()["error"], "needs `repo`");
}

#[test]
fn a_long_build_reports_progress_and_outlives_its_cancelled_call() {
    let (home, name) = (Home::new(), format!("build-{}", fastrand::u64(..)));
    home.write("adapter/build.sh", format!("sleep 6 # {name}"));
    let keys = format!("path: {:?}, type: cft, language: go,", fixture("go-raft"));
    let adapter = format!("{{path: adapter, build: sh build.sh {name}, run: 'false'}}");
    with_adapter(&home, "mine", &keys, &adapter);
    let mut server = Peer::server(&home);
    let call =
        json!({"name": "simulate", "arguments": {"repo": "mine"}, "_meta": {"progressToken": "p"}});
    server.request(2, "tools/call", call.clone());
    while !home.read("log").contains("building the adapter (once)") {
        let note = server.receive();
        assert_eq!(
            (&note["method"], &note["params"]["progressToken"]),
            (&json!("notifications/progress"), &json!("p"))
        );
        assert_has(&note["params"]["message"], "mine: ");
    }
    server.send(
        json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 2}}),
    );
    server.request(3, "tools/call", call);
    let answer = std::iter::repeat_with(|| server.receive()).find(|it| it["id"] == 3).unwrap();
    assert_has(&answer["result"], "adapter for mine failed");
    assert_eq!(home.read("log").matches("building the adapter (once)").count(), 1);
}

#[test]
fn a_fix_that_meets_only_the_first_witness_does_not_pass_a_replay() {
    let (home, mut case) = (Home::new(), Case::load(BUG));
    let repo = case.planted(&home);
    let (code, name) = (fs::read_to_string(case.witness()).unwrap(), case.name.clone());
    let ids = ["TestFirst", "TestSecond"].map(|own| {
        case.name = own.to_owned();
        let file = home.write("vote_test.go", code.replace(&name, own));
        case.verify_file(&home, &repo, &file).exits(0).json()["findings"][0]["id"].take()
    });
    assert_eq!(ids[0], ids[1]);
    // A first witness that passes stands for one that the fix has met.
    let folder = walkdir::WalkDir::new(home.path().join("data")).into_iter().flatten();
    let stored = folder.map(|it| it.into_path()).find(|it| it.ends_with("finding.json")).unwrap();
    let mut finding: Value = serde_json::from_slice(&fs::read(&stored).unwrap()).unwrap();
    let first = &mut finding["evidence"]["witness"];
    let name = first["name"].as_str().unwrap();
    first["code"] =
        json!(format!("package miniraft\nimport \"testing\"\nfunc {name}(t *testing.T) {{}}\n"));
    fs::write(stored, finding.to_string()).unwrap();

    let mut server = Peer::server(&home);
    for (repo, result) in [(None, "passed"), (Some(repo), "reproduced")] {
        let call = json!({"name": "replay", "arguments": {"id": ids[0], "repo": repo}});
        server.request(2, "tools/call", call);
        assert_eq!(server.receive()["result"]["structuredContent"]["result"], result);
    }
}

/// Each needs the official client, which the first of them installs.
mod slow {
    use super::*;

    #[test]
    fn a_client_hunts_with_the_lab_but_cannot_confirm_its_own_test() {
        let (home, case) = (Home::new(), Case::load(BUG));
        let repo = case.planted(&home);
        let (mut client, tools) = Peer::client(&home);
        assert!(tools.as_object().unwrap().values().all(|schema| schema["type"] == "object"));
        assert_has(&client.ask("describe_target", json!({"repo": repo})), "AGORA_TRIGGER");
        assert_has(&client.ask("get_knowledge", json!({"repo": repo})), "newCluster");
        assert_has(
            &client.ask("grep", json!({"repo": repo, "pattern": "Campaign"})),
            "election.go",
        );

        let claim = claim(&case, &repo);
        for (control, kind) in [(false, "violation"), (true, "passed")] {
            let run = json!({"repo": repo, "test": claim["test"], "control": control});
            assert_eq!(client.ask("run_test", run)["outcome"]["kind"], kind);
        }
        let finding = client.ask("verify", claim)["findings"][0].take();
        assert_eq!((&finding["grade"], &finding["source"]), (&json!("suspected"), &json!("agent")));
        assert_has(&finding["reason"], "needs a review");

        let id = &finding["id"];
        assert_eq!(&client.ask("list_findings", json!({}))["findings"][0]["id"], id);
        assert_has(&client.ask("show_finding", json!({"id": id})), "Verdict: suspected");
        assert_eq!(client.ask("get_history", json!({"repo": repo}))["totals"]["iterations"], 1);
        assert_eq!(client.ask("replay", json!({"id": id}))["result"], "reproduced");
        assert_eq!(
            client.ask("replay", json!({"id": id, "repo": case.clean()}))["result"],
            "passed"
        );
        let export = client.ask("export_finding", json!({"id": id}));
        assert_has(&export["patch"], &format!("+++ b/{}", case.path));
        assert_has(&export["issue"], "only suspected");
        assert_eq!(home.files("data/pattern_memory/cft").len(), 0);
    }

    #[test]
    fn reviews_confirm_until_the_servers_one_budget_is_spent() {
        let case = Case::load(BUG);
        let reviewer = case.clone();
        let server = Server::start(move |request| reviewer.play(request).cost(1.0));
        let home = Home::with_model(&server).env("MAX_BUDGET_USD", "1");
        let (mut client, _) = Peer::client(&home);
        let claim = claim(&case, &case.planted(&home));
        assert_eq!(client.ask("verify", claim.clone())["findings"][0]["grade"], "confirmed");
        let second = client.ask("verify", claim);
        assert_eq!(second["stopped"], "budget");
        assert_eq!(second["findings"][0]["grade"], "suspected");
        assert_eq!(server.requests().len(), 1);
    }

    #[test]
    fn a_client_adds_to_memory_and_its_mistakes_are_tool_errors() {
        let home = Home::new();
        let (mut client, _) = Peer::client(&home);
        let pattern = json!({
            "type": "cft", "name": "Zebra", "description": "Stripes are lost.", "trigger": "Restart.",
        });
        let mut forged = pattern.clone();
        forged["provenance"] = json!("confirmed");
        let bundle = fixture("memory/home/data/test_history/toy/findings/235fb739e9");
        let mut byzantine = claim(&Case::load(BUG), "raft");
        byzantine["type"] = json!("bft");
        for (tool, arguments, said) in [
            ("add_pattern", forged, "no argument provenance"),
            ("add_lesson", json!({"repo": "raft", "lesson": "x".repeat(401)}), "1 to 400"),
            ("get_history", json!({"repo": "raftt"}), "Did you mean"),
            ("run_test", json!({"repo": "raft"}), "missing field `test`"),
            ("search_memory", json!({"query": ["a"]}), "wrong arguments"),
            ("show_finding", json!({"id": bundle}), "no finding has this id"),
            ("verify", byzantine, "the catalog says that raft is cft"),
        ] {
            let reply = client.call(tool, arguments);
            assert_eq!(reply["error"], true, "{reply}");
            assert_has(&reply["text"], said);
        }
        assert_has(&client.call("confirm", json!({}))["refused"], "no tool confirm");

        client.ask("add_pattern", pattern);
        client.ask("add_lesson", json!({"repo": "RAFT", "lesson": "Feed the zebra first."}));
        let patterns = client.ask("list_patterns", json!({"type": "cft"}))["patterns"].take();
        assert_eq!(patterns.as_array().unwrap().last().unwrap()["provenance"], "unverified");
        let hits = client.ask("search_memory", json!({"query": "zebra"}));
        assert_eq!(hits["results"].as_array().unwrap().len(), 2, "{hits}");
        assert_has(&client.ask("list_targets", json!({})), "raft-rs");
        home.run(&["memory", "search", "zebra"]).exits(0).says("lesson raft");
    }

    #[test]
    fn a_client_simulates_and_replays_what_it_finds() {
        let home = Home::new();
        let (mut client, _) = Peer::client(&home);
        let search = json!({"repo": "raft@v3.5.33", "schedules": 1000, "plan": {}});
        let mut found = client.ask("simulate", search);
        assert_eq!(found["schedules"], 1000);
        let finding = found["findings"][0].take();
        assert_eq!((&finding["grade"], &finding["source"]), (&json!("confirmed"), &json!("sim")));
        assert_eq!(client.ask("replay", json!({"id": finding["id"]}))["result"], "reproduced");
        let threaded = client.ask("simulate", json!({"repo": "hashicorp-raft", "schedules": 300}));
        assert_eq!((&threaded["schedules"], &threaded["unrepeated"]), (&json!(300), &json!(0)));
        assert_has(
            &client.call("simulate", json!({"repo": fixture("go-raft")}))["text"],
            "adapter",
        );
    }

    #[test]
    fn cancelling_a_call_ends_its_test_and_the_server_goes_on() {
        let (home, (arguments, name)) = (Home::new(), sleeper());
        let (mut client, _) = Peer::client(&home);
        client.send(json!({"tool": "run_test", "arguments": arguments, "cancel_on": "cancel"}));
        wait_until_running(&name, true);
        home.write("cancel", "");
        assert_eq!(client.receive(), json!({"cancelled": true}));
        wait_until_running(&name, false);
        assert_eq!(client.ask("list_findings", json!({})), json!({"findings": []}));
    }
}
