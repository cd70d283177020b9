//! The library's remote calls, as messages. It puts its own timeout around each.

use agora_sdk::raft::kind;
use agora_sdk::{AsyncNode, Label};
use openraft::error::{InstallSnapshotError, RPCError, RaftError, RemoteError};
use openraft::network::{RPCOption, RaftNetwork, RaftNetworkFactory};
use openraft::raft::{
    AppendEntriesRequest, AppendEntriesResponse, InstallSnapshotRequest, InstallSnapshotResponse,
    VoteRequest, VoteResponse,
};
use openraft::{EmptyNode, LogId, Raft, Vote};

use crate::replica::Server;
use crate::{round, Types};

type SnapshotError = RaftError<u64, InstallSnapshotError>;
type Reply<T, E = RaftError<u64>> = Result<T, RPCError<u64, EmptyNode, E>>;

/// The library's messages cannot be cloned, and the SDK never delivers one of these twice.
#[derive(Debug, Clone)]
pub struct Body(std::sync::Arc<std::sync::Mutex<Option<Message>>>);

#[derive(Debug)]
enum Message {
    Vote(VoteRequest<u64>),
    VoteReply(VoteResponse<u64>),
    Append(AppendEntriesRequest<Types>),
    AppendReply(AppendEntriesResponse<u64>),
    Snapshot(InstallSnapshotRequest<Types>),
    SnapshotReply(Result<InstallSnapshotResponse<u64>, SnapshotError>),
}

impl Body {
    fn of(message: Message) -> Self {
        Self(std::sync::Arc::new(Some(message).into()))
    }

    fn take(self) -> Message {
        self.0.lock().expect("one thread").take().expect("a message arrives once")
    }

    pub fn describe(&self) -> String {
        self.0.lock().expect("one thread").iter().map(|message| format!("{message:?}")).collect()
    }
}

fn label(kind: u8, vote: &Vote<u64>, last: Option<LogId<u64>>) -> Label {
    let position = last.map_or(0, |id| id.index);
    Label { kind, round: round(vote.leader_id()), position, ..Label::default() }
}

/// `None` once the library has shut down.
pub async fn answer(raft: &Raft<Types>, body: Body) -> Option<(Label, Body)> {
    let (label, reply) = match body.take() {
        Message::Vote(request) => {
            let reply = raft.vote(request).await.ok()?;
            let kind = if reply.vote_granted { kind::VOTE } else { kind::VOTE_REFUSAL };
            (label(kind, &reply.vote, None), Message::VoteReply(reply))
        }
        Message::Append(request) => {
            let (vote, is_empty) = (request.vote, request.entries.is_empty());
            let last = request.entries.last().map(|entry| entry.log_id).or(request.prev_log_id);
            let reply = raft.append_entries(request).await.ok()?;
            let label = match &reply {
                AppendEntriesResponse::HigherVote(own) => label(kind::APPEND_REFUSAL, own, last),
                AppendEntriesResponse::Conflict => label(kind::APPEND_REFUSAL, &vote, last),
                _ if is_empty => label(kind::HEARTBEAT_REPLY, &vote, None),
                _ => label(kind::APPEND_ACK, &vote, last),
            };
            (label, Message::AppendReply(reply))
        }
        Message::Snapshot(request) => {
            let (vote, last) = (request.vote, request.meta.last_log_id);
            let reply = raft.install_snapshot(request).await;
            let vote = reply.as_ref().map_or(vote, |reply| reply.vote);
            (label(kind::SNAPSHOT_REPLY, &vote, last), Message::SnapshotReply(reply))
        }
        reply => unreachable!("{reply:?} goes to its caller"),
    };
    Some((label, Body::of(reply)))
}

pub struct Connection {
    pub node: AsyncNode<Server>,
    /// 0 in the factory.
    pub peer: u8,
}

impl Connection {
    async fn call(&self, label: Label, request: Message) -> Message {
        self.node.call(Label { to: self.peer, ..label }, Body::of(request)).await.take()
    }
}

impl RaftNetworkFactory<Types> for Connection {
    type Network = Self;

    async fn new_client(&mut self, target: u64, _: &EmptyNode) -> Self {
        Self { node: self.node.clone(), peer: target as u8 }
    }
}

impl RaftNetwork<Types> for Connection {
    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Reply<AppendEntriesResponse<u64>> {
        let kind = if request.entries.is_empty() { kind::HEARTBEAT } else { kind::APPEND };
        let detail = request.entries.len() as u32;
        let label = Label { detail, ..label(kind, &request.vote, request.prev_log_id) };
        match self.call(label, Message::Append(request)).await {
            Message::AppendReply(reply) => Ok(reply),
            other => unreachable!("{other:?} answers no append"),
        }
    }

    async fn install_snapshot(
        &mut self,
        request: InstallSnapshotRequest<Types>,
        _: RPCOption,
    ) -> Reply<InstallSnapshotResponse<u64>, SnapshotError> {
        let label = label(kind::SNAPSHOT, &request.vote, request.meta.last_log_id);
        match self.call(label, Message::Snapshot(request)).await {
            Message::SnapshotReply(reply) => {
                reply.map_err(|error| RemoteError::new(self.peer.into(), error).into())
            }
            other => unreachable!("{other:?} answers no snapshot"),
        }
    }

    async fn vote(&mut self, request: VoteRequest<u64>, _: RPCOption) -> Reply<VoteResponse<u64>> {
        let label = label(kind::VOTE_REQUEST, &request.vote, request.last_log_id);
        match self.call(label, Message::Vote(request)).await {
            Message::VoteReply(reply) => Ok(reply),
            other => unreachable!("{other:?} answers no vote request"),
        }
    }
}
