//! What an adapter offers. The search draws nothing else. `docs/wire.md` lists the keys.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::schedule::{OpKind, stage};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Wire {
    /// Its traces have no clients, so only Raft's rules apply.
    One,
    #[default]
    Two,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FamilyName {
    Raft,
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub struct OfferedOption {
    pub name: String,
    pub description: String,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Manifest {
    #[serde(skip)]
    pub wire: Wire,
    pub family: Option<FamilyName>,
    pub messages: BTreeMap<u8, String>,
    pub states: BTreeMap<u8, String>,
    pub options: BTreeMap<u8, OfferedOption>,
    pub operations: Vec<OpKind>,
    pub stages: u8,
    pub joint_changes: bool,
    pub members_on_append: bool,
    pub leader_reads: bool,
    pub logs: bool,
    pub lease_ticks: u32,
    /// Schedules in a CPU-second, or 0 if the adapter does not say.
    pub speed: u32,
}

impl Manifest {
    const MAX_NAME_CHARS: usize = 100;

    pub fn parse(json: &[u8]) -> Result<Self> {
        let manifest: Self = serde_json::from_slice(json).context("its manifest is not valid")?;
        let Self { messages, states, options, .. } = &manifest;
        ensure!(
            messages.keys().all(|kind| (1..32).contains(kind))
                && states.keys().all(|&state| state < 16)
                && options.keys().all(|&option| option < 32),
            "its manifest must number messages from 1 to 31, states from 0 to 15 and options from \
             0 to 31"
        );
        let described = options.values().flat_map(|option| [&option.name, &option.description]);
        for name in messages.values().chain(states.values()).chain(described) {
            ensure!(
                (1..=Self::MAX_NAME_CHARS).contains(&name.chars().count())
                    && !name.contains(char::is_control),
                "each name in its manifest must be one line of 1 to {} characters",
                Self::MAX_NAME_CHARS
            );
        }
        ensure!(manifest.stages <= stage::ALL, "its manifest has stages above {}", stage::ALL);
        Ok(manifest)
    }

    /// The manifest of wire 1, whose adapters ignore what their library lacks. Its names are the
    /// Raft family's.
    pub fn of_wire_1() -> Self {
        let manifest = Self::parse(include_bytes!("adapter/wire1.json"));
        Self { wire: Wire::One, ..manifest.expect("a valid manifest") }
    }

    #[inline]
    pub fn offers(&self, kind: OpKind) -> bool {
        use OpKind::*;
        match kind {
            Deliver | Drop | DeliverLate | Settle | Tick | Timeout | Cut | Heal | Write
            | Recover => true,
            Stall | Resume | Work => self.stages != 0,
            Restart => self.offers(Crash) || self.offers(CrashInWrite),
            _ => self.operations.contains(&kind),
        }
    }

    /// `None` for a protocol without leaders.
    pub fn leader_state(&self) -> Option<u8> {
        self.states.iter().find(|(_, name)| *name == "leader").map(|(&number, _)| number)
    }
}
