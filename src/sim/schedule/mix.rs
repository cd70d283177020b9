//! The mix of actions from which one schedule is generated.

use fastrand::Rng;
use strum::{EnumCount, IntoEnumIterator};

use crate::domain::Action;

#[derive(Clone)]
pub struct Mix {
    pub weights: [u32; Action::COUNT],
    /// The chance that messages are delivered after an action.
    pub settle_percent: u8,
    /// The chance that such a delivery goes on until no message is left.
    pub settle_fully_percent: u8,
    /// Keeps membership changes away from the leader, so that the bugs of a removed leader do not
    /// hide what else can follow a change.
    pub spare_leader: bool,
    /// The kind of message that faults favour, or 0 for none.
    pub focus_kind: u8,
    /// The node that most actions target, modulo the cluster's size. A deep bug often needs several
    /// faults on the same node.
    pub focus_node: Option<u8>,
}

impl Mix {
    pub fn pick(&self, rng: &mut Rng) -> Action {
        let mut remaining = rng.u32(..self.weights.iter().sum::<u32>());
        let chosen = Action::iter().zip(self.weights).find(|&(_, weight)| {
            let is_chosen = remaining < weight;
            remaining = remaining.wrapping_sub(weight);
            is_chosen
        });
        chosen.map_or(Action::Tick, |(action, _)| action)
    }
}
