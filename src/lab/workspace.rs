//! A disposable view of a target and of its warm cache, and the commands that run in it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};

use crate::domain::mutex::locked;
use crate::domain::{Failure, TRIGGER_VARIABLE, paths, text};
use crate::lab::Lab;
use crate::lab::blocking::blocking;
use crate::lab::file_tree::{self, CopyMode};
use crate::lab::host::flags;
use crate::lab::process::{self, Env, Finished, Job, Limits, Server};
use crate::lab::sandbox::{Overlay, Policy};
use crate::lab::scratch::Scratch;
use crate::lab::target::{PACKAGE_FOLDER, Target};

/// One folder of the workspace.
#[derive(Debug)]
struct Layer {
    /// Where commands see it.
    seen: PathBuf,
    /// Where what they write lands. Under an overlay it holds only the changes.
    written: PathBuf,
}

#[derive(Clone)]
pub struct Workspace {
    lab: Lab,
    target: Target,
    folders: Arc<Folders>,
    /// Variables for every command. They replace those of the catalog and the install.
    env: Env,
}

struct Folders {
    source: Layer,
    cache: Layer,
    scratch: Scratch,
    _uppers: Option<Scratch>,
    /// The files that Agora itself wrote, which are no tampering.
    ours: Mutex<BTreeSet<String>>,
    /// Whether this is the target itself, being built before any generated code exists.
    pristine: bool,
    read_only: bool,
}

impl Workspace {
    /// Attempts never share a writable cache: a build tool would run another attempt's code.
    pub(super) async fn disposable(lab: &Lab, target: &Target) -> Result<Self> {
        let scratch = lab.cache.scratch()?;
        let uppers = lab.sandbox.uppers().map(Scratch::new).transpose()?;
        let layer = async |pristine: PathBuf, name: &str| -> Result<Layer> {
            let Some(uppers) = &uppers else {
                let copy = scratch.path().join(name);
                let layer = Layer { seen: copy.clone(), written: copy.clone() };
                blocking(move || file_tree::copy_all(&pristine, &copy, CopyMode::KeepTimes))
                    .await?;
                return Ok(layer);
            };
            let written = uppers.path().join(name);
            fs::create_dir(&written)?;
            fs::create_dir(written.with_extension("work"))?;
            Ok(Layer { seen: pristine, written })
        };
        let source = layer(target.project_dir(), "src").await?;
        let cache = layer(target.cache_dir(), "cache").await?;
        let ours = Mutex::default();
        Self::new(
            lab,
            target,
            Folders {
                source,
                cache,
                scratch,
                _uppers: uppers,
                ours,
                pristine: false,
                read_only: false,
            },
        )
    }

    /// Uses the target's own folders, which commands may write to unless it is `read_only`.
    pub(super) fn in_place(lab: &Lab, target: &Target, read_only: bool) -> Result<Self> {
        let layer = |dir: PathBuf| -> Result<Layer> {
            fs::create_dir_all(&dir)?;
            Ok(Layer { seen: dir.clone(), written: dir })
        };
        let (source, cache) = (layer(target.project_dir())?, layer(target.cache_dir())?);
        let (scratch, ours) = (lab.cache.scratch()?, Mutex::default());
        Self::new(
            lab,
            target,
            Folders {
                source,
                cache,
                scratch,
                _uppers: None,
                ours,
                pristine: !read_only,
                read_only,
            },
        )
    }

    fn new(lab: &Lab, target: &Target, folders: Folders) -> Result<Self> {
        for name in ["tmp", "out", "home"] {
            fs::create_dir(folders.scratch.path().join(name))?;
        }
        Ok(Self {
            lab: lab.clone(),
            target: target.clone(),
            folders: Arc::new(folders),
            env: Env::new(),
        })
    }

    pub(super) fn with_env(self, env: Env) -> Self {
        Self { env, ..self }
    }

    pub fn target(&self) -> &Target {
        &self.target
    }

    /// The project's folder, as commands see it.
    pub fn root(&self) -> &Path {
        &self.folders.source.seen
    }

    /// The build cache, as commands see it.
    pub fn cache(&self) -> &Path {
        &self.folders.cache.seen
    }

