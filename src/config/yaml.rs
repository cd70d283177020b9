//! YAML as a tree whose scalars keep their spelling and whose nodes can name their line.
//!
//! serde_yaml's own `Value` does neither: it reads `version: 1.10` as 1.1. Its parser also takes
//! minutes over deep nesting, so a file that a user wrote passes through here first.

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::path::Path;

use granit_parser::{Event, Parser, ScalarStyle};

use crate::domain::text::one_line;

const MAX_DEPTH: usize = 64;
/// These two count what an alias stands for each time that it is used.
const MAX_VALUES: usize = 100_000;
const MAX_TEXT_BYTES: usize = 8 << 20;

#[derive(Debug)]
pub struct YamlNode {
    /// For a map's value, the line of its key.
    line: usize,
    /// The keys from the root, joined with dots.
    pub key: String,
    pub content: YamlValue,
}

#[derive(Debug)]
pub enum YamlValue {
    Null,
    Text(String),
    List(Vec<YamlNode>),
    Map(Vec<(String, YamlNode)>),
}

/// What is wrong, and where.
#[derive(Debug, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct YamlError {
    pub line: usize,
    pub message: String,
}

/// YAML copied from a web page has no-break spaces where its structure needs plain ones.
pub fn read(file: &Path, max_bytes: u64) -> anyhow::Result<String> {
    Ok(super::read_text(file, max_bytes)?.replace('\u{a0}', " "))
}

pub fn parse(text: &str) -> Result<YamlNode, YamlError> {
    let events = events(text)?;
    let anchors = events.iter().enumerate().filter_map(|(at, (e, _))| Some((e.anchor_id()?, at)));
    let mut tree =
        TreeBuilder { events: &events, anchors: anchors.collect(), values: 0, text_bytes: 0 };
    let (mut root, mut at) =
        (YamlNode { line: 1, key: String::new(), content: YamlValue::Null }, 0);
    while let Some(&(_, line)) = events.get(at) {
        let document = tree.node(&mut at, String::new(), line, 0)?;
        match (&root.content, &document.content) {
            (_, YamlValue::Null) => {}
            (YamlValue::Null, _) => root = document,
            _ => return Err(document.flaw("holds a second document; remove the `---` before it")),
        }
    }
    Ok(root)
}

/// The events that start or end a value, with their lines.
fn events(text: &str) -> Result<Vec<(Event<'_>, usize)>, YamlError> {
    let options = granit_parser::options! {
        flow_nesting_limit: MAX_DEPTH,
        block_nesting_limit: MAX_DEPTH,
        block_scalar_eof_without_line_feed: true,
    };
    let mut events = Vec::new();
    for event in Parser::new_from_str_with_options(text, options) {
        let (event, span) = event.map_err(|error| not_yaml(&error, text))?;
        if event.is_node() || matches!(event, Event::SequenceEnd { .. } | Event::MappingEnd { .. })
        {
            events.push((event, span.start.line()));
        }
        // A value has at most two events.
        if events.len() > 2 * MAX_VALUES {
            return Err(too_large(span.start.line()));
        }
    }
    Ok(events)
}

fn not_yaml(error: &granit_parser::ScanError, text: &str) -> YamlError {
    let line = error.marker().line();
    if matches!(error.kind(), granit_parser::ErrorKind::RecursionLimitExceeded) {
        return too_deep(line);
    }
    let source = |line: usize| text.lines().nth(line.saturating_sub(1)).unwrap_or_default();
    let has_tab = |line: usize| source(line).trim_start_matches(' ').starts_with('\t');
    // The parser blames a tab on the value before it.
    let line =
        line + usize::from(!has_tab(line) && error.info().contains(" tab") && has_tab(line + 1));
    let source = source(line);
    let hint = match source.split_once(':') {
        _ if has_tab(line) => "; indent with spaces, not tabs",
        _ if source.starts_with("```") => "; remove the Markdown fence",
        Some((_, value)) if value.trim_start().starts_with(['*', '{', '@', '`', '%']) => {
            "; put the value in quotes"
        }
        Some((_, value)) if value.contains(": ") => "; put the value in quotes",
        _ => "",
    };
    YamlError { line, message: format!("not valid YAML: {}{hint}", one_line(&error.info(), 300)) }
}

