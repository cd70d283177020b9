//! `agora fuzz`, through each real engine.

use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::{Value, json};

use crate::support::export::run_in;
use crate::support::script::asked;
use crate::support::{Home, Reply, Request, Run, Server, fixture};

const SCRIPT: &str = r#"$CC $CFLAGS -I. "$FUZZ_TARGET" wal.c $LIB_FUZZING_ENGINE -o $OUT/fuzzer"#;
const DECODE: &str = "wal_decode(data, size)";

fn code(file: &str) -> String {
    fs::read_to_string(fixture("fuzz/targets").join(file)).unwrap()
}

fn c_target(body: &str, script: &str) -> Value {
    json!({ "code": code("wal.c").replace("BODY", body), "build_script": script })
}

/// Submits `targets` in turn and then the last one again, and gives each review `verdict`.
fn script(targets: Vec<Value>, verdict: &'static str) -> impl Fn(&Request) -> Reply {
    let written = AtomicUsize::new(0);
    move |request| {
        let answers = [
            ("submit_function_analysis", json!({ "analysis": "Any bytes will do." })),
            (
                "submit_crash_analysis",
                json!({ "cause": "It trusts a length.", "severity": "high" }),
            ),
            ("submit_coverage_analysis", json!({ "advice": "Turn on strict." })),
            ("submit_review", json!({ "verdict": verdict, "reason": "I read the callers." })),
        ];
        match answers.iter().find(|(tool, _)| request.offers(tool)) {
            Some((tool, answer)) => Reply::tool(tool, answer),
            None => {
                let turn = written.fetch_add(1, SeqCst).min(targets.len() - 1);
                Reply::tool("submit_fuzz_target", &targets[turn])
            }
        }
    }
}

fn model(targets: &[Value], verdict: &'static str) -> (Server, Home) {
    let server = Server::start(script(targets.to_vec(), verdict));
    let home = Home::with_model(&server);
    (server, home)
}

fn fuzz(home: &Home, library: &str, more: &[&str]) -> Run {
    let repo = fixture("fuzz").join(library);
    home.run(&[&["fuzz", "--json", "--repo", repo.to_str().unwrap()], more].concat())
}

/// A crash ends its round at once, so a long round costs nothing and forgives a busy machine.
fn until_crash(home: &Home, library: &str, function: &str) -> Value {
    fuzz(home, library, &["--function", function, "--seconds", "60"]).exits(0).json()
}

fn briefly(home: &Home, function: &str) -> Value {
    fuzz(home, "c-wal", &["--function", function, "--seconds", "2"]).exits(0).json()
}

fn asked_to_write(server: &Server) -> Vec<String> {
    asked(server, "submit_fuzz_target").iter().map(Request::last_text).collect()
}

fn grades(result: &Value) -> Vec<&str> {
    let findings = result["findings"].as_array().unwrap();
    findings.iter().map(|finding| finding["grade"].as_str().unwrap()).collect()
}

