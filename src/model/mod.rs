//! Chat and embeddings from OpenRouter or any OpenAI-compatible server, within one budget.
//!
//! Nothing else in Agora uses the network.

#[cfg(feature = "fleet")]
mod account;
mod client;
mod embed;
mod error;
mod http;
mod ledger;
mod listing;
mod message;
mod request;
mod retry;
mod scrub;
mod stream;
mod tariff;
#[cfg(test)]
pub mod tests;

#[cfg(feature = "fleet")]
pub use account::Account;
pub use client::Model;
pub use error::ModelError;
#[cfg(feature = "fleet")]
pub use ledger::{Amount, Bank, Charge};
pub use ledger::{Hold, Ledger};
pub use message::{Completion, Message, Reply, Request, ToolCall};
