//! Decides where an added test goes, and checks its path and its name.

use std::path::Path;

use crate::domain::{Language, TestFile, paths, text};
use crate::lab::target::Target;
use crate::lab::toolchain::{self, Toolchain};

/// Says why `test` cannot be run in `target` under its path and name, if it cannot.
pub fn cannot_run(target: &Target, test: &TestFile) -> Option<String> {
    cannot_add(target, test).or_else(|| toolchain::of(target.language()).name_error(test))
}

/// Says why `test` is more than one added test file, if it is.
pub fn cannot_add(target: &Target, test: &TestFile) -> Option<String> {
    let is_own = |folder: &Path| target.project_dir().join(folder).is_dir();
    let path = match test_path(toolchain::of(target.language()), &test.path, is_own) {
        Ok(path) => path,
        Err(reason) => return Some(reason),
    };
    let project = target.project_dir();
    let mut folders = Path::new(&path).ancestors().skip(1).map(|folder| project.join(folder));
    if project.join(&path).symlink_metadata().is_ok() {
        Some(format!("{path} is one of the target's own files: a test may only add a new file"))
    } else if folders.any(|folder| folder.is_symlink() || folder.is_file()) {
        Some(format!(
            "{path} is not in a folder of the workspace: the target's source is read-only"
        ))
    } else if test.code.len() > 1 << 20 {
        Some("the test is larger than 1 MB".to_owned())
    } else {
        toolchain::of(target.language()).placement_error(target, &TestFile { path, ..test.clone() })
    }
}

/// The file that must mention `test` for it to be built, and the text to append to that file.
pub fn registration(target: &Target, test: &TestFile) -> Option<(String, String)> {
    toolchain::of(target.language()).registration(target, test)
}

/// Where a test whose file is called `file_name` goes when nobody says.
pub fn default_test_path(target: &Target, file_name: &str, code: &str) -> String {
    toolchain::of(target.language()).default_test_path(target, file_name, code)
}

/// Says why no target in `language` could run `test`. It needs no build. An empty path is one
/// that is still to be chosen.
pub fn misnamed(language: Language, test: &TestFile) -> Option<String> {
    let toolchain = toolchain::of(language);
    let path = Some(&test.path).filter(|path| !path.is_empty());
    path.and_then(|path| test_path(toolchain, path, |_| true).err())
        .or_else(|| toolchain.name_error(test))
}

/// `written` in its plain form, or why it is no path of a test file. A folder that `is_own` is
/// the target's, and is called what it is called.
fn test_path(
    toolchain: &dyn Toolchain,
    written: &str,
    is_own: impl Fn(&Path) -> bool,
) -> Result<String, String> {
    let plain = |c: char| c.is_ascii_alphanumeric() || "_-./".contains(c);
    let path = paths::relative_path(written).filter(|path| {
        let own = Path::new(path).ancestors().skip(1).find(|folder| is_own(folder));
        let new = &path[own.map_or(0, |folder| folder.as_os_str().len())..];
        path.len() <= 200
            && new.chars().all(plain)
            && !path.split('/').any(|part| part.starts_with(['.', '-']))
    });
    let path = path.ok_or_else(|| {
        format!(
            "{:?} is not a plain path inside the workspace: use a relative one, of letters, \
             digits and `_-./`",
            text::one_line(written, 100)
        )
    })?;
    toolchain.path_error(&path).map_or(Ok(path), Err)
}
