//! Runs Agora's schedules over raft-rs.

mod machine;
mod messages;
mod node;
mod replica;
mod store;

fn main() -> std::io::Result<()> {
    agora_sdk::serve::<node::RaftNode>()
}
