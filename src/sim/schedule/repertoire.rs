//! What can be drawn for one adapter: the actions that it offers, and what its family adds.

use std::ops::Range;

use fastrand::Rng;

use super::confinement::Confinement;
use super::generator::Generator;
use super::mix::{Mix, usual_frequency};
use super::{MAX_NODES, Op, OpKind, Setup, first_nodes, stage};
use crate::domain::Action;
use crate::sim::manifest::Manifest;

/// What a family of protocols adds to the actions that all share.
pub trait FamilyActions: Sync {
    fn frequency(&self, action: Action) -> (u8, u32) {
        usual_frequency(action)
    }

    /// A setup, less its options and its seed. A profile may have decided the number of `voters`.
    fn draw_cluster(
        &self,
        rng: &mut Rng,
        repertoire: &Repertoire,
        _mix: &Mix,
        voters: Option<u8>,
    ) -> Setup {
        let nodes = voters.unwrap_or_else(|| choose(rng, &[2, 3, 3, 3, 3, 3, 4, 4, 5, 5]));
        let has_others = repertoire.manifest.offers(OpKind::Change) && rng.u8(..3) == 0;
        let (nodes, voters) = match voters {
            _ if !has_others => (nodes, nodes),
            Some(voters) => (MAX_NODES.min(voters + rng.u8(1..=2)), voters),
            None => (nodes, rng.u8(1..=nodes)),
        };
        let learners = first_nodes(rng.u8(voters..=nodes)) & !first_nodes(voters);
        Setup { nodes, voters: first_nodes(voters), learners, ..Setup::default() }
    }

    /// The chance that a schedule has an option on.
    fn option_percent(&self, _option: u8, _mix: &Mix) -> u8 {
        35
    }

    /// Adds to a setup what its options need, and drops what they rule out.
    fn completed(&self, setup: Setup) -> Setup {
        setup
    }

    /// How many actions a new schedule has, and how many extend a kept one.
    fn action_counts(&self) -> [Range<u32>; 2] {
        [15..80, 4..40]
    }

    /// Gets a new cluster going.
    fn open(&self, generator: &mut Generator) {
        generator.push(Op::Timeout { node: 1 });
        generator.push(Op::SETTLE_FULLY);
    }

    /// Ends a schedule with a recovery. That adds a seventh to its running time, but is the only way
    /// to detect a stall.
    fn close(&self, generator: &mut Generator) {
        generator.recover(0);
    }

    /// Expands an action in its own way, and says whether it did.
    fn replaces(&self, _generator: &mut Generator, _action: Action) -> bool {
        false
    }

    /// Expands an action that the generator leaves to the family.
    fn add(&self, _generator: &mut Generator, _action: Action) {}

    /// Makes the nodes willing to follow a new leader.
    fn prepare_election(&self, _generator: &mut Generator) {}

    /// The kinds of message that a fault may single out.
    fn fault_kinds(&self, manifest: &Manifest) -> Vec<u8> {
        manifest.messages.keys().copied().collect()
    }

    /// The groups of message kinds, as bits, that a partition may hold back alone.
    fn partition_filters(&self, manifest: &Manifest) -> Vec<u32> {
        manifest.messages.keys().map(|kind| 1 << kind).collect()
    }
}

/// All that can be drawn for one adapter.
pub struct Repertoire<'a> {
    pub manifest: &'a Manifest,
    pub family: &'a dyn FamilyActions,
    pub confinement: Confinement,
    fault_kinds: Vec<u8>,
    partition_filters: Vec<u32>,
    stages: Vec<u8>,
    pub(super) has_leader: bool,
}

impl<'a> Repertoire<'a> {
    pub fn new(
        manifest: &'a Manifest,
        family: &'a dyn FamilyActions,
        confinement: Confinement,
    ) -> Self {
        let stages = [stage::OUTPUT, stage::DISK, stage::APPLY].into_iter();
        Self {
            manifest,
            family,
            confinement,
            fault_kinds: family.fault_kinds(manifest),
            partition_filters: family.partition_filters(manifest),
            stages: stages.filter(|stage| manifest.stages & stage != 0).collect(),
            has_leader: manifest.leader_state().is_some(),
        }
    }

    pub fn offers(&self, action: Action) -> bool {
        let offers = |kind| self.manifest.offers(kind);
        match action {
            _ if !self.confinement.admits_action(action) => false,
            Action::Read => offers(OpKind::Read),
            Action::RetryRead => offers(OpKind::RetryRead),
            Action::RepeatAfterCrash => {
                let has_slow_disks = self.manifest.stages & stage::DISK != 0;
                let loses_writes =
                    self.offers(Action::Crash) && self.offers(Action::LoseUnsyncedWrites);
                self.manifest.logs && has_slow_disks && loses_writes
            }
            Action::Campaign => offers(OpKind::Campaign),
            Action::CombineProposals => offers(OpKind::Combine),
            Action::ChangeMembers => offers(OpKind::Change),
            Action::LeaveJoint => offers(OpKind::Change) && self.manifest.joint_changes,
            Action::TransferLeader => offers(OpKind::Transfer),
            Action::Compact | Action::StrandFollower => offers(OpKind::Compact),
            Action::RequestSnapshot => offers(OpKind::RequestSnapshot),
            Action::ForgetLeader => offers(OpKind::ForgetLeader),
            Action::ReportUnreachable => offers(OpKind::Unreachable),
            Action::Crash | Action::CrashAndRestart => offers(OpKind::Crash),
            Action::Restart | Action::LoseUnsyncedWrites => offers(OpKind::Restart),
            Action::StallNode | Action::ResumeNode => offers(OpKind::Stall),
            Action::Duplicate => offers(OpKind::Duplicate),
            _ if action.is_byzantine() => offers(OpKind::Mutate),
            _ => true,
        }
    }

    /// The nearest setup to `wanted` that the profile and the family allow.
    pub fn fitted(&self, wanted: Setup) -> Setup {
        let options = self.confinement.options(wanted.options);
        self.family.completed(Setup { options, ..wanted })
    }

    /// 0, which matches any kind, if the adapter names none.
    pub fn any_message_kind(&self, rng: &mut Rng) -> u8 {
        choose(rng, &self.fault_kinds)
    }

    pub fn any_partition_filter(&self, rng: &mut Rng) -> u32 {
        choose(rng, &self.partition_filters)
    }

    /// 0 if the adapter has none.
    pub fn any_stage(&self, rng: &mut Rng) -> u8 {
        choose(rng, &self.stages)
    }
}

/// The default, if there is nothing to choose.
pub fn choose<T: Copy + Default>(rng: &mut Rng, among: &[T]) -> T {
    among.get(usize::from(rng.u8(..among.len().max(1) as u8))).copied().unwrap_or_default()
}
