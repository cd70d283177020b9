//! A target's history file: JSON Lines that only grow, and may end in half a line.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::disk;
use super::format::{self, Stored};
use super::store::Store;
use crate::domain::{Iteration, digest};

pub const LOG_FILE: &str = "history.jsonl";
const MAX_LINE_BYTES: u64 = 16 << 20;
const SEAL_BYTES: u64 = 512;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct LogPosition {
    pub byte: u64,
    pub lines: u64,
}

pub struct LogLine {
    pub start: LogPosition,
    pub end: LogPosition,
    /// `Absent` for a blank line.
    pub content: Stored<Iteration>,
}

impl LogLine {
    /// Whether this is the unfinished end of the file, which may be being written right now.
    pub fn is_torn(&self) -> bool {
        self.start.lines == self.end.lines && matches!(self.content, Stored::Damaged(_))
    }
}

pub struct LogReader {
    path: PathBuf,
    file: BufReader<File>,
    position: LogPosition,
}

impl LogReader {
    /// `None` if there is no history yet.
    pub fn open(path: &Path) -> Result<Option<Self>> {
        let file = path.metadata().and_then(|metadata| match metadata.is_file() {
            true => File::open(path),
            false => Err(io::Error::other("it is not a regular file")),
        });
        match file {
            Ok(file) => Ok(Some(Self {
                path: path.to_owned(),
                file: BufReader::new(file),
                position: LogPosition::default(),
            })),
            Err(error) if disk::is_absent(&error) => Ok(None),
            Err(error) => Err(disk::cannot_read(path, error)),
        }
    }

    pub fn seek(&mut self, position: LogPosition) -> Result<()> {
        self.position = position;
        let moved = self.file.seek(SeekFrom::Start(position.byte));
        moved.map(drop).map_err(|error| disk::cannot_read(&self.path, error))
    }

    /// Fails for a line of a newer format.
    pub fn next_line(&mut self) -> Result<Option<LogLine>> {
        let start = self.position;
        let bytes = self.read_line().map_err(|error| disk::cannot_read(&self.path, error))?;
        let content = match crate::config::decode_text(&bytes).as_deref().map(str::trim_ascii) {
            Some("") => Stored::Absent,
            Some(json) => format::parse(&self.path, json.as_bytes())?,
            None => Stored::Damaged("it is not text".to_owned()),
        };
        Ok((self.position != start).then_some(LogLine { start, end: self.position, content }))
    }

    /// The next line, cut at the limit.
    fn read_line(&mut self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let mut length = (&mut self.file).take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes)?;
        let mut ended = bytes.ends_with(b"\n");
        if !ended && length as u64 == MAX_LINE_BYTES {
            length += self.file.skip_until(b'\n')?;
            ended = true;
        }
        self.position.byte += length as u64;
        self.position.lines += u64::from(ended);
        Ok(bytes)
    }

    pub fn iteration_at(&mut self, byte: u64) -> Result<Option<Iteration>> {
        self.seek(LogPosition { byte, lines: 0 })?;
        Ok(match self.next_line()? {
            Some(LogLine { content: Stored::Sound(iteration, _), .. }) => Some(iteration),
            _ => None,
        })
    }

    /// The file's length, and when it was last written.
    pub fn stamp(&self) -> Option<(u64, Timestamp)> {
        let metadata = self.file.get_ref().metadata().ok()?;
        Some((metadata.len(), metadata.modified().ok()?.try_into().ok()?))
    }

    /// A digest of the bytes just before `byte`. It changes when lines are cut, added or moved.
    pub fn seal(&self, byte: u64) -> Option<String> {
        let mut tail = vec![0; byte.min(SEAL_BYTES) as usize];
        let start = byte - tail.len() as u64;
        self.file.get_ref().read_exact_at(&mut tail, start).ok()?;
        Some(digest([tail]))
    }
}

/// Visits each sound line, as understood and as written, and warns about the others.
pub fn scan(
    store: &Store,
    path: &Path,
    mut visit: impl FnMut(Iteration, serde_json::Value) -> Result<()>,
) -> Result<()> {
    let Some(mut reader) = LogReader::open(path)? else { return Ok(()) };
    while let Some(line) = reader.next_line()? {
        match line.content {
            Stored::Sound(iteration, raw) => visit(iteration, raw)?,
            Stored::Damaged(_) => warn_damaged_line(store, path, line.start.lines + 1),
            Stored::Absent => {}
        }
    }
    Ok(())
}

pub fn warn_damaged_line(store: &Store, path: &Path, number: u64) {
    store.warn(
        path,
        format!("line {number} is damaged. Such lines are skipped; `agora memory cleanup` sets them aside"),
    );
}

/// Durably appends whole `lines`, after closing a torn one. The caller holds the history's lock.
pub fn append(path: &Path, lines: &str) -> Result<()> {
    let append = || {
        path.parent().map(disk::make_folder).transpose()?;
        let mut file = File::options().create(true).read(true).append(true).open(path)?;
        let mut last = [b'\n'];
        match file.metadata()?.len() {
            0 => disk::sync_parent(path)?,
            length => file.read_exact_at(&mut last, length - 1)?,
        }
        let opening = if last == [b'\n'] { "" } else { "\n" };
        file.write_all(format!("{opening}{lines}").as_bytes())?;
        file.sync_data()
    };
    append().map_err(|error| disk::cannot_write(path, error))
}
