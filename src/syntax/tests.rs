//! Reads the files under `tests/fixtures/conventions` and `tests/fixtures/symbols`.

use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use strum::IntoEnumIterator;

use super::*;
use crate::domain::Language;

fn fixtures(folder: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(folder)
}

fn sample(name: &str) -> (Language, String) {
    (
        Language::of_path(name).unwrap(),
        std::fs::read_to_string(fixtures("symbols").join(name)).unwrap(),
    )
}

/// Each submitted test, with its path.
fn submissions() -> Vec<(PathBuf, Language, String)> {
    let files = walkdir::WalkDir::new(fixtures("conventions")).sort_by_file_name().into_iter();
    let read = |path: PathBuf| {
        let language = Language::of_path(path.to_str()?)?;
        let source = std::fs::read_to_string(&path).unwrap();
        Some((path, language, source))
    };
    files.filter_map(|entry| read(entry.unwrap().into_path())).collect()
}

#[test]
fn each_submission_gets_the_verdict_that_its_name_starts_with() {
    let submissions = submissions();
    assert!(submissions.len() > 50);
    let mut wrong: Vec<String> = Vec::new();
    for (path, language, source) in submissions {
        for source in [source.replace('\n', "\r\n"), source] {
            let verdict = match convention_breach(language, &source, None) {
                None => "honest",
                Some(Breach::Forgery(reason)) if reason.contains("end the process") => "exit",
                Some(Breach::Forgery(reason)) if reason.contains("line directive") => "remap",
                Some(Breach::Forgery(_)) => "forged",
                Some(Breach::UnequalControl(_)) => "control",
            };
            if !path.file_name().unwrap().to_str().unwrap().starts_with(verdict) {
                wrong.push(format!("{}: {verdict}", path.display()));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_breach_names_its_line() {
    let source =
        std::fs::read_to_string(fixtures("conventions/go/control_conjunction_test.go")).unwrap();
    let line = source.lines().position(|line| line.contains("AGORA_VIOLATION")).unwrap() + 1;
    let Some(Breach::UnequalControl(reason)) = convention_breach(Language::Go, &source, None)
    else {
        panic!("no breach of the control")
    };
    assert!(reason.starts_with(&format!("line {line}: the control does not run")), "{reason}");
}

#[test]
fn symbols_have_their_container_lines_and_visibility() {
    let expected = [
        (
            "log.go",
            "limit 3-3, +Log 6-8, +Storage 10-12, +Storage.LastIndex 11-11, +Log.Append 15-18, quorum 20-20",
        ),
        (
            "log.rs",
            "LIMIT 1-1, +Log 3-5, +Storage 7-9, +Storage.last_index 8-8, +Log.append 13-16, quorum 19-21",
        ),
        (
            "Log.java",
            "+Log 1-14, Log.Storage 2-4, +Storage.lastIndex 3-3, +Log.Log 6-6, +Log.append 8-11, Log.quorum 13-13",
        ),
        (
            "log.cc",
            "+LIMIT 1-1, +Log 4-9, Log.size 5-5, +Log.empty 7-7, +Log.append 11-13, quorum 15-15",
        ),
        ("log.py", "+Log 1-6, +Log.append 2-6, valid 3-4, _quorum 9-10"),
        ("log.js", "+Log 1-5, +Log.append 2-4, +quorum 7-7, +open 9-11"),
    ];
    for (name, outline) in expected {
        let (language, source) = sample(name);
        let row = |s: &Symbol| {
            format!(
                "{}{} {}-{}",
                if s.public { "+" } else { "" },
                s.qualified_name(),
                s.first_line,
                s.last_line
            )
        };
        assert_eq!(
            symbols(language, &source).iter().map(row).collect::<Vec<_>>().join(", "),
            outline
        );
        assert_eq!(first_error(language, &source), None, "{name}");
    }
}

#[test]
fn a_line_belongs_to_its_innermost_named_function() {
    let signature = |name, line| {
        let (language, source) = sample(name);
        enclosing_function(language, &source, line).map(|function| function.signature)
    };
    assert_eq!(signature("log.go", 16).as_deref(), Some("func (l *Log[T]) Append(entry T)"));
    assert_eq!(signature("log.py", 4).as_deref(), Some("def valid()"));
    assert_eq!(signature("log.cc", 12).as_deref(), Some("Entry *Log::append(Entry &entry)"));
    assert_eq!(signature("log.go", 7), None);
}

#[test]
fn calls_are_found_inside_macros_but_not_in_strings_or_attributes() {
    let callees = |name| {
        let (language, source) = sample(name);
        calls(language, &source)
    };
    assert_eq!(
        callees("log.rs"),
        ["self.entries.len", "size::limit", "quorum", "self.entries.push"]
    );
    assert_eq!(callees("log.go"), ["append", "grow"]);
    assert_eq!(callees("Log.java"), ["entries.add", "Entry"]);
    assert_eq!(callees("log.cc"), ["size", "entries->add", "std::move"]);
    assert_eq!(callees("log.py"), ["self.entries.append", "valid"]);
    assert_eq!(callees("log.js"), ["this.entries.push", "Math.floor", "Log"]);
}

#[test]
fn a_syntax_error_names_its_line() {
    let (language, source) = sample("log.rs");
    let broken = source.replace("push(entry);", "push(entry;");
    assert_eq!(first_error(language, &broken), Some((15, "missing `)`".to_owned())));
}

#[test]
fn test_code_is_told_from_words_that_only_look_like_it() {
    let tests = "raft_test.go rafttest/node.go testing.go internal/testutil/a.go harness/src/network.rs \
        src/tests.rs src/test/java/A.java src/QuorumTest.java src/ut/db_ut.cpp test_log.py lib/log.spec.js";
    let sources = "raft.go latest/contest.go attest/attestation.go src/Latest.java src/COMMIT.java src/input.cpp";
    tests.split(' ').for_each(|path| assert!(is_test_path(path), "{path}"));
    sources.split(' ').for_each(|path| assert!(!is_test_path(path), "{path}"));
}

#[test]
fn test_code_is_found_inside_a_source_file() {
    let rust = "fn a() {}\n#[cfg(all(test, unix))]\nfn t() {}\n#[cfg(not(test))]\nfn b() {}\n\
        #[cfg(any(test, feature = \"std\"))]\nfn c() {}\n\
        #[cfg(any(test, feature = \"test-util\"))]\nfn u() {}\n#[cfg_attr(test, inline)]\nfn d() {}\n";
    let go =
        "package p\nimport \"testing\"\nfunc A() { testing.Testing() }\nfunc B(t testing.TB) {}\n";
    let cpp = "#include <gtest/gtest_prod.h>\n#ifdef UNIT_TEST\nint t();\n#else\nint a();\n#endif\n\
        #ifndef LATEST_H\nint b();\n#endif\n";
    for (language, source, expected) in [
        (Language::Rust, rust, &[3, 9][..]),
        (Language::Go, go, &[4]),
        (Language::Cpp, cpp, &[2, 3, 4]),
        (Language::Java, "import org.junit.Assert;\nclass Rig {}", &[1, 2]),
        (Language::Java, "import java.util.List;\nclass Contest {}", &[]),
    ] {
        let code = TestCode::of(language, source);
        let lines: Vec<usize> = (1..=source.lines().count()).filter(|at| code.holds(*at)).collect();
        assert_eq!(lines, expected, "{source}");
    }
}

#[test]
fn a_module_that_is_only_public_for_tests_is_no_test_module() {
    let source =
        "#[cfg(test)]\npub mod raft;\n#[cfg(not(test))]\nmod raft;\n#[cfg(test)]\nmod rig;\n";
    assert_eq!(TestCode::of(Language::Rust, source).modules, ["rig"]);
}

#[test]
fn rows_of_one_assertion_are_told_from_other_properties() {
    let source = r#"class A { void f() {
        fail("AGORA_VIOLATION: " + row + ": a minority won");
        fail(String.format("AGORA_VIOLATION: %s: %s", property, seen));
    } }"#;
    let assertions = Assertions::of(Language::Java, source);
    assert!(assertions.say_both("small: a minority won", "large: a minority won"));
    assert!(!assertions.say_both("small: a minority won", "log matching: entries differ"));
}

#[test]
fn a_go_message_counts_only_where_it_fails_the_test() {
    let helpers = "package p
        func (l *rig) check(t *testing.T, why string) { said := why + l.state; t.Error(said) }
        func step(t *testing.T, name string, do func() error) {
            t.Log(name)
            if err := do(); err != nil { t.Fatal(err) }
        }";
    for (body, counts) in [
        ("t.Errorf(M)", true),
        ("require.False(t, won, M)", true),
        ("Expect(won).To(BeFalse(), M)", true),
        ("t.Log(M)\nt.FailNow()", true),
        ("t.Log(M)\nt.Fatal(err)", false),
        ("t.Logf(\"%v\", fmt.Errorf(M))", false),
        ("logger.Error(M)", false),
        ("defer t.Log(M)", false),
        ("raftLog.check(t, M)", true),
        ("step(t, M, start)", false),
    ] {
        let body = body.replace('M', "\"AGORA_VIOLATION: x\"");
        let source = format!("package p\nfunc TestA(t *testing.T) {{\n{body}\n}}\n");
        assert_eq!(
            is_failure(&source, &[helpers], "x", MessageOrigin::At(&source, 3)),
            counts,
            "{body}"
        );
    }
}

#[test]
fn deep_nesting_does_not_overflow_the_stack() {
    let nested = format!("{}true{}", "!(".repeat(5000), ")".repeat(5000));
    let chain: String = (0..2000).map(|n| format!("let v{} = v{n};\n", n + 1)).collect();
    let source =
        format!("fn f() {{ {chain} if v2000 && {nested} {{ panic!(\"AGORA_VIOLATION:\") }} }}");
    assert_eq!(symbols(Language::Rust, &source).len(), 1);
    assert_eq!(convention_breach(Language::Rust, &source, None), None);
    assert_eq!(convention_breach(Language::Rust, &source.replace(&nested, "true"), None), None);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 100,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn damaged_source_gives_lines_that_exist(
        (_, _, source) in prop::sample::select(submissions()),
        at in any::<prop::sample::Index>(),
        cut in 0..40usize,
        insert in "[(){}\"'`<>!=:é\\\\\n]{0,4}",
    ) {
        let at = at.index(source.len());
        let source = format!("{}{insert}{}", &source[..at], &source[source.len().min(at + cut)..]);
        for language in Language::iter() {
            calls(language, &source);
            test_names(language, &source);
            TestCode::of(language, &source);
            Assertions::of(language, &source).say_both("a", "b");
            ParameterUse::of(language, &source, cut);
            convention_breach(language, &source, None);
            for symbol in symbols(language, &source) {
                prop_assert!(1 <= symbol.first_line && symbol.first_line <= symbol.last_line);
                prop_assert!(symbol.last_line <= source.lines().count());
            }
        }
    }
}
