//! Chat and embeddings from a provider or any OpenAI-compatible server, within one budget.

#[cfg(feature = "fleet")]
mod account;
mod builtin;
mod client;
mod connection;
mod embed;
mod error;
mod http;
mod ledger;
mod listing;
mod message;
mod pricing;
mod profile;
mod reply_builder;
mod retry;
mod stream;
#[cfg(test)]
pub mod tests;
mod wire;
mod workaround;

#[cfg(feature = "fleet")]
pub use account::RemoteAccount;
pub use client::Model;
pub use error::ModelError;
#[cfg(feature = "fleet")]
pub use ledger::{Amount, Charge, RemoteLedger};
pub use ledger::{Hold, Ledger};
pub use listing::Availability;
pub use message::{Completion, Message, Reply, Request, ToolCall, random_id};
