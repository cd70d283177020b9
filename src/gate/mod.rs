//! Decides what a failure proves, stores what it proves, and replays it.

mod export;
mod publish;
mod replay;
mod review;
mod signature;
mod test;

pub use export::{export, exportable};
pub use publish::{Published, publish};
pub use replay::{Replayed, replay};
pub use test::{Claim, Judgement, judge_test};
