//! A user's profile in one adapter's numbers: the clusters and operations that a search may use.

use anyhow::Result;
use strum::IntoEnumIterator;

use super::repertoire::FamilyActions;
use super::{Mutation, Op, Setup, first_nodes};
use crate::domain::{Action, Failure, LibraryOption, Profile, spelling, text};
use crate::sim::manifest::Manifest;

/// The default confines nothing.
#[derive(Debug, Clone, Copy, Default)]
pub struct Confinement {
    /// A bit for each number of voters, or 0 for any.
    voter_counts: u8,
    /// These two have a bit for each option.
    with: u32,
    without: u32,
    /// A bit for each action.
    without_actions: u64,
}

/// All that `without` can name for an adapter.
pub fn excludable_names(manifest: &Manifest) -> Vec<&str> {
    let actions: Vec<&str> = Action::iter().map(<&str>::from).collect();
    option_names(manifest).chain(actions).collect()
}

fn option_names(manifest: &Manifest) -> impl Iterator<Item = &str> {
    manifest.options.values().map(|option| option.name.as_str())
}

fn option_number(manifest: &Manifest, name: &str) -> Option<u8> {
    manifest.options.iter().find(|(_, it)| it.name == name).map(|(&number, _)| number)
}

fn unknown(key: &str, name: &str, valid: &[&str]) -> anyhow::Error {
    let meant = spelling::nearest(name, valid.iter().copied());
    let hint = meant.first().map(|it| format!(" Did you mean `{it}`?")).unwrap_or_default();
    let valid = if valid.is_empty() { "no name".to_owned() } else { valid.join(", ") };
    let name = text::one_line(name, 60);
    Failure::usage(format!("`{key}` cannot name `{name}` for this library.{hint} It takes {valid}"))
}

impl Confinement {
    pub fn of(profile: &Profile, manifest: &Manifest, family: &dyn FamilyActions) -> Result<Self> {
        let bit = |name: &str| option_number(manifest, name).map(|number| 1u32 << number);
        let voter_counts = profile.voters.iter().fold(0, |bits, count| bits | 1 << count);
        let mut it = Self { voter_counts, with: manifest.always_on, ..Self::default() };
        for name in &profile.with {
            let options: Vec<&str> = option_names(manifest).collect();
            it.with |= bit(name).ok_or_else(|| unknown("with", name, &options))?;
        }
        for name in &profile.without {
            let action = Action::iter().find(|&action| <&str>::from(action) == name);
            // What a library lacks, it is without.
            let is_option = LibraryOption::iter().any(|option| <&str>::from(option) == name);
            if action.is_none() && !is_option && bit(name).is_none() {
                return Err(unknown("without", name, &excludable_names(manifest)));
            }
            it.without |= bit(name).unwrap_or(0);
            it.without_actions |= action.map_or(0, |action| 1 << action as u32);
        }
        if !profile.with.is_empty() {
            // An option that the user asks for is on every node.
            it.without |= bit(LibraryOption::MixedOptions.into()).unwrap_or(0) & !it.with;
        }

        let is_possible = |options: u32| {
            it.admits_options(family.completed(Setup { options, ..Setup::default() }).options)
        };
        if !is_possible(it.with) {
            return Err(Failure::usage(
                "no configuration has all of `with` and none of `without`. Leave out a name that \
                 is in both, or an option that another one needs or rules out",
            ));
        }
        let impossible =
            manifest.options.keys().filter(|&number| !is_possible(it.with | 1 << number));
        it.without = impossible.fold(it.without, |bits, number| bits | 1 << number);

        let is_admitted = |&nodes: &u8| {
            manifest.admits(Setup { nodes, voters: first_nodes(nodes), ..Setup::default() })
        };
        match profile.voters.iter().find(|count| !is_admitted(count)) {
            Some(count) => Err(Failure::usage(format!(
                "{count} voters tolerate no Byzantine node. Give `voters` numbers from 4 to 7"
            ))),
            None => Ok(it),
        }
    }

    pub fn without_option(self, number: u8) -> Self {
        Self { with: self.with & !(1 << number), without: self.without | 1 << number, ..self }
    }

