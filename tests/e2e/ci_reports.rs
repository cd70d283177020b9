//! `agora report` as Markdown, SARIF and JUnit XML.

use serde_json::{Value, json};

use crate::support::Home;
use crate::support::stocked::{LISTED, UNLISTED, stocked};

const BUNDLE: &str = "data/test_history/toy/findings/235fb739e9/finding.json";
const MARKUP: &str = "</failure>]]>\"'<b>&{0} [x](http://example.com) \u{1b}[2J\u{0}\u{ffff}\n# h";

fn report(home: &Home, format: &str, flags: &[&str]) -> String {
    home.run(&[&["report", "--format", format], flags].concat()).exits(0).stdout
}

fn sarif_run(home: &Home, flags: &[&str]) -> Value {
    serde_json::from_str::<Value>(&report(home, "sarif", flags)).unwrap()["runs"][0].take()
}

/// How each test case ended, in order.
fn junit_results(home: &Home, flags: &[&str]) -> Vec<String> {
    let xml = report(home, "junit", flags);
    let document = roxmltree::Document::parse(&xml).unwrap();
    let cases = document.descendants().filter(|node| node.has_tag_name("testcase"));
    let results: Vec<_> =
        cases.map(|case| case.first_element_child().unwrap().tag_name().name()).collect();
    let suite = document.root_element().first_element_child().unwrap();
    for (attribute, result) in
        [("failures", "failure"), ("errors", "error"), ("skipped", "skipped")]
    {
        let count = results.iter().filter(|it| **it == result).count().to_string();
        assert_eq!(suite.attribute(attribute), Some(&*count));
    }
    results.iter().map(|it| it.replace("system-out", "passed")).collect()
}

fn edit_finding(home: &Home, edit: impl FnOnce(&mut Value)) {
    let mut finding: Value = serde_json::from_str(&home.read(BUNDLE)).unwrap();
    edit(&mut finding);
    home.write(BUNDLE, finding.to_string());
}

fn with_markup() -> Home {
    let home = stocked();
    edit_finding(&home, |finding| {
        for key in ["name", "component", "hypothesis", "expected", "impact"] {
            finding["evidence"]["scenario"][key] = json!(MARKUP);
        }
        finding["evidence"]["outcome"]["message"] = json!(MARKUP);
    });
    home
}

/// Writes `run.json`: a hunt that saw these findings, each new or on the base.
fn write_run(home: &Home, seen: &[(&str, bool)], edit: impl FnOnce(&mut Value)) {
    let lines = seen.iter().map(|(id, new)| {
        let all = home.run(&["findings", "--json"]).json()["findings"].take();
        let mut line = all.as_array().unwrap().iter().find(|it| it["id"] == *id).unwrap().clone();
        line["new"] = json!(new);
        line
    });
    let mut run = json!({
        "stopped": "done", "iterations": {"toy": 2}, "tests_run": 0, "schedules": 900,
        "cost_usd": 0, "tokens": 0, "findings": Vec::from_iter(lines),
    });
    edit(&mut run);
    home.write("run.json", run.to_string());
}

#[test]
fn only_a_confirmed_finding_is_a_failure_and_a_dismissed_one_is_left_out() {
    let home = stocked();
    home.run(&["findings", "review", UNLISTED, "--refute", "--why", "the test is wrong"]).exits(0);
    assert_eq!(junit_results(&home, &[]), ["passed", "failure", "skipped"]);
    let results = sarif_run(&home, &[])["results"].take();
    let graded = [0, 1].map(|at| json!([results[at]["ruleId"], results[at]["level"]]));
    assert_eq!(graded, [json!([LISTED, "error"]), json!([UNLISTED, "note"])]);
    let markdown = report(&home, "markdown", &[]);
    assert!(markdown.starts_with("# Agora: 2 bugs, 1 confirmed\n"), "{markdown}");
    assert!(markdown.contains(&format!("agora replay {LISTED}")));

    home.run(&["findings", "dismiss", LISTED, "--why", "no retries"]).exits(0);
    for format in ["markdown", "sarif", "junit"] {
        home.run(&["report", "--format", format, "--output", "out"]).exits(0).says("Wrote out");
        assert!(home.read("out").contains(UNLISTED) && !home.read("out").contains(LISTED));
    }
}

#[test]
fn a_replay_command_names_the_home_that_the_report_was_given() {
    let home = stocked();
    home.copy_folder(&home.path().join("data"), "my home/data");
    for format in ["markdown", "sarif", "junit"] {
        assert!(!report(&home, format, &[]).contains("--home"));
        let named = report(&home, format, &["--home", "my home"]).replace("&#x27;", "'");
        assert!(named.contains(&format!("agora replay {LISTED} --home 'my home'")), "{named}");
    }
}

#[test]
fn a_runs_report_holds_only_its_findings_and_fails_only_the_new() {
    let (home, flags) = (stocked(), ["--run", "run.json"]);
    write_run(&home, &[(LISTED, false)], |_| {});
    assert_eq!(junit_results(&home, &flags), ["passed", "skipped"]);
    let markdown = report(&home, "markdown", &flags);
    assert!(markdown.contains("0 new in this change") && markdown.contains("900 schedules"));

    write_run(&home, &[(UNLISTED, false), (LISTED, true)], |_| {});
    assert_eq!(junit_results(&home, &flags), ["passed", "failure", "skipped"]);
    let results = sarif_run(&home, &flags)["results"].take();
    assert_eq!([0, 1].map(|at| results[at]["baselineState"].clone()), ["new", "unchanged"]);

    write_run(&home, &[(UNLISTED, true)], |run| run["findings"][0]["grade"] = json!("suspected"));
    assert_eq!(junit_results(&home, &flags), ["passed", "skipped"]);

    home.run(&["report", "--run", "run.json", "--home", "other"]).exits(2).says(UNLISTED);
    home.write("run.json", "");
    home.run(&["report", "--run", "run.json"]).exits(2).says("--json > FILE");
}

