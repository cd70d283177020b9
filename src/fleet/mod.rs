//! A campaign across machines, on Temporal.
//!
//! The coordinator runs the campaign, and owns the ledger and the memory. Each iteration is a job:
//! an activity that a worker runs. The worker calls the coordinator to fetch the job's spec, to
//! reserve budget for each request, and to deliver the result. Those calls also go through Temporal.

mod chunks;
mod coordinator;
mod coordinator_call_workflow;
mod coordinator_client;
mod coordinator_state;
mod dispatcher;
mod iteration_workflow;
mod job_table;
mod messages;
mod temporal;
mod worker;
mod worker_activities;
mod worker_attempt;
mod worker_discovery;
mod worker_state;

pub use coordinator::coordinate;
pub use temporal::Temporal;
pub use worker::work;