    /// An empty folder that Agora and commands see at the same path.
    pub fn out(&self) -> PathBuf {
        self.folders.scratch.path().join("out")
    }

    /// The file `name` that a command left in `out`, unless it is a link or leads through one.
    pub fn output_file(&self, name: &str) -> Option<PathBuf> {
        let file = self.out().join(name);
        (file.canonicalize().ok()? == file && file.is_file()).then_some(file)
    }

    pub fn test_timeout(&self) -> std::time::Duration {
        self.lab.settings.test_timeout
    }

    pub fn write(&self, path: &str, bytes: impl AsRef<[u8]>) -> Result<()> {
        file_tree::write(&self.folders.source.written, path, bytes.as_ref())?;
        let mut ours = locked(&self.folders.ours);
        ours.extend(paths::relative_path(path));
        Ok(())
    }

    /// A file of the project, as it is now. A link out of the project is an error.
    pub fn read(&self, path: &str) -> Result<Vec<u8>> {
        [self.folders.source.written.clone(), self.target.project_dir()]
            .iter()
            .find_map(|root| root.join(path).canonicalize().ok().filter(|f| f.starts_with(root)))
            .filter(|file| file.metadata().is_ok_and(|m| m.is_file() && m.len() <= 64 << 20))
            .and_then(|file| fs::read(file).ok())
            .with_context(|| format!("cannot read {path} in the workspace"))
    }

    /// Runs `job` in the sandbox, once a core is free.
    pub async fn run(&self, job: Job) -> Result<Finished> {
        let _core = self.lab.cores.acquire().await?;
        let settings = &self.lab.settings;
        let layers = [&self.folders.source, &self.folders.cache];
        let uppers = layers.iter().filter(|l| l.seen != l.written).map(|l| l.written.clone());
        let limits = Limits {
            timeout: Some(job.timeout.unwrap_or(settings.build_timeout)),
            clock: job.clock_file.clone().map(|file| (file, settings.build_timeout)),
            memory_mb: (!self.folders.pristine).then_some(settings.test_memory_mb),
            writes: uppers.chain([self.out(), self.folders.scratch.path().join("tmp")]).collect(),
        };
        tracing::debug!("running {:?} in the sandbox", job.argv);
        process::run(self.command(job), limits, None).await
    }

    /// Runs a build that must succeed. `what` names the thing built.
    pub(super) async fn build(&self, job: Job, what: &str) -> Result<()> {
        let finished = self.run(job).await?;
        if finished.succeeded() {
            return Ok(());
        }
        Err(Failure::environment(format!(
            "{what} did not build ({}):\n{}",
            finished.exit,
            text::clip(self.readable(&finished.output).trim(), 4000)
        )))
    }

    /// Starts a long-lived program in the sandbox. It has no time limit and takes no turn on the
    /// cores. Being async keeps the spawn on a thread that outlives it.
    pub async fn serve(&self, job: Job) -> Result<Server> {
        process::serve(self.command(job), self.lab.settings.test_memory_mb, self.clone())
    }

    /// `output` without this machine's paths, and safe to print.
    pub fn readable(&self, output: &str) -> String {
        let mut output = text::printable(output);
        if self.target.is_package() {
            output = output.replace(&*self.target.source.to_string_lossy(), PACKAGE_FOLDER);
        }
        for root in [self.root(), &self.target.project_dir()] {
            output = output.replace(&format!("{}/", root.display()), "");
            output = output.replace(&*root.to_string_lossy(), ".");
        }
        text::clip(&output.replace(&*self.cache().to_string_lossy(), "cache"), 64 << 10)
    }

    /// The files that differ from the target's, by Agora's hand or by a command's.
    pub(super) fn edited(&self) -> BTreeSet<String> {
        let ours = locked(&self.folders.ours).clone();
        ours.into_iter().chain(self.touched()).collect()
    }

