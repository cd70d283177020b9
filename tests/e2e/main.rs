//! Drives the built binary with real compilers and the real sandbox. Only the model is scripted.

pub mod support;

mod ablate;
mod campaign;
mod checkouts;
mod exit_codes;
mod findings;
mod fix;
#[cfg(feature = "fleet")]
mod fleet;
mod fuzz;
mod gate;
mod hunt;
mod inputs;
mod known_bugs;
mod layers;
mod mcp;
mod memory;
mod planted;
mod providers;
mod report;
mod review;
mod sandbox;
mod sim;
mod toolchains;
mod traps;
mod validate_api;
