//! A process's descendants, as `/proc` shows them.

use std::collections::HashMap;

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, SysconfVar, sysconf};

pub struct ProcessInfo {
    pub pid: Pid,
    pub threads: u64,
    pub resident_bytes: u64,
}

pub fn of(ancestor: Pid) -> Vec<ProcessInfo> {
    let page_bytes = sysconf(SysconfVar::PAGE_SIZE).ok().flatten().unwrap_or(4096).unsigned_abs();
    let mut children: HashMap<Pid, Vec<ProcessInfo>> = HashMap::new();
    for entry in std::fs::read_dir("/proc").into_iter().flatten().flatten() {
        let pid = entry.file_name().to_str().and_then(|name| name.parse().ok());
        if let Some((parent, process)) = pid.and_then(|pid| read(Pid::from_raw(pid), page_bytes)) {
            children.entry(parent).or_default().push(process);
        }
    }
    let mut found = children.remove(&ancestor).unwrap_or_default();
    let mut next = 0;
    while let Some(process) = found.get(next) {
        found.extend(children.remove(&process.pid).unwrap_or_default());
        next += 1;
    }
    found
}

fn read(pid: Pid, page_bytes: u64) -> Option<(Pid, ProcessInfo)> {
    let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The command's name, in brackets, may itself hold spaces and brackets.
    let stat = String::from_utf8_lossy(&stat);
    let fields: Vec<&str> = stat.rsplit_once(") ")?.1.split(' ').collect();
    let parent = Pid::from_raw(fields.get(1)?.parse().ok()?);
    let threads = fields.get(17)?.parse().ok()?;
    let pages: u64 = fields.get(21)?.parse().ok()?;
    Some((parent, ProcessInfo { pid, threads, resident_bytes: pages * page_bytes }))
}

pub fn kill_all(ancestor: Pid) {
    for process in of(ancestor) {
        // It may have ended by itself since the listing.
        let _ = kill(process.pid, Signal::SIGKILL);
    }
}
