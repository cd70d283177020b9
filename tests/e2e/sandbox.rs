//! What generated code can and cannot do, under bubblewrap and under the Landlock fallback.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Child;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use crate::support::script::{asked, attempt, give_up, go_raft, hunter, submit_attempt};
use crate::support::{Home, KEY, Reply, Run, Server};

const SANDBOXES: [&str; 2] = ["bubblewrap", "landlock"];

/// A model that runs `command` in the shell, then gives up.
fn shell_user(command: String) -> Server {
    hunter(move |request| match request.turn() {
        0 => Reply::tool("shell", json!({ "command": command })),
        _ => give_up(),
    })
}

/// What the agent is told about a test of its own.
fn verdict_on(name: &'static str, settings: &[(&str, &str)]) -> Run {
    let server = hunter(move |_| submit_attempt(&attempt(name)));
    let home = Home::with_model(&server).env("MAX_REFLECTION_RETRIES", "0");
    let home = settings.iter().fold(home, |home, (name, value)| home.env(name, value));
    home.run(&["--repo", &go_raft(), "--iterations", "1"]).exits(0)
}

/// A `sleep` that no other process on the machine runs.
fn unique_sleep() -> String {
    format!("sleep 600.{}", fastrand::u32(..))
}

fn is_running(command: &str) -> bool {
    let wanted = command.replace(' ', "\0") + "\0";
    let processes = fs::read_dir("/proc").unwrap().flatten();
    processes
        .filter_map(|p| fs::read(p.path().join("cmdline")).ok())
        .any(|line| line == wanted.as_bytes())
}

