//! Drives the built binary with real compilers and the real sandbox. Only the model is scripted.

pub mod support;

mod ablate;
mod campaign;
mod fuzz;
mod gate;
mod hunt;
mod known_bugs;
mod memory;
mod planted;
mod provider;
mod sandbox;
mod toolchains;
mod traps;
