//! Runs Agora's schedules over raft-rs.

mod config;
mod delays;
mod logging;
mod machine;
mod messages;
mod node;
mod proposals;
mod replica;
mod store;

fn main() -> std::io::Result<()> {
    agora_sdk::serve::<node::RaftNode>()
}
