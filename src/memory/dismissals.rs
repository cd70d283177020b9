//! `agora-dismissed.yaml`: the false positives, in a file that a team commits and edits.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_yaml::Value;

use super::format::{self, FORMAT};
use super::store::Store;
use crate::config::DISMISSALS_FILE;
use crate::config::yaml::{self, YamlError, YamlNode, YamlValue};
use crate::domain::{Dismissal, Failure, Signature};

const MAX_BYTES: u64 = 4 << 20;
const KEY: &str = "dismissed";
const HEADING: &str = "# Findings that are not bugs. Agora neither reports them nor hunts for them \
                       again.\n# Commit this file. Delete an entry to bring its finding back.\n";

fn path(store: &Store) -> PathBuf {
    store.home().join(DISMISSALS_FILE)
}

/// Empty, after a warning, where the file is damaged.
pub fn all(store: &Store) -> Result<Vec<Dismissal>> {
    let path = path(store);
    let root = read(&path).and_then(|text| yaml::parse(&text).map_err(|flaw| flaw.to_string()));
    if let Some(format) = root.as_ref().ok().and_then(version) {
        format::refuse_newer(&path, format)?;
    }
    let dismissals = root.and_then(|root| entries_of(&root).map_err(|flaw| flaw.to_string()));
    let dismissals = dismissals.unwrap_or_else(|why| {
        store.warn(
            &path,
            format!("skipped as damaged ({why}); no dismissal holds until it is mended"),
        );
        Vec::new()
    });
    // The start of an id could come to match a later finding too.
    if let Some(Dismissal { id, .. }) =
        dismissals.iter().find(|it| it.id.len() != Signature::ID_LENGTH)
    {
        store.warn(
            &path,
            format!("`{id}` dismisses nothing; give the whole id, as `agora findings` lists it"),
        );
    }
    Ok(dismissals)
}

pub fn of_repo(store: &Store, repo: &str) -> Result<Vec<Dismissal>> {
    let mut dismissals = all(store)?;
    dismissals.retain(|entry| entry.repo.is_empty() || entry.repo.eq_ignore_ascii_case(repo));
    Ok(dismissals)
}

pub fn find(store: &Store, id: &str) -> Result<Option<Dismissal>> {
    Ok(all(store)?.into_iter().find(|dismissal| dismissal.id == id))
}

/// Adds an entry. The caller holds the findings' lock, and has seen that `id` has none.
pub fn add(store: &Store, dismissal: &Dismissal) -> Result<()> {
    let path = path(store);
    let mend =
        |why| Failure::usage(format!("{} is damaged ({why}); mend it first", path.display()));
    let mut text = read(&path).map_err(mend)?;
    parse(&text).map_err(mend)?;
    if !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
    if serde_yaml::from_str::<Value>(&text)?.is_null() {
        text += &format!("{HEADING}format: {FORMAT}\ndismissed:\n");
    }
    store.save_bytes(&path, with_entry(&text, dismissal)?.as_bytes())
}

/// Appends where the file's layout allows it, since a rewrite would lose the comments.
fn with_entry(text: &str, dismissal: &Dismissal) -> Result<String> {
    let mut wanted: Value = serde_yaml::from_str(text)?;
    let key = spelling(&wanted, KEY);
    let mut entries = match wanted[&key].clone() {
        Value::Sequence(entries) => entries,
        Value::Null => Vec::new(),
        lone => vec![lone],
    };
    entries.push(serde_yaml::to_value(dismissal)?);
    wanted[&key] = Value::Sequence(entries);

    let first_item = text.lines().find(|line| line.trim_start().starts_with("- "));
    let indent = first_item.and_then(|line| line.split('-').next()).unwrap_or("  ");
    let entry = serde_yaml::to_string(&[dismissal])?;
    let entry: String = entry.lines().map(|line| format!("{indent}{line}\n")).collect();
    let appended = text.replace("dismissed: []", "dismissed:") + &entry;
    if serde_yaml::from_str::<Value>(&appended).is_ok_and(|got| got == wanted) {
        return Ok(appended);
    }
    // An unquoted id may look like a number, which must not be written back as one.
    let earlier = parse(text).unwrap_or_default();
    if wanted[&key].as_sequence().is_none_or(|entries| entries.len() != earlier.len() + 1) {
        return Err(Failure::usage(
            "agora-dismissed.yaml merges its list in with `<<`; add the entry by hand",
        ));
    }
    for (at, earlier) in earlier.into_iter().enumerate() {
        let entry = &mut wanted[&key][at];
        let id = spelling(entry, "id");
        *if entry.is_mapping() { &mut entry[&id] } else { entry } = earlier.id.into();
    }
    Ok(format!("{HEADING}{}", serde_yaml::to_string(&wanted)?))
}

/// `key` in the letter case that `mapping` has it in.
fn spelling(mapping: &Value, key: &str) -> String {
    let mut keys =
        mapping.as_mapping().into_iter().flat_map(|all| all.keys()).filter_map(Value::as_str);
    keys.find(|written| written.eq_ignore_ascii_case(key)).unwrap_or(key).to_owned()
}

fn read(path: &Path) -> Result<String, String> {
    if path.symlink_metadata().is_err() {
        return Ok(String::new());
    }
    yaml::read(path, MAX_BYTES).map_err(|error| format!("{error:#}"))
}

fn version(root: &YamlNode) -> Option<u64> {
    root.field("format").ok()??.text().ok()??.parse().ok()
}

fn parse(text: &str) -> Result<Vec<Dismissal>, String> {
    yaml::parse(text).and_then(|root| entries_of(&root)).map_err(|flaw| flaw.to_string())
}

fn entries_of(root: &YamlNode) -> Result<Vec<Dismissal>, YamlError> {
    let fields = root.fields()?;
    if let Some((_, list)) = fields.iter().find(|(key, _)| key == KEY) {
        return list.items().iter().map(entry).collect();
    }
    let holds_entries =
        |node: &YamlNode| matches!(node.content, YamlValue::List(_) | YamlValue::Map(_));
    let is_slip = |key: &str| key.starts_with("dismiss") || key == "id";
    match fields.iter().find(|(key, node)| holds_entries(node) || is_slip(key)) {
        Some((_, list)) => {
            Err(list.flaw(format!("should be `{KEY}`, with a list of entries below it")))
        }
        None => Ok(Vec::new()),
    }
}

/// A bare id will do.
fn entry(node: &YamlNode) -> Result<Dismissal, YamlError> {
    let fields = match node.content {
        YamlValue::Text(_) => vec![("id".to_owned(), node)],
        _ => node.fields()?,
    };
    let field = |name: &str| match fields.iter().rfind(|(key, _)| key == name) {
        Some((_, YamlNode { content: YamlValue::Text(text), .. })) => text.clone(),
        _ => String::new(),
    };
    let id = field("id").trim().to_lowercase();
    if id.is_empty() {
        return Err(node.flaw("needs an `id`"));
    }
    let [repo, scenario, component, hypothesis, why] =
        ["repo", "scenario", "component", "hypothesis", "why"].map(field);
    Ok(Dismissal { id, repo, scenario, component, hypothesis, why })
}
