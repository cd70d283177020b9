//! Finds what is damaged and moves it to `data/damaged/`. It deletes nothing.

use std::fs::File;
use std::io::{self, Read as _, Seek as _, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;
use serde::de::IgnoredAny;

use super::findings::{self, BUNDLES, FINDING_FILE};
use super::format::{self, Stored};
use super::history::TRANSCRIPTS;
use super::history_index::INDEX_FILE;
use super::log::{LOG_FILE, LogReader};
use super::store::Area;
use super::{Memory, RepoKnowledge, disk, dismissals, patterns, reports};
use crate::domain::Pattern;

const DOCUMENT_AREAS: [&str; 3] = ["fix", "fuzz", "sim"];

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Repair {
    /// Relative to the home, as is `moved_to`.
    pub path: PathBuf,
    pub problem: String,
    /// `None` for a report, which is written again from its bundle.
    pub moved_to: Option<PathBuf>,
}

pub(super) struct Damage {
    path: PathBuf,
    problem: String,
    /// For a history, the bytes of its damaged lines. Anything else is damaged as a whole.
    lines: Vec<Range<u64>>,
}

impl Memory {
    /// What needs repair. Nothing is touched without `execute`, nor if any file is of a newer format.
    pub fn cleanup(&self, execute: bool) -> Result<Vec<Repair>> {
        let store = &self.store;
        let execute = execute && store.data().is_dir();
        let areas =
            [Area::History, Area::Findings, Area::Patterns, Area::Knowledge, Area::Documents];
        let locks = areas.into_iter().filter(|_| execute).map(|area| store.lock(area));
        let _locks = locks.collect::<Result<Vec<_>>>()?;
        let relative = |path: &Path| path.strip_prefix(self.home()).unwrap_or(path).to_owned();
        let dismissed = dismissals::all(store)?;

        let mut repairs = Vec::new();
        for Damage { path, problem, lines } in survey(&store.data())? {
            let place = store.aside(&path);
            match lines.as_slice() {
                _ if !execute => {}
                [] => disk::relocate(&path, &place)?,
                lines => self.move_lines(&path, lines, &place)?,
            }
            repairs.push(Repair {
                path: relative(&path),
                problem,
                moved_to: Some(relative(&place)),
            });
        }
        for bundle in self.findings().bundles(None)? {
            if let Stored::Sound(finding, _) = findings::read(&bundle.join(FINDING_FILE))?
                && let report = reports::place(store, &finding)
                && !self.home().join(&report).exists()
            {
                if execute {
                    let dismissal = dismissed.iter().find(|dismissal| dismissal.id == finding.id);
                    self.findings().republish(&bundle, dismissal)?;
                }
                let problem = format!("finding {} has no report", finding.id);
                repairs.push(Repair { path: report.into(), problem, moved_to: None });
            }
        }
        Ok(repairs)
    }

    fn move_lines(&self, log: &Path, lines: &[Range<u64>], place: &Path) -> Result<()> {
        let starts = [0].into_iter().chain(lines.iter().map(|line| line.end));
        let ends = lines.iter().map(|line| line.start).chain([u64::MAX]);
        let sound: Vec<Range<u64>> = starts.zip(ends).map(|(start, end)| start..end).collect();
        copy_ranges(log, lines, place)?;
        disk::remove(&log.with_file_name(INDEX_FILE))?;
        copy_ranges(log, &sound, log)?;
        log.parent().map_or(Ok(()), |folder| self.history().refresh(folder))
    }
}

fn copy_ranges(from: &Path, ranges: &[Range<u64>], to: &Path) -> Result<()> {
    disk::replace_with(to, |copy| {
        let mut file = File::open(from)?;
        for range in ranges {
            file.seek(SeekFrom::Start(range.start))?;
            io::copy(&mut (&mut file).take(range.end - range.start), copy)?;
        }
        Ok(())
    })
}

/// Reads all of a `data/` folder. Fails if any of it is of a newer format.
pub(super) fn survey(data: &Path) -> Result<Vec<Damage>> {
    let mut found = Vec::new();
    for path in patterns::files(data)? {
        found.extend(whole(&path, format::read::<Pattern>(&path)?));
    }
    for path in disk::json_files(&Area::Knowledge.under(data))? {
        found.extend(whole(&path, format::read::<RepoKnowledge>(&path)?));
    }
    for folder in disk::entries(&Area::History.under(data))? {
        found.extend(damaged_lines(&folder.join(LOG_FILE))?);
        for bundle in disk::entries(&folder.join(BUNDLES))? {
            found.extend(whole(&bundle, findings::read(&bundle.join(FINDING_FILE))?));
        }
        for path in disk::json_files(&folder.join(TRANSCRIPTS))? {
            found.extend(whole(&path, format::read::<IgnoredAny>(&path)?));
        }
    }
    let documents = DOCUMENT_AREAS
        .iter()
        .flat_map(|area| walkdir::WalkDir::new(data.join(area)).sort_by_file_name());
    for entry in documents.flatten().filter(|entry| entry.file_type().is_file()) {
        let path = entry.path();
        // A workflow may keep plain JSON for other programs, which has no format version.
        if disk::is_json(path) {
            let damage = whole(path, format::read::<IgnoredAny>(path)?);
            found.extend(damage.filter(|damage| damage.problem != format::UNVERSIONED));
        }
    }
    Ok(found)
}

fn whole<T>(path: &Path, content: Stored<T>) -> Option<Damage> {
    let Stored::Damaged(problem) = content else { return None };
    Some(Damage { path: path.to_owned(), problem, lines: Vec::new() })
}

fn damaged_lines(log: &Path) -> Result<Option<Damage>> {
    let mut reader = match LogReader::open(log) {
        Ok(Some(reader)) => reader,
        Ok(None) => return Ok(None),
        Err(error) => return Ok(whole::<()>(log, Stored::Damaged(error.to_string()))),
    };
    let (mut first, mut lines) = (None, Vec::new());
    while let Some(line) = reader.next_line()? {
        if matches!(line.content, Stored::Damaged(_)) {
            first.get_or_insert(line.start.lines + 1);
            lines.push(line.start.byte..line.end.byte);
        }
    }
    Ok(first.map(|first| {
        let problem = match lines.len() {
            1 => format!("line {first} is damaged"),
            count => format!("{count} lines are damaged, from line {first} on"),
        };
        Damage { path: log.to_owned(), problem, lines }
    }))
}
