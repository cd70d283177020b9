//! Names the library's messages, and hands them to the network.

use agora_sdk::raft::{kind, MISNUMBERED};
use agora_sdk::Label;
use raft::prelude::*;

use crate::machine::number;
use crate::node::Node;

pub fn send(node: &mut Node, messages: Vec<Message>) {
    for message in messages {
        let (to, kind, round) = (message.to as u8, kind_of(&message), message.term);
        let (position, detail) = match kind {
            kind::SNAPSHOT => (message.get_snapshot().get_metadata().index, 0),
            kind::READ_REQUEST | kind::READ_REPLY => {
                (message.index, message.entries.first().map_or(0, |entry| number(&entry.data)))
            }
            kind::APPEND if !is_consecutive(&message) => {
                (message.index, message.entries.len() as u32 | MISNUMBERED)
            }
            _ => (message.index, message.entries.len() as u32),
        };
        if kind == kind::VOTE {
            node.vote(kind, round, 0, to.into());
        }
        // The leader waits to be told what became of a snapshot.
        let wants_receipt = kind == kind::SNAPSHOT;
        node.send(Label { to, kind, round, position, detail, wants_receipt }, message);
    }
}

fn is_consecutive(append: &Message) -> bool {
    (append.index + 1..).zip(append.entries.iter()).all(|(index, entry)| entry.index == index)
}

fn kind_of(message: &Message) -> u8 {
    match message.get_msg_type() {
        MessageType::MsgRequestVote => kind::VOTE_REQUEST,
        MessageType::MsgRequestVoteResponse if message.reject => kind::VOTE_REFUSAL,
        MessageType::MsgRequestVoteResponse => kind::VOTE,
        MessageType::MsgRequestPreVote => kind::PRE_VOTE_REQUEST,
        MessageType::MsgRequestPreVoteResponse => kind::PRE_VOTE_REPLY,
        MessageType::MsgAppend => kind::APPEND,
        MessageType::MsgAppendResponse if message.reject => kind::APPEND_REFUSAL,
        MessageType::MsgAppendResponse => kind::APPEND_ACK,
        MessageType::MsgHeartbeat => kind::HEARTBEAT,
        MessageType::MsgHeartbeatResponse => kind::HEARTBEAT_REPLY,
        MessageType::MsgSnapshot => kind::SNAPSHOT,
        MessageType::MsgPropose => kind::PROPOSAL,
        MessageType::MsgReadIndex => kind::READ_REQUEST,
        MessageType::MsgReadIndexResp => kind::READ_REPLY,
        MessageType::MsgTimeoutNow => kind::TIMEOUT_NOW,
        _ => kind::OTHER,
    }
}
