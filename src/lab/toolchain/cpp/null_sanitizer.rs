//! Builds test code so that a call through a null pointer stops there, before it enters the target.

use std::fs;
use std::path::Path;

use anyhow::Result;

use super::build;
use super::units::{CppBuildInfo, SourceKind, Unit};
use crate::config::decode_text_lossy;
use crate::lab::workspace::Workspace;
use crate::syntax;

/// The signal that a trap raises, as the runner names it.
pub const SIGNAL: &str = "Illegal instruction";

/// `unit`, compiled from a copy of its `code` with the traps. GCC's own check misses a call that
/// returns an object.
pub fn with_null_checks(
    workspace: &Workspace,
    unit: &Unit,
    code: &[u8],
    name: &str,
) -> Result<Unit> {
    let out = workspace.out();
    let (header, source) = (out.join("not_null.h"), out.join(format!("{name}.cc")));
    fs::write(&header, include_str!("not_null.h"))?;
    let code = syntax::around_arrows(&decode_text_lossy(code), "::agora_not_null(", ", 0)");
    fs::write(&source, format!("#line 1 {:?}\n{code}", unit.source))?;
    let more = [
        format!("-include{}", header.display()),
        format!("-iquote{}", unit.source.with_file_name("").display()),
        "-fsanitize=null".to_owned(),
        "-fsanitize-undefined-trap-on-error".to_owned(),
    ];
    let flags = unit.flags.iter().cloned().chain(more).collect();
    Ok(Unit { object: source.with_extension("o"), source, flags, ..unit.clone() })
}

/// The script that compiles the helpers of the project's tests so, into an archive in `out`.
pub fn helpers(workspace: &Workspace, info: &CppBuildInfo) -> Result<String> {
    let is_helper = |unit: &&Unit| {
        let file = unit.source.strip_prefix(workspace.target().project_dir());
        let file = file.map(Path::to_string_lossy).unwrap_or_default();
        unit.kind == SourceKind::Library
            && syntax::is_test_path(&file)
            && !["gtest", "gmock"].iter().any(|framework| file.contains(framework))
            && !file.ends_with(".c")
    };
    let mut helpers = CppBuildInfo::default();
    for (number, unit) in info.units.iter().filter(is_helper).enumerate() {
        let code = fs::read(&unit.source)?;
        helpers.units.push(with_null_checks(workspace, unit, &code, &format!("helper-{number}"))?);
    }
    let commands: String = helpers.units.iter().map(|unit| build::compile(unit) + "\n").collect();
    Ok(commands + &build::archive(&helpers, &workspace.out()))
}
