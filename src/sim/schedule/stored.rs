//! A schedule as the JSON that a finding stores. Format 1 held packed operations.

use anyhow::{Result, bail, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::packed::PackedOp;
use super::{MAX_NODES, Schedule, Setup, first_nodes};

const FORMAT: u64 = 2;
const MAX_OPS: usize = 10_000;

#[derive(Deserialize)]
struct Format1 {
    setup: Setup,
    ops: Vec<PackedOp>,
}

impl Schedule {
    pub fn to_json(&self) -> Result<Value> {
        let mut stored = serde_json::to_value(self)?;
        stored["format"] = FORMAT.into();
        Ok(stored)
    }

    pub fn from_json(stored: &Value) -> Result<Self> {
        let schedule = match stored["format"].as_u64() {
            Some(1) => {
                let Format1 { setup, ops } = Format1::deserialize(stored)?;
                Self { setup, ops: ops.into_iter().map(PackedOp::unpack).collect() }
            }
            Some(FORMAT) => Self::deserialize(stored)?,
            _ => bail!("its format is neither 1 nor {FORMAT}"),
        };
        let Setup { nodes, voters, learners, .. } = schedule.setup;
        ensure!((1..=MAX_NODES).contains(&nodes), "a cluster has 1 to {MAX_NODES} nodes");
        let fits = (voters | learners) & !first_nodes(nodes) == 0 && voters & learners == 0;
        ensure!(fits && voters != 0, "its voters and learners are not those of {nodes} nodes");
        ensure!(schedule.ops.len() <= MAX_OPS, "it has over {MAX_OPS} steps");
        Ok(schedule)
    }
}
