//! Runs Agora's schedules over a [`Replica`]. It owns the network, the disks, the clocks, the
//! clients and the wire. `docs/adapters.md` walks through an adapter.

mod delivery;
mod manifest;
mod network;
mod node;
mod notes;
#[cfg(feature = "on-tokio")]
mod on_tokio;
mod panics;
pub mod raft;
mod recovery;
mod replica;
mod serve;
mod wire;
mod world;

pub use manifest::{Manifest, Operation};
pub use node::Node;
pub use notes::log;
#[cfg(feature = "on-tokio")]
pub use on_tokio::{serve_async, AsyncNode, AsyncReplica, TICK};
pub use panics::fatal;
pub use replica::{
    ids, stage, Change, Checkpoint, Label, Members, Replica, Request, Setup, State, ELECTION_TICKS,
};
pub use serve::{converse, serve};
