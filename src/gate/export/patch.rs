//! Writes the patch of an export.

use anyhow::Result;
use similar::TextDiff;

use crate::domain::{Failure, Origin, TestFile};
use crate::lab::{self, Target, TargetSpec};
use crate::tools::binary_patch;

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
        Ok(_) => Err(is_present(spec, path)),
        Err(_) => Ok(()),
    }
}

pub fn is_present(spec: &TargetSpec, path: &str) -> anyhow::Error {
    Failure::usage(format!("{} already has {path}. Remove or rename that file", spec.describe()))
}

/// A new file of any bytes, in git's own form, whose paths start at the repository's top.
pub fn binary(target: &Target, path: &str, bytes: &[u8]) -> String {
    let prefix = match &target.revision().origin {
        Origin::Checkout { git: Some(git), .. } => git.prefix.as_str(),
        _ => "",
    };
    let header = format!("diff --git a/{prefix}{path} b/{prefix}{path}\nnew file mode 100644\n");
    header + &binary_patch(None, bytes)
}
