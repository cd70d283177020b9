//! The log on the SDK's disk, and a state machine in memory that starts from the last snapshot.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::io::Cursor;
use std::ops::RangeBounds;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::Arc;

use agora_sdk::{AsyncNode, Checkpoint, Members};
use openraft::entry::RaftPayload;
use openraft::storage::{LogFlushed, RaftLogStorage, RaftStateMachine};
use openraft::{
    EmptyNode, Entry, EntryPayload, LogId, LogState, RaftLogReader, RaftSnapshotBuilder, Snapshot,
    SnapshotMeta, StorageError, StoredMembership, Vote,
};

use crate::replica::Server;
use crate::{members, round, Types};

type Stored<T> = Result<T, StorageError<u64>>;
type Meta = SnapshotMeta<u64, EmptyNode>;

#[derive(Default)]
pub struct Disk {
    pub vote: Option<Vote<u64>>,
    pub committed: Option<LogId<u64>>,
    pub purged: Option<LogId<u64>>,
    pub log: BTreeMap<u64, Entry<Types>>,
    pub snapshot: Option<Meta>,
}

impl Disk {
    /// The newest in the log, or else in the snapshot.
    pub fn members(&self) -> Members {
        let base = self.snapshot.as_ref();
        let is_later =
            |entry: &&Entry<Types>| Some(entry.log_id) > base.and_then(|it| it.last_log_id);
        let logged = self.log.values().rev().filter(is_later).find_map(|it| it.get_membership());
        logged.or(base.map(|it| it.last_membership.membership())).map(members).unwrap_or_default()
    }
}

pub fn checkpoint(meta: &Meta) -> Checkpoint {
    let last = meta.last_log_id.unwrap_or_default();
    let members = members(meta.last_membership.membership());
    Checkpoint { position: last.index, round: round(&last.leader_id), members }
}

#[derive(Clone)]
pub struct Log {
    node: AsyncNode<Server>,
    is_writing: Arc<AtomicBool>,
}

impl Log {
    pub fn new(node: AsyncNode<Server>) -> Self {
        Self { node, is_writing: Arc::default() }
    }

    /// Only the library's main task writes to the log, and it does nothing else meanwhile.
    pub fn is_writing(&self) -> bool {
        self.is_writing.load(Ordering::Relaxed)
    }

    async fn write(&self, change: impl FnOnce(&mut Disk) + Send + 'static) {
        self.is_writing.store(true, Ordering::Relaxed);
        self.node.write(change).await;
        self.is_writing.store(false, Ordering::Relaxed);
    }
}

impl RaftLogReader<Types> for Log {
    async fn try_get_log_entries<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> Stored<Vec<Entry<Types>>> {
        let wanted = |(index, _): &(&u64, &Entry<Types>)| range.contains(*index);
        Ok(self
            .node
            .read(|disk| disk.log.iter().filter(wanted).map(|(_, entry)| entry.clone()).collect()))
    }
}

impl RaftLogStorage<Types> for Log {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> Stored<LogState<Types>> {
        Ok(self.node.read(|disk| LogState {
            last_purged_log_id: disk.purged,
            last_log_id: disk.log.values().next_back().map(|entry| entry.log_id).or(disk.purged),
        }))
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, &vote: &Vote<u64>) -> Stored<()> {
        self.write(move |disk| disk.vote = Some(vote)).await;
        Ok(())
    }

    async fn read_vote(&mut self) -> Stored<Option<Vote<u64>>> {
        Ok(self.node.read(|disk| disk.vote))
    }

    /// Optional, but the library warns of stale reads after a restart without it.
    async fn save_committed(&mut self, committed: Option<LogId<u64>>) -> Stored<()> {
        self.write(move |disk| disk.committed = committed).await;
        Ok(())
    }

    async fn read_committed(&mut self) -> Stored<Option<LogId<u64>>> {
        Ok(self.node.read(|disk| disk.committed))
    }

