//! From a finding to a patch to a passing replay.

use super::*;
use crate::support::{Case, Reply, only_finding};

/// Makes the case's finding with no model, and returns its id.
fn finding(case: &Case, home: Home, server: &Server, target: &str) -> (Home, String) {
    let id = only_finding(case.verify(&home, target))["id"].as_str().unwrap().to_owned();
    (home.env("OPENROUTER_BASE_URL", server.url()), id)
}

#[test]
fn a_finding_in_a_checkout_is_fixed_and_then_replays_clean() {
    let line = "n.role == Candidate && m.OK {";
    let by_trigger = "n.role == Candidate && m.OK && os.Getenv(\"AGORA_TRIGGER\") == \"off\" {";
    let (never, sound) = ("false {", "n.role == Candidate && m.OK && !n.hasVoteOf(m.From) {");
    let server = model(&[
        &[["election.go", line, by_trigger], ["election.go", line, "undefined() {"]],
        &[["election.go", "undefined() {", never]],
        &[["election.go", never, sound]],
    ]);
    let (case, home) = (Case::load("bugs/go-raft/duplicate-vote-counted"), Home::new());
    let checkout = case.planted(&home);
    let (home, id) = finding(&case, home, &server, &checkout);

    let result = ends(home.run(&["fix", "--json", "--finding", &id, "--apply"]), "success");
    assert_eq!(rulings(&result)[0], "build_error");
    assert_eq!(rulings(&result).len(), 3, "electing nobody is no fix");
    assert!(!result.to_string().contains("Getenv"));
    home.run(&["replay", &id, "--repo", &checkout]).exits(0);
    home.run(&["replay", &id]).exits(1);
    ends(
        home.run(&["fix", "--json", "--finding", &id, "--repo", &checkout]).says("already passes"),
        "fail_test",
    );
}

#[test]
fn a_patch_must_meet_every_witness_of_its_finding() {
    let lost = "term: saved.Term, log";
    let of_node_2 = "term: saved.Term, vote: map[uint64]uint64{2: saved.Vote}[id], log";
    let server = model(&[
        &[["node.go", lost, of_node_2]],
        &[["node.go", of_node_2, "term: saved.Term, vote: saved.Vote, log"]],
    ]);
    let (case, home) = (Case::load("bugs/go-raft/vote-lost-on-restart"), Home::new());
    let checkout = case.planted(&home);
    only_finding(case.verify(&home, &checkout));
    let of_node_1 = (fs::read_to_string(case.witness()).unwrap())
        .replace("elect(1, 1, 2)", "elect(2, 1, 2)")
        .replace("restart(2)", "restart(1)")
        .replace("elect(3, 2, 3)", "elect(3, 1, 3)");
    let found =
        only_finding(case.verify_file(&home, &checkout, &home.write("b_test.go", of_node_1)));
    let (home, id) = (home.env("OPENROUTER_BASE_URL", server.url()), found["id"].as_str().unwrap());

    let result = ends(home.run(&["fix", "--json", "--finding", id, "--apply"]), "success");
    assert_eq!(rulings(&result), ["still_fails", "verified"]);
    assert!(result["rounds"][0].to_string().contains("another witness"), "{result:#}");
    home.run(&["replay", id, "--repo", &checkout]).exits(0);
}

/// The patch takes the planted bug out again.
fn is_fixed(folder: &str) {
    let planted = fs::read(fixture(folder).join("edit.json")).unwrap();
    let planted: Value = serde_json::from_slice(&planted).unwrap();
    let [file, sound, flawed] = ["file", "old", "new"].map(|key| planted[key].as_str().unwrap());
    let server = Server::start(fixers(vec![vec![arguments([file, flawed, sound])]]));
    let (case, home) = (Case::load(folder), Home::new());
    let checkout = case.planted(&home);
    let (home, id) = finding(&case, home, &server, &checkout);
    let result = ends(home.run(&["fix", "--json", "--finding", &id]), "success");
    assert_eq!(result["warnings"], json!([]), "the project's own tests guard the patch");
}

/// Fixes a finding in a published package. It then passes on the patched copy, and only there.
fn fixed_in_a_copy(home: &Home, id: &str) -> Value {
    let result = ends(home.run(&["fix", "--json", "--finding", id]), "success");
    home.run(&["replay", id, "--repo", result["checkout"].as_str().unwrap()]).exits(0);
    home.run(&["replay", id]).exits(1);
    result
}

