//! The actions from which the simulator generates schedules. It draws a random number for each
//! variant in turn, so reordering them changes what a seed finds.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{EnumCount, EnumIter, IntoStaticStr};

/// Something that the simulator can do to a cluster.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    EnumIter,
    EnumCount,
    IntoStaticStr,
)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Write,
    Read,
    Election,
    Tick,
    ChangeMembers,
    LeaveJoint,
    TransferLeader,
    Compact,
    RequestSnapshot,
    ForgetLeader,
    ReportUnreachable,
    Partition,
    DeposeLeader,
    Heal,
    Crash,
    Restart,
    CrashAndRestart,
    LoseUnsyncedWrites,
    StallNode,
    ResumeNode,
    Reorder,
    Drop,
    DeliverLate,
    Duplicate,
    StrandFollower,
    Campaign,
    RetryRead,
    CombineProposals,
    RepeatAfterCrash,
    Equivocate,
    MutateMessage,
    ReplayMessage,
    ForgeSignature,
    SendSelectively,
    RepeatRounds,
}

impl Action {
    /// Whether only a protocol that tolerates Byzantine nodes has it.
    pub fn is_byzantine(self) -> bool {
        self >= Self::Equivocate
    }
}
