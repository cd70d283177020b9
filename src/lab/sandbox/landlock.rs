//! A policy as Landlock rules and a seccomp filter, for machines without bubblewrap.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use landlock::{
    ABI, Access, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus, Scope,
    path_beneath_rules,
};
use nix::libc;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};
use serde::{Deserialize, Serialize};

use super::{Policy, SYSTEM};

const RIGHTS: ABI = ABI::V6;
const DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct LandlockRules {
    pub policy: Policy,
    pub allow_sockets: bool,
}

/// Confines a thread that then ends, to learn whether this kernel enforces the rules.
pub fn probe() -> Result<()> {
    std::thread::spawn(|| LandlockRules::default().confine_this_thread())
        .join()
        .map_err(|_| anyhow!("the probe panicked"))?
}

impl LandlockRules {
    /// The calling thread and every process that it starts keep the rules for good.
    pub fn confine_this_thread(&self) -> Result<()> {
        let Policy { readable, writable, hidden, tmp, .. } = &self.policy;
        // Landlock keeps other processes' environments and memory in /proc out of reach.
        let system =
            SYSTEM.iter().chain(&["/proc"]).flat_map(|path| around(Path::new(path), hidden));
        let readable = system.chain(readable.iter().cloned());
        let writable = writable.iter().chain([tmp]).cloned().chain(DEVICES.map(PathBuf::from));
        let status = Ruleset::default()
            .handle_access(AccessFs::from_all(RIGHTS))?
            .scope(Scope::from_all(RIGHTS))?
            .create()?
            .add_rules(path_beneath_rules(readable, AccessFs::from_read(RIGHTS)))?
            .add_rules(path_beneath_rules(
                writable,
                AccessFs::from_all(RIGHTS) & !(AccessFs::MakeBlock | AccessFs::MakeChar),
            ))?
            .restrict_self()?;
        ensure!(status.ruleset != RulesetStatus::NotEnforced, "this kernel does not enforce it");
        Ok(seccompiler::apply_filter(&self.filter()?)?)
    }

    fn filter(&self) -> Result<BpfProgram> {
        let argument = |index: u8, op: SeccompCmpOp, value: u64| {
            SeccompCondition::new(index, SeccompCmpArgLen::Dword, op, value)
        };
        // io_uring can open sockets by itself; the rest matter when Agora runs as root.
        let always = [
            libc::SYS_io_uring_setup,
            libc::SYS_keyctl,
            libc::SYS_bpf,
            libc::SYS_init_module,
            libc::SYS_finit_module,
            libc::SYS_delete_module,
            libc::SYS_kexec_load,
            libc::SYS_reboot,
            libc::SYS_open_by_handle_at,
            libc::SYS_setns,
            libc::SYS_swapoff,
            libc::SYS_settimeofday,
            libc::SYS_clock_settime,
            libc::SYS_sethostname,
        ];
        let mut denied: BTreeMap<i64, Vec<SeccompRule>> = always.map(|call| (call, vec![])).into();
        // A Unix socket would reach the machine's daemons, so it stays denied either way.
        let other_than_ip = vec![SeccompRule::new(vec![
            argument(0, SeccompCmpOp::Ne, libc::AF_INET as u64)?,
            argument(0, SeccompCmpOp::Ne, libc::AF_INET6 as u64)?,
        ])?];
        denied.insert(libc::SYS_socket, if self.allow_sockets { other_than_ip } else { vec![] });
        let refuse = SeccompAction::Errno(libc::EPERM as u32);
        let architecture = std::env::consts::ARCH.try_into()?;
        Ok(SeccompFilter::new(denied, SeccompAction::Allow, refuse, architecture)?.try_into()?)
    }
}

/// Paths that cover all of `path` but `hidden`. Landlock can only grant, never take away.
fn around(path: &Path, hidden: &[PathBuf]) -> Vec<PathBuf> {
    if hidden.iter().any(|secret| secret == path) {
        Vec::new()
    } else if hidden.iter().any(|secret| secret.starts_with(path)) {
        let entries = std::fs::read_dir(path).into_iter().flatten().flatten();
        let real = entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()));
        real.flat_map(|entry| around(&entry.path(), hidden)).collect()
    } else {
        vec![path.to_owned()]
    }
}
