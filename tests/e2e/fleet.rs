//! The fleet, on a real Temporal server.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::process::Child;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use base64::Engine as _;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::support::script::{asked, attempt, give_up, go_raft, hunter, scenario, submit_attempt};
use crate::support::temporal::{Temporal, Worker, free_address};
use crate::support::{Case, Home, KEY, Reply, Request, Run, Server};

const BUG: &str = "bugs/go-raft/vote-lost-on-restart";
const NEVER: Duration = Duration::from_secs(3600);
const PATIENCE: Duration = Duration::from_secs(600);

fn submit(home: &Home, temporal: &Temporal, target: &str, more: &[&str]) -> Child {
    let arguments = [&["--json", "--temporal", &temporal.address, "--repo", target], more].concat();
    home.command(&arguments).spawn().unwrap()
}

fn finished(coordinator: Child) -> Run {
    coordinator.wait_with_output().unwrap().into()
}

fn interrupt(process: &Child) {
    kill(Pid::from_raw(process.id() as i32), Signal::SIGINT).unwrap();
}

fn history(home: &Home, repo: &str) -> Vec<Value> {
    let log = home.read(format!("data/test_history/{repo}/history.jsonl"));
    log.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Three workers, each with its own model server, so that `script` knows who is asking.
fn three_workers(
    temporal: &Temporal,
    script: impl Fn(usize, &Request) -> Reply + Send + Sync + 'static,
) -> (Vec<Server>, Vec<Worker>) {
    let script = Arc::new(script);
    let start = |number| {
        let script = script.clone();
        let server = Server::start(move |request| script(number, request));
        let home = Home::with_model(&server).env("MAX_THINKING_TOKENS", "0");
        let worker = temporal.worker(home.env("LLM_MAX_TOKENS", "4000"));
        (server, worker)
    };
    (0..3).map(start).unzip()
}

fn billed_usd(servers: &[Server]) -> f64 {
    servers.iter().map(Server::billed_usd).sum()
}

#[test]
fn killing_a_worker_in_mid_iteration_loses_no_finding_and_repeats_none() {
    let (temporal, case) = (Temporal::start(), Case::load(BUG));
    let (played, (reviewing, reviewer)) = (case.clone(), mpsc::channel());
    let (tests, reviews) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let (servers, mut workers) = three_workers(&temporal, move |worker, request| {
        if request.text().contains("Exploit a confirmed bug") {
            give_up()
        } else if request.offers("submit_scenario") {
            Reply::tool("submit_scenario", scenario())
        } else if request.offers("submit_review") && reviews.fetch_add(1, SeqCst) == 0 {
            reviewing.send(worker).unwrap();
            played.play(request).delay(NEVER)
        // Four iterations write a fifth test only if the lost one runs again.
        } else if request.offers("submit_review") || tests.fetch_add(1, SeqCst) % 4 == 0 {
            played.play(request)
        } else {
            submit_attempt(&attempt("passing"))
        }
    });
    let home = Home::new().env("MAX_BUG_EXPLOITATION_ATTEMPTS", "1");
    let checkout = case.planted(&home);
    let coordinator = submit(&home, &temporal, &checkout, &["--iterations", "4"]);
    let victim = workers.remove(reviewer.recv_timeout(PATIENCE).unwrap());
    let name = format!("worker {}@", victim.process.id());
    drop(victim);
    // The workers never see the coordinator's disk.
    fs::remove_dir_all(&checkout).unwrap();

    let run = finished(coordinator).exits(0);
    assert!(run.stderr.lines().any(|line| line.contains(&name) && line.contains("starts again")));
    let summary = run.json();
    assert_eq!((&summary["iterations"]["go-raft"], &summary["tests_run"]), (&json!(4), &json!(4)));
    let [finding] = summary["findings"].as_array().unwrap().as_slice() else { panic!("{summary}") };
    assert_eq!(finding["grade"], "confirmed");
    assert_eq!(home.files("bug_reports").len(), 1);
    let records = history(&home, "go-raft");
    let with = |key: &str| {
        records.iter().filter(|it| ![json!(null), json!([])].contains(&it[key])).count()
    };
    assert_eq!((records.len(), with("candidates"), with("parent")), (5, 1, 1));
    assert!(workers.iter().all(|worker| worker.home.files("data").is_empty()));

    let charged = summary["cost_usd"].as_f64().unwrap();
    let recorded: f64 = records.iter().map(|it| it["usage"]["cost_usd"].as_f64().unwrap()).sum();
    assert!(charged > billed_usd(&servers) && (recorded - charged).abs() < 1e-6, "{summary}");
    let asked: Vec<Request> = servers.iter().flat_map(|it| asked(it, "submit_scenario")).collect();
    assert!(asked.iter().any(|request| request.text().contains("the property held")));
    home.run(&["replay", finding["id"].as_str().unwrap()]).exits(1);
}

#[test]
fn three_workers_keep_one_budget_though_one_is_killed_with_a_request_in_flight() {
    let temporal = Temporal::start();
    let ((asking, asker), requests) = (mpsc::channel(), AtomicUsize::new(0));
    let (servers, mut workers) = three_workers(&temporal, move |worker, request| {
        let dear = give_up().output_tokens(request.max_tokens());
        if requests.fetch_add(1, SeqCst) != 1 {
            return dear;
        }
        asking.send(worker).unwrap();
        dear.delay(NEVER)
    });
    let home = Home::new().env("MAX_BUDGET_USD", "1");
    let coordinator = submit(&home, &temporal, &go_raft(), &["--iterations", "100"]);
    drop(workers.remove(asker.recv_timeout(PATIENCE).unwrap()));

    let summary = finished(coordinator).exits(0).json();
    let (billed, charged) = (billed_usd(&servers), summary["cost_usd"].as_f64().unwrap());
    assert_eq!(summary["stopped"], "budget");
    assert!(0.4 < billed && billed < charged && charged <= 1.0, "billed {billed}: {summary}");
}

#[test]
fn ctrl_c_moves_a_workers_iteration_to_another_and_cancels_a_coordinators() {
    let temporal = Temporal::start();
    let (asking, asker) = mpsc::channel();
    let (_servers, mut workers) = three_workers(&temporal, move |worker, request| {
        if request.offers("submit_scenario") {
            return Reply::tool("submit_scenario", scenario());
        }
        asking.send(worker).unwrap();
        give_up().delay(NEVER)
    });
    let home = Home::new();
    let coordinator = submit(&home, &temporal, &go_raft(), &["--iterations", "1"]);
    let first = &mut workers[asker.recv_timeout(PATIENCE).unwrap()].process;
    interrupt(first);
    assert_eq!(first.wait().unwrap().code(), Some(130));

    asker.recv_timeout(PATIENCE).unwrap();
    interrupt(&coordinator);
    assert_eq!(finished(coordinator).exits(130).json()["stopped"], "interrupted");
    let [record] = &history(&home, "go-raft")[..] else { panic!("not one record") };
    assert_eq!(
        (&record["ending"]["kind"], &record["usage"]["requests"]),
        (&json!("stopped"), &json!(4))
    );
    assert!(record["scenario"].is_object(), "the cancelled worker delivered what it had");
}

/// Whether `stored` has `text` as it is, or in Base64 at any offset.
fn holds(stored: &str, text: &str) -> bool {
    let encoded = |skip: usize| {
        let bytes = &text.as_bytes()[skip..];
        base64::engine::general_purpose::STANDARD.encode(&bytes[..bytes.len() / 3 * 3])
    };
    stored.contains(text) || (0..3).any(|skip| stored.contains(&encoded(skip)))
}

#[test]
fn a_large_checkout_travels_through_temporal_and_no_secret_does() {
    const TOKEN: &str = "registry-token-4f9a07c1d2";
    let temporal = Temporal::start();
    let server = hunter(|request| match request.turn() {
        0 => Reply::tool("shell", json!({"command": "wc -c large.txt; ls -A . config"})),
        _ => Reply::tool("give_up", json!({"reason": format!("a-worker-said-this, and {KEY}")})),
    });
    let _worker = temporal.worker(Home::with_model(&server));
    let home = Home::with_model(&server);
    let checkout = Case::load(BUG).copy(&home);
    home.write("go-raft/large.txt", "x".repeat(3_000_000));
    home.write("go-raft/.env", format!("OPENROUTER_API_KEY={KEY}"));
    let entry = json!({"type": "cft", "language": "go", "path": checkout, "env": {"REGISTRY_TOKEN": TOKEN}});
    let catalog = json!({"protocols": {"private": entry}}).to_string();
    home.write("go-raft/config/protocols.yaml", &catalog);
    home.write("config/protocols.yaml", &catalog);

    let arguments = ["--all", "--iterations", "1", "--focus", "the-coordinator-said-this"];
    let run = home.run(&[&arguments[..], &["--temporal", &temporal.address]].concat());
    run.exits(0).says("config/protocols.yaml holds a secret");
    assert!(asked(&server, "submit_test")[1].last_text().contains("3000000 large.txt"));
    let stored = temporal.stored();
    let sought =
        ["the-coordinator-said-this", "a-worker-said-this", "example.com/miniraft", KEY, TOKEN];
    assert_eq!(sought.map(|text| holds(&stored, text)), [true, true, true, false, false]);
}

/// Polls the roll as a worker of another version does, until the runtime is dropped.
fn answer_the_roll(temporal: &Temporal, identity: Value) -> tokio::runtime::Runtime {
    use temporalio_client::{Connection, ConnectionOptions, Url, tonic};
    use temporalio_common::protos::temporal::api::taskqueue::v1::TaskQueue;
    use temporalio_common::protos::temporal::api::workflowservice::v1::PollActivityTaskQueueRequest;

    let url = Url::parse(&format!("http://{}", temporal.address)).unwrap();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let connection = runtime.block_on(Connection::connect(ConnectionOptions::new(url).build()));
    let mut service = connection.unwrap().workflow_service();
    let request = PollActivityTaskQueueRequest {
        namespace: "default".to_owned(),
        task_queue: Some(TaskQueue { name: "agora-roll".to_owned(), ..Default::default() }),
        identity: identity.to_string(),
        ..Default::default()
    };
    runtime
        .spawn(async move { service.poll_activity_task_queue(tonic::Request::new(request)).await });
    runtime
}

#[test]
fn a_worker_without_the_toolchain_leaves_the_work_and_one_of_another_version_is_refused() {
    let (temporal, server) = (Temporal::start(), Server::start(|_| give_up()));
    let queues = ["agora-0.0.1-go-agents"];
    let _old =
        answer_the_roll(&temporal, json!({"agora": "0.0.1", "name": "7@attic", "queues": queues}));
    let without_go = Home::with_model(&server);
    let broken = without_go.write("bin/go", "#!/bin/sh\nexit 1\n");
    fs::set_permissions(&broken, fs::Permissions::from_mode(0o755)).unwrap();
    let path = format!("{}:{}", broken.parent().unwrap().display(), std::env::var("PATH").unwrap());
    let without_go = temporal.worker(without_go.env("PATH", path));

    let hunt = || finished(submit(&Home::new(), &temporal, &go_raft(), &["--iterations", "4"]));
    hunt().exits(3).says("can hunt go").says("worker 7@attic is refused: it runs agora 0.0.1");
    let _with_go = temporal.worker(Home::with_model(&server));
    assert_eq!(hunt().exits(0).json()["iterations"]["go-raft"], 4);
    assert!(!without_go.log().contains("starting an iteration"));
}

#[test]
fn workers_without_a_model_search_the_seeds_that_a_local_hunt_would() {
    let temporal = Temporal::start();
    let keyless = || Home::new().env("SIM_SCHEDULES_PER_ITERATION", "300");
    let _workers = [temporal.worker(keyless()), temporal.worker(keyless())];
    for (name, repo) in [("raft", "raft@v3.6.0"), ("hashicorp-raft", "hashicorp-raft")] {
        let (home, local) = (Home::new(), keyless());
        // A local hunt's iterations share a corpus, which workers do not.
        for _ in 0..2 {
            let mut fleet =
                finished(submit(&home, &temporal, repo, &["--iterations", "1"])).exits(0).json();
            let mut alone =
                local.run(&["--json", "--repo", repo, "--iterations", "1"]).exits(0).json();
            std::fs::remove_dir_all(local.path().join("data/sim")).unwrap();
            for summary in [&mut fleet, &mut alone] {
                let findings = summary["findings"].as_array().unwrap().iter();
                let mut ids: Vec<String> = findings.map(|found| found["id"].to_string()).collect();
                ids.sort();
                summary["findings"] = json!(ids);
            }
            assert_eq!(fleet, alone);
            assert_eq!(fleet["schedules"], 300);
        }
        assert!(history(&home, name).iter().all(|record| record["source"] == "sim"));
    }
}

#[test]
fn an_unreachable_server_is_an_error_that_says_what_to_do() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let [closed, silent_address] =
        [free_address(), silent.local_addr().unwrap()].map(|it| it.to_string());
    let home = Home::new();
    home.run(&["--all", "--temporal", &closed]).exits(3).says("temporal server start-dev");
    home.run(&["worker", "--temporal", &silent_address]).exits(3).says("no answer in 7 seconds");
    home.run(&["worker", "--temporal", "ftp://127.0.0.1"]).exits(2).says("localhost:7233");
    home.run(&["--repo", &go_raft(), "--since", "HEAD", "--temporal", &closed])
        .exits(2)
        .says("--since");
}
