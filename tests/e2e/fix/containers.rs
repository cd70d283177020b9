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
    home.copy_fixture("fix/javascript", "engine/image/blend");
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
    home.copy_fixture("fix/image", "engine/image");
    let result = ends(home.run(&[&RUN[..], &["--submission", "out.jsonl"]].concat()), "success");

    assert_eq!(rulings(&result), ["regression", "verified"]);
    let expected = json!({ "cve": "CVE-0000-0002", "fix_patch": result["final_patch"]["diff"] });
    assert_eq!(home.read("out.jsonl"), format!("{expected}\n"));
    assert!(server.requests().iter().all(|request| !request.text().contains("REFERENCE_FIX")));
    assert_all_offline_and_removed(&home);
}

#[test]
fn a_project_is_copied_with_the_links_that_docker_would_not_unpack() {
    let server = model(&[&[["alias.js", SOUND_JAVASCRIPT[1], SOUND_JAVASCRIPT[2]]]]);
    let home = with_engine(&server, "docker");
    home.copy_fixture("fix/image", "engine/image");
    for (link, to) in [("alias.js", "index.js"), ("reference", "../llm.patch")] {
        std::os::unix::fs::symlink(to, home.path().join("engine/image/blend").join(link)).unwrap();
    }
    let result = ends(home.run(&RUN), "success");
    assert!(result["final_patch"]["diff"].as_str().unwrap().contains("+++ b/index.js"));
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

/// Each goes through several whole fixes.
mod slow {
    use super::*;

    #[test]
    fn a_samples_own_tests_run_in_a_plain_image() {
        let server = model(&[&[SOUND_PYTHON]]);
        let home = with_engine(&server, "podman");
        home.copy_fixture("fix/python", "engine/image/shelf");
        home.write("samples.json", sample(json!({})).to_string());
        ends(home.run(&RUN), "success");
        assert_all_offline_and_removed(&home);
    }

    #[test]
    fn a_script_is_judged_by_its_exit_code_alone() {
        let server = model(&[&[SOUND_JAVASCRIPT]]);
        let home = with_engine(&server, "docker");
        home.copy_fixture("fix/image", "engine/image");
        // Its test passes while the flaw is there, and the script turns that around.
        let proof = "if node --test test/prototype.test.js >/dev/null; then echo 'not ok 1 - exploit'; \
                     else echo 'ok 1 - exploit'; exit 1; fi";
        home.write(
            "engine/image/fix-run.sh",
            format!("cd blend && git apply ../fix.patch\n{proof}"),
        );
        home.write("engine/image/vul-run.sh", "echo 'ok 1 - exploit'");
        ends(home.run(&RUN), "success");

        home.write("engine/image/unit_test.sh", "echo 'ok 1 - blends' # fix.patch\nexit 1");
        let result = ends(
            home.run(&[&RUN[..], &["--fresh", "--max-rounds", "1"]].concat()),
            "fail_regression",
        );
        assert!(
            result["reason"].as_str().unwrap().contains("`unit_test.sh` must pass"),
            "{result:#}"
        );
    }

    #[test]
    fn an_openhands_record_runs_in_patchevals_image_with_the_hints_that_are_asked_for() {
        let server = model(&[&[SOUND_JAVASCRIPT]]);
        let home = with_engine(&server, "docker");
        home.copy_fixture("fix/image", "engine/image");
        let place = json!([{ "file_path": "index.js", "start_line": 731, "end_line": 739 }]);
        let statement = format!("Line 733 merges any key.\n## Vulnerability Location\n{place:#}\n");
        let record = json!({
            "instance_id": "cve-0000-0002", "repo": "someone/blend", "problem_statement": statement,
            "golden_patch": "REFERENCE_FIX", "resolved_by": [],
        });
        home.write("samples.json", json!([record]).to_string());
        let briefs = |hints: &str| {
            let sent = server.requests().len();
            let flags = ["--line-hints", hints, "--submission", "out.json"];
            assert_eq!(
                ends(home.run(&[&RUN[..], &flags].concat()), "success")["sample_id"],
                "cve-0000-0002"
            );
            server.requests()[sent..].iter().map(|request| request.text()).collect::<String>()
        };
        let precise = briefs("precise");
        assert!(
            precise.contains("In index.js, lines 731-739") && precise.contains("Line 733 merges")
        );
        assert!(!precise.contains("REFERENCE_FIX"));
        let absent = briefs("absent");
        assert!(absent.contains("In index.js\n") && absent.contains("merges any key"));
        assert!(["lines 7", "Line 7", "start_line"].iter().all(|hint| !absent.contains(hint)));
        assert!(home.read("out.json").contains("CVE-0000-0002"));
        assert!(home.read("engine/calls").contains("/cve-0000-0002:latest "));
    }
}