fn too_deep(line: usize) -> YamlError {
    let message = format!("the nesting is over the limit of {MAX_DEPTH} levels; flatten it");
    YamlError { line, message }
}

fn too_large(line: usize) -> YamlError {
    let message = format!(
        "with its aliases written out, the file is over the limit of {MAX_VALUES} values or {} MB; \
         shorten it",
        MAX_TEXT_BYTES >> 20
    );
    YamlError { line, message }
}

/// Builds nodes from events, and counts them against the limits.
struct TreeBuilder<'a> {
    events: &'a [(Event<'a>, usize)],
    /// Where each anchored value starts in `events`.
    anchors: HashMap<usize, usize>,
    values: usize,
    text_bytes: usize,
}

impl TreeBuilder<'_> {
    /// Reads the value that starts `at`, and moves `at` past it.
    fn node(
        &mut self,
        at: &mut usize,
        key: String,
        line: usize,
        depth: usize,
    ) -> Result<YamlNode, YamlError> {
        let events = self.events;
        let (event, mut node) = (&events[*at].0, YamlNode { line, key, content: YamlValue::Null });
        *at += 1;
        self.values += 1;
        self.text_bytes += event.scalar().map_or(0, |(text, _)| text.len());
        if depth > MAX_DEPTH {
            return Err(too_deep(line));
        } else if self.values > MAX_VALUES || self.text_bytes > MAX_TEXT_BYTES {
            return Err(too_large(line));
        } else if event.tag().is_some_and(|tag| !tag.is_yaml_core_schema()) {
            return Err(node.flaw("starts with !; put it in quotes"));
        }
        let next_line = |at: usize| events.get(at).filter(|(e, _)| e.is_node()).map(|(_, l)| *l);
        node.content = match event {
            Event::Alias { anchor_id, .. } => {
                let anchor = self.anchors.get(anchor_id).copied();
                let mut anchor = anchor.ok_or_else(|| node.flaw("is an alias of nothing"))?;
                // The value was sound where it was written, so this use is what crosses a limit.
                let copy = self.node(&mut anchor, node.key, line, depth);
                return copy.map_err(|flaw| YamlError { line, ..flaw });
            }
            Event::Scalar { value, style, tag, .. } => {
                let is_typed = matches!(style, ScalarStyle::Plain { .. })
                    && tag.as_ref().is_none_or(|tag| !tag.is_yaml_core_schema_tag("str"));
                match value.as_ref() {
                    "" | "~" | "null" | "Null" | "NULL" if is_typed => YamlValue::Null,
                    text => YamlValue::Text(text.to_owned()),
                }
            }
            Event::SequenceStart { .. } => {
                let mut items: Vec<YamlNode> = Vec::new();
                while let Some(line) = next_line(*at) {
                    items.push(self.node(at, node.key_of(items.len()), line, depth + 1)?);
                }
                *at += 1;
                YamlValue::List(items)
            }
            _ => {
                let mut entries: Vec<(String, YamlNode)> = Vec::new();
                while let Some(line) = next_line(*at) {
                    let spelling = events[*at].0.scalar().map(|(text, _)| text.to_owned());
                    let name = self.node(at, node.key.clone(), line, depth + 1)?;
                    let name = match (&name.content, spelling) {
                        (YamlValue::Text(name), _) => name.clone(),
                        (_, Some(spelling)) => spelling,
                        _ => return Err(name.flaw("has a key that is not text; put it in quotes")),
                    };
                    let key = node.key_of(one_line(&name, 120));
                    entries.push((name, self.node(at, key, line, depth + 1)?));
                }
                *at += 1;
                YamlValue::Map(entries)
            }
        };
        Ok(node)
    }
}

