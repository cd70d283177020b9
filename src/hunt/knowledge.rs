//! Learns how a target's own tests are written, by reading them. No model is involved.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;

use crate::domain::{Language, paths, text};
use crate::lab::{Target, without_package_folder};
use crate::memory::{ExampleTest, Helper, Memory, RepoKnowledge};
use crate::syntax::{self, SymbolKind};
use crate::tools::CodeView;

const MAX_FILES: usize = 60;
const MAX_HELPERS: usize = 40;
const EXAMPLE_LINES: std::ops::RangeInclusive<usize> = 12..=45;

static FAULT_WORDS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("(?i)drop|isolate|partition|cut|disconnect|crash|restart|recover|heal|delay|ignore|kill|fail|byzant|shutdown|pause")
        .expect("a valid pattern")
});

/// Learns once, and again when a file that the knowledge describes has changed. What agents have
/// learned stays.
pub fn refresh(memory: &Memory, target: &Target, view: &CodeView) -> Result<()> {
    let known = memory.knowledge().load(target.name())?;
    if known.is_none_or(|known| known.is_stale(target.source_dir())) {
        let mut read = learn(target, view);
        memory.knowledge().update(target.name(), |known| {
            read.learn(known.take_learned());
            *known = read;
        })?;
    }
    Ok(())
}

/// The test files nearest to the most relevant source, with their text.
fn test_files(target: &Target, view: &CodeView) -> Vec<(String, String)> {
    let ranked: Vec<&str> =
        view.sources().iter().map(|file| paths::folder_of(&file.path)).collect();
    let is_test = |file: &&String| {
        syntax::is_test_path(file) && Language::of_path(file) == Some(target.language())
    };
    let mut files: Vec<&String> = view.files().iter().filter(is_test).collect();
    files.sort_by_cached_key(|file| {
        let name = paths::folder_of(file).replace("/test/", "/main/");
        ranked.iter().position(|source| *source == name).unwrap_or(usize::MAX)
    });
    files
        .into_iter()
        .take(MAX_FILES)
        .filter_map(|file| Some((file.clone(), view.read(file).ok()?)))
        .collect()
}

fn learn(target: &Target, view: &CodeView) -> RepoKnowledge {
    let language = target.language();
    let files = test_files(target, view);
    let in_source = |file: &str| without_package_folder(file).to_owned();
    let mut calls: BTreeMap<String, usize> = BTreeMap::new();
    let mut assertions: BTreeMap<String, usize> = BTreeMap::new();
    for call in files.iter().flat_map(|(_, source)| syntax::calls(language, source)) {
        let lower = call.to_lowercase();
        if ["assert", "require", "expect", "fatal", "t.error"]
            .iter()
            .any(|word| lower.contains(word))
        {
            *assertions.entry(text::one_line(&call, 40)).or_default() += 1;
        }
        *calls
            .entry(call.rsplit(['.', ':', '>']).next().unwrap_or_default().to_owned())
            .or_default() += 1;
    }

    let mut helpers: Vec<(usize, Helper)> = Vec::new();
    let mut examples: Vec<(usize, ExampleTest)> = Vec::new();
    for (file, source) in &files {
        for symbol in view.symbols(file).iter().filter(|symbol| symbol.kind == SymbolKind::Function)
        {
            let length = symbol.last_line + 1 - symbol.first_line;
            if let Some(uses) = calls.get(&symbol.name) {
                let (name, signature) =
                    (symbol.name.clone(), text::one_line(&symbol.signature, 160));
                helpers.push((*uses, Helper { name, file: in_source(file), signature }));
            } else if EXAMPLE_LINES.contains(&length) {
                let lines: Vec<&str> =
                    source.lines().skip(symbol.first_line - 1).take(length).collect();
                let excerpt = lines.join("\n");
                examples.push((
                    FAULT_WORDS.find_iter(&excerpt).count().min(3),
                    ExampleTest { path: in_source(file), excerpt },
                ));
            }
        }
    }
    helpers.sort_by_key(|(uses, _)| std::cmp::Reverse(*uses));
    let (mut fault_hooks, mut helpers): (Vec<Helper>, Vec<Helper>) = helpers
        .into_iter()
        .map(|(_, helper)| helper)
        .partition(|helper| FAULT_WORDS.is_match(&helper.name));
    fault_hooks.truncate(MAX_HELPERS);
    helpers.truncate(MAX_HELPERS);

    let mut assertions: Vec<(String, usize)> = assertions.into_iter().collect();
    assertions.sort_by_key(|(_, uses)| std::cmp::Reverse(*uses));
    let assertions: Vec<String> = assertions.into_iter().take(4).map(|(call, _)| call).collect();
    let names: Vec<String> = files.iter().map(|(file, _)| in_source(file)).collect();
    let mut knowledge = RepoKnowledge {
        test_structure: names.iter().take(12).cloned().collect::<Vec<String>>().join(", "),
        style: assertions.join(", "),
        example_test: examples
            .into_iter()
            .rev()
            .max_by_key(|(faults, _)| *faults)
            .map(|(_, example)| example),
        helpers,
        fault_hooks,
        ..RepoKnowledge::default()
    };
    names.iter().for_each(|file| knowledge.watch(target.source_dir(), file));
    knowledge
}