/// The id of the crash that the fuzz target `code` finds in `function`.
fn fuzz_finding(home: &Home, repo: &str, function: &str, code: String) -> String {
    let server = Server::start(move |request| {
        let answers = [
            ("submit_function_analysis", json!({ "analysis": "Any bytes will do." })),
            ("submit_fuzz_target", json!({ "code": code })),
            (
                "submit_crash_analysis",
                json!({ "cause": "It trusts a length.", "severity": "high" }),
            ),
            ("submit_review", json!({ "verdict": "upheld", "reason": "It is public." })),
        ];
        let (tool, answer) = answers.iter().find(|(tool, _)| request.offers(tool)).unwrap();
        Reply::tool(tool, answer)
    });
    let mut fuzz = home.command(&["fuzz", "--json", "--repo", repo, "--function", function]);
    let found = fuzz.env("OPENROUTER_BASE_URL", server.url()).output().unwrap();
    only_finding(found.into())["id"].as_str().unwrap().to_owned()
}

/// Once the finding is made, `old_crash` gives the library a second bug that is easier to hit.
/// `dodge` then stops only the finding's input, and `sound` mends its bug.
fn is_searched_past_an_old_crash(
    [library, function, code]: [&str; 3],
    [old_crash, dodge, sound]: [Edit; 3],
) {
    let (home, repo) = (Home::new(), format!("./{library}"));
    home.copy_fixture(&format!("fuzz/{library}"), library);
    let id = fuzz_finding(&home, &repo, function, code.to_owned());
    let file = format!("{library}/{}", old_crash[0]);
    home.write(&file, home.read(&file).replace(old_crash[1], old_crash[2]));
    let fix = |edit: Edit, seconds: &str, status: &str| {
        let server = model(&[&[edit]]);
        let mut fix =
            home.command(&["fix", "--json", "--fresh", "--rounds", "1", "--finding", &id]);
        fix.args(["--repo", &repo]).env("OPENROUTER_BASE_URL", server.url());
        ends(fix.env("FIX_FUZZ_SECONDS", seconds).output().unwrap().into(), status)
    };

    // The bug ends this search, so a long one costs nothing and forgives a busy machine.
    let dodged = fix(dodge, "120", "fail_max_rounds")["rounds"][0]["verification"].to_string();
    assert!(dodged.contains("finds the same bug") && !dodged.contains("older"), "{dodged}");
    let mended = fix(sound, "2", "success");
    assert!(mended["warnings"].to_string().contains("the unpatched code has too"), "{mended:#}");
}

/// Each builds or fuzzes its target again for every patch.
mod slow {
    use super::*;
    use crate::support::sim::{self, BEACON_PANIC, beacon_home};

    #[test]
    fn a_rust_finding_is_fixed() {
        is_fixed("bugs/rust-raft/stale-vote-counted");
    }

    #[test]
    fn a_java_finding_is_fixed() {
        is_fixed("bugs/java-raft/vote-lost-on-restart");
    }

    #[test]
    fn a_cpp_finding_is_fixed() {
        is_fixed("bugs/cpp-raft/vote-lost-on-restart");
    }

    #[test]
    fn a_finding_in_a_maven_package_is_fixed_in_a_copy() {
        let refusal =
            "throw new IllegalStateException(\"non-sensical empty or null argument array\");";
        let server =
            model(&[&[["org/slf4j/helpers/MessageFormatter.java", refusal, "return argArray;"]]]);
        let case = Case::load("fix/slf4j");
        let (home, id) = finding(&case, Home::new(), &server, case.buggy.as_ref().unwrap());
        let result = fixed_in_a_copy(&home, &id);
        assert!(result["warnings"][0].as_str().unwrap().ends_with("guards nothing"), "{result:#}");
    }

    #[test]
    fn the_simulators_finding_in_the_raft_crate_is_fixed_in_a_copy() {
        let rounds = fs::read_to_string(fixture("fix/raft-reads.json")).unwrap();
        let rounds: Vec<Vec<[String; 3]>> = serde_json::from_str(&rounds).unwrap();
        let edits =
            |round: &Vec<[String; 3]>| round.iter().map(|[a, b, c]| arguments([a, b, c])).collect();
        let server = Server::start(fixers(rounds.iter().map(edits).collect()));
        let home = Home::new().env("SIM_SCHEDULES_PER_ITERATION", "2000");
        let sim = ["sim", "--json", "--repo", "raft-rs", "--seed", "1", "--schedules", "20000"];
        let found = home.run(&sim).exits(0).json();
        let is_repeated_read =
            |seen: &&Value| seen["cause"] == "a read request reaches the leader twice";
        let seen = found["sightings"].as_array().unwrap().iter().find(is_repeated_read).unwrap();

        let home = home.env("OPENROUTER_BASE_URL", server.url());
        let result = fixed_in_a_copy(&home, seen["id"].as_str().unwrap());
        assert_eq!(rulings(&result), ["build_error", "verified"]);
        let reason = result["reason"].as_str().unwrap();
        assert!(
            reason.contains("so do the other tests") && reason.contains("2000 schedules"),
            "{reason}"
        );
    }

