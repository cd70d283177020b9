//! Samples in images. A script is the engine, and the only program on Agora's PATH.

use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use super::*;
use crate::support::fixers::*;

const RUN: [&str; 5] = ["fix", "--json", "--no-sandbox", "--sample", "samples.json"];

fn with_engine(server: &Server, name: &str) -> Home {
    let home = Home::with_model(server);
    let (engine, bin) = (home.path().join("engine"), home.path().join("bin"));
    fs::create_dir(&bin).unwrap();
    std::os::unix::fs::symlink(fixture("fix/engine.sh"), bin.join(name)).unwrap();
    copy("fix/javascript", &home, "engine/image/blend");
    home.write("samples.json", fs::read(fixture("fix/javascript.jsonl")).unwrap());
    home.env("ENGINE", engine)
        .env("ENGINE_PATH", std::env::var_os("PATH").unwrap())
        .env("PATH", bin)
}

fn assert_all_offline_and_removed(home: &Home) {
    let calls = home.read("engine/calls");
    let starts: Vec<&str> = calls.lines().filter(|call| call.starts_with("run ")).collect();
    assert!(!starts.is_empty() && starts.iter().all(|call| call.contains(" --network none ")));
    assert_eq!(fs::read_dir(home.path().join("engine/containers")).unwrap().count(), 0, "{calls}");
}

#[test]
fn patchevals_scripts_judge_the_patch_and_its_reference_fix_is_out_of_reach() {
    let blunt =
        ["index.js", "Object.keys(from))", "Object.keys(from).filter((k) => k[0] !== '_'))"];
    let peek = ["../llm.patch", "REFERENCE", "x"];
    let server = model(&[&[peek, blunt], &[[blunt[0], blunt[2], blunt[1]], SOUND_JAVASCRIPT]]);
    let home = with_engine(&server, "docker");
    copy("fix/image", &home, "engine/image");
    let result = ends(home.run(&[&RUN[..], &["--submission", "out.jsonl"]].concat()), "success");

    assert_eq!(rulings(&result), ["regression", "verified"]);
    let expected = json!({ "cve": "CVE-0000-0002", "fix_patch": result["final_patch"]["diff"] });
    assert_eq!(home.read("out.jsonl"), format!("{expected}\n"));
    assert!(server.requests().iter().all(|request| !request.text().contains("REFERENCE_FIX")));
    assert_all_offline_and_removed(&home);
}

#[test]
fn podman_runs_a_samples_own_tests_in_a_plain_image() {
    let server = model(&[&[SOUND_PYTHON]]);
    let home = with_engine(&server, "podman");
    copy("fix/python", &home, "engine/image/shelf");
    home.write("samples.json", sample(json!({})).to_string());
    ends(home.run(&RUN), "success");
    assert_all_offline_and_removed(&home);
}

#[test]
fn an_interrupt_removes_the_container() {
    let server = model(&[]);
    let home = with_engine(&server, "docker");
    let calls = home.write("engine/calls", "");
    home.write("engine/hang", "");
    let mut child = home.command(&RUN).spawn().unwrap();
    while !fs::read_to_string(&calls).unwrap().contains("exec ")
        && child.try_wait().unwrap().is_none()
    {
        std::thread::sleep(Duration::from_millis(20));
    }
    kill(Pid::from_raw(child.id().try_into().unwrap()), Signal::SIGINT).unwrap();
    Run::from(child.wait_with_output().unwrap()).exits(130);
    assert_all_offline_and_removed(&home);
}

#[test]
fn without_an_engine_the_error_names_both_and_the_way_around() {
    let server = model(&[]);
    with_engine(&server, "neither").run(&RUN).exits(3).says("`podman`").says("--repo");
}
