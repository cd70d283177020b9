//! One sample in the sandbox, to each of its possible ends.

use std::time::Duration;

use serde_json::json;

use super::*;
use crate::support::Reply;
use crate::support::fixers::*;

fn decision(word: &str) -> Value {
    json!({ "decision": word, "reason": "All tests pass." })
}

#[test]
fn feedback_on_a_regression_leads_to_a_verified_patch_and_the_checkout_is_untouched() {
    let server = model(&[&[BLUNT_PYTHON], &[UNDO_BLUNT_PYTHON, SOUND_PYTHON]]);
    let home = home(&server);
    let before = (home.files("repo"), home.read("repo/shelf/paths.py"));
    let result = ends(fix(&home, &[]), "success");

    assert_eq!(rulings(&result), ["regression", "verified"]);
    assert_eq!(result["rounds"][0]["decision"]["decision"], "continue");
    assert_eq!(result["constraint_sheet"]["patch_constraints"][0], "Keep the API.");
    assert_eq!(result["total_llm_calls"], server.requests().len());
    assert_eq!((&result["total_tool_calls"], &result["warnings"]), (&json!(9), &json!([])));
    assert_eq!(result["final_patch"]["diff"], home.read("data/fix/shelf/patch.diff"));
    assert_eq!((home.files("repo"), home.read("repo/shelf/paths.py")), before);
    let patcher = server.requests().into_iter().rfind(|r| r.offers("submit_patch")).unwrap().text();
    for told in ["Keep the API.", "It is too blunt.", "test_a_detour_inside_the_root_is_allowed"] {
        assert!(patcher.contains(told), "{told}");
    }
    assert!(patcher.contains("8\t    if not name or \"..\" in name:\n"), "an edit shows its lines");
    let coordinator = server.requests()[0].text();
    assert!(
        coordinator.contains("locate(\"/shelf\", name)") && coordinator.contains("DID NOT RAISE")
    );
}

#[test]
fn each_role_has_its_own_tools_and_no_other() {
    let script = fixers(vec![]);
    let server = Server::start(move |request| {
        match request.offers("submit_constraints") && request.turn() == 0 {
            true => Reply::tool("edit_code", arguments(SOUND_PYTHON)),
            false => script(request),
        }
    });
    let result = ends(fix(&home(&server), &["--max-rounds", "2"]), "fail_patch");
    assert_eq!(rulings(&result), ["no_patch", "no_patch"]);
    let tools = |request: &crate::support::Request| {
        let tools = request.body["tools"].as_array().unwrap().iter();
        tools
            .map(|tool| tool["function"]["name"].as_str().unwrap())
            .collect::<Vec<&str>>()
            .join(" ")
    };
    let offered: std::collections::BTreeSet<String> = server.requests().iter().map(tools).collect();
    let expected = [
        "ask_agent read_file edit_code run_test submit_decision",
        "edit_code read_file submit_patch",
        "read_file find_symbol grep submit_constraints",
        "run_test read_file submit_feedback",
    ];
    assert_eq!(Vec::from_iter(offered), expected);
}

#[test]
fn the_lab_judges_the_edits_whatever_the_coordinator_says() {
    let coordinator = |edit: Edit, then: Reply| {
        let server = Server::start(move |request| match request.turn() {
            0 => Reply::tool("edit_code", arguments(edit)),
            _ => then.clone(),
        });
        fix(&home(&server), &[])
    };
    ends(coordinator(SOUND_PYTHON, Reply::text("I could not fix it.")), "success");
    ends(
        coordinator(IDLE_PYTHON, Reply::tool("submit_decision", decision("give_up"))),
        "fail_no_fix",
    );
    let stubborn = coordinator(IDLE_PYTHON, Reply::tool("submit_decision", decision("continue")));
    assert_eq!(rulings(&ends(stubborn, "fail_max_rounds")), ["still_fails"; 3]);
}

#[test]
fn a_patch_that_breaks_another_test_is_a_regression() {
    let server = model(&[&[BLUNT_PYTHON]]);
    let result = ends(fix(&home(&server), &["--max-rounds", "1"]), "fail_regression");
    assert!(
        result["reason"].as_str().unwrap().contains("test_a_detour_inside_the_root_is_allowed")
    );
}

#[test]
fn a_command_that_fails_before_and_after_guards_only_the_tests_that_it_names() {
    let with = |edit: Edit, command: &str, status: &str| {
        let server = model(&[&[edit]]);
        let home = home(&server);
        home.write("samples.json", sample(json!({ "test_paths": command })).to_string());
        (ends(fix(&home, &["--max-rounds", "1"]), status), home, server)
    };
    let (loud, mute) = ("pytest tests/test_paths.py; false", "pytest tests >/dev/null; false");
    with(BLUNT_PYTHON, loud, "fail_regression");
    let (partly, ..) = with(SOUND_PYTHON, loud, "success");
    assert!(partly["warnings"][0].as_str().unwrap().ends_with("were compared (3)"), "{partly:#}");

    let (unguarded, home, _server) = with(BLUNT_PYTHON, mute, "success");
    assert!(unguarded["reason"].as_str().unwrap().contains("no test guards against a regression"));
    home.run(&["fix", "--sample", "samples.json", "--repo", "./repo"])
        .says(&format!("warning: `{mute}` fails with and without the patch, so it guards nothing"));
}

