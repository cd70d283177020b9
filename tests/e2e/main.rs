//! Drives the built binary with real compilers and the real sandbox. Only the model is scripted.
//!
//! A test's module says which command runs it first:
//!
//! | Command | Runs |
//! |---|---|
//! | `.ci/quick` | `quick/` and `layers.rs` |
//! | `.ci/test` | Also the other files, except for the `mod slow` at the end of a file |
//! | `.ci/run` | Also each `mod slow`, and the tests that need the `fleet` feature |

#[path = "../support/mod.rs"]
pub mod support;

mod ablate;
mod action;
mod adapt;
mod adapter_check;
mod adapters;
mod byzantine;
mod cache;
mod checkouts;
mod ci_reports;
mod exit_codes;
mod findings;
mod fix;
#[cfg(feature = "fleet")]
mod fleet;
mod fuzz;
mod gate;
mod harness;
mod hashicorp;
mod layers;
mod mcp;
mod notebook;
mod planted;
mod profiles;
mod quick;
mod released_home;
mod replay;
mod review;
mod sandbox;
mod sdk;
mod sim;
mod sim_exports;
mod targets;
mod toolchains;
mod traps;