#[test]
fn no_format_looks_clean_when_no_work_was_done() {
    let home = Home::new();
    let is_incomplete = |flags: &[&str], why: &str, has_results: bool| {
        let markdown = report(&home, "markdown", flags);
        assert!(markdown.starts_with("# Agora: the work is incomplete\n"), "{markdown}");
        assert!(markdown.contains(why), "{markdown}");
        assert_eq!(junit_results(&home, flags), ["error"]);
        assert_eq!(sarif_run(&home, flags)["invocations"][0]["executionSuccessful"], has_results);
    };
    let flags = ["--run", "run.json"];
    is_incomplete(&[], "Nothing has been tested", false);
    home.write("run.json", home.run(&["--repo", "./missing", "--json"]).exits(2).stdout);
    is_incomplete(&flags, "no checkout", false);
    write_run(&home, &[], |run| run["untested"] = json!("time_up"));
    is_incomplete(&flags, "Nothing was tested", false);
    write_run(&home, &[], |run| run["lost_targets"] = json!(["toy"]));
    is_incomplete(&flags, "toy was skipped", true);
    write_run(&home, &[], |run| {
        run["failed_iterations"] = json!(1);
        run["failures"] = json!([{"repo": "toy", "reason": "overloaded", "iterations": 1}]);
    });
    is_incomplete(&flags, "overloaded", true);
    report(&home, "html", &flags);
    assert!(home.read("bug_reports/index.html").contains("overloaded"));

    write_run(&home, &[], |_| {});
    assert!(report(&home, "markdown", &flags).starts_with("# Agora: no findings\n"));
    assert_eq!(junit_results(&home, &flags), ["passed"]);
}

#[test]
fn a_result_points_at_the_best_known_place_and_never_outside_the_repository() {
    let home = stocked();
    let place = || {
        let run = sarif_run(&home, &[]);
        let mut results = run["results"].as_array().unwrap().iter();
        let result = results.find(|it| it["ruleId"] == UNLISTED).unwrap();
        let at = &result["locations"][0]["physicalLocation"];
        json!([at["artifactLocation"]["uri"], at["region"]["startLine"]])
    };
    let set = |pointer: &str, value: Value| {
        edit_finding(&home, |finding| *finding.pointer_mut(pointer).unwrap() = value);
    };
    set("/evidence/scenario/component", json!("../secret.go"));
    assert_eq!(place(), json!(["go.mod", 1]));
    set("/evidence/scenario/component", json!("core/vote#1.go:grant"));
    assert_eq!(place(), json!(["core/vote%231.go", 1]));
    let panic =
        json!({"kind": "panicked", "message": "m", "place": "log.go:12", "in_target": true});
    set("/evidence/outcome", panic);
    assert_eq!(place(), json!(["log.go", 12]));
}

#[test]
fn text_from_models_and_tests_stays_text() {
    let home = with_markup();
    assert_eq!(junit_results(&home, &[]), ["passed", "failure", "failure"]);
    let said = sarif_run(&home, &[])["results"][0]["message"]["text"].take();
    assert!(said.as_str().unwrap().contains(r"{{0}} \[x\](http"), "{said}");

    use pulldown_cmark::{Event, Parser, Tag};
    let markdown = report(&home, "markdown", &[]);
    let events: Vec<_> = Parser::new(&markdown).collect();
    let headings = events.iter().filter(|it| matches!(it, Event::Start(Tag::Heading { .. })));
    assert_eq!(headings.count(), 3, "{markdown}");
    let is_active = |it: &Event| {
        matches!(it, Event::Html(_) | Event::InlineHtml(_) | Event::Start(Tag::Link { .. }))
    };
    assert!(!events.iter().any(is_active) && !markdown.contains('\u{1b}'), "{markdown}");
}

mod slow {
    use std::process::Command;

    use super::*;
    use crate::support::Run;

    #[test]
    fn sarif_and_junit_fit_their_schemas() {
        let schemas = std::env::var("REPORT_SCHEMAS").expect("run `source .ci/setup-slow` first");
        let (home, empty) = (with_markup(), Home::new());
        write_run(&home, &[(UNLISTED, false), (LISTED, true)], |_| {});
        let (sarif, junit) = (format!("{schemas}/sarif.json"), format!("{schemas}/junit.xsd"));
        for (format, validator, (sound, broken)) in [
            ("sarif", ["/usr/bin/jsonschema", &sarif, "-i"], ("\"tool\"", "\"tools\"")),
            ("junit", ["xmllint", "--schema", &junit], (" errors=", " faults=")),
        ] {
            let validate = |text: &str| {
                let mut command = Command::new(validator[0]);
                Run::from(
                    command.args(&validator[1..]).arg(home.write("out", text)).output().unwrap(),
                )
            };
            for (home, flags) in [(&home, &[][..]), (&home, &["--run", "run.json"]), (&empty, &[])]
            {
                let text = report(home, format, flags);
                validate(&text).exits(0);
                assert_ne!(validate(&text.replace(sound, broken)).code, 0);
            }
        }
    }
}
