//! The runtime for libraries on tokio. Each life of a node gets a paused runtime of its own, which
//! is given one input and then runs until every task waits.

use std::collections::{BTreeMap, VecDeque};
use std::future::Future;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio::sync::{oneshot, Notify};

use crate::{panics, stage, Checkpoint, Label, Manifest, Node, Operation, Replica, Request, Setup};

/// How much of a node's own time one tick takes, so the election timeout is a second.
pub const TICK: Duration = Duration::from_millis(250);
/// Schedules in a CPU-second, for a manifest that does not say.
const USUAL_SPEED: u32 = 200;
const MAX_STARTING_TICKS: u32 = 400;

/// One life of a node whose library has its own tasks and timers. Each call is a task, and may wait.
pub trait AsyncReplica: Sized + Send + Sync + 'static {
    type Body: Clone + Send + 'static;
    /// What survives a crash.
    type Disk: Default + Send + 'static;
    /// The name of the library's crate. A panic in it is a finding.
    const LIBRARY: &'static str;

    fn manifest() -> Manifest;

    /// Prepares a node's empty disk.
    fn format(_disk: &mut Self::Disk, _id: u8, _setup: Setup) {}

    /// Where a node starts from.
    fn checkpoint(_disk: &Self::Disk, setup: Setup) -> Checkpoint {
        Checkpoint { members: setup.members(), ..Checkpoint::default() }
    }

    fn start(node: AsyncNode<Self>) -> impl Future<Output = Self> + Send;

    /// Gives the reply, if the message was a `call`. Its label's `to` is filled in.
    fn receive(
        &self,
        from: u8,
        body: Self::Body,
    ) -> impl Future<Output = Option<(Label, Self::Body)>> + Send;

    fn submit(&self, request: Request) -> impl Future<Output = ()> + Send;

    /// Called whenever the node has come to rest, to `report` its state.
    fn rest(&self) {}

    /// A message's fields, for a trace.
    fn describe(_body: &Self::Body) -> String {
        String::new()
    }
}

/// Runs schedules on standard input and output, until Agora has finished.
pub fn serve_async<A: AsyncReplica>() -> io::Result<()> {
    crate::serve::<OnTokio<A>>()
}

#[derive(Clone)]
pub enum Packet<B> {
    /// With the number of its call, if it is one.
    Message(Option<u64>, B),
    Reply(u64, B),
}

#[derive(Default)]
pub struct Stored<D> {
    disk: D,
    /// Over all lives, so that a late reply answers no call of a later one.
    calls: u64,
}

type Effect<A> = Box<dyn FnOnce(&mut Node<OnTokio<A>>) + Send>;
type DiskChange<A> = Box<dyn FnOnce(&mut <A as AsyncReplica>::Disk) + Send>;

/// What the tasks have asked for, in order.
struct Pending<A: AsyncReplica> {
    effects: Vec<Effect<A>>,
    writes: VecDeque<(DiskChange<A>, oneshot::Sender<()>)>,
    calls: BTreeMap<u64, oneshot::Sender<A::Body>>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The way for any task to the network, the disk and the clients.
pub struct AsyncNode<A: AsyncReplica> {
    pub id: u8,
    pub setup: Setup,
    stored: Arc<Mutex<Stored<A::Disk>>>,
    pending: Arc<Mutex<Pending<A>>>,
}

impl<A: AsyncReplica> Clone for AsyncNode<A> {
    fn clone(&self) -> Self {
        Self { stored: self.stored.clone(), pending: self.pending.clone(), ..*self }
    }
}

impl<A: AsyncReplica> AsyncNode<A> {
    /// For `decide`, `enter`, `acknowledge` and the `Node`'s other reports. They keep their order.
    pub fn report(&self, report: impl FnOnce(&mut Node<OnTokio<A>>) + Send + 'static) {
        locked(&self.pending).effects.push(Box::new(report));
    }

    pub fn send(&self, label: Label, body: A::Body) {
        self.report(move |node| node.send(label, Packet::Message(None, body)));
    }

    /// Waits for the reply, which may never come. Put a timeout around it, if the library has none.
    pub async fn call(&self, label: Label, body: A::Body) -> A::Body {
        let (sender, reply) = oneshot::channel();
        let number = {
            let mut stored = locked(&self.stored);
            stored.calls += 1;
            stored.calls
        };
        locked(&self.pending).calls.insert(number, sender);
        self.report(move |node| node.send(label, Packet::Message(Some(number), body)));
        reply.await.expect("a call is kept until its reply")
    }

    pub fn read<T>(&self, read: impl FnOnce(&A::Disk) -> T) -> T {
        read(&locked(&self.stored).disk)
    }

