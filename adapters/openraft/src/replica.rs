//! One life of a node: its settings, its clients and its state.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use agora_sdk::raft::{self, kind, option, state};
use agora_sdk::{
    fatal, ids, AsyncNode, AsyncReplica, Change, Checkpoint, Label, Manifest, Operation, Request,
    Setup, State,
};
use openraft::{
    ChangeMembers, Config, EmptyNode, Entry, EntryPayload, LogId, Membership, Raft, ServerState,
    SnapshotPolicy, Vote,
};

use crate::network::{self, Body, Connection};
use crate::store::{self, Disk, Log, Machine};
use crate::{members, round, Types};

pub struct Server {
    node: AsyncNode<Self>,
    raft: Raft<Types>,
    log: Log,
    /// The state's name and round, as they were last reported.
    reported: Mutex<Option<(u8, u64)>>,
}

fn id_set(set: u8) -> BTreeSet<u64> {
    ids(set).map(u64::from).collect()
}

fn config(id: u8, setup: Setup) -> Config {
    // The library draws its election timeout once, as it starts. A range of one leaves it no choice.
    let timeout = 500 + (u64::from(setup.seed) >> (4 * id) & 15) * 25;
    let usual = Config::default();
    let is_small = setup.has(option::SMALL_MESSAGES);
    Config {
        // It is also an append's timeout, which has to outlast a tick.
        heartbeat_interval: 260,
        election_timeout_min: timeout,
        election_timeout_max: timeout + 1,
        install_snapshot_timeout: 1000,
        max_payload_entries: if is_small { 1 } else { usual.max_payload_entries },
        snapshot_max_chunk_size: if is_small { 3 } else { usual.snapshot_max_chunk_size },
        snapshot_policy: SnapshotPolicy::Never,
        ..usual
    }
}

impl Server {
    /// As the library's guide has it: a node is added as a learner, and only then made a voter.
    async fn change(&self, Change { voters, learners, removed, .. }: Change) -> Option<()> {
        let now = || members(self.raft.metrics().borrow().membership_config.membership());
        let added = (voters | learners) & !now().all();
        if added != 0 {
            let nodes = id_set(added).into_iter().map(|id| (id, EmptyNode {})).collect();
            self.raft.change_membership(ChangeMembers::AddNodes(nodes), true).await.ok()?;
        }
        let (old, new) = (now(), (now().voters | voters) & !learners & !removed);
        if new != old.voters || old.outgoing != 0 {
            self.raft.change_membership(id_set(new), learners != 0).await.ok()?;
        }
        if removed & now().learners != 0 {
            let gone = ChangeMembers::RemoveNodes(id_set(removed & now().learners));
            self.raft.change_membership(gone, true).await.ok()?;
        }
        Some(())
    }

    async fn compact(&self, keep: u32) -> Option<()> {
        let applied = self.raft.metrics().borrow().last_applied?;
        self.raft.trigger().snapshot().await.ok()?;
        self.raft.metrics().wait_for(|it| it.snapshot >= Some(applied)).await.ok()?;
        self.raft.trigger().purge_log(applied.index.checked_sub(keep.into())?).await.ok()
    }

    fn state_after(&self, vote: Vote<u64>) -> u8 {
        match (vote.leader_id().node_id == u64::from(self.node.id), vote.is_committed()) {
            (true, true) => state::LEADER,
            (true, false) => state::CANDIDATE,
            (false, _) => state::FOLLOWER,
        }
    }

    fn refuse(&self, request: u32, error: impl ToString) {
        let reason = error.to_string();
        self.node.report(move |node| node.refuse(request, &reason));
    }
}

impl AsyncReplica for Server {
    type Body = Body;
    type Disk = Disk;
    const LIBRARY: &'static str = "openraft";