    pub fn without_action(self, action: Action) -> Self {
        Self { without_actions: self.without_actions | 1 << action as u32, ..self }
    }

    /// With these options on every node.
    pub fn with_options(self, options: u32, manifest: &Manifest) -> Self {
        let mixed = option_number(manifest, LibraryOption::MixedOptions.into());
        let every_node = mixed.map_or(self, |number| self.without_option(number));
        Self { with: every_node.with | options, ..every_node }
    }

    /// Of the numbers of voters that are allowed, only those from `fewest` on. If that leaves none,
    /// only the bit for no voters is set, which no cluster has.
    pub fn with_voters_from(self, fewest: u8) -> Self {
        let allowed = if self.voter_counts == 0 { u8::MAX } else { self.voter_counts };
        Self { voter_counts: (allowed & u8::MAX << fewest).max(1), ..self }
    }

    /// The numbers of voters that are allowed. It is empty if any is.
    pub fn voter_counts(&self) -> Vec<u8> {
        super::node_ids(self.voter_counts).collect()
    }

    #[inline]
    pub fn admits_voters(&self, voters: u8) -> bool {
        self.voter_counts == 0 || u32::from(self.voter_counts) >> voters.count_ones() & 1 == 1
    }

    /// `wanted`, with what must be on and without what must not.
    pub fn options(&self, wanted: u32) -> u32 {
        wanted & !self.without | self.with
    }

    fn admits_options(&self, options: u32) -> bool {
        options & self.with == self.with && options & self.without == 0
    }

    pub fn admits_setup(&self, setup: Setup) -> bool {
        self.admits_voters(setup.voters) && self.admits_options(setup.options)
    }

    #[inline]
    pub fn admits_action(&self, action: Action) -> bool {
        self.without_actions & 1 << action as u32 == 0
    }

    /// Without `crash`, for example, no other action crashes a node either.
    #[inline]
    pub fn admits_op(&self, op: Op) -> bool {
        self.without_actions == 0 || actions_of(op).all(|action| self.admits_action(action))
    }
}

/// The actions that an operation is the whole of.
pub fn actions_of(op: Op) -> impl Iterator<Item = Action> {
    let actions: &[Action] = match op {
        Op::Deliver(_) => &[Action::Reorder],
        Op::Drop(_) | Op::Reset { .. } => &[Action::Drop],
        Op::DeliverLate(_) => &[Action::DeliverLate],
        Op::Duplicate(_) => &[Action::Duplicate],
        Op::Cut { .. } => &[Action::Partition],
        Op::Round(round) if round.group | round.muted != 0 => &[Action::Partition],
        Op::Crash { .. } | Op::CrashInWrite { .. } => &[Action::Crash],
        Op::Restart { .. } => &[Action::Restart],
        Op::Stall { .. } => &[Action::StallNode],
        Op::Write { .. } => &[Action::Write],
        Op::Read { .. } => &[Action::Read],
        Op::RetryRead { .. } => &[Action::Read, Action::RetryRead],
        Op::Change { .. } => &[Action::ChangeMembers],
        Op::Transfer { .. } => &[Action::TransferLeader],
        Op::Compact { .. } => &[Action::Compact],
        Op::Unreachable { .. } => &[Action::ReportUnreachable],
        Op::RequestSnapshot { .. } => &[Action::RequestSnapshot],
        Op::ForgetLeader { .. } => &[Action::ForgetLeader],
        Op::Campaign { .. } => &[Action::Campaign],
        Op::Combine { .. } => &[Action::CombineProposals],
        Op::Mutate { mutation, .. } if mutation.withholds() => &[Action::SendSelectively],
        Op::Mutate { mutation, .. } => match (mutation.field, mutation.resigned) {
            (Mutation::WHOLE_MESSAGE, _) => &[Action::ReplayMessage],
            (_, true) => &[Action::MutateMessage],
            (_, false) => &[Action::MutateMessage, Action::ForgeSignature],
        },
        _ => &[],
    };
    actions.iter().copied()
}
