//! The one reader of files that people write: UTF-8, UTF-16 or Windows-1252, with any line ends.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::Result;
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use crate::domain::Failure;

/// The file's text, with no byte order mark and with `\n` line ends.
pub fn read_text(path: &Path, max_bytes: u64) -> Result<String> {
    let refuse = |why: String| Failure::usage(format!("cannot read {}: {why}", path.display()));
    let too_large = || refuse(format!("it is over the limit of {}", size(max_bytes)));

    let metadata = path.metadata().map_err(|error| refuse(error.to_string()))?;
    if metadata.is_dir() {
        return Err(refuse("it is a folder; name a file".to_owned()));
    }
    if metadata.len() > max_bytes {
        return Err(too_large());
    }
    // A pipe, such as `<(command)`, has no length to check beforehand.
    let mut bytes: Vec<u8> = Vec::new();
    File::open(path)
        .and_then(|file| file.take(max_bytes.saturating_add(1)).read_to_end(&mut bytes))
        .map_err(|error| refuse(error.to_string()))?;
    if bytes.len() as u64 > max_bytes {
        return Err(too_large());
    }
    let text = decode_text(&bytes).ok_or_else(|| {
        refuse("it is not text, or only a part of it is in UTF-16; save all of it as UTF-8".into())
    })?;
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// The text without its byte order mark, and with its line ends as they are. `None` for binary data.
pub fn decode_text(bytes: &[u8]) -> Option<String> {
    let (text, ..) = encoding_of(bytes).0.decode(bytes);
    (!text.contains('\0')).then(|| text.into_owned())
}

/// The same, but binary data is read as UTF-8 as far as it can be.
pub fn decode_text_lossy(bytes: &[u8]) -> String {
    decode_text(bytes).unwrap_or_else(|| String::from_utf8_lossy(bytes).into_owned())
}

/// The encoding, and the length of its byte order mark.
pub fn encoding_of(bytes: &[u8]) -> (&'static Encoding, usize) {
    Encoding::for_bom(bytes).unwrap_or_else(|| (unmarked_encoding(bytes), 0))
}

fn unmarked_encoding(bytes: &[u8]) -> &'static Encoding {
    let zeros_at = |side: usize| bytes.chunks_exact(2).filter(|unit| unit[side] == 0).count();
    let (even, odd) = (zeros_at(0), zeros_at(1));
    let mostly = |these: usize, others: usize| these > bytes.len() / 8 && these > others * 8;
    if mostly(odd, even) {
        UTF_16LE
    } else if mostly(even, odd) {
        UTF_16BE
    } else if std::str::from_utf8(bytes).is_ok() {
        UTF_8
    } else {
        WINDOWS_1252
    }
}

fn size(bytes: u64) -> String {
    match bytes {
        1_000_000.. => format!("{} MB", (bytes + (1 << 19)) >> 20),
        1_000.. => format!("{} KB", (bytes + (1 << 9)) >> 10),
        _ => format!("{bytes} bytes"),
    }
}
