//! Which links between nodes are cut.

use crate::sim::schedule::{Direction, node_ids};

/// For each sender and receiver, a bit for each kind of message that is held back.
#[derive(Default)]
pub struct Links([[u32; 8]; 8]);

impl Links {
    pub fn cut(&mut self, node: u8, group: u8, direction: Direction, message_kinds: u32) {
        let inside = group | 1u8.unbounded_shl(node.into());
        let kinds = if message_kinds == 0 { u32::MAX } else { message_kinds };
        let mut cut = |senders: u8, receivers: u8| {
            pairs(senders, receivers).for_each(|(from, to)| self.0[from][to] |= kinds);
        };
        match direction {
            Direction::Both => {
                cut(inside, !inside);
                cut(!inside, inside);
            }
            Direction::Out => cut(inside, !inside),
            Direction::In => cut(!inside, inside),
            Direction::ToGroup => cut(1u8.unbounded_shl(node.into()), group),
        }
    }

    /// Heals the links within a set of nodes.
    pub fn heal(&mut self, nodes: u8) {
        pairs(nodes, nodes).for_each(|(from, to)| self.0[from][to] = 0);
    }

    /// Whether nothing passes between a node and a set of others.
    pub fn separate(&self, id: u8, others: u8) -> bool {
        pairs(1 << id, others).all(|(a, b)| self.0[a][b] & self.0[b][a] == u32::MAX)
    }

    /// Whether a link of the node holds back some kinds of message, and lets others pass.
    pub fn filter(&self, id: u8) -> bool {
        let is_partial = |kinds: u32| kinds != 0 && kinds != u32::MAX;
        pairs(1 << id, !0).any(|(a, b)| is_partial(self.0[a][b]) || is_partial(self.0[b][a]))
    }

    /// The set of the nodes with which one has a whole link each way, and itself.
    pub fn peers(&self, id: u8) -> u8 {
        let whole = pairs(1 << id, !0).filter(|&(a, b)| self.0[a][b] | self.0[b][a] == 0);
        whole.fold(1 << id, |set, (_, peer)| set | 1 << peer)
    }
}

fn pairs(senders: u8, receivers: u8) -> impl Iterator<Item = (usize, usize)> {
    node_ids(senders)
        .flat_map(move |from| node_ids(receivers).map(move |to| (from.into(), to.into())))
}
