//! A YAML file with one list of entries about findings, which a team commits and edits.

use std::path::Path;

use anyhow::Result;
use serde::Serialize;
use serde_yaml::Value;

use super::format::{self, FORMAT};
use super::store::Store;
use crate::config::yaml::{self, YamlError, YamlNode, YamlValue};
use crate::domain::{Failure, Signature};

const MAX_BYTES: u64 = 4 << 20;

pub struct EntryFile {
    pub name: &'static str,
    /// The key of the list.
    pub key: &'static str,
    /// Another key that starts with this is taken for a misspelling of `key`.
    pub key_stem: &'static str,
    /// The word for one entry.
    pub entry: &'static str,
    pub heading: &'static str,
}

/// The plain values of one entry. A bare id will do for one.
pub struct Fields {
    pub id: String,
    values: Vec<(String, String)>,
}

impl Fields {
    /// Empty if the entry has none.
    pub fn get(&self, name: &str) -> String {
        let value = self.values.iter().rfind(|(key, _)| key == name);
        value.map(|(_, text)| text.clone()).unwrap_or_default()
    }

    fn of(node: &YamlNode) -> Result<Self, YamlError> {
        let fields = match node.content {
            YamlValue::Text(_) => vec![("id".to_owned(), node)],
            _ => node.fields()?,
        };
        let values = fields.into_iter().map(|(key, node)| match &node.content {
            YamlValue::Text(text) => (key, text.clone()),
            _ => (key, String::new()),
        });
        let fields = Self { id: String::new(), values: values.collect() };
        match fields.get("id").trim().to_lowercase() {
            id if id.is_empty() => Err(node.flaw("needs an `id`")),
            id => Ok(Self { id, ..fields }),
        }
    }
}

type Convert<T> = fn(&Fields) -> Result<T, String>;

impl EntryFile {
    /// Empty, after a warning, where the file is damaged.
    pub fn read<T>(&self, store: &Store, convert: Convert<T>) -> Result<Vec<T>> {
        let (path, entry) = (store.home().join(self.name), self.entry);
        let root = text_of(&path).and_then(|text| yaml::parse(&text).map_err(|it| it.to_string()));
        if let Some(format) = root.as_ref().ok().and_then(version) {
            format::refuse_newer(&path, format)?;
        }
        let entries =
            root.and_then(|root| self.entries(&root, convert).map_err(|it| it.to_string()));
        let entries = entries.unwrap_or_else(|why| {
            let effect = format!("no {entry} holds until it is mended");
            store.warn(&path, format!("skipped as damaged ({why}); {effect}"));
            Vec::new()
        });
        // The start of an id could come to match a later finding too.
        if let Some((id, _)) = entries.iter().find(|(id, _)| id.len() != Signature::ID_LENGTH) {
            let advice = "give the whole id, as `agora findings` lists it";
            store.warn(&path, format!("the {entry} of `{id}` holds for nothing; {advice}"));
        }
        Ok(entries.into_iter().map(|(_, entry)| entry).collect())
    }

    pub fn add<T: Serialize>(&self, store: &Store, entry: &T, convert: Convert<T>) -> Result<()> {
        let path = store.home().join(self.name);
        let mend =
            |why| Failure::usage(format!("{} is damaged ({why}); mend it first", path.display()));
        let mut text = text_of(&path).map_err(mend)?;
        let earlier = yaml::parse(&text).and_then(|root| self.entries(&root, convert));
        let ids = earlier.map_err(|flaw| mend(flaw.to_string()))?.into_iter().map(|(id, _)| id);
        if !text.is_empty() && !text.ends_with('\n') {
            text.push('\n');
        }
        if serde_yaml::from_str::<Value>(&text)?.is_null() {
            text += &format!("{}format: {FORMAT}\n{}:\n", self.heading, self.key);
        }
        store.save_bytes(&path, self.with_entry(&text, ids.collect(), entry)?.as_bytes())
    }

    /// Appends where the file's layout allows it, since a rewrite would lose the comments.
    fn with_entry(&self, text: &str, ids: Vec<String>, entry: &impl Serialize) -> Result<String> {
        let mut wanted: Value = serde_yaml::from_str(text)?;
        let key = spelling(&wanted, self.key);
        let mut entries = match wanted[&key].clone() {
            Value::Sequence(entries) => entries,
            Value::Null => Vec::new(),
            lone => vec![lone],
        };
        entries.push(serde_yaml::to_value(entry)?);
        wanted[&key] = Value::Sequence(entries);

        let first_item = text.lines().find(|line| line.trim_start().starts_with("- "));
        let indent = first_item.and_then(|line| line.split('-').next()).unwrap_or("  ");
        let entry = serde_yaml::to_string(&[entry])?;
        let entry: String = entry.lines().map(|line| format!("{indent}{line}\n")).collect();
        let open_list = format!("{}:", self.key);
        let appended = text.replace(&format!("{open_list} []"), &open_list) + &entry;
        if serde_yaml::from_str::<Value>(&appended).is_ok_and(|got| got == wanted) {
            return Ok(appended);
        }
        if wanted[&key].as_sequence().is_none_or(|entries| entries.len() != ids.len() + 1) {
            return Err(Failure::usage(format!(
                "{} merges its list in with `<<`; add the entry by hand",
                self.name
            )));
        }
        // An unquoted id may look like a number, which must not be written back as one.
        for (at, id) in ids.into_iter().enumerate() {
            let entry = &mut wanted[&key][at];
            let id_key = spelling(entry, "id");
            *if entry.is_mapping() { &mut entry[&id_key] } else { entry } = id.into();
        }
        Ok(format!("{}{}", self.heading, serde_yaml::to_string(&wanted)?))
    }

    /// Each entry with its id.
    fn entries<T>(
        &self,
        root: &YamlNode,
        convert: Convert<T>,
    ) -> Result<Vec<(String, T)>, YamlError> {
        let fields = root.fields()?;
        if let Some((_, list)) = fields.iter().find(|(key, _)| key == self.key) {
            let entry = |node: &YamlNode| {
                let fields = Fields::of(node)?;
                convert(&fields).map(|entry| (fields.id, entry)).map_err(|why| node.flaw(why))
            };
            return list.items().iter().map(entry).collect();
        }
        let holds_entries =
            |node: &YamlNode| matches!(node.content, YamlValue::List(_) | YamlValue::Map(_));
        let is_meant_as_list = |key: &str| key.starts_with(self.key_stem) || key == "id";
        match fields.iter().find(|(key, node)| holds_entries(node) || is_meant_as_list(key)) {
            Some((_, list)) => {
                Err(list.flaw(format!("should be `{}`, with a list of entries below it", self.key)))
            }
            None => Ok(Vec::new()),
        }
    }
}

/// `key` in the letter case that `mapping` has it in.
fn spelling(mapping: &Value, key: &str) -> String {
    let mut keys =
        mapping.as_mapping().into_iter().flat_map(|all| all.keys()).filter_map(Value::as_str);
    keys.find(|written| written.eq_ignore_ascii_case(key)).unwrap_or(key).to_owned()
}

fn text_of(path: &Path) -> Result<String, String> {
    if path.symlink_metadata().is_err() {
        return Ok(String::new());
    }
    yaml::read(path, MAX_BYTES).map_err(|error| format!("{error:#}"))
}

fn version(root: &YamlNode) -> Option<u64> {
    root.field("format").ok()??.text().ok()??.parse().ok()
}
