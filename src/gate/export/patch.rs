//! Writes the patch of an export.

use anyhow::Result;
use similar::TextDiff;

use crate::domain::{Failure, Origin, TestFile};
use crate::lab::{self, Target, TargetSpec};

const BASE85: &[u8; 85] =
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";

/// With no `diff --git` line, git reads the paths from the current folder, so the patch also
/// applies to a target that lies inside a larger repository.
pub fn text(path: &str, old: Option<&str>, new: &str) -> String {
    let from = old.map_or("/dev/null".to_owned(), |_| format!("a/{path}"));
    let lines = TextDiff::from_lines(old.unwrap_or_default(), new);
    lines.unified_diff().header(&from, &format!("b/{path}")).to_string()
}

/// The test, and the line that makes the build find it.
pub fn of_test(target: &Target, test: &TestFile, replaced: Option<&str>) -> Result<String> {
    let mut patch = text(&test.path, replaced, &test.code);
    if let Some((file, addition)) = lab::registration(target, test).filter(|_| replaced.is_none()) {
        let old = std::fs::read_to_string(target.project_dir().join(&file))?;
        patch += &text(&file, Some(&old), &(old.clone() + &addition));
    }
    Ok(patch)
}

pub fn refuse_if_present(spec: &TargetSpec, target: &Target, path: &str) -> Result<()> {
    match target.project_dir().join(path).symlink_metadata() {
        Ok(_) => Err(Failure::usage(format!("{} already has {path}", spec.describe()))),
        Err(_) => Ok(()),
    }
}

/// A new file of any bytes, in git's own form, whose paths start at the repository's top.
pub fn binary(target: &Target, path: &str, bytes: &[u8]) -> String {
    let prefix = match &target.revision().origin {
        Origin::Checkout { git: Some(git), .. } => git.prefix.as_str(),
        _ => "",
    };
    let blob =
        sha1_smol::Sha1::from([format!("blob {}\0", bytes.len()).as_bytes(), bytes].concat());
    let mut patch = format!(
        "diff --git a/{prefix}{path} b/{prefix}{path}\nnew file mode 100644\nindex {:040}..{}\n\
         GIT binary patch\nliteral {}\n",
        0,
        blob.digest(),
        bytes.len()
    );
    for line in miniz_oxide::deflate::compress_to_vec_zlib(bytes, 6).chunks(52) {
        // The letters A to Z and a to z give the line's length, from 1 to 52.
        patch.push(BASE85[9 + line.len()].into());
        for group in line.chunks(4) {
            let number =
                (0..4).fold(0, |sum, at| sum << 8 | usize::from(*group.get(at).unwrap_or(&0)));
            patch.extend(
                (0..5).rev().map(|place| char::from(BASE85[number / 85usize.pow(place) % 85])),
            );
        }
        patch.push('\n');
    }
    patch + "\n"
}
