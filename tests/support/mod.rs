//! What every end-to-end test stands on: a scripted model, a temporary home and the fixtures.

mod cases;
pub mod dialects;
pub mod export;
pub mod fixers;
mod home;
pub mod script;
mod server;
pub mod sim;
pub mod stocked;
#[cfg(feature = "fleet")]
pub mod temporal;

use std::path::{Path, PathBuf};

pub use cases::{Case, only_finding};
pub use home::{Home, Run, cache_dir};
pub use server::{Dialect, INPUT_USD, KEY, MODEL, OUTPUT_USD, Provider, Reply, Request, Server};

/// A file or folder under `tests/fixtures/`.
pub fn fixture(name: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name);
    assert!(path.exists(), "no fixture at {}", path.display());
    path
}
