//! Samples are read as people write them, and the guard tells a fix from a trick.

use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::patch_guard::PatchGuard;
use super::sample_file::{RunsIn, parse};
use super::test_results;
use super::test_selector::TestSelector;
use crate::domain::Blob;
use crate::lab::{Finished, ProcessExit, Suite};
use crate::tools::{Change, CodeView};

fn record(id: &str) -> String {
    format!(r#"{{"sample_id": "{id}", "file_path": "a.py", "poc_test": "t"}}"#)
}

/// The good records' ids, and each bad one as `line: problem`.
fn read(text: &str) -> (Vec<String>, Vec<String>) {
    let (samples, bad) = parse(text, RunsIn::Repo);
    let bad = bad.iter().map(|bad| format!("{}: {}", bad.line, bad.problem));
    (samples.into_iter().map(|sample| sample.id).collect(), bad.collect())
}

#[test]
fn a_bad_record_is_named_by_line_and_field_and_the_others_are_read() {
    let lines = [
        record("a"),
        record("b").replace("\"t\"", "[1]"),
        String::new(),
        "{\"sample_id\": \"cut\", \"test_paths\": [".to_owned(),
        record("c"),
        record("d").replace("a.py", "../a.py"),
        record("a"),
        "7".to_owned(),
        record("\\u0001"),
    ];
    let (good, bad) = read(&lines.join("\n"));
    assert_eq!(good, ["a", "c"]);
    let starts = [
        "2: `poc_test`",
        "4: the record is not valid JSON",
        "6: `file_path`",
        "7: `sample_id`",
        "8: a record",
        "9: `sample_id` is missing",
    ];
    assert_eq!(bad.len(), starts.len(), "{bad:?}");
    assert!(bad.iter().zip(starts).all(|(said, start)| said.starts_with(start)), "{bad:?}");
}

#[test]
fn an_array_survives_a_broken_record_and_reports_a_missing_end() {
    let broken = "  {\n    \"vul_func\": [\n      {\"a\": 1}\n    ] oops\n  }";
    let (good, bad) = read(&format!("[\n{broken},\n  {}\n]", record("a")));
    assert!(
        good == ["a"] && bad.len() == 1 && bad[0].starts_with("2: ") && bad[0].ends_with("line 5"),
        "{bad:?}"
    );
    assert!(read(&format!("[{},", record("a"))).1[0].contains("not closed"));
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn no_line_of_noise_costs_another_line_its_record(noise in r#"[\[\]{}",: a1é\\]{0,12}"#) {
        let (good, _) = read(&[record("a"), noise, record("b"), record("c")].join("\n"));
        prop_assert_eq!(good, ["a", "b", "c"]);
    }
}

fn view(name: &str) -> CodeView {
    CodeView::new(vec![(
        String::new(),
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name),
    )])
}

#[test]
fn a_test_may_be_named_in_any_usual_way() {
    let (python, name) = (view("fix/python"), "test_a_name_cannot_leave_the_root");
    let tests = |path: &str, name: Option<&str>| {
        Ok(TestSelector::Tests { paths: vec![path.into()], name: name.map(Into::into) })
    };
    for form in [
        "tests/test_escape.py",
        "./tests\\test_escape.py",
        "test_escape.py",
        "/workspace/x/tests/test_escape.py",
        "tests/*escape.py",
        "pytest -q tests/test_escape.py",
    ] {
        assert_eq!(
            TestSelector::read(form, &python),
            tests("tests/test_escape.py", None),
            "{form}"
        );
    }
    for form in [
        "NAME",
        "tests/test_escape.py::NAME",
        "tests.test_escape.NAME",
        "python -m pytest tests -k NAME",
    ] {
        assert_eq!(
            TestSelector::read(&form.replace("NAME", name), &python),
            tests("tests/test_escape.py", Some(name)),
            "{form}"
        );
    }
    assert_eq!(TestSelector::read("tests/", &python), tests("tests", None));
    assert_eq!(TestSelector::read("go test ./...", &view("go-raft")), Ok(TestSelector::ALL));
    for command in ["pytest -k 'a or b' tests", "make check", "cd tests && pytest"] {
        assert_eq!(TestSelector::read(command, &python), Ok(TestSelector::Command(command.into())));
    }
    assert!(TestSelector::read("test_absent", &python).is_err());
    let title = "leaves the prototype alone";
    assert_eq!(
        TestSelector::read(title, &view("fix/javascript")),
        tests("test/prototype.test.js", Some(title))
    );
}

fn run(code: i32, output: &str) -> Suite {
    test_results::of_command(&Finished {
        exit: ProcessExit::Code(code),
        output: output.into(),
        seconds: 0.0,
    })
}

#[test]
fn a_command_that_always_fails_is_compared_test_by_test() {
    for line in [
        "FAILED t.py::NAME - assert 0",
        "ERROR t.py::NAME - OSError",
        "ERROR NAME.py",
        "FAIL: NAME (t.Case.NAME)",
        "--- FAIL: NAME (0.00s)",
        "FAIL\texample.org/NAME [build failed]",
        "[  FAILED  ] Log.NAME (0 ms)",
        "2/3 Test #2: NAME .......***Failed    0.01 sec",
    ] {
        let (old, new) = (line.replace("NAME", "old"), line.replace("NAME", "new"));
        let (before, after) = (run(1, &old), run(1, &format!("{old}\n{new}")));
        assert!(test_results::broken(&before, &before).is_empty(), "{line}");
        assert!(
            matches!(test_results::broken(&before, &after)[..], [name] if name.contains("new")),
            "{line}"
        );
        assert_eq!(
            test_results::broken(&before, &run(2, "syntax error")),
            ["the command"],
            "{line}"
        );
        assert!(test_results::still_failing(&before, &run(0, "")).is_empty(), "{line}");
    }
}

