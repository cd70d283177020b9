//! Stores what a toolchain learned from a project's own build, for the tests that follow it.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::lab::target::Target;

const FILE: &str = "plan.json";

/// Keeps `info` in the cache entry `dir`, where no test can write.
pub fn save(dir: &Path, info: &impl Serialize) -> Result<()> {
    Ok(fs::write(dir.join(FILE), serde_json::to_vec(info)?)?)
}

pub fn load<T: DeserializeOwned>(target: &Target) -> Result<T> {
    let bytes = fs::read(target.dir.join(FILE)).context("the target's tests were not built")?;
    Ok(serde_json::from_slice(&bytes)?)
}
