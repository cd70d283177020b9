//! Drives the built binary with real compilers and the real sandbox. Only the model is scripted.

pub mod support;

mod known_bugs;
mod memory;
mod planted;
mod provider;
mod traps;