    fn manifest() -> Manifest {
        use kind::*;
        use Operation::*;
        let unused = [
            PRE_VOTE_REQUEST,
            PRE_VOTE_REPLY,
            PROPOSAL,
            READ_REQUEST,
            READ_REPLY,
            TIMEOUT_NOW,
            OTHER,
        ];
        Manifest {
            operations: vec![Crash, CrashInWrite, Read, Change, Compact, Campaign],
            joint_changes: true,
            members_on_append: true,
            leader_reads: true,
            speed: 100,
            ..raft::manifest(&[option::SMALL_MESSAGES], &unused)
        }
    }

    /// What `Raft::initialize` stores before it campaigns.
    fn format(disk: &mut Disk, id: u8, Setup { voters, learners, .. }: Setup) {
        let nodes: BTreeMap<u64, EmptyNode> =
            id_set(voters | learners).into_iter().map(|id| (id, EmptyNode {})).collect();
        if nodes.contains_key(&id.into()) {
            let payload = EntryPayload::Membership(Membership::new(vec![id_set(voters)], nodes));
            disk.log.insert(0, Entry { log_id: LogId::default(), payload });
        }
    }

    fn checkpoint(disk: &Disk, _: Setup) -> Checkpoint {
        disk.snapshot.as_ref().map(store::checkpoint).unwrap_or_default()
    }

    async fn start(node: AsyncNode<Self>) -> Self {
        let config = Arc::new(config(node.id, node.setup).validate().expect("valid settings"));
        let (network, machine) =
            (Connection { node: node.clone(), peer: 0 }, Machine::start(node.clone()));
        let log = Log::new(node.clone());
        let raft = Raft::new(node.id.into(), config, network, log.clone(), machine).await;
        // The store gives no error, so the library has refused what it stored itself.
        let raft = raft.unwrap_or_else(|error| fatal("src/storage/helper.rs", error));
        Self { raft, log, node, reported: Mutex::default() }
    }

    async fn receive(&self, _: u8, body: Body) -> Option<(Label, Body)> {
        network::answer(&self.raft, body).await
    }

    async fn submit(&self, request: Request) {
        match request {
            Request::Write(write) => match self.raft.client_write(write).await {
                Ok(done) => {
                    self.node.report(move |node| node.acknowledge(write, done.log_id.index))
                }
                Err(error) => self.refuse(write, error),
            },
            Request::Read(read) => match self.raft.ensure_linearizable().await {
                // The read sees what the state machine has applied, whatever the library says.
                Ok(_) => self.node.report(move |node| node.answer(read, 0)),
                Err(error) => self.refuse(read, error),
            },
            Request::Change(change) => _ = self.change(change).await,
            Request::Compact { keep } => _ = self.compact(keep).await,
            Request::Campaign => {
                let membership = self.raft.metrics().borrow().membership_config.clone();
                if membership.voter_ids().any(|id| id == u64::from(self.node.id)) {
                    _ = self.raft.trigger().elect().await;
                }
            }
            _ => {}
        }
    }

    fn rest(&self) {
        let metrics = self.raft.metrics().borrow().clone();
        if let Err(error) = &metrics.running_state {
            fatal("src/core/raft_core.rs", error);
        }
        // The metrics stand still until the main task has nothing left to write.
        let (vote, members) = match self.log.is_writing() {
            true => self.node.read(|disk| (disk.vote.unwrap_or_default(), disk.members())),
            false => (metrics.vote, members(metrics.membership_config.membership())),
        };
        let name = match metrics.state {
            _ if vote != metrics.vote => self.state_after(vote),
            ServerState::Leader => state::LEADER,
            ServerState::Candidate => state::CANDIDATE,
            _ => state::FOLLOWER,
        };
        let round = round(vote.leader_id());
        let before = self.reported.lock().expect("one thread").replace((name, round));
        self.node.report(move |node| {
            if node.members() != members {
                node.adopt(members);
            }
            if before != Some((name, round)) {
                node.enter(State { name, round, ..State::default() });
            }
        });
    }

    fn describe(body: &Body) -> String {
        body.describe()
    }
}
