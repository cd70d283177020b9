//! Changed files, and the one unified diff that `git apply` takes for them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use similar::TextDiff;

use crate::domain::Blob;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Change {
    /// `None` for a new file.
    pub before: Option<Blob>,
    pub after: Blob,
}

/// By path, relative to the project.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Patch(pub BTreeMap<String, Change>);

impl Patch {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each changed file's path and new content.
    pub fn files(&self) -> Vec<(&str, &[u8])> {
        self.0.iter().map(|(path, change)| (path.as_str(), &change.after.0[..])).collect()
    }

    pub fn diff(&self) -> String {
        self.0.iter().map(|(path, change)| file_diff(path, change)).collect()
    }
}

fn file_diff(path: &str, Change { before, after }: &Change) -> String {
    let old = before.as_ref().map(|blob| &blob.0[..]);
    // Git ends a name that holds a space with a tab.
    let tab = if path.contains(' ') { "\t" } else { "" };
    let (mode, from) = match old {
        Some(_) => ("", format!("a/{path}{tab}")),
        None => ("new file mode 100644\n", "/dev/null".to_owned()),
    };
    let body = match String::from_utf8(hunks(old.unwrap_or_default(), &after.0)) {
        Ok(hunks) if !hunks.contains('\0') => format!("--- {from}\n+++ b/{path}{tab}\n{hunks}"),
        _ => binary_patch(old, &after.0),
    };
    format!("diff --git a/{path} b/{path}\n{mode}{body}")
}

/// The hunks of a unified diff, with each line's bytes as they are.
fn hunks(old: &[u8], new: &[u8]) -> Vec<u8> {
    // `similar` takes text, and ends a line at `\r` too, which git does not. So every byte but `\n`
    // goes in as the letter U+01xx, and `as u8` gives it back.
    let as_char = |byte: &u8| match byte {
        b'\n' => '\n',
        _ => char::from_u32(0x100 + u32::from(*byte)).expect("a Latin letter"),
    };
    let [old, new] = [old, new].map(|bytes| bytes.iter().map(as_char).collect::<String>());
    let diff = TextDiff::from_lines(old.as_str(), new.as_str()).unified_diff().to_string();
    diff.chars().map(|character| character as u8).collect()
}

/// Git's binary form, which carries other encodings than UTF-8 through JSON unharmed. The only
/// crates that write it are whole implementations of git, and git itself may not be installed.
pub fn binary_patch(old: Option<&[u8]>, new: &[u8]) -> String {
    const DIGITS: &[u8; 85] =
        b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
    let blob_id = |bytes: &[u8]| {
        let object = [format!("blob {}\0", bytes.len()).as_bytes(), bytes].concat();
        sha1_smol::Sha1::from(object).digest().to_string()
    };
    let from = old.map_or_else(|| "0".repeat(40), blob_id);
    let mut text =
        format!("index {from}..{}\nGIT binary patch\nliteral {}\n", blob_id(new), new.len());
    for row in miniz_oxide::deflate::compress_to_vec_zlib(new, 6).chunks(52) {
        // A letter gives the row's length, and the letters start at the tenth digit.
        text.push(char::from(DIGITS[9 + row.len()]));
        for group in row.chunks(4) {
            let word = u32::from_be_bytes(std::array::from_fn(|at| *group.get(at).unwrap_or(&0)));
            let digit = |place: u32| char::from(DIGITS[(word / 85_u32.pow(place) % 85) as usize]);
            text.extend((0..5).rev().map(digit));
        }
        text.push('\n');
    }
    text + "\n"
}
