//! The library's settings for each of a schedule's options.

use agora_sdk::raft::option;
use agora_sdk::{Setup, ELECTION_TICKS};
use raft::{Config, ReadOnlyOption};

pub const PRIORITIES: u8 = 16;
pub const ASYNC_FETCHES: u8 = 17;
/// Always on: the store takes no snapshot that `MemStorage` would refuse.
pub const STRICT_STORE: u8 = 31;
/// Two entries in a message, or six writes.
const QUOTA_BYTES: u64 = 24;

pub fn configure(id: u8, setup: Setup) -> Config {
    let on = |option| setup.has(option);
    let limit = |option| if on(option) { 0 } else { raft::NO_LIMIT };
    let quota = if on(option::SMALL_QUOTAS) { QUOTA_BYTES } else { raft::NO_LIMIT };
    Config {
        id: id.into(),
        election_tick: ELECTION_TICKS as usize,
        heartbeat_tick: 1,
        pre_vote: on(option::PRE_VOTE),
        check_quorum: on(option::CHECK_QUORUM),
        batch_append: on(option::BATCH_APPENDS),
        skip_bcast_commit: on(option::LAZY_COMMIT),
        max_size_per_msg: limit(option::SMALL_MESSAGES).min(quota),
        max_uncommitted_size: quota,
        max_committed_size_per_ready: limit(option::SMALL_APPLIES),
        max_inflight_msgs: if on(option::NARROW_WINDOW) { 2 } else { 32 },
        read_only_option: match on(option::LEASE_READS) {
            true => ReadOnlyOption::LeaseBased,
            false => ReadOnlyOption::Safe,
        },
        priority: if on(PRIORITIES) { id.into() } else { 0 },
        ..Config::default()
    }
}
