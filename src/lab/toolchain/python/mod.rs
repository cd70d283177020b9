//! A Python project's own tests, through pytest. Each is named by its node id.

mod requirements;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use async_trait::async_trait;

use super::{Suite, Toolchain, suite_report_parser};
use crate::domain::{Protocol, text};
use crate::lab::host::{self, Host};
use crate::lab::process::{Env, Job, env_of};
use crate::lab::target::{Install, Resolved};
use crate::lab::workspace::Workspace;

/// Beside the project in its cache entry, so that no test collects what is installed there.
const PACKAGES: &str = "python-packages";

const DESCRIBE: &str = "import sys; print(sys.version.split()[0], sys.executable, sys.prefix, \
    sys.base_prefix, *(p for p in sys.path if p.endswith('-packages')), sep='\\n')";

pub struct Python;

#[async_trait]
impl Toolchain for Python {
    fn identify(&self, dir: &Path) -> Option<String> {
        let files = ["pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "tox.ini"];
        files.iter().any(|file| dir.join(file).is_file()).then(String::new)
    }

    async fn install(&self, host: &Host) -> Result<Install> {
        host::require("python3", "Install Python 3 with pip (`apt install python3-pip`)")?;
        let said = host.at(&host.cache).run(Job::new(["python3", "-c", DESCRIBE])).await?;
        let mut lines = said.lines();
        let (version, program) = lines.next().zip(lines.next()).context("Python said nothing")?;
        Ok(Install {
            version: format!("Python {version}"),
            readable: lines.map(PathBuf::from).collect(),
            bin: Path::new(program).parent().map(Path::to_owned).into_iter().collect(),
            env: env_of([("PYTHONDONTWRITEBYTECODE", "1"), ("PYTHONHASHSEED", "0")]),
        })
    }

    async fn fetch(&self, host: &Host, root: &Path, _: &Protocol) -> Result<Resolved> {
        let packages = root.with_file_name(PACKAGES);
        std::fs::create_dir_all(&packages)?;
        let wanted = requirements::of(host.dir());
        // Away from the project, whose modules Python would otherwise import outside the sandbox.
        let host = host.at(&host.cache);
        let install = |names: Vec<String>| {
            let pip = ["python3", "-m", "pip", "install", "--quiet", "--only-binary=:all:"];
            host.run(Job::new(pip).args(["--target", &packages.to_string_lossy()]).args(names))
        };
        if !wanted.is_empty()
            && let Err(error) = install(Vec::from_iter(wanted)).await
        {
            let why = text::one_line(&format!("{error:#}"), 600);
            tracing::warn!("going on with the packages that python3 already has: {why}");
        }
        if host.run(Job::new(["python3", "-c", "import pytest"])).await.is_err() {
            install(vec!["pytest".to_owned()]).await.context("pytest is missing: install it")?;
        }
        Ok(Resolved { needs: vec![packages], ..Resolved::default() })
    }

    fn env(&self, workspace: &Workspace) -> Env {
        let target = workspace.target();
        let project = workspace.root().join(target.workdir());
        let mut folders = vec![project.clone()];
        for name in ["src", "lib"] {
            let folder = target.project_dir().join(target.workdir()).join(name);
            let holds_packages = folder.is_dir() && !folder.join("__init__.py").exists();
            folders.extend(holds_packages.then(|| project.join(name)));
        }
        folders.push(target.project_dir().with_file_name(PACKAGES));
        let folders: Vec<String> = folders.iter().map(|dir| dir.display().to_string()).collect();
        env_of([("PYTHONPATH", &folders.join(":"))])
    }

    async fn run_suite(&self, workspace: &Workspace, paths: &[String]) -> Result<Suite> {
        let runner = workspace.out().join("agora_runner.py");
        std::fs::write(&runner, include_str!("runner.py"))?;
        let paths = paths.iter().map(|path| workspace.root().join(path).display().to_string());
        let job = Job::new(["python3", &runner.to_string_lossy()]).args(paths);
        suite_report_parser::run(
            workspace,
            job.args(&workspace.target().protocol().build.build_flags),
        )
        .await
    }
}
