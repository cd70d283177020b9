//! A policy as bubblewrap's arguments: private namespaces, a private loopback, no capabilities.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::{Overlay, Policy, SYSTEM};
use crate::domain::text;
use crate::lab::cache::{Cache, Scratch};
use crate::lab::process::{self, Limits};

pub fn command(program: &Path, policy: &Policy, argv: &[String], folder: &Path) -> Command {
    let mut bwrap = Command::new(program);
    bwrap.args(["--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]);
    bwrap.args(policy.network.then_some("--share-net"));
    bwrap.args(["--hostname", "localhost", "--proc", "/proc", "--dev", "/dev"]);
    bwrap.args(["--size", "268435456", "--tmpfs", "/dev/shm"]);
    bwrap.arg("--bind").arg(&policy.tmp).arg("/tmp");
    for path in SYSTEM {
        bwrap.args(["--ro-bind-try", path, path]);
    }
    for path in &policy.hidden {
        if path.is_dir() && SYSTEM.iter().any(|system| path.starts_with(system)) {
            bwrap.args(["--size", "4096", "--tmpfs"]).arg(path);
        }
    }
    for path in &policy.readable {
        bwrap.arg("--ro-bind-try").arg(path).arg(path);
    }
    for path in &policy.writable {
        bwrap.arg("--bind").arg(path).arg(path);
    }
    for Overlay { lower, upper, work } in &policy.overlays {
        bwrap.arg("--overlay-src").arg(lower).arg("--overlay").args([upper, work, lower]);
    }
    bwrap.args(["--remount-ro", "/dev", "--remount-ro", "/", "--chdir"]).arg(folder);
    bwrap.arg("--").args(argv);
    bwrap
}

/// Runs a program in the sandbox; with `uppers`, one that was just written to an overlay.
pub async fn probe(program: &Path, cache: &Cache, uppers: Option<&Path>) -> Result<()> {
    let scratch = cache.scratch()?;
    let lower = scratch.path().join("lower");
    let mut policy = Policy { tmp: scratch.path().join("tmp"), ..Policy::default() };
    fs::create_dir(&lower)?;
    fs::create_dir(&policy.tmp)?;
    let writes = uppers.map(Scratch::new).transpose()?;
    if let Some(writes) = &writes {
        let (upper, work) = (writes.path().join("upper"), writes.path().join("work"));
        fs::create_dir(&upper)?;
        fs::create_dir(&work)?;
        policy.overlays.push(Overlay { lower: lower.clone(), upper, work });
    } else {
        policy.writable.push(lower.clone());
    }
    let argv = ["/bin/sh", "-c", "cp /bin/sh sh && ./sh -c :"].map(str::to_owned);
    let mut command = command(program, &policy, &argv, &lower);
    command.env_clear();
    let limits = Limits { timeout: Some(Duration::from_secs(60)), ..Limits::default() };
    let finished = process::run(command, limits, None).await?;
    ensure!(finished.succeeded(), "{} ({})", text::one_line(&finished.output, 200), finished.exit);
    Ok(())
}