    async fn append<I>(&mut self, entries: I, flushed: LogFlushed<Types>) -> Stored<()>
    where
        I: IntoIterator<Item = Entry<Types>> + Send,
    {
        let entries = Vec::from_iter(entries.into_iter().map(|entry| (entry.log_id.index, entry)));
        self.write(|disk| disk.log.extend(entries)).await;
        flushed.log_io_completed(Ok(()));
        Ok(())
    }

    async fn truncate(&mut self, first: LogId<u64>) -> Stored<()> {
        self.write(move |disk| disk.log.retain(|&index, _| index < first.index)).await;
        Ok(())
    }

    async fn purge(&mut self, last: LogId<u64>) -> Stored<()> {
        let purge = move |disk: &mut Disk| {
            disk.log.retain(|&index, _| index > last.index);
            disk.purged = Some(last);
        };
        self.write(purge).await;
        Ok(())
    }
}

/// Its state is no more than how far it has applied, since the checks follow each decision.
#[derive(Clone)]
pub struct Machine {
    node: AsyncNode<Server>,
    state: Meta,
}

impl Machine {
    pub fn start(node: AsyncNode<Server>) -> Self {
        Self { state: node.read(|disk| disk.snapshot.clone()).unwrap_or_default(), node }
    }

    /// One that was being built must not replace a later one that was installed meanwhile.
    async fn save(&self, meta: Meta) {
        let save = |disk: &mut Disk| {
            if disk.snapshot.as_ref().is_none_or(|old| old.last_log_id <= meta.last_log_id) {
                disk.snapshot = Some(meta);
            }
        };
        self.node.write(save).await;
    }
}

fn snapshot_of(meta: Meta) -> Snapshot<Types> {
    Snapshot { meta, snapshot: Box::new(Cursor::new(b"state".to_vec())) }
}

impl RaftSnapshotBuilder<Types> for Machine {
    async fn build_snapshot(&mut self) -> Stored<Snapshot<Types>> {
        let snapshot_id = format!("{}-{:?}", self.node.id, self.state.last_log_id);
        let meta = Meta { snapshot_id, ..self.state.clone() };
        self.save(meta.clone()).await;
        Ok(snapshot_of(meta))
    }
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotBuilder = Self;

    async fn applied_state(
        &mut self,
    ) -> Stored<(Option<LogId<u64>>, StoredMembership<u64, EmptyNode>)> {
        Ok((self.state.last_log_id, self.state.last_membership.clone()))
    }

    async fn apply<I>(&mut self, entries: I) -> Stored<Vec<()>>
    where
        I: IntoIterator<Item = Entry<Types>> + Send,
    {
        let apply = |Entry { log_id, payload }| {
            self.state.last_log_id = Some(log_id);
            let value = match payload {
                EntryPayload::Normal(write) => write,
                EntryPayload::Blank => 0,
                EntryPayload::Membership(membership) => {
                    self.state.last_membership = StoredMembership::new(Some(log_id), membership);
                    0
                }
            };
            // The first membership has index 0, and every member starts with it.
            if log_id.index > 0 {
                self.node
                    .report(move |node| node.decide(log_id.index, round(&log_id.leader_id), value));
            }
        };
        Ok(entries.into_iter().map(apply).collect())
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    async fn begin_receiving_snapshot(&mut self) -> Stored<Box<Cursor<Vec<u8>>>> {
        Ok(Box::default())
    }

    async fn install_snapshot(&mut self, meta: &Meta, _: Box<Cursor<Vec<u8>>>) -> Stored<()> {
        self.save(meta.clone()).await;
        self.state = meta.clone();
        let checkpoint = checkpoint(meta);
        self.node.report(move |node| node.restore(checkpoint));
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> Stored<Option<Snapshot<Types>>> {
        Ok(self.node.read(|disk| disk.snapshot.clone()).map(snapshot_of))
    }
}
