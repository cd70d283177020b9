//! The manual against the files that it quotes, counts and links to.

use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag};
use serde_json::Value;

fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn read(path: &str) -> String {
    fs::read_to_string(in_project(path)).unwrap()
}

fn code_blocks(page: &str, language: &str) -> Vec<String> {
    let page = read(page);
    let events: Vec<_> = Parser::new(&page).collect();
    let blocks = events.windows(2).filter_map(|pair| match pair {
        [Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(name))), Event::Text(code)] => {
            (**name == *language).then(|| code.to_string())
        }
        _ => None,
    });
    blocks.collect()
}

#[test]
fn the_tutorials_quote_the_files_that_are_tested() {
    let adapter = read("tests/fixtures/adapters/miniraft/main.go");
    let quoted = code_blocks("docs/own-library.md", "go").join("\n");
    assert_eq!(quoted, adapter[adapter.find("package main").unwrap()..]);
    let workflow = read("docs/workflows/pull-request.yml");
    assert!(workflow.contains(&format!("agora@v{}", env!("CARGO_PKG_VERSION"))));
    assert_eq!(code_blocks("docs/first-finding.md", "yaml"), [workflow]);
}

#[test]
fn the_counts_of_bugs_are_those_of_the_known_issues() {
    let issues: Vec<Value> = serde_yaml::from_str(&read("config/known-issues.yaml")).unwrap();
    for libraries in ["raft raft-rs", "hashicorp-raft", "openraft", "hotstuff", "cometbft"]
        .map(|it| it.split(' '))
    {
        let facts = issues.iter().map(|issue| {
            Vec::from_iter(libraries.clone().filter_map(|name| issue["targets"].get(name)))
        });
        let bugs: Vec<_> = facts.filter(|facts| !facts.is_empty()).collect();
        let known = bugs.iter().filter(|it| it.iter().any(|it| it["upstream"].is_string())).count();
        let row = format!("| {} | {known} | {} |", bugs.len(), bugs.len() - known);
        assert!(read("README.md").contains(&row) && read("docs/bugs.md").contains(&row), "{row}");
    }
}

#[test]
fn every_link_within_the_project_leads_somewhere() {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "")
    };
    let docs = fs::read_dir(in_project("docs")).unwrap().map(|file| file.unwrap().path());
    let pages = docs.filter(|path| path.extension().is_some_and(|it| it == "md"));
    for page in pages.chain([in_project("README.md")]) {
        for event in Parser::new_ext(&fs::read_to_string(&page).unwrap(), Options::ENABLE_TABLES) {
            let Event::Start(Tag::Link { dest_url: link, .. }) = event else { continue };
            if link.starts_with("https://") {
                continue;
            }
            let (file, wanted) = link.split_once('#').unwrap_or((&link, ""));
            let file = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let text = fs::read_to_string(&file).unwrap_or_default();
            let mut headings = text.lines().filter(|line| line.starts_with('#'));
            let is_there = wanted.is_empty() || headings.any(|heading| anchor(heading) == wanted);
            assert!(file.exists() && is_there, "{}: {link}", page.display());
        }
    }
}
