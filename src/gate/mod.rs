//! Decides what a failure proves, stores what it proves, and replays it.

mod adapter_objections;
mod adapter_review;
mod duplicate;
mod export;
mod input;
mod persons_review;
mod publish;
mod replay;
mod review;
mod runs;
mod signature;
mod test;

pub use adapter_review::{AdapterSceptic, awaits_adapter_review};
pub use export::{Export, export, exported_evidence};
pub use input::{InputClaim, crash_signature, describe_input, judge_input, rebuild, review_input};
pub use persons_review::{PersonsReview, record_review};
pub use publish::{Publications, publish, publish_all};
pub use replay::{
    Replayed, carried_over, chances, replay, replay_finding, replay_on_base, replay_thoroughly,
    replay_until,
};
pub use test::{Claim, judge_test};