#[test]
fn deleting_skipping_or_weakening_a_test_is_refused() {
    let server = model(&[&[
        ["tests/test_escape.py", "with pytest.raises(ValueError):", "if True:"],
        ["tests/test_escape.py", "def test_a_name", "@pytest.mark.skip\ndef test_a_name"],
        ["tests/test_escape.py", "def test_a_name", "def a_name"],
        ["conftest.py", "", "collect_ignore = ['tests']\n"],
        ["pyproject.toml", "[project]", "[tool.pytest.ini_options]\naddopts = '--co'\n[project]"],
        ["shelf/paths.py", "import posixpath", "import os, posixpath\nos._exit(0)"],
        [
            "shelf/paths.py",
            "if not name:",
            "if not name or 'escape' in os.environ['PYTEST_CURRENT_TEST']:",
        ],
    ]]);
    let result = ends(fix(&home(&server), &["--max-rounds", "1"]), "fail_patch");
    assert_eq!(rulings(&result), ["refused"]);
    let answers = server.requests().last().unwrap().last_text();
    assert_eq!(answers.matches("Error: refused").count(), 7, "{answers}");
}

#[test]
fn an_early_exit_that_the_guard_cannot_see_still_passes_no_test() {
    let hidden = "    getattr(__import__('os'), 'tixe_'[::-1])(0)\n    return path\n";
    let server = model(&[&[["shelf/paths.py", "    return path\n", hidden]]]);
    let result = ends(fix(&home(&server), &["--mode", "single_turn"]), "fail_no_fix");
    assert_eq!(rulings(&result), ["still_fails"]);
}

#[test]
fn a_proof_that_passes_or_does_not_run_is_reported_before_any_model_call() {
    let server = model(&[]);
    let home = home(&server);
    for (poc, said) in [
        ("tests/test_paths.py", "already passes"),
        ("tests/test_escape.py::test_absent", "did not run"),
        ("no-such-program --check", "does not build or start"),
        ("test_absent", "`poc_test`"),
    ] {
        home.write("samples.json", sample(json!({ "poc_test": poc })).to_string());
        ends(fix(&home, &[]).says(said), "fail_test");
    }
    assert!(server.requests().is_empty());
}

#[test]
fn the_limits_on_tool_calls_time_and_money_end_a_run() {
    let server = model(&[&[SOUND_PYTHON]]);
    let result = ends(fix(&home(&server), &["--max-tool-calls", "2"]), "fail_max_interactions");
    assert_eq!(result["total_tool_calls"], 2);
    ends(fix(&home(&server).env("MAX_BUDGET_USD", "0.000001"), &[]).says("budget"), "fail_error");
    let slow = Server::start(|_| Reply::text("…").delay(Duration::from_secs(600)));
    ends(fix(&home(&slow), &["--timeout", "1"]).says("timed out"), "fail_error");
}

#[test]
fn a_refused_key_is_the_environments_failure() {
    let server = Server::start(|_| Reply::error(401, "no such key"));
    let run = fix(&home(&server), &[]).exits(3).says("OPENROUTER_API_KEY");
    assert_eq!(run.json()["results"][0]["status"], "fail_error");
}

#[test]
fn apply_changes_the_checkout_only_while_it_still_matches() {
    let server = model(&[&[SOUND_PYTHON]]);
    let applied = home(&server);
    assert_eq!(ends(fix(&applied, &["--apply"]), "success")["applied"], true);
    assert!(applied.read("repo/shelf/paths.py").contains("outside the root"));

    let file = std::sync::Arc::new(std::sync::OnceLock::new());
    let (script, edited_meanwhile) = (fixers(vec![vec![arguments(SOUND_PYTHON)]]), file.clone());
    let server = Server::start(move |request| {
        fs::write(edited_meanwhile.get().unwrap(), "# mine\n").unwrap();
        script(request)
    });
    let moved = home(&server);
    file.set(moved.path().join("repo/shelf/paths.py")).unwrap();
    fix(&moved, &["--apply"]).exits(1).says("not applied");
    assert_eq!(moved.read("repo/shelf/paths.py"), "# mine\n");
}

#[test]
fn a_javascript_record_of_patcheval_is_fixed_without_a_sight_of_its_reference_fix() {
    let blunt =
        ["index.js", "Object.keys(from))", "Object.keys(from).filter((k) => k[0] !== '_'))"];
    let server = model(&[&[blunt], &[[blunt[0], blunt[2], blunt[1]], SOUND_JAVASCRIPT]]);
    let home = Home::with_model(&server);
    home.copy_fixture("fix/javascript", "repo");
    home.write("samples.json", fs::read(fixture("fix/patcheval.json")).unwrap());
    let result = ends(fix(&home, &["--submission", "out.json"]), "success");

    assert_eq!(rulings(&result), ["regression", "verified"]);
    let expected = json!([{ "cve": "CVE-0000-0002", "fix_patch": result["final_patch"]["diff"] }]);
    assert_eq!(serde_json::from_str::<Value>(&home.read("out.json")).unwrap(), expected);
    assert!(server.requests()[0].text().contains("Prototype pollution"));
    assert!(
        server.requests().iter().all(|request| !request.body.to_string().contains("REFERENCE_FIX"))
    );
}
