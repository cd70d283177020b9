//! What an adapter offers. The search draws nothing else. `docs/wire.md` lists the keys.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::schedule::{OpKind, Replacement, Setup, first_nodes, stage};
use crate::domain::Profile;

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
    Bft,
    Leaderless,
}

/// A part of one kind of message, which a faulty node can change.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Field {
    pub message: u8,
    pub name: String,
    /// Whether it holds the sender's signature, or names the signer.
    #[serde(default)]
    pub signature: bool,
    pub values: Vec<Replacement>,
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub struct OfferedOption {
    /// Spelt as in a profile, however the adapter spells it.
    pub name: String,
    pub description: String,
}

/// A kind of failure that a library's documentation may warn of.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Caveat {
    LostRequest,
    JointExit,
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
    pub ordered_links: bool,
    pub volatile: bool,
    pub chosen_leaders: bool,
    /// 0 stands for the usual 3.
    pub nodes_per_fault: u8,
    pub fields: Vec<Field>,
    /// These three have the bits of a setup's options.
    pub always_on: u32,
    pub one_clock: u32,
    pub usual: u32,
    pub caveats: BTreeMap<Caveat, String>,
    /// Schedules in a CPU-second, or 0 if the adapter does not say.
    pub speed: u32,
}

impl Manifest {
    const MAX_NAME_CHARS: usize = 100;

    pub fn parse(json: &[u8]) -> Result<Self> {
        let mut manifest: Self =
            serde_json::from_slice(json).context("its manifest is not valid")?;
        let Self { messages, states, options, fields, .. } = &manifest;
        ensure!(
            messages.keys().all(|kind| (1..32).contains(kind))
                && states.keys().all(|&state| state < 16)
                && options.keys().all(|&option| option < 32),
            "its manifest must number messages from 1 to 31, states from 0 to 15 and options from \
             0 to 31"
        );
        let described = options.values().flat_map(|option| [&option.name, &option.description]);
        let described = described.chain(fields.iter().map(|field| &field.name));
        for name in messages.values().chain(states.values()).chain(described) {
            ensure!(
                (1..=Self::MAX_NAME_CHARS).contains(&name.chars().count())
                    && !name.contains(char::is_control),
                "each name in its manifest must be one line of 1 to {} characters",
                Self::MAX_NAME_CHARS
            );
        }
        ensure!(manifest.stages <= stage::ALL, "its manifest has stages above {}", stage::ALL);
        ensure!(
            fields.len() < 256 && fields.iter().all(|field| messages.contains_key(&field.message)),
            "its manifest may list up to 255 fields, each of a kind of message that it names"
        );
        ensure!(
            manifest.is_byzantine()
                || fields.is_empty() && !manifest.volatile && !manifest.ordered_links,
            "its manifest has fields, volatile nodes or ordered links, which need the family `bft`"
        );
        manifest.options.values_mut().for_each(|option| option.name = Profile::name(&option.name));
        Ok(manifest)
    }

    /// The manifest of wire 1, whose adapters ignore what their library lacks. Its names repeat the
    /// SDKs', which are no part of the binary's code and may grow, while this must not.
    pub fn of_wire_1() -> Self {
        let manifest = Self::parse(include_bytes!("adapter/wire1.json"));
        Self { wire: Wire::One, ..manifest.expect("a valid manifest") }
    }

    #[inline]
    pub fn offers(&self, kind: OpKind) -> bool {
        use OpKind::*;
        match kind {
            Settle | Tick | Timeout | Cut | Heal | Recover => true,
            Deliver | Drop | DeliverLate => !self.ordered_links,
            Duplicate if self.ordered_links => false,
            Reset => self.ordered_links,
            Write => !self.is_byzantine(),
            Round | Mutate => self.is_byzantine(),
            Stall | Resume | Work => self.stages != 0,
            Restart => self.offers(Crash) || self.offers(CrashInWrite),
            _ => self.operations.contains(&kind),
        }
    }

    /// As the bits of a setup's options.
    pub fn offered_options(&self) -> u32 {
        self.options.keys().fold(self.always_on, |bits, number| bits | 1 << number)
    }

    pub fn is_byzantine(&self) -> bool {
        self.family == Some(FamilyName::Bft)
    }

    pub fn is_leaderless(&self) -> bool {
        self.family == Some(FamilyName::Leaderless)
    }

    /// How many of so many voters may be Byzantine.
    pub fn tolerance(&self, voters: u32) -> u32 {
        let per_fault = if self.nodes_per_fault == 0 { 3 } else { self.nodes_per_fault };
        if self.is_byzantine() { voters.saturating_sub(1) / u32::from(per_fault) } else { 0 }
    }

    /// Whether the protocol promises anything in such a cluster.
    pub fn admits(&self, Setup { nodes, voters, faulty, .. }: Setup) -> bool {
        let (count, faults) = (voters.count_ones(), faulty.count_ones());
        let has_only_voters_and_twins = voters == first_nodes(count as u8)
            && faulty & !voters == 0
            && u32::from(nodes) <= count + faults;
        faults <= self.tolerance(count)
            && (!self.is_byzantine() || count >= 4 && has_only_voters_and_twins)
    }

    /// Those of the options that are on.
    pub fn option_names(&self, setup: Setup) -> impl Iterator<Item = &str> {
        let on = self.options.iter().filter(move |&(&number, _)| setup.has(number));
        on.map(|(_, option)| option.name.as_str())
    }

    /// Fields count from 1.
    pub fn field(&self, number: u8) -> Option<&Field> {
        self.fields.get(usize::from(number).checked_sub(1)?)
    }

    /// `None` for a protocol without leaders.
    pub fn leader_state(&self) -> Option<u8> {
        self.states.iter().find(|(_, name)| *name == "leader").map(|(&number, _)| number)
    }
}
