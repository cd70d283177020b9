//! What the user configures: settings from the environment and `.env`, and the catalog.

mod catalog;
mod dotenv;
mod entry;
mod fuzz;
mod known_issues;
mod misplaced;
mod model;
mod scrubber;
mod settings;
#[cfg(test)]
mod tests;
mod text_file;
mod variables;
pub mod yaml;

use std::path::{Path, PathBuf};

pub use catalog::{ADAPTERS_FOLDER, Catalog, ENTRY_FILE};
pub use fuzz::FuzzSettings;
pub use known_issues::known_issue;
pub use misplaced::misplaced_files;
pub use model::{HOW_TO_SET_A_MODEL, KEY_VARIABLES, ModelSettings, Provider, RoleSettings, Secret};
pub use scrubber::Scrubber;
pub use settings::{SandboxChoice, Settings};
pub use text_file::{decode_text, decode_text_lossy, encoding_of, read_text};

/// The files that users write, relative to the home.
const CATALOG_FILE: &str = "config/protocols.yaml";
pub const DISMISSALS_FILE: &str = "agora-dismissed.yaml";
pub const MARKS_FILE: &str = "agora-marks.yaml";

/// The most that a catalog or a `.env` may hold.
const MAX_FILE_BYTES: u64 = 1024 * 1024;

/// A path as people write one in a file: relative to the home, or to their own folder after `~`.
fn resolve_path(home: &Path, written: &str) -> PathBuf {
    let path = match (Path::new(written).strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(user_home)) => user_home.join(rest),
        _ => home.join(written.replace('\\', "/")),
    };
    path.components().collect()
}
