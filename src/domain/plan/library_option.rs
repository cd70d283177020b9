//! The settings of a library that a schedule can switch on.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{EnumIter, IntoStaticStr};

/// A setting of the library under test. Raft's come first, in the order of its numbers.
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
    IntoStaticStr,
)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum LibraryOption {
    PreVote,
    CheckQuorum,
    AsyncWrites,
    BatchAppends,
    LazyCommit,
    SmallMessages,
    NarrowWindow,
    SmallApplies,
    EarlyApply,
    SmallQuotas,
    LeaseReads,
    MixedOptions,
    Bootstrap,
    SlowSnapshots,
    RemovedNodesStop,
    GroupCommit,
    Priorities,
    FastRules,
    SimpleRules,
    VoteExtensions,
    SeveralParts,
}
