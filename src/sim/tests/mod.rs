//! The checks are tested on traces built by hand, and the search on a toy protocol in this process.

mod bft_rules;
mod bft_schedules;
mod decoding;
mod feedback;
mod leadership;
mod liveness;
mod profiles;
mod raft_rules;
mod schedules;
mod search;
mod shared_checks;
mod toy;
mod traces;