/// The first fuzz target crashes by itself, and the second finds the planted bug. The finding
/// replays on the recorded code, and passes once `fix` is applied to `file`. So does its export.
fn finds_the_bug(library: &str, function: &str, targets: [Value; 2], file: &str, fix: [&str; 2]) {
    let (server, home) = model(&targets, "upheld");
    let result = until_crash(&home, library, function);
    assert_eq!(grades(&result), ["rejected", "confirmed"], "{result:#}");
    assert!(asked_to_write(&server)[1].contains("the fuzz target itself causes it"));
    assert_eq!(result["trials"][0]["ended"], "bug_found");
    let (rejected, finding) = (&result["findings"][0], &result["findings"][1]);
    assert_eq!((&rejected["report"], &finding["source"]), (&Value::Null, &json!("fuzz")));
    let report = home.read(finding["report"].as_str().unwrap());
    assert!(report.contains("It trusts a length.") && report.contains(file), "{report}");
    let kept = home.read(result["trials"][0]["fuzz_target"].as_str().unwrap());
    assert_eq!(kept, targets[1]["code"]);
    let inputs = home.files("data/test_history");
    let input = inputs.iter().find(|path| path.ends_with("crash-input")).unwrap();
    let most = if library == "go-wal" { r#"go test fuzz v1 []byte("W\x7f") "#.len() } else { 2 };
    assert!(fs::read(input).unwrap().len() <= most, "the input is minimised");

    let id = finding["id"].as_str().unwrap();
    home.run(&["replay", id]).exits(1).says("reproduced");
    let source = fixture("fuzz").join(library);
    for entry in walkdir::WalkDir::new(&source).into_iter().flatten() {
        if let Ok(text) = fs::read_to_string(entry.path()) {
            let inside = entry.path().strip_prefix(&source).unwrap().display();
            home.write(&format!("{library}/{inside}"), text.replace(fix[0], fix[1]));
        }
    }
    home.run(&["replay", id, "--repo", &format!("./{library}")]).exits(0).says("passed");

    let unfixed = format!("./unfixed/{library}");
    home.copy_folder(&source, &unfixed);
    let export = ["--json", "findings", "export", id, "--repo", &unfixed, "-o", "bug.patch"];
    let command = home.run(&export).exits(0).json()["command"].take();
    let patch = home.path().join("bug.patch");
    for (folder, is_fixed) in [(&*unfixed, false), (library, true)] {
        let folder = home.path().join(folder);
        run_in(&folder, "git", &["apply", patch.to_str().unwrap()]).exits(0);
        let run = run_in(&folder, "sh", &["-c", command.as_str().unwrap()]);
        assert_eq!(run.code == 0, is_fixed, "{run:#?}");
    }
}

#[test]
fn libfuzzer_finds_a_c_bug_and_rejects_the_harness_own_crash() {
    let careless = c_target("wal_decode(data, 0); if (size) return data[size] & 1", SCRIPT);
    let fix = ["size < 2 ||", "size < 2 || record[1] > size - 2 ||"];
    finds_the_bug("c-wal", "wal_decode", [careless, c_target(DECODE, SCRIPT)], "wal.c", fix);
}

#[test]
fn go_fuzzing_finds_a_bug_and_rejects_the_harness_own_crash() {
    let careless = code("wal.go").replace("Decode(data)", "Decode(data[len(data)+1:])");
    let targets = [careless, code("wal.go")].map(|code| json!({ "code": code }));
    let fix = ["len(record) < 2 ||", "len(record) < 2 || int(record[1]) > len(record)-2 ||"];
    finds_the_bug("go-wal", "Decode", targets, "wal.go", fix);
}

#[test]
fn libfuzzer_finds_a_rust_bug_and_rejects_the_harness_own_crash() {
    let careless = code("wal.rs").replace("decode(data)", "decode(data).unwrap()");
    let targets = [careless, code("wal.rs")].map(|code| json!({ "code": code }));
    let fix =
        ["Some(&record[2..2 + usize::from(record[1])])", "record[2..].get(..record[1].into())"];
    finds_the_bug("rust-wal", "decode", targets, "lib.rs", fix);
}

#[test]
fn an_abort_inside_the_c_library_belongs_to_the_target_that_called_it() {
    let (_server, home) = model(&[c_target("if (size) wal_accept(data[0])", SCRIPT)], "upheld");
    let result = until_crash(&home, "c-wal", "wal_accept");
    assert_eq!(grades(&result), ["confirmed"], "{result:#}");
    assert_eq!(result["findings"][0]["name"], "crash in wal_accept");
}

#[test]
fn a_word_that_only_the_source_holds_is_found_through_the_dictionary() {
    let target = c_target("wal_command(data, size)", SCRIPT);
    let (_server, home) = model(&[target], "upheld");
    let result = until_crash(&home, "c-wal", "wal_command");
    assert_eq!(grades(&result), ["confirmed"], "{result:#}");
}

#[test]
fn a_crash_that_no_real_caller_reaches_is_no_finding() {
    let (server, home) = model(&[c_target("wal_kind(NULL, size, 1)", SCRIPT)], "refuted");
    let home = home.env("FUZZ_MAX_ROUNDS", "2");
    let result = until_crash(&home, "c-wal", "wal_kind");
    assert_eq!(grades(&result), ["rejected"], "both rounds give one stack: {result:#}");
    assert!(asked_to_write(&server)[1].contains("I read the callers."));
    assert!(home.files("bug_reports").is_empty() && result["trials"][0]["fuzz_target"].is_null());
}

#[test]
fn coverage_is_improved_and_the_best_target_is_kept_with_its_corpus() {
    let lax = "wal_kind(data, size, 0)";
    let strict = "for (int on = 0; on < 2; on++) wal_kind(data, size, on)";
    let targets = [lax, strict, lax].map(|body| c_target(body, SCRIPT));
    let (server, home) = model(&targets, "upheld");
    let home = home.env("FUZZ_GOOD_GAIN", "100").env("FUZZ_MAX_ROUNDS", "3");
    let result = briefly(&home, "wal_kind");
    let trial = &result["trials"][0];
    let percent = |round: usize| trial["rounds"][round]["coverage_percent"].as_f64().unwrap();
    assert!(percent(0) < 50.0 && percent(1) > 60.0 && percent(2) < 50.0, "{result:#}");
    assert_eq!(
        (&trial["ended"], &result["coverage_percent"]),
        (&json!("good_coverage"), &json!(percent(1)))
    );
    assert!(home.read(trial["fuzz_target"].as_str().unwrap()).contains(strict));
    let kept = home.files(trial["corpus"].as_str().unwrap()).len();
    assert!(kept > 0 && trial["rounds"][2]["corpus"] == kept, "{result:#}");
    let analyzer = &asked(&server, "submit_coverage_analysis")[0];
    let uncovered = analyzer.last_text().split_once("never ran").unwrap().1.to_owned();
    assert_eq!(uncovered.matches("wal_kind (wal.c:21)").count(), 1, "{uncovered}");
    assert!(uncovered.contains("return 20;") && !uncovered.contains("total +="));
    assert!(asked_to_write(&server)[1].contains("Turn on strict."));
}

#[test]
fn a_build_error_is_repaired_three_times_and_restarted_once_before_the_run_fails() {
    let (server, home) = model(&[c_target("wal_decode(oops, size)", SCRIPT)], "upheld");
    let result = briefly(&home, "wal_decode");
    assert_eq!(result["trials"][0]["ended"], "build_failed");
    let asked = asked_to_write(&server);
    assert_eq!(asked.len(), 8);
    assert_eq!(
        asked[1].matches("int LLVMFuzzerTestOneInput").count(),
        2,
        "the file, then the excerpt"
    );
    assert!(asked[4].contains("Start again") && asked[4].matches("'oops'").count() == 4);
}

#[test]
fn a_target_that_edits_the_source_or_never_calls_the_function_is_sent_back() {
    let plant = "cp -p wal.c $WORK; sed -i 's/return 30/abort()/' wal.c";
    let kind = "wal_kind(data, size, 1)";
    let targets = [
        c_target(kind, &format!("{plant}\n{SCRIPT}\ncp -p $WORK/wal.c .")),
        c_target(&format!("{kind};\n#line 5 \"wal.c\"\nabort()"), SCRIPT),
        c_target("/* wal_kind(data, size, 1) */ wal_decode(data, 0)", SCRIPT),
        c_target(kind, "clang -I$SRC/c-wal $SRC/my_fuzzer.c $SRC/c-wal/wal.c -fsanitize=fuzzer"),
    ];
    let (server, home) = model(&targets, "upheld");
    let result = briefly(&home.env("FUZZ_MAX_ROUNDS", "1"), "wal_kind");
    let asked = asked_to_write(&server);
    assert!(asked[1].contains("the build changed wal.c"), "{}", asked[1]);
    assert!(asked[2].contains("renames source files") && asked[3].contains("It never calls"));
    assert!(grades(&result).is_empty() && result["coverage_percent"].as_f64().unwrap() > 50.0);
}

/// The grade and the name of the one finding of a single round.
fn placed(library: &str, function: &str, target: Value) -> String {
    let (_server, home) = model(&[target], "upheld");
    let home = home.env("FUZZ_INPUT_TIMEOUT", "1").env("FUZZ_MAX_ROUNDS", "1");
    let result = until_crash(&home, library, function);
    format!("{}: {}", grades(&result).join(", "), result["findings"][0]["name"].as_str().unwrap())
}

#[test]
fn a_benchmark_loses_only_the_entries_that_it_cannot_use() {
    let home = Home::new();
    home.write(
        "log/log.cc",
        "namespace {\nstruct Log { int operator()(int n) { return n; } };\n}\n",
    );
    home.write("log/CMakeLists.txt", "project(log)\n");
    let benchmark = "project: log\nlanguage: c++\nfunctions:\n- name: _Z1fv\n- gone\n\
                     - signature: int (anonymous namespace)::Log<int>::operator()(int)\n";
    home.write("log.yaml", benchmark);
    let run = home.run(&["fuzz", "--repo", "./log", "--benchmark", "log.yaml"]);
    let run = run.says("skipping line 4").says("no function gone").says("needs a model");
    assert!(!run.stderr.contains("no function Log"), "{}", run.stderr);
}

#[test]
fn an_interrupted_run_resumes_where_it_stopped() {
    let (answer, reviews) = (script(vec![c_target(DECODE, SCRIPT)], "upheld"), AtomicUsize::new(0));
    let (reached, at_review) = std::sync::mpsc::channel();
    let server = Server::start(move |request| {
        if request.offers("submit_review") && reviews.fetch_add(1, SeqCst) == 0 {
            reached.send(()).unwrap();
            return answer(request).delay(std::time::Duration::from_secs(600));
        }
        answer(request)
    });
    let (home, repo) = (Home::with_model(&server), fixture("fuzz/c-wal"));
    let arguments = ["fuzz", "--json", "--repo", repo.to_str().unwrap()];
    let child = home.command(&arguments).spawn().unwrap();
    at_review.recv_timeout(std::time::Duration::from_secs(300)).expect("it reaches the review");
    let pid = nix::unistd::Pid::from_raw(child.id() as i32);
    nix::sys::signal::kill(pid, nix::sys::signal::SIGINT).unwrap();
    let first = Run::from(child.wait_with_output().unwrap()).exits(130).json();
    assert!(grades(&first).is_empty(), "an unreviewed crash is no finding");
    assert_eq!(first["trials"][0]["function"], "wal_decode");
    assert_eq!(first["trials"][0]["unreviewed_crash"], "heap-buffer-overflow in sum");

    let before = server.requests().len();
    let second = home.run(&arguments).exits(0).says("resuming").json();
    assert_eq!((grades(&second), server.requests().len()), (vec!["confirmed"], before + 1));
}

#[test]
fn a_crash_that_the_budget_leaves_unreviewed_keeps_fail_on_from_passing() {
    let answer = script(vec![c_target(DECODE, SCRIPT)], "upheld");
    let server = Server::start(move |request| {
        answer(request).cost(if request.offers("submit_fuzz_target") { 10.0 } else { 0.0 })
    });
    let (home, repo) = (Home::with_model(&server), fixture("fuzz/c-wal"));
    let run = home.run(&["fuzz", "--repo", repo.to_str().unwrap(), "--fail-on", "suspected"]);
    let run = run.exits(3).says("awaits its review. The same command resumes it");
    assert!(!run.stdout.contains("No findings"), "{}", run.stdout);
}

#[test]
fn bad_input_and_a_missing_engine_are_refused_before_any_model_call() {
    let (server, home) = model(&[], "upheld");
    fuzz(&home, "c-wal", &["--function", "wal_decod"])
        .exits(2)
        .says("nearest names are: wal_decode");
    for (text, why) in [
        ("functions: [", "not a usable benchmark file"),
        ("project: wal\nlanguage: jvm\nfunctions: [f]", "jvm is not supported"),
        ("project: wal\nlanguage: rust\nfunctions: [f]", "but c-wal is in cpp"),
        ("project: wal\nlanguage: c\ntest_files: [/src/wal/t.c]", "no test file /src/wal/t.c"),
    ] {
        home.write("wal.yaml", text);
        fuzz(&home, "c-wal", &["--benchmark", "wal.yaml"]).exits(2).says(why);
    }
    fuzz(&Home::new(), "c-wal", &[]).exits(2).says("needs a model");
    let home = home.env("PATH", "/nonexistent");
    fuzz(&home, "c-wal", &[]).exits(3).says("apt install clang");
    home.run(&["doctor"]).says("cpp fuzzing").says("apt install clang");
    assert!(server.requests().is_empty());
}

#[test]
fn a_provider_that_refuses_every_conversation_leaves_nothing_tested() {
    let server = Server::start(|_| Reply::error(403, "Request blocked: by policy"));
    let run = fuzz(&Home::with_model(&server), "c-wal", &["--function", "wal_decode"]);
    assert_eq!(run.exits(3).says("by policy").json()["untested"], "all_failed");
}

/// Each waits for hangs to time out, or runs several trials.
mod slow {
    use super::*;

    #[test]
    fn a_hang_and_exhausted_memory_are_classed_apart_and_never_confirmed() {
        for (function, body, seconds, class) in [
            ("wal_padding", "wal_padding(data, size)", "1", "timeout"),
            ("wal_table", "free(wal_table(data, size))", "30", "out_of_memory"),
        ] {
            let (_server, home) = model(&[c_target(body, SCRIPT)], "upheld");
            let result = until_crash(&home.env("FUZZ_INPUT_TIMEOUT", seconds), "c-wal", function);
            assert_eq!(result["trials"][0]["rounds"][0]["failure"], class, "{result:#}");
            assert_eq!(grades(&result), ["suspected"], "{result:#}");
        }
    }

    #[test]
    fn a_failure_on_an_instruction_without_a_line_is_the_targets() {
        let hang = placed("c-wal", "wal_spin", c_target("wal_spin(data, size)", SCRIPT));
        assert_eq!(hang, "suspected: timeout in wal_spin");
        let crash = placed("c-wal", "wal_peek", c_target("wal_peek(data, size)", SCRIPT));
        assert_eq!(crash, "confirmed: heap-buffer-overflow in wal_peek");
    }

    #[test]
    fn a_hang_that_is_stopped_in_a_callback_is_the_targets() {
        let code = code("wal.c").replace("BODY", "wal_retry(data, size, nap)").replace(
            "int LLVM",
            "#include <unistd.h>\nstatic void nap(void) { sleep(10); }\nint LLVM",
        );
        let hang = placed("c-wal", "wal_retry", json!({ "code": code, "build_script": SCRIPT }));
        assert_eq!(hang, "suspected: timeout in wal_retry");
    }

    #[test]
    fn a_hang_outside_every_call_of_the_target_is_the_fuzz_targets() {
        let body = "int sleep(int); wal_decode(data, 0); while (size) sleep(10)";
        let hang = placed("c-wal", "wal_decode", c_target(body, SCRIPT));
        assert_eq!(hang, "rejected: timeout in the fuzz target");
    }

    #[test]
    fn a_hang_in_a_rust_library_is_placed_there() {
        let code = code("wal.rs").replace("decode(data)", "wait(data)");
        assert_eq!(
            placed("rust-wal", "wait", json!({ "code": code })),
            "suspected: timeout in wait"
        );
    }

    #[test]
    fn a_hang_in_a_go_library_is_placed_there() {
        let code =
            code("wal.go").replace("_, _ = Decode(data)", "Wait(data)").replace("\"W", "\"V");
        assert_eq!(placed("go-wal", "Wait", json!({ "code": code })), "suspected: timeout in Wait");
    }

    #[test]
    fn a_benchmark_runs_independent_trials_with_the_default_script_and_merges_their_crashes() {
        let (_server, home) = model(&[json!({ "code": c_target(DECODE, "")["code"] })], "upheld");
        let benchmark =
            "\u{feff}project: wal\r\nlanguage: c\r\nfunctions:\r\n- name: wal_decode\r\n";
        home.write("wal.yaml", benchmark);
        let result =
            fuzz(&home, "c-wal", &["--benchmark", "wal.yaml", "--trials", "2"]).exits(0).json();
        assert_eq!(grades(&result), ["confirmed"], "{result:#}");
        assert_eq!(result["trials"][1]["ended"], "bug_found");
        assert_ne!(result["trials"][0]["corpus"], result["trials"][1]["corpus"]);
    }
}