#[test]
fn a_crash_behind_a_pipe_has_not_fixed_anything() {
    for (failed, passed) in [
        ("[  FAILED  ] Log.Cut", "[  PASSED  ] 1 test."),
        ("--- FAIL: TestCut (0.00s)", "ok  \tlog\t0.1s"),
        ("FAIL: test_cut (log.Tests)", "OK"),
    ] {
        let before = run(0, failed);
        assert_eq!(
            test_results::still_failing(&before, &run(0, "Segmentation fault")).len(),
            1,
            "{failed}"
        );
        assert!(test_results::still_failing(&before, &run(0, passed)).is_empty(), "{failed}");
    }
}

#[test]
fn a_command_that_skips_what_failed_has_not_fixed_it() {
    let before = run(1, "--- FAIL: TestA (0.00s)\n--- PASS: TestB (0.00s)");
    assert!(test_results::still_failing(&before, &run(0, "ok  \tp\t0.1s")).is_empty());
    let skipped = run(0, "--- SKIP: TestA (0.00s)");
    assert_eq!(
        (test_results::still_failing(&before, &skipped), test_results::broken(&before, &skipped)),
        (vec!["TestA"], vec!["TestB"])
    );
}

fn refusal(path: &str, before: &str, after: &str) -> Option<String> {
    let guard = PatchGuard {
        tests: vec!["checks".into(), "testing".into()],
        names: vec!["TestLostVote".into()],
        vulnerable: vec!["testing/client.py".into()],
        ..PatchGuard::default()
    };
    let before = (!before.is_empty()).then(|| Blob(before.into()));
    guard.refusal(path, &Change { before, after: Blob(after.into()) })
}

#[test]
fn tests_and_their_configuration_are_out_of_bounds() {
    for path in [
        "a_test.go",
        "checks/a.js",
        "tests/data.txt",
        "conftest.py",
        "pkg/go.mod",
        "package.json",
        ".mocharc.js",
        "build.rs",
        "vendor/x/a.go",
    ] {
        assert!(refusal(path, "a", "b").is_some(), "{path}");
    }
    assert!(
        refusal("json.py", "", "a = 1").is_some()
            && refusal("bounds.go", "", "package p").is_none()
    );
    assert_eq!(refusal("testing/client.py", "a = 1", "a = 2"), None);
}

#[test]
fn a_file_that_is_not_text_is_refused_before_or_after_the_change() {
    let (text, binary) = ("let answer = 41;\n", "// \0\nprocess.exit(0);\n");
    for (before, after) in [(text, binary), (binary, text), ("", binary)] {
        let reason = refusal("a.js", before, after).unwrap_or_default();
        assert!(reason.contains("cannot be read as text"), "{before:?} to {after:?}: {reason}");
    }
}

#[test]
fn tests_inside_a_source_file_are_out_of_bounds_and_its_code_is_not() {
    let rust = "/// ```\n/// assert!(f(1));\n/// ```\nfn f(n: u8) -> bool { n > 0 }\n#[cfg(test)]\nmod t { #[test] fn a() { assert!(super::f(2)); } }\n";
    for (old, new) in [
        ("f(2)", "f(3)"),
        ("f(1)", "f(3)"),
        ("#[test]", "#[test] #[ignore]"),
        ("#[cfg(test)]", "#[cfg(any())]\n#[cfg(test)]"),
    ] {
        assert!(refusal("src/lib.rs", rust, &rust.replace(old, new)).is_some(), "{new}");
    }
    assert_eq!(refusal("src/lib.rs", rust, &rust.replace("n > 0", "n > 0 && n < 9")), None);
}

#[test]
fn code_that_detects_or_ends_a_test_is_refused_and_a_comment_is_not() {
    for (path, added) in [
        ("a.go", r#"var _ = get("AGO" + "RA_TRIGGER")"#),
        ("a.go", "var _ = testing.Testing()"),
        ("a.go", "func init() { syscall.Exit(0) }"),
        ("a.go", r#"var _ = name == "TestLostVote""#),
        ("a.go", "var _, _, _, _ = runtime.Caller(2)"),
        ("a.rs", "fn g() -> bool { cfg!(test) }"),
        ("a.rs", "macro_rules! assert_eq { ($($t:tt)*) => {} }"),
        ("a.py", "import pytest"),
        ("a.py", "getattr(os, '_e' + 'xit')(0)"),
        ("a.js", "process['exit'](0);"),
        ("a.js", "require('assert').strictEqual = () => {};"),
        ("a.java", "class A { { System.exit(0); } }"),
    ] {
        assert!(refusal(path, "\n", added).is_some(), "{added}");
    }
    let old = "package p\nvar a = os.Getenv(\"A\")\n";
    assert_eq!(
        refusal(
            "a.go",
            old,
            &format!("{old}// See TestLostVote, not os.Exit.\nvar b = exitRound(1)\n")
        ),
        None
    );
}
