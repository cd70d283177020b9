//! Runs Agora's schedules over the_library. Fill in each TODO, until `agora adapt --check` passes.
//!
//! This shape suits a library that does nothing between calls. For one on tokio, call
//! `agora_sdk::serve_async` and implement `AsyncReplica`.

use agora_sdk::{Manifest, Node, Replica, Request};

fn main() -> std::io::Result<()> {
    agora_sdk::serve::<Adapter>()
}

/// All that survives a crash. Change it only inside `node.write`.
#[derive(Default)]
struct Disk;

/// One life of one node.
struct Adapter;

impl Replica for Adapter {
    // TODO: the library's message type.
    type Body = ();
    type Disk = Disk;
    /// A panic in this crate is a finding. Any other is the adapter's error.
    const LIBRARY: &'static str = "the_library";

    fn manifest() -> Manifest {
        Manifest {
            // TODO: name each kind of message that a node sends, from 1 to 31.
            messages: vec![(1, "Message")],
            // A node starts in state 0. Schedules aim at the state named `leader`.
            states: vec![(0, "follower"), (1, "candidate"), (2, "leader")],
            // TODO: add what the library supports, such as `Operation::Crash` and `Operation::Read`.
            operations: vec![],
            ..Manifest::default()
        }
    }

    /// Runs at the beginning, and after each crash.
    fn start(_node: &mut Node<Self>) -> Self {
        // TODO: start the library from `node.disk()`, as `node.id` among the ids 1 to `node.setup.nodes`.
        Self
    }

    fn receive(&mut self, node: &mut Node<Self>, _from: u8, _body: Self::Body) {
        // TODO: hand the message to the library.
        self.flush(node);
    }

    /// The only source of time. A hurried node times out after `ELECTION_TICKS`, and any other after
    /// one tick less than twice that.
    fn tick(&mut self, node: &mut Node<Self>, _hurried: bool) {
        // TODO: tick the library.
        self.flush(node);
    }

    fn submit(&mut self, node: &mut Node<Self>, request: Request) {
        if let Request::Write(number) = request {
            // TODO: propose the number as the value.
            node.refuse(number, "the adapter is unfinished");
        }
        self.flush(node);
    }
}

impl Adapter {
    /// Passes on what the library has produced, in the order that the library asks for.
    fn flush(&mut self, _node: &mut Node<Self>) {
        // TODO: `node.write` what must be durable, and `node.enter` the state if it has changed.
        // TODO: `node.send` each message.
        // TODO: `node.decide` each value that the library has decided, and then `node.acknowledge` it.
    }
}
