//! The settings of a Raft library that a schedule can switch on.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::EnumIter;

/// A setting of the library under test. The order is that of the wire format's bits.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, EnumIter,
)]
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
}