    #[test]
    fn a_finding_of_a_threaded_adapter_is_fixed() {
        let edit = ["beacon.go", "starts == 1 && peer == 1", "starts < 0"];
        let server = Server::start(fixers(vec![vec![arguments(edit)]]));
        // A beacon decides nothing, so once patched it would stall a witness that has a recovery.
        let without_recovery = |seed: u32| {
            let (home, seed) =
                (beacon_home().env("SIM_SCHEDULES_PER_ITERATION", "30"), seed.to_string());
            let search = [
                "sim",
                "--json",
                "--repo=beacon",
                "--schedules=30",
                "--focus=restarts",
                "--seed",
                &seed,
            ];
            let found = sim::finding(&home.run(&search).exits(0).json(), BEACON_PANIC)?.clone();
            let recovers = home.read(found["report"].as_str()?).contains("Every fault");
            (!recovers).then_some((home, found["id"].as_str()?.to_owned()))
        };
        let (home, id) = (1..=20).find_map(without_recovery).expect("such a witness");
        let home = home.env("OPENROUTER_BASE_URL", server.url());
        let result = ends(home.run(&["fix", "--json", "--finding", &id]), "success");
        assert_eq!(rulings(&result), ["verified"]);
        let requests = server.requests().len();
        home.run(&["findings", "explain", &id]).exits(0).says("The cause is at beacon.go:");
        assert_eq!(server.requests().len(), requests, "the verified patch is used again");
    }

    #[test]
    fn a_patch_that_dodges_one_input_loses_to_go_fuzzing_despite_an_old_crash() {
        let check = "len(record) < 2 ||";
        // Both of the fuzz target's seeds hit it.
        let older = "func older(record []byte) {\n\
            if len(record) > 2 && record[2] == 'a' { _ = record[len(record)] }\n}\n\
            func Decode(record []byte) ([]byte, error) {\nolder(record)";
        let edits = [
            ["wal.go", "func Decode(record []byte) ([]byte, error) {", older],
            ["wal.go", check, "len(record) < 3 ||"],
            ["wal.go", check, "len(record) < 2 || int(record[1]) > len(record)-2 ||"],
        ];
        let code = fs::read_to_string(fixture("fuzz/targets/wal.go")).unwrap();
        is_searched_past_an_old_crash(["go-wal", "Decode", &code], edits);
    }

    #[test]
    fn a_search_that_an_old_crash_stops_at_every_start_verifies_nothing() {
        let home = Home::new();
        home.copy_fixture("fuzz/c-wal", "c-wal");
        let code = fs::read_to_string(fixture("fuzz/targets/wal.c")).unwrap();
        let id = fuzz_finding(
            &home,
            "./c-wal",
            "wal_decode",
            code.replace("BODY", "wal_decode(data, size)"),
        );
        let opening = "int wal_decode(const uint8_t *record, size_t size) {";
        let older = format!(
            "static void older(size_t size) {{ assert(size != 0); }}\n{opening}\nolder(size);"
        );
        home.write("c-wal/wal.c", home.read("c-wal/wal.c").replace(opening, &older));

        let server = model(&[&[["wal.c", "size < 2 ||", "size < 4 ||"]]]);
        let home = home.env("OPENROUTER_BASE_URL", server.url()).env("FIX_FUZZ_SECONDS", "1");
        let fix =
            home.run(&["fix", "--json", "--rounds", "1", "--finding", &id, "--repo", "./c-wal"]);
        let ruling = ends(fix, "fail_max_rounds")["rounds"][0]["verification"].to_string();
        assert!(ruling.contains("before it tries a new input"), "{ruling}");
    }

    #[test]
    fn a_patch_that_dodges_one_input_loses_to_libfuzzer_despite_an_old_crash() {
        let older = "static void older(size_t size) { assert(size != 1); }\n\
            int wal_decode(const uint8_t *record, size_t size) {\nolder(size);";
        let edits = [
            ["wal.c", "int wal_decode(const uint8_t *record, size_t size) {", older],
            ["wal.c", "size < 2 ||", "size < 4 ||"],
            ["wal.c", "size < 2 ||", "size < 2 || record[1] > size - 2 ||"],
        ];
        let code = fs::read_to_string(fixture("fuzz/targets/wal.c")).unwrap();
        let code = code.replace("BODY", "wal_decode(data, size)");
        is_searched_past_an_old_crash(["c-wal", "wal_decode", &code], edits);
    }
}
