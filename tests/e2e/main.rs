//! Drives the built binary with real compilers and the real sandbox. Only the model is scripted.

pub mod support;

mod memory;
mod provider;
