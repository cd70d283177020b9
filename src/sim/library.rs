//! The library's source, read to name the function in which a panic was raised.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{LazyLock, Mutex};

use regex::Regex;

use crate::domain::{paths, text};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Place {
    /// `file:line`, relative to the library's source.
    pub line: String,
    /// The file and the function: the same when lines move.
    pub name: String,
}

#[derive(Default)]
pub struct Library {
    root: PathBuf,
    places: Mutex<HashMap<String, Place>>,
}

impl Library {
    pub fn new(root: PathBuf) -> Self {
        Self { root, places: Mutex::default() }
    }

    /// `reported` is a `file:line` under whatever folder the library had when it was built.
    pub fn locate(&self, reported: &str) -> Place {
        let Ok(mut places) = self.places.lock() else { return self.read(reported) };
        places.entry(reported.to_owned()).or_insert_with(|| self.read(reported)).clone()
    }

    fn read(&self, reported: &str) -> Place {
        let reported = text::one_line(reported, 1000);
        let (path, line) = reported.rsplit_once(':').unwrap_or((&reported, ""));
        let parts: Vec<&str> = path.split('/').collect();
        let mut tails =
            (0..parts.len()).filter_map(|skip| paths::relative_path(&parts[skip..].join("/")));
        let file = tails.find(|tail| self.root.join(tail).is_file());
        let source =
            file.as_ref().and_then(|file| std::fs::read_to_string(self.root.join(file)).ok());
        let function = source.and_then(|source| function_at(&source, line.parse().ok()?));
        let file = file.unwrap_or_else(|| parts[parts.len() - 1].to_owned());
        let name = function.map_or_else(|| file.clone(), |function| format!("{file} {function}"));
        Place { line: format!("{file}:{line}"), name }
    }
}

/// The name goes into a finding's id and its stored schedule, which a replay compares. So it is read
/// by a fixed rule, and not by `syntax`, whose grammars change with their releases.
fn function_at(source: &str, line: usize) -> Option<String> {
    static HEADING: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^[\w\s()]*\b(?:fn|def) (\w+)|^func (?:\([^)]*\) )?(\w+)")
            .expect("a valid pattern")
    });
    let heading = source.lines().take(line).filter_map(|line| HEADING.captures(line)).last()?;
    Some(heading.get(1).or(heading.get(2))?.as_str().to_owned())
}
