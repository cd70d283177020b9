//! Agora finds logic bugs in consensus implementations, with evidence that anyone can replay.
//!
//! The product is the `agora` command. `docs/architecture.md` maps the modules.

mod adapt;
mod agent;
mod campaign;
mod cli;
mod config;
mod domain;
mod fix;
#[cfg(feature = "fleet")]
mod fleet;
mod fuzz;
mod gate;
mod hunt;
mod lab;
mod mcp;
mod memory;
mod model;
mod report;
mod services;
mod sim;
mod syntax;
mod tools;

#[cfg(test)]
#[path = "../tests/support/server.rs"]
pub mod scripted;

pub use cli::main;
