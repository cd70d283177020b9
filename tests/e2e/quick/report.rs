//! `agora report`, `agora init` and `agora completions`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use regex::Regex;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::{Home, Run, fixture};

const HISTORY: &str = "data/test_history/toy/history.jsonl";
const BUNDLE: &str = "data/test_history/toy/findings/235fb739e9/finding.json";
const MARKUP: &str = "</pre></title>\"'><script>document.title='ran'</script>\u{202e}";

fn stored(path: &str) -> Value {
    let text = fs::read_to_string(fixture("memory/home").join(path)).unwrap();
    serde_json::Deserializer::from_str(&text).into_iter().next().unwrap().unwrap()
}

fn page(home: &Home) -> String {
    home.run(&["report"]).exits(0).says("bug_reports/index.html");
    home.read("bug_reports/index.html")
}

#[test]
fn an_empty_home_gives_a_page_that_says_how_to_start() {
    let home = Home::new();
    assert!(page(&home).contains("No findings yet"));
    home.run(&["report", "--output", "page.html"]).exits(0);
    assert!(home.read("page.html").starts_with("<!doctype html>"));
    home.run(&["report", "--output", "missing/page.html"]).exits(2).says("another --output");
}

#[test]
fn text_from_models_tests_and_diagrams_stays_inert() {
    let svg = format!("<svg xmlns='http://www.w3.org/2000/svg'>{MARKUP}</svg>");
    let witnesses = [
        json!({"kind": "test", "path": MARKUP, "name": MARKUP, "code": MARKUP}),
        json!({
            "kind": "schedule", "invariant": MARKUP, "violation": MARKUP, "setup": MARKUP,
            "steps": [MARKUP], "wire": {}, "svg": svg,
        }),
        json!({
            "kind": "input", "function": MARKUP, "path": MARKUP, "code": MARKUP,
            "input": {"text": MARKUP}, "crash": MARKUP, "stack": [MARKUP],
        }),
    ];
    let links = Regex::new(r#"(?:src|href)="(.{5})"#).unwrap();
    for witness in witnesses {
        let (home, mut finding, mut iteration) = (Home::new(), stored(BUNDLE), stored(HISTORY));
        let evidence = &mut finding["evidence"];
        for key in ["name", "component", "hypothesis", "expected", "impact"] {
            evidence["scenario"][key] = json!(MARKUP);
        }
        evidence["verdict"][0]["detail"] = json!(MARKUP);
        (evidence["witness"], evidence["notes"]) = (witness.clone(), json!([MARKUP]));
        (iteration["scenario"], iteration["model"]) = (evidence["scenario"].clone(), json!(MARKUP));
        finding["parent"] = json!(MARKUP);
        home.write(BUNDLE, finding.to_string());
        home.write(HISTORY, format!("{iteration}\n"));

        let html = page(&home);
        assert!(html.contains("agora replay 235fb739e9") && html.contains("&lt;script&gt;"));
        assert!(!html.contains("<script") && !html.contains('\u{202e}'), "{html}");
        assert!(links.captures_iter(&html).all(|l| &l[1] == "data:" || l[1].starts_with('#')));
        let image = STANDARD.encode(&svg).replace('/', "&#x2f;");
        assert_eq!(html.contains(&image), witness["kind"] == "schedule");

        let style = html.split("<style>").nth(1).unwrap().split("</style>").next().unwrap();
        let hash = STANDARD.encode(Sha256::digest(style));
        let policy = format!("default-src 'none'; img-src data:; style-src 'sha256-{hash}';");
        assert!(html.contains(&policy));
    }
}

#[test]
fn a_long_history_is_summed_into_a_small_page() {
    let (home, mut iteration) = (Home::new(), stored(HISTORY));
    iteration["scenario"] = stored(BUNDLE)["evidence"]["scenario"].take();
    (iteration["candidates"], iteration["ending"]) = (json!([]), json!({"kind": "passed"}));
    iteration["usage"]["cost_usd"] = json!(0.25);
    let line = |number: i64| {
        let started = jiff::Timestamp::from_second(1_700_000_000 + number * 4000).unwrap();
        iteration["started"] = json!(started);
        iteration["scenario"]["component"] = json!(format!("part{}", number % 100));
        format!("{iteration}\n")
    };
    home.write(HISTORY, (0..3000).map(line).collect::<String>() + "{damaged\n");
    let html = page(&home);
    assert!(html.len() < 50_000, "{}", html.len());
    for total in ["property held 3,000", "$750.00 so far", "each 7 days", "other components: 1,800"]
    {
        assert!(html.contains(total), "no {total} in {html}");
    }
    let bars = Regex::new(r": (\d+) held</title>").unwrap();
    let counts = bars.captures_iter(&html).map(|bar| bar[1].parse::<u64>().unwrap());
    assert_eq!(counts.sum::<u64>(), 3000);
}

#[test]
fn what_init_writes_loads_cleanly_and_changes_nothing() {
    let home = Home::new();
    let observe = || {
        [&["--list", "--json"][..], &["--list"], &["validate-api"]].map(|arguments| {
            let Run { code, stdout, stderr } = home.run(arguments);
            (code, stdout, stderr)
        })
    };
    let before = observe();
    let written = home.run(&["init", "--json"]).exits(0).json();
    assert_eq!(written, json!({"written": [".env", "config/protocols.yaml"], "kept": []}));
    assert_eq!(observe(), before);
    assert_eq!(home.path().join(".env").metadata().unwrap().permissions().mode() & 0o077, 0);

    let catalog = home.read("config/protocols.yaml");
    let example = catalog.replace("  # my-protocol:", "  my-protocol:").replace("  #   ", "    ");
    home.write("config/protocols.yaml", example);
    assert_eq!(home.run(&["--list"]).exits(0).says("my-protocol").stderr, "");
}

#[test]
fn init_never_overwrites() {
    let home = Home::new();
    home.write("mine/.env", "MAX_TURNS=many");
    home.run(&["init", "--home", "mine"]).exits(0).says("Kept mine/.env");
    home.write("mine/config/protocols.yaml", "mine");
    home.run(&["init", "--home", "mine"]).exits(0).says("Kept mine/config/protocols.yaml");
    assert_eq!(
        home.read("mine/.env") + &home.read("mine/config/protocols.yaml"),
        "MAX_TURNS=manymine"
    );
    home.run(&["init", "--home", "new/home"]).exits(0).says("Wrote new/home/.env");
    home.run(&["init", "--home", "mine/.env"]).exits(2).says("cannot write");
}

#[test]
fn completions_complete_a_command_in_bash() {
    let home = Home::new();
    home.write(".env", "MAX_TURNS=many");
    let script = home.run(&["completions", "bash"]).exits(0).stdout;
    let ask = "source \"$0\"; COMP_WORDS=(agora findings ex); COMP_CWORD=2; \
               _agora agora ex findings; echo \"${COMPREPLY[@]}\"";
    let bash =
        Command::new("bash").args(["-c", ask]).arg(home.write("agora.bash", script)).output();
    assert_eq!(Run::from(bash.unwrap()).exits(0).stdout, "explain export\n");
    home.run(&["completions", "zsh"]).exits(0).says("#compdef agora");
    home.run(&["completions", "cmd"]).exits(2).says("fish");
}