impl YamlNode {
    pub fn flaw(&self, why: impl fmt::Display) -> YamlError {
        let key = if self.key.is_empty() { "the file" } else { &self.key };
        YamlError { line: self.line, message: format!("{key} {why}") }
    }

    fn key_of(&self, child: impl fmt::Display) -> String {
        match &self.key[..self.key.floor_char_boundary(120)] {
            "" => child.to_string(),
            key => format!("{key}.{child}"),
        }
    }

    /// The trimmed text, or `None` where it is null or empty.
    pub fn text(&self) -> Result<Option<&str>, YamlError> {
        match &self.content {
            YamlValue::Null => Ok(None),
            YamlValue::Text(text) if text.starts_with(['“', '‘']) && text.ends_with(['”', '’']) => {
                Err(self.flaw("is in curly quotes; use straight ones"))
            }
            YamlValue::Text(text) => Ok(Some(text.trim()).filter(|text| !text.is_empty())),
            _ => Err(self.flaw("must be text; put it in quotes if it starts with [ or {")),
        }
    }

    /// A list's items. A lone value counts as a list of one.
    pub fn items(&self) -> &[YamlNode] {
        match &self.content {
            YamlValue::Null => &[],
            YamlValue::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    /// A map's entries, after those that it merges in with `<<`, so that later ones win.
    pub fn entries(&self) -> Result<Vec<(&str, &YamlNode)>, YamlError> {
        let own = match &self.content {
            YamlValue::Null => return Ok(Vec::new()),
            YamlValue::Map(own) => own,
            _ => return Err(self.flaw("must hold `key: value` lines, indented below it")),
        };
        self.check_distinct(str::to_owned)?;
        let mut entries: Vec<(&str, &YamlNode)> = Vec::new();
        for (_, merged) in own.iter().filter(|(key, _)| key == "<<") {
            for source in merged.items().iter().rev() {
                entries.extend(source.entries()?);
            }
        }
        entries.extend(own.iter().filter(|(key, _)| key != "<<").map(|(k, node)| (k.trim(), node)));
        Ok(entries)
    }

    /// A list of bare names, as the entries of a map that says nothing about each.
    pub fn names(&self) -> Result<Option<Vec<(&str, YamlNode)>>, YamlError> {
        let YamlValue::List(items) = &self.content else { return Ok(None) };
        let mut names = Vec::new();
        for item in items {
            let YamlValue::Text(_) = item.content else { return Ok(None) };
            let name = item.text()?.unwrap_or_default();
            let key = self.key_of(one_line(name, 80));
            names.push((name, YamlNode { line: item.line, key, content: YamlValue::Null }));
        }
        Ok(Some(names))
    }

    /// As `entries`, with keys in lower case and words joined by `_`.
    pub fn fields(&self) -> Result<Vec<(String, &YamlNode)>, YamlError> {
        let plain = |key: &str| key.to_lowercase().replace(['-', ' '], "_");
        self.check_distinct(plain)?;
        Ok(self.entries()?.into_iter().map(|(key, node)| (plain(key), node)).collect())
    }

    /// The value of the one of `fields` that has this name.
    pub fn field(&self, name: &str) -> Result<Option<&YamlNode>, YamlError> {
        Ok(self.fields()?.into_iter().rfind(|(key, _)| key == name).map(|(_, node)| node))
    }

    fn check_distinct(&self, fold: impl Fn(&str) -> String) -> Result<(), YamlError> {
        let YamlValue::Map(own) = &self.content else { return Ok(()) };
        let mut seen: BTreeSet<String> = BTreeSet::new();
        let repeat = own.iter().find(|(key, _)| !seen.insert(fold(key)));
        repeat.map_or(Ok(()), |(_, node)| Err(node.flaw("is listed twice")))
    }
}
