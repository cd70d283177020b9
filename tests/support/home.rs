//! A temporary home, and the built binary running in it.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use super::{KEY, Server, fixture};

/// A developer's own settings and keys must not reach a test.
const SETTING_PREFIXES: [&str; 12] = [
    "OPENROUTER_",
    "ANTHROPIC_",
    "GEMINI_",
    "OPENAI_",
    "LLM_",
    "MAX_",
    "AGORA_",
    "SIM_",
    "TEST_",
    "BUILD_TIMEOUT",
    "ENABLE_PROMPT_CACHING",
    "RUST_LOG",
];
const SETTING_SUFFIXES: [&str; 4] = ["_MODEL", "_TEMPERATURE", "_MAX_TOKENS", "_TIMEOUT"];

pub struct Home {
    folder: TempDir,
    settings: BTreeMap<String, OsString>,
}

impl Default for Home {
    fn default() -> Self {
        Self::new()
    }
}

impl Home {
    /// An empty home with no model.
    pub fn new() -> Self {
        let folder = tempfile::Builder::new().prefix("agora-home-").tempdir().unwrap();
        Self { folder, settings: BTreeMap::new() }.env("AGORA_CACHE_DIR", cache_dir())
    }

    /// An empty home whose model is `server`.
    pub fn with_model(server: &Server) -> Self {
        Self::new().env("OPENROUTER_BASE_URL", server.url()).env("OPENROUTER_API_KEY", KEY)
    }

    /// Sets a variable for every later run.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.settings.insert(name.to_owned(), value.as_ref().to_owned());
        self
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Writes a file under the home, with its folders.
    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path().join(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// Copies a folder of `tests/fixtures/` to a folder of the home.
    pub fn copy_fixture(&self, name: &str, to: &str) {
        self.copy_folder(&fixture(name), to);
    }

    /// The copies can be written, whatever the originals' modes.
    pub fn copy_folder(&self, from: &Path, to: &str) {
        let entries = walkdir::WalkDir::new(from).into_iter().flatten();
        for entry in entries.filter(|entry| entry.file_type().is_file()) {
            let inside = Path::new(to).join(entry.path().strip_prefix(from).unwrap());
            self.write(inside.to_str().unwrap(), fs::read(entry.path()).unwrap());
        }
    }

    pub fn read(&self, relative: impl AsRef<Path>) -> String {
        let path = self.path().join(relative);
        fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    }

    /// Every file under a folder of the home, sorted; none if the folder is missing.
    pub fn files(&self, relative: &str) -> Vec<PathBuf> {
        let entries = walkdir::WalkDir::new(self.path().join(relative)).sort_by_file_name();
        let files = entries.into_iter().flatten().filter(|entry| entry.file_type().is_file());
        files.map(walkdir::DirEntry::into_path).collect()
    }

    /// The binary, ready to spawn in the home with its output piped.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_agora"));
        for (name, _) in std::env::vars_os() {
            if is_setting(&name.to_string_lossy()) {
                command.env_remove(name);
            }
        }
        command.args(arguments).envs(&self.settings).current_dir(self.path());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Run {
        self.command(arguments).output().expect("the binary starts").into()
    }
}

fn is_setting(name: &str) -> bool {
    SETTING_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        || SETTING_SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
            && !name.starts_with("CARGO_")
}

/// Build caches outlive a test and a run of the suite: a cold build takes minutes.
pub fn cache_dir() -> PathBuf {
    std::env::temp_dir().join(format!("agora-test-cache-{}", nix::unistd::getuid()))
}

/// A finished run of the binary.
#[derive(Debug)]
pub struct Run {
    /// -1 if a signal ended it.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Run {
    fn from(output: Output) -> Self {
        Self {
            code: output.status.code().unwrap_or(-1),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }
}

impl Run {
    /// Asserts the exit code, and shows all output if it differs.
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "\nstdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    /// Asserts that stdout or stderr has `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        let Self { stdout, stderr, .. } = &self;
        let found = stdout.contains(text) || stderr.contains(text);
        assert!(found, "no {text:?} in\nstdout:\n{stdout}\nstderr:\n{stderr}");
        self
    }

    /// All of stdout, as one JSON value.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }
}