    /// The target's own files that a command has changed.
    pub(super) fn touched(&self) -> Vec<String> {
        let (written, pristine) = (&self.folders.source.written, self.target.project_dir());
        let ours = locked(&self.folders.ours);
        let stamp = |path: &Path| {
            let found = path.symlink_metadata().ok().filter(fs::Metadata::is_file)?;
            Some((found.len(), found.modified().ok()))
        };
        let entries = walkdir::WalkDir::new(written).into_iter().flatten();
        entries
            .filter_map(|entry| {
                let path = entry.path().strip_prefix(written).ok()?.to_str()?;
                let (before, after) = (stamp(&pristine.join(path))?, stamp(entry.path()));
                // A build script may write its generated source again, as it was.
                let is_same = || fs::read(pristine.join(path)).ok() == fs::read(entry.path()).ok();
                let changed = after != Some(before)
                    && !(after.is_some_and(|(bytes, _)| bytes == before.0) && is_same());
                (changed && !path.starts_with(".git/") && !ours.contains(path))
                    .then(|| path.to_owned())
            })
            .collect()
    }

    /// When each file of the project that may have been written last changed. No command can
    /// set this time back.
    pub(super) fn change_times(&self) -> BTreeMap<String, (u64, i64, i64)> {
        let written = &self.folders.source.written;
        let entries = walkdir::WalkDir::new(written).into_iter().flatten();
        entries
            .filter_map(|entry| {
                let found = entry.path().symlink_metadata().ok().filter(|m| !m.is_dir())?;
                let path = entry.path().strip_prefix(written).ok()?.to_str()?.to_owned();
                Some((path, (found.ino(), found.ctime(), found.ctime_nsec())))
            })
            .collect()
    }

    /// The target's own variables, as commands get them.
    pub(super) fn catalog_env(&self) -> Env {
        let mut env = self.target.protocol.build.without_secrets().env;
        if let Some(checkout) = self.target.originals.last() {
            flags::move_paths(&mut env, checkout, self.root());
        }
        env
    }

    fn command(&self, job: Job) -> Command {
        let Folders { source, cache, scratch, .. } = &*self.folders;
        let (install, home) = (&self.target.install, scratch.path().join("home"));
        let mut policy = Policy {
            readable: install.readable.clone(),
            writable: vec![self.out(), home.clone()],
            hidden: self.lab.settings.home.canonicalize().into_iter().collect(),
            tmp: scratch.path().join("tmp"),
            ..Policy::default()
        };
        policy.hidden.extend(self.target.originals.iter().cloned());
        // A flag may name a folder that holds the user's own files, which stay out of sight.
        let is_apart = |dir: &PathBuf| {
            let cache = self.lab.cache.root();
            let mut private = policy.hidden.iter().map(PathBuf::as_path).chain([cache]);
            !private.any(|own| own.starts_with(dir))
                && !self.target.originals.iter().any(|own| dir.starts_with(own))
        };
        let named = flags::folders(self.target.language()).into_iter().filter(is_apart);
        policy.readable.extend(named.collect::<Vec<PathBuf>>());
        policy.readable.extend(self.target.entries.iter().map(|entry| entry.dir().to_owned()));
        let unseen = |path: &&PathBuf| !install.readable.iter().any(|dir| path.starts_with(dir));
        policy.readable.extend(self.target.resolved.needs.iter().filter(unseen).cloned());
        for Layer { seen, written } in [source, cache] {
            if self.folders.read_only {
                continue;
            } else if seen == written {
                policy.writable.push(seen.clone());
            } else {
                let work = written.with_extension("work");
                policy.overlays.push(Overlay { lower: seen.clone(), upper: written.clone(), work });
            }
        }

        // Cargo splits a runner's path at spaces, so it finds its script in `out` by name.
        let out = self.out();
        let folders = install.bin.iter().chain([&out]).map(|dir| dir.display().to_string());
        let path: Vec<String> =
            folders.chain(["/usr/local/bin:/usr/bin:/bin".to_owned()]).collect();
        let mut env = Env::from([
            ("PATH".to_owned(), path.join(":")),
            ("HOME".to_owned(), home.display().to_string()),
            ("LANG".to_owned(), "C.UTF-8".to_owned()),
            (TRIGGER_VARIABLE.to_owned(), "on".to_owned()),
        ]);
        env.extend(self.catalog_env());
        env.extend(install.env.clone());
        env.extend(self.env.clone());
        env.extend(job.env);
        self.lab.sandbox.command(&policy, &job.argv, &self.root().join(job.folder), &env)
    }
}
