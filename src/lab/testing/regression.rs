//! Where an exported test goes in a project, and the command that runs it there.

use std::path::Path;

use crate::domain::paths::join;
use crate::domain::{Language, TestFile};
use crate::lab::target::Target;
use crate::lab::toolchain::{go, rust};

/// Beside the project's own tests.
pub fn regression_test_path(target: &Target, stem: &str) -> String {
    match target.language() {
        Language::Go => join(target.workdir(), &format!("{stem}_test.go")),
        _ => join(&rust::test_folder(target), &format!("{stem}.rs")),
    }
}

/// The package of a test that sees a Go library's top package from outside.
pub fn go_test_package(target: &Target) -> String {
    let folder = target.source_dir().join(if target.is_package() { "" } else { target.workdir() });
    let files = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|file| file.path());
    let sources = files.filter(|file| file.extension() == Some("go".as_ref()));
    let packages = sources.filter_map(|file| {
        let package = go::package_clause(&std::fs::read_to_string(file).ok()?)?.to_owned();
        Some(package.trim_end_matches("_test").to_owned()).filter(|name| name != "main")
    });
    format!("{}_test", packages.min().unwrap_or_else(|| "regression".to_owned()))
}

/// From the project's root. `None` for a language whose projects have no usual command.
pub fn test_command(target: &Target, test: &TestFile) -> Option<String> {
    let quoted = |word: &str| shlex::try_quote(word).unwrap_or_default().into_owned();
    let folder = Path::new(&test.path).parent()?.display();
    match target.language() {
        Language::Go => {
            Some(format!("go test -run='^{}$' {}", test.name, quoted(&format!("./{folder}"))))
        }
        Language::Rust => {
            let arguments = rust::test_arguments(target, test)?;
            let arguments: Vec<String> = arguments.iter().map(|word| quoted(word)).collect();
            Some(format!("cargo test {}", arguments.join(" ")))
        }
        _ => None,
    }
}