    /// Makes one change to the disk, whole and durable. The disk may be slow, and the node can crash here.
    pub async fn write(&self, change: impl FnOnce(&mut A::Disk) + Send + 'static) {
        let (done, written) = oneshot::channel();
        locked(&self.pending).writes.push_back((Box::new(change), done));
        written.await.expect("a write is kept until it is done");
    }
}

/// An `AsyncReplica` as a state machine.
pub struct OnTokio<A: AsyncReplica> {
    /// Dropping it ends the tasks, and so comes first.
    runtime: Runtime,
    idle: Arc<Notify>,
    node: AsyncNode<A>,
    replica: Option<Arc<A>>,
}

impl<A: AsyncReplica> OnTokio<A> {
    /// Runs the tasks for `time` of their own clock, and then until all of them wait.
    fn run(&mut self, node: &mut Node<Self>, time: Duration) {
        panics::pass_on_from_tasks(|| {
            self.runtime.block_on(async {
                if !time.is_zero() {
                    tokio::time::sleep(time).await;
                }
                self.idle.notified().await;
                self.replica.iter().for_each(|replica| replica.rest());
            });
            let effects = std::mem::take(&mut locked(&self.node.pending).effects);
            effects.into_iter().for_each(|effect| effect(node));
        });
    }

    fn replica(&self) -> Arc<A> {
        self.replica.clone().expect("a node takes input only once it has started")
    }
}

impl<A: AsyncReplica> Replica for OnTokio<A> {
    type Body = Packet<A::Body>;
    type Disk = Arc<Mutex<Stored<A::Disk>>>;
    const LIBRARY: &'static str = A::LIBRARY;
    const HAS_OWN_TIMERS: bool = true;

    fn manifest() -> Manifest {
        let mut manifest = A::manifest();
        manifest.operations.push(Operation::Elapse);
        if manifest.operations.contains(&Operation::CrashInWrite) {
            manifest.stages = stage::DISK;
        }
        if manifest.speed == 0 {
            manifest.speed = USUAL_SPEED;
        }
        manifest
    }

    fn format(stored: &mut Self::Disk, id: u8, setup: Setup) {
        A::format(&mut locked(stored).disk, id, setup);
    }

    fn checkpoint(stored: &Self::Disk, setup: Setup) -> Checkpoint {
        A::checkpoint(&locked(stored).disk, setup)
    }

    fn start(node: &mut Node<Self>) -> Self {
        let (idle, mut builder) = (Arc::new(Notify::new()), Builder::new_current_thread());
        let parked = idle.clone();
        builder.enable_time().start_paused(true).on_thread_park(move || parked.notify_waiters());
        // It decides which ready branch a `select!` takes.
        #[cfg(tokio_unstable)]
        builder.rng_seed(tokio::runtime::RngSeed::from_bytes(
            &[&node.setup.seed.to_le_bytes()[..], &[node.id]].concat(),
        ));
        let runtime = builder.build().expect("a runtime with no I/O");
        let pending =
            Pending { effects: Vec::new(), writes: VecDeque::new(), calls: BTreeMap::new() };
        let (stored, pending) = (node.disk().clone(), Arc::new(Mutex::new(pending)));
        let handle = AsyncNode { id: node.id, setup: node.setup, stored, pending };
        let (sender, mut started) = oneshot::channel();
        let own = handle.clone();
        runtime.spawn(async move { _ = sender.send(A::start(own).await) });

        let mut this = Self { runtime, idle, node: handle, replica: None };
        for ticks in 0..MAX_STARTING_TICKS {
            this.run(node, if ticks == 0 { Duration::ZERO } else { TICK });
            while this.work(node, stage::DISK) {}
            if let Ok(replica) = started.try_recv() {
                this.replica = Some(Arc::new(replica));
                this.run(node, Duration::ZERO);
                return this;
            }
        }
        panic!("the adapter's `start` never returns")
    }

    fn receive(&mut self, node: &mut Node<Self>, from: u8, packet: Self::Body) {
        match packet {
            Packet::Reply(number, body) => {
                let caller = locked(&self.node.pending).calls.remove(&number);
                // The caller may have given up.
                _ = caller.map(|caller| caller.send(body));
            }
            Packet::Message(call, body) => {
                let (replica, handle) = (self.replica(), self.node.clone());
                self.runtime.spawn(async move {
                    if let Some(((label, reply), number)) =
                        replica.receive(from, body).await.zip(call)
                    {
                        let label = Label { to: from, ..label };
                        handle.report(move |node| node.send(label, Packet::Reply(number, reply)));
                    }
                });
            }
        }
        self.run(node, Duration::ZERO);
    }

    fn tick(&mut self, node: &mut Node<Self>, _hurried: bool) {
        self.run(node, TICK);
    }

    fn submit(&mut self, node: &mut Node<Self>, request: Request) {
        let replica = self.replica();
        self.runtime.spawn(async move { replica.submit(request).await });
        self.run(node, Duration::ZERO);
    }

    fn work(&mut self, node: &mut Node<Self>, stages: u8) -> bool {
        let oldest = || locked(&self.node.pending).writes.pop_front();
        let Some((change, done)) = (stages & stage::DISK != 0).then(oldest).flatten() else {
            return false;
        };
        node.write(|stored| change(&mut locked(stored).disk));
        if !node.life.crashed {
            _ = done.send(());
            self.run(node, Duration::ZERO);
        }
        true
    }

    fn describe(packet: &Self::Body) -> String {
        let (Packet::Message(_, body) | Packet::Reply(_, body)) = packet;
        A::describe(body)
    }
}

impl<A: AsyncReplica> Drop for OnTokio<A> {
    /// A report that never ran may hold the node, which holds the report.
    fn drop(&mut self) {
        drop(std::mem::take(&mut locked(&self.node.pending).effects));
    }
}
