//! Versioned JSON: telling sound from damaged from newer, and keeping keys that we do not know.

use std::io;
use std::path::Path;

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::disk;
use crate::config;
use crate::domain::{Failure, text};

pub const FORMAT: u64 = 1;
pub const UNVERSIONED: &str = "it has no format version";
pub const MAX_FILE_BYTES: u64 = 256 << 20;

/// What a path or a line turned out to hold.
pub enum Stored<T> {
    Absent,
    Sound(T, Value),
    Damaged(String),
}

pub fn refuse_newer(path: &Path, format: u64) -> Result<()> {
    if format <= FORMAT {
        return Ok(());
    }
    Err(Failure::usage(format!(
        "{} has format {format}, from a newer Agora; this one reads format {FORMAT}. The file is \
         untouched: upgrade Agora, or choose another --home",
        path.display()
    )))
}

/// The text of a stored file. A pipe in its place is refused, since it could block for ever.
pub fn read_text(path: &Path) -> io::Result<String> {
    let metadata = path.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    if metadata.len() > MAX_FILE_BYTES {
        return Err(io::Error::other(format!("it is larger than {} MB", MAX_FILE_BYTES >> 20)));
    }
    config::decode_text(&std::fs::read(path)?).ok_or_else(|| io::Error::other("it is not text"))
}

/// Fails only for a newer format.
pub fn read<T: DeserializeOwned>(path: &Path) -> Result<Stored<T>> {
    match read_text(path) {
        Ok(text) => parse(path, text.as_bytes()),
        Err(error) if disk::is_absent(&error) => Ok(Stored::Absent),
        Err(error) => Ok(Stored::Damaged(error.to_string())),
    }
}

pub fn parse<T: DeserializeOwned>(path: &Path, json: &[u8]) -> Result<Stored<T>> {
    let damaged =
        |error: serde_json::Error| Stored::Damaged(text::one_line(&error.to_string(), 160));
    let raw: Value = match serde_json::from_slice(json) {
        Ok(raw) => raw,
        Err(error) => return Ok(damaged(error)),
    };
    let Some(format) = raw["format"].as_u64() else {
        return Ok(Stored::Damaged(UNVERSIONED.to_owned()));
    };
    refuse_newer(path, format)?;
    Ok(T::deserialize(&raw).map_or_else(damaged, |value| Stored::Sound(value, raw)))
}

/// `value`, a struct, as JSON with the format version in it.
pub fn stamp(value: &impl Serialize) -> Result<Value> {
    let mut json = serde_json::to_value(value)?;
    if let Some(fields) = json.as_object_mut() {
        fields.insert("format".to_owned(), FORMAT.into());
    }
    Ok(json)
}

/// A file as it was, and as much of it as we understood. The difference is the unknown keys.
#[derive(Debug, Clone)]
pub struct Original {
    raw: Value,
    known: Value,
}

impl Original {
    /// `None` where everything was understood.
    pub fn of(raw: Value, understood: &impl Serialize) -> Option<Self> {
        let known = stamp(understood).ok()?;
        (raw != known).then_some(Self { raw, known })
    }

    /// Puts the unknown keys into `new`. They follow a record that moved into or within a list.
    pub fn restore(&self, new: &mut Value) {
        let mut survivors = Vec::new();
        collect_survivors((&self.raw, &self.known), true, new, &mut survivors);
        carry(new, Some((&self.raw, &self.known)), &survivors);
    }
}

/// One place in a file: as it was, and as understood.
type Pair<'a> = (&'a Value, &'a Value);

/// The top-level fields and list items that have unknown keys, and are somewhere in `new` unchanged.
fn collect_survivors<'a>(
    (raw, known): Pair<'a>,
    top: bool,
    new: &Value,
    found: &mut Vec<Pair<'a>>,
) {
    let children: Vec<Pair> = match (raw, known) {
        (Value::Array(raw), Value::Array(known)) => raw.iter().zip(known).collect(),
        (_, Value::Object(known)) => known.iter().map(|(key, value)| (&raw[key], value)).collect(),
        _ => return,
    };
    for child in children.into_iter().filter(|(raw, known)| raw != known) {
        if child.0.is_object() && (top || known.is_array()) && holds(new, child.1) {
            found.push(child);
        } else {
            collect_survivors(child, false, new, found);
        }
    }
}

fn holds(tree: &Value, part: &Value) -> bool {
    tree == part
        || match tree {
            Value::Array(items) => items.iter().any(|item| holds(item, part)),
            Value::Object(fields) => fields.values().any(|value| holds(value, part)),
            _ => false,
        }
}

fn carry(new: &mut Value, here: Option<Pair>, survivors: &[Pair]) {
    let mut candidates = here.iter().chain(survivors);
    if let Some((raw, _)) = candidates.find(|(raw, known)| *known == new && !raw.is_null()) {
        *new = (*raw).clone();
        return;
    }
    // What stood here has moved, and took its keys along.
    let here = here.filter(|(_, known)| !survivors.iter().any(|(_, moved)| moved == known));
    match new {
        Value::Object(fields) => {
            for (key, value) in fields.iter_mut() {
                carry(value, here.map(|(raw, known)| (&raw[key], &known[key])), survivors);
            }
            let Some((Value::Object(raw), known)) = here else { return };
            for (key, value) in raw.iter().filter(|(key, _)| known.get(key).is_none()) {
                fields.entry(key).or_insert_with(|| value.clone());
            }
        }
        Value::Array(items) => {
            for item in items {
                carry(item, here.and_then(|list| namesake(list, item)), survivors);
            }
        }
        _ => {}
    }
}

/// The item of the old list that has the `id` or the `name` of `item`.
fn namesake<'a>((raw, known): Pair<'a>, item: &Value) -> Option<Pair<'a>> {
    let key = ["id", "name"].into_iter().find(|key| item[key].is_string())?;
    raw.as_array()?.iter().zip(known.as_array()?).find(|(_, known)| known[key] == item[key])
}
