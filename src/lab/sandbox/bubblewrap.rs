//! A policy as bubblewrap's arguments: private namespaces, a private loopback, no capabilities.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::{Overlay, Policy, SYSTEM};
use crate::domain::text;
use crate::lab::cache::Cache;
use crate::lab::process::{self, Limits};
use crate::lab::scratch::Scratch;

pub fn command(program: &Path, policy: &Policy, argv: &[String], folder: &Path) -> Command {
    let mut bwrap = Command::new(program);
    bwrap.args(["--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]);
    bwrap.args(policy.network.then_some("--share-net"));
    bwrap.args(["--hostname", "localhost", "--proc", "/proc", "--dev", "/dev"]);
    // Before 0.7 a tmpfs takes no `--size`, so none is left writable.
    for path in ["/tmp", "/dev/shm"] {
        bwrap.arg("--bind").arg(&policy.tmp).arg(path);
    }
    for path in SYSTEM {
        bwrap.args(["--ro-bind-try", path, path]);
    }
    let in_system = |path: &Path| SYSTEM.iter().any(|system| path.starts_with(system));
    let is_outermost =
        |path: &Path| !policy.hidden.iter().any(|o| o != path && path.starts_with(o));
    let hidden = policy.hidden.iter().filter(|p| p.is_dir() && in_system(p) && is_outermost(p));
    let hidden: BTreeSet<&PathBuf> = hidden.collect();
    for path in &hidden {
        bwrap.arg("--tmpfs").arg(path);
    }
    // A folder above a hidden one is in sight already, and would uncover it.
    for path in policy.readable.iter().filter(|p| !hidden.iter().any(|h| h.starts_with(p))) {
        bwrap.arg("--ro-bind-try").arg(path).arg(path);
    }
    for path in &policy.writable {
        bwrap.arg("--bind").arg(path).arg(path);
    }
    for Overlay { lower, upper, work } in &policy.overlays {
        bwrap.arg("--overlay-src").arg(lower).arg("--overlay").args([upper, work, lower]);
    }
    for path in &hidden {
        bwrap.arg("--remount-ro").arg(path);
    }
    bwrap.args(["--remount-ro", "/dev", "--remount-ro", "/", "--chdir"]).arg(folder);
    bwrap.arg("--").args(argv);
    bwrap
}

/// What the `program` that is installed `said` as it failed, and the usual cure for that.
pub fn explain(program: &Path, said: &str) -> String {
    let mentions = |words: &[&str]| words.iter().any(|word| said.contains(word));
    let cure = if mentions(&["Unknown option"]) {
        "Install bubblewrap 0.6 or later"
    } else if mentions(&["uid map", "RTM_NEWADDR"]) {
        "On Ubuntu, AppArmor keeps user namespaces from it: give it a profile with `userns,`, or \
         set the sysctl kernel.apparmor_restrict_unprivileged_userns=0"
    } else if mentions(&["mount proc"]) {
        "In a container, /proc must not be masked (`--security-opt systempaths=unconfined`)"
    } else {
        "It needs user namespaces: see the sysctls user.max_user_namespaces and \
         kernel.unprivileged_userns_clone, or a container's seccomp profile"
    };
    format!("{} fails: {said}. {cure}", program.display())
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
