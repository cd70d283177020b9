//! Proposes writes and changes of members, singly or several as one.

use agora_sdk::{ids, Change, Request};
use protobuf::Message as _;
use raft::prelude::*;

use crate::machine::single;
use crate::node::Node;
use crate::store::Store;

#[derive(Default)]
pub struct Proposer {
    /// How many requests go into the next proposal, and those so far. A tick sends it as it is.
    pub combining: usize,
    combined: Vec<Request>,
}

impl Proposer {
    pub fn propose(&mut self, raw: &mut RawNode<Store>, node: &mut Node, request: Request) {
        let result = match request {
            _ if self.combining > 0 => {
                self.combined.push(request);
                if self.combined.len() == self.combining {
                    self.propose_combined(raw, node);
                }
                return;
            }
            Request::Change(change) => propose_change(raw, change),
            Request::Write(value) => raw.propose(Vec::new(), value.to_le_bytes().to_vec()),
            _ => unreachable!("{request:?} is no proposal"),
        };
        refuse_on(result, node, &[request]);
    }

    pub fn propose_combined(&mut self, raw: &mut RawNode<Store>, node: &mut Node) {
        let requests = std::mem::take(self).combined;
        if !requests.is_empty() {
            let entries = requests.iter().copied().map(entry_for).collect();
            let (msg_type, from) = (MessageType::MsgPropose, node.id.into());
            let result = raw.step(Message { msg_type, from, entries, ..Message::default() });
            refuse_on(result, node, &requests);
        }
    }
}

fn refuse_on(result: raft::Result<()>, node: &mut Node, requests: &[Request]) {
    for request in requests {
        if let (Err(error), Request::Write(value)) = (&result, request) {
            node.refuse(*value, &error.to_string());
        }
    }
}

fn entry_for(request: Request) -> Entry {
    let mut entry = Entry::default();
    match request {
        Request::Write(value) => entry.data = value.to_le_bytes().to_vec().into(),
        Request::Change(change) => {
            entry.entry_type = EntryType::EntryConfChangeV2;
            entry.data = encoded(change).write_to_bytes().expect("a whole change").into();
            entry.context = change.bits().to_le_bytes().to_vec().into();
        }
        _ => unreachable!("{request:?} is no proposal"),
    }
    entry
}

fn encoded(Change { voters, learners, removed, style }: Change) -> ConfChangeV2 {
    let parts = [
        (voters, ConfChangeType::AddNode),
        (learners, ConfChangeType::AddLearnerNode),
        (removed, ConfChangeType::RemoveNode),
    ];
    let changes: Vec<_> = parts
        .iter()
        .flat_map(|&(set, kind)| ids(set).map(move |id| single(kind, id.into())))
        .collect();
    let transition = match style {
        2 if !changes.is_empty() => ConfChangeTransition::Implicit,
        3 if !changes.is_empty() => ConfChangeTransition::Explicit,
        _ => ConfChangeTransition::Auto,
    };
    ConfChangeV2 { transition, changes: changes.into(), ..Default::default() }
}

fn propose_change(raw: &mut RawNode<Store>, change: Change) -> raft::Result<()> {
    let (context, joint) = (change.bits().to_le_bytes().to_vec(), encoded(change));
    if let (0, [only]) = (change.style, joint.get_changes()) {
        let (change_type, node_id) = (only.change_type, only.node_id);
        let simple = ConfChange { change_type, node_id, ..Default::default() };
        return raw.propose_conf_change(context, simple);
    }
    raw.propose_conf_change(context, joint)
}
