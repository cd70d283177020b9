//! What a process and all its descendants use.

use std::collections::BTreeMap;
use std::fs;

const CLOCK_TICKS_A_SECOND: f64 = 100.0;
const PAGE_MB: f64 = 4096.0 / 1e6;

/// Sandboxed adapters are killed and never waited for, so their time is read while they live.
pub struct TreeUsage {
    root: u32,
    cpu: BTreeMap<u32, f64>,
    pub peak_mb: f64,
}

impl TreeUsage {
    pub fn of(root: u32) -> Self {
        Self { root, cpu: BTreeMap::new(), peak_mb: 0.0 }
    }

    pub fn sample(&mut self) {
        let usage = process_tree_usage(self.root);
        self.peak_mb = self.peak_mb.max(usage.iter().map(|&(_, _, mb)| mb).sum());
        self.cpu.extend(usage.into_iter().map(|(pid, seconds, _)| (pid, seconds)));
    }

    pub fn cpu_seconds(&self) -> f64 {
        self.cpu.values().sum()
    }
}

/// The pid, CPU-seconds and resident megabytes of `root` and of each of its descendants.
fn process_tree_usage(root: u32) -> Vec<(u32, f64, f64)> {
    let stat_of = |pid: u32| {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        let fields = stat.rsplit_once(") ")?.1.split(' ').map(|field| field.parse().unwrap_or(0.0));
        Some((pid, fields.collect::<Vec<f64>>()))
    };
    let pids = fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let all: BTreeMap<u32, Vec<f64>> = pids.filter_map(stat_of).collect();
    let descends = |pid: u32| {
        std::iter::successors(Some(pid), |pid| Some(all.get(pid)?[1] as u32))
            .any(|ancestor| ancestor == root)
    };
    let tree = all.iter().filter(|(pid, _)| descends(**pid));
    tree.map(|(&pid, stat)| (pid, (stat[11] + stat[12]) / CLOCK_TICKS_A_SECOND, stat[21] * PAGE_MB))
        .collect()
}
