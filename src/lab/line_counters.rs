//! Counts which lines of a target a program of Agora's own runs, over any number of its processes.

use std::path::PathBuf;

use anyhow::Result;

use super::blocking::blocking;
use super::prepare::Program;
use super::process::Job;
use super::target::Target;
use super::toolchain::{go, library_name, rust};
use super::workspace::Workspace;
use crate::domain::{Coverage, Language};

/// The folder in `out` to which each process adds its counts as it ends.
const COUNTS: &str = "counts";

/// The same Go or Cargo project, built with counters.
pub fn add(mut program: Program, target: &Target) -> Program {
    program.name += "-with-counters";
    if target.language() == Language::Go {
        // `go tool` would build the reader of the counts later, when the cache is read-only.
        let script = r#"go build -o covdata cmd/covdata && exec "$@""#;
        program.build.splice(..0, ["sh", "-c", script, "sh"].map(str::to_owned));
        // Nothing is written unless the main package has counters too.
        program.build.push(format!("-coverpkg=.,{}/...", library_name(target)));
    } else {
        let flags = program.env.entry("RUSTFLAGS".to_owned()).or_default();
        *flags = format!("-Cinstrument-coverage {flags}").trim_end().to_owned();
        program.env.insert("LLVM_PROFILE_FILE".to_owned(), "/dev/null".to_owned());
    }
    program
}

/// Tells the job that starts such a program where to write.
pub fn writing(start: Job, workspace: &Workspace) -> Result<Job> {
    let folder = workspace.out().join(COUNTS);
    std::fs::create_dir(&folder)?;
    let merged = folder.join("%m");
    Ok(start
        .env("GOCOVERDIR", folder.to_string_lossy())
        .env("LLVM_PROFILE_FILE", merged.to_string_lossy()))
}

/// `library` is the name and the folder of the target's package.
pub async fn read(workspace: &Workspace, library: (String, PathBuf)) -> Result<Coverage> {
    let is_go = workspace.target().language() == Language::Go;
    let script = match is_go {
        true => r#"./covdata textfmt -i="$0/$1" -o="$0/profile""#,
        false => {
            r#"cp "$0/$1"/* "$0/profile" && cp "$CARGO_TARGET_DIR/release/agora-adapter" "$0/binary""#
        }
    };
    let job = Job::shell(script).args([&*workspace.out().to_string_lossy(), COUNTS]);
    workspace.build(job, "the report of the lines that ran").await?;
    let workspace = workspace.clone();
    let imports = [library].into();
    blocking(move || {
        if is_go { Ok(go::coverage_of(&workspace, &imports)) } else { rust::coverage(&workspace) }
    })
    .await
}
