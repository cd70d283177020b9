//! `agora init`: a commented `.env` and catalog, which change nothing until they are edited.

use std::fs::{self, OpenOptions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::Result;
use serde_json::json;

use super::{Exit, Globals, output};
use crate::config::Catalog;
use crate::domain::Failure;

const SETTINGS: &str = include_str!("../../.env.example");
const CATALOG: &str = include_str!("../../config/init/protocols.yaml");

pub fn run(globals: &Globals) -> Result<Exit> {
    let home = &globals.home;
    let built_in = Catalog::built_in(home)?;
    let names = built_in.protocols().iter().map(|protocol| format!("  {}: {{}}\n", protocol.name));
    let catalog = CATALOG.to_owned() + &names.collect::<String>();
    let catalog_path = globals.config.clone().unwrap_or_else(|| home.join("config/protocols.yaml"));

    let (mut written, mut kept) = (Vec::new(), Vec::new());
    // The settings will hold a key.
    for (path, text, mode) in
        [(home.join(".env"), SETTINGS, 0o600), (catalog_path, &catalog, 0o666)]
    {
        let is_new = create(&path, text, mode).map_err(|error| {
            Failure::usage(format!(
                "cannot write {} ({error}); choose another --home",
                path.display()
            ))
        })?;
        let shown = path.strip_prefix(".").unwrap_or(&path).display().to_string();
        if is_new { written.push(shown) } else { kept.push(shown) }
    }
    output::show(globals.json, &json!({"written": written, "kept": kept}), || {
        let written = written.iter().map(|path| format!("Wrote {path}.\n"));
        let kept = kept.iter().map(|path| format!("Kept {path}, which is already there.\n"));
        written.chain(kept).collect::<String>()
            + "To hunt with a model, put its key in .env, and keep that file out of version control."
    })?;
    Ok(Exit::Done)
}

/// False if anything has that name already, a broken link included.
fn create(path: &Path, text: &str, mode: u32) -> std::io::Result<bool> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mut file = match OpenOptions::new().write(true).create_new(true).mode(mode).open(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(false),
        opened => opened?,
    };
    // Half a file would be kept by the next run.
    file.write_all(text.as_bytes()).inspect_err(|_| drop(fs::remove_file(path))).map(|()| true)
}