#[track_caller]
fn eventually(what: &str, holds: impl Fn() -> bool) {
    for _ in 0..6000 {
        if holds() {
            return;
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    panic!("never: {what}");
}

fn signal(child: &Child, signal: Signal) {
    kill(Pid::from_raw(child.id() as i32), signal).unwrap();
}

#[test]
fn the_shell_sees_no_secret_no_network_and_writes_only_its_workspace() {
    for sandbox in SANDBOXES {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let home = Home::new().env("AGORA_SANDBOX", sandbox).env("COMPANY_PASSWORD", "hunter2");
        let dir = home.path().display().to_string();
        let server = shell_user(format!(
            "cat .env .env.local data/note {dir}/.env {dir}/data/note; env; echo x > {dir}/escaped; \
             echo x >> go.mod && echo wrote-inside; \
             bash -c 'exec 3<>/dev/tcp/127.0.0.1/{port}' && echo connected-outside"
        ));
        // The home is the checkout, as it is for `agora --repo .`.
        home.write("go.mod", "module example.com/home\n");
        home.write("home.go", "package home\n");
        home.write("data/note", "private-note");
        home.write(".env.local", "private-note");
        home.write(
            ".env",
            format!("OPENROUTER_BASE_URL={}\nOPENROUTER_API_KEY={KEY}\n", server.url()),
        );
        home.run(&["--repo", ".", "--iterations", "1"]).exits(0);

        let seen = asked(&server, "submit_test")[1].last_text();
        assert!(seen.contains("wrote-inside") && seen.contains("GOCACHE="), "{seen}");
        for secret in [KEY, "OPENROUTER", "private-note", "hunter2", "connected-outside"] {
            assert!(!seen.contains(secret), "{sandbox} showed {secret}: {seen}");
        }
        assert!(!home.path().join("escaped").exists());
        assert_eq!(home.read("go.mod"), "module example.com/home\n");
    }
}

#[test]
fn a_test_has_a_private_loopback_or_is_told_why_not() {
    verdict_on("loopback", &[("AGORA_SANDBOX", "bubblewrap")]).says("TestAttempt passed");
    let fallback = verdict_on("loopback", &[("AGORA_SANDBOX", "landlock")]);
    fallback.says("operation not permitted").says("AGORA_ALLOW_SOCKETS");
}

#[test]
fn a_test_over_the_memory_limit_is_killed() {
    verdict_on("hungry", &[("TEST_MEMORY_MB", "500")]).says("was killed: it used more than 500 MB");
}

#[test]
fn a_flood_of_output_costs_agora_little_memory() {
    let server = hunter(|_| submit_attempt(&attempt("loud")));
    let home = Home::with_model(&server);
    let mut child = home.command(&["--repo", &go_raft(), "--iterations", "1"]).spawn().unwrap();
    let mut peak_kb = 0;
    while child.try_wait().unwrap().is_none() {
        let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let peak =
            status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB"));
        peak_kb = peak.map_or(peak_kb, |kb| kb.parse().unwrap());
        std::thread::sleep(Duration::from_millis(10));
    }
    Run::from(child.wait_with_output().unwrap()).exits(0).says("TestAttempt passed");
    assert!((1..100_000).contains(&peak_kb), "{peak_kb} kB");
}

#[test]
fn no_child_outlives_its_command_or_its_timeout() {
    for (sandbox, then) in
        [("bubblewrap", "true"), ("landlock", "true"), ("bubblewrap", "wait"), ("landlock", "wait")]
    {
        let sleep = unique_sleep();
        let server = shell_user(format!("setsid {sleep} & sleep 0.2; {then}"));
        let home = Home::with_model(&server).env("AGORA_SANDBOX", sandbox).env("TEST_TIMEOUT", "2");
        home.run(&["--repo", &go_raft(), "--iterations", "1"]).exits(0);
        eventually("the child ends", || !is_running(&sleep));
        let said = asked(&server, "submit_test")[1].last_text();
        assert!(then == "true" || said.contains("timed out"), "{said}");
    }
}

#[test]
fn killing_agora_kills_its_children() {
    for (sandbox, flags) in
        [("bubblewrap", &[][..]), ("landlock", &[]), ("auto", &["--no-sandbox"])]
    {
        let sleep = unique_sleep();
        let server = shell_user(format!("setsid {sleep} & wait"));
        let home = Home::with_model(&server).env("AGORA_SANDBOX", sandbox);
        let mut child = home.command(&["--repo", &go_raft()]).args(flags).spawn().unwrap();
        eventually("the child starts", || is_running(&sleep));
        signal(&child, Signal::SIGKILL);
        child.wait().unwrap();
        eventually("the child ends", || !is_running(&sleep));
    }
}

#[test]
fn ctrl_c_ends_the_children_saves_the_state_and_prints_the_summary() {
    let sleep = unique_sleep();
    let server = shell_user(format!("setsid {sleep} & wait"));
    let home = Home::with_model(&server);
    let child = home.command(&["--repo", &go_raft(), "--forever", "--json"]).spawn().unwrap();
    eventually("the child starts", || is_running(&sleep));
    signal(&child, Signal::SIGINT);
    let summary = Run::from(child.wait_with_output().unwrap()).exits(130).json();
    assert_eq!(summary["stopped"], "interrupted");
    eventually("the child ends", || !is_running(&sleep));
    let stats = home.run(&["stats", "--json"]).json();
    assert!(summary["cost_usd"].as_f64().unwrap() > 0.0);
    assert_eq!(stats["repos"]["go-raft"]["cost_usd"], summary["cost_usd"]);
}

#[test]
fn without_bubblewrap_the_fallback_is_announced_and_a_demand_for_it_is_refused() {
    let home = Home::new().env("PATH", "/nowhere");
    home.run(&["doctor"]).exits(0).says("Landlock");
    home.env("AGORA_SANDBOX", "bubblewrap")
        .run(&["doctor"])
        .exits(3)
        .says("apt install bubblewrap");
}

/// A home whose `bwrap` runs `script` first.
fn with_bwrap(script: &str) -> Home {
    let (home, path) = (Home::new(), std::env::var("PATH").unwrap());
    let file = home.write(
        "bin/bwrap",
        format!("#!/bin/sh\n{script}\nexec \"$(PATH='{path}' command -v bwrap)\" \"$@\"\n"),
    );
    fs::set_permissions(&file, fs::Permissions::from_mode(0o755)).unwrap();
    home.env("PATH", format!("{}:{path}", file.parent().unwrap().display()))
}

#[test]
fn a_bubblewrap_with_only_the_options_of_0_6_is_used() {
    let refuse = r#"for word; do case $word in --size | --*overlay*)
        echo "bwrap: Unknown option $word" >&2; exit 1 ;; esac; done"#;
    let run = with_bwrap(refuse).run(&["doctor", "--repo", &go_raft()]);
    run.exits(0).says("bubblewrap, with copies").says("compiled and ran");
}

#[test]
fn a_bubblewrap_that_fails_is_quoted_with_its_cure() {
    let said = "bwrap: setting up uid map: Permission denied";
    let home = with_bwrap(&format!("echo '{said}' >&2; exit 1"));
    home.run(&["doctor"]).exits(0).says("Landlock").says(said).says("AppArmor");
    home.run(&["replay", "--all"]).exits(0).says(said);
    let stopped = home.env("AGORA_SANDBOX", "bubblewrap").run(&["doctor"]).exits(3).says(said);
    assert!(!stopped.stdout.contains("apt install bubblewrap"), "{}", stopped.stdout);
}
