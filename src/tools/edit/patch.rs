//! Changed files, and the one unified diff that `git apply` takes for them.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use similar::{Algorithm, DiffTag, capture_diff_slices, group_diff_ops};

use crate::domain::Blob;

const CONTEXT_LINES: usize = 3;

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
        _ => binary(old, &after.0),
    };
    format!("diff --git a/{path} b/{path}\n{mode}{body}")
}

fn hunks(old: &[u8], new: &[u8]) -> Vec<u8> {
    // Only `\n` ends a line for git.
    let [old, new] =
        [old, new].map(|bytes| bytes.split_inclusive(|b| *b == b'\n').collect::<Vec<&[u8]>>());
    let place = |lines: Range<usize>| {
        format!("{},{}", lines.start + usize::from(!lines.is_empty()), lines.len())
    };
    let mut diff: Vec<u8> = Vec::new();
    for group in group_diff_ops(capture_diff_slices(Algorithm::Myers, &old, &new), CONTEXT_LINES) {
        let Some(first) = group.first() else { continue };
        let [from, to] = [first.old_range().start, first.new_range().start];
        let removed: usize = group.iter().map(|step| step.old_range().len()).sum();
        let added: usize = group.iter().map(|step| step.new_range().len()).sum();
        diff.extend(
            format!("@@ -{} +{} @@\n", place(from..from + removed), place(to..to + added)).bytes(),
        );
        for (tag, from, to) in group.iter().map(similar::DiffOp::as_tag_tuple) {
            let sides = match tag {
                DiffTag::Equal => [(b' ', &old[from]), (b' ', &[][..])],
                _ => [(b'-', &old[from]), (b'+', &new[to])],
            };
            for (sign, line) in
                sides.iter().flat_map(|(sign, lines)| lines.iter().map(move |l| (sign, l)))
            {
                diff.push(*sign);
                diff.extend_from_slice(line);
                if !line.ends_with(b"\n") {
                    diff.extend_from_slice(b"\n\\ No newline at end of file\n");
                }
            }
        }
    }
    diff
}

/// Git's binary form, which carries other encodings than UTF-8 through JSON unharmed.
fn binary(old: Option<&[u8]>, new: &[u8]) -> String {
    const DIGITS: &[u8; 85] =
        b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
    let id = |bytes: &[u8]| {
        let object = [format!("blob {}\0", bytes.len()).as_bytes(), bytes].concat();
        sha1_smol::Sha1::from(object).digest().to_string()
    };
    let from = old.map_or_else(|| "0".repeat(40), id);
    let mut text = format!("index {from}..{}\nGIT binary patch\nliteral {}\n", id(new), new.len());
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
