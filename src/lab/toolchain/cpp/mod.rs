//! C and C++ projects, tested with GoogleTest. The project's own build runs once; after that, each
//! test takes one compilation and one link.

mod build;
mod plan;
mod run;
mod trap;

use std::path::Path;

use anyhow::Result;
use async_trait::async_trait;

use super::{Install, Ran, RunOptions, Suite, Toolchain, harness, join, undefined};
use crate::domain::{Failure, Language, Protocol, TestFile, paths};
use crate::lab::host::{self, Host};
use crate::lab::job::{Env, Job};
use crate::lab::target::Resolved;
use crate::lab::{Target, Workspace};
use crate::syntax;
use plan::{Plan, Role};

pub struct Cpp;

#[async_trait]
impl Toolchain for Cpp {
    fn identify(&self, dir: &Path) -> Option<String> {
        let files = ["CMakeLists.txt", "configure.ac", "meson.build"];
        // A small library may be no more than its sources, which is enough to fuzz it.
        let entries = ["", "src"].into_iter().flat_map(|folder| dir.join(folder).read_dir());
        let mut entries = entries.flatten().flatten();
        let is_project = files.iter().any(|file| dir.join(file).is_file())
            || entries.any(|entry| plan::is_source(&entry.path()));
        is_project.then(String::new)
    }

    async fn install(&self, host: &Host) -> Result<Install> {
        host::require("c++", "Install a C++ compiler (`apt install g++ make cmake`)")?;
        let said = host.run(Job::new(["c++", "--version"])).await?;
        Ok(Install {
            version: said.lines().next().unwrap_or("c++").to_owned(),
            ..Install::default()
        })
    }

    async fn fetch(&self, _: &Host, _: &Path, protocol: &Protocol) -> Result<Resolved> {
        Ok(Resolved { package: protocol.name.clone(), ..Resolved::default() })
    }

    async fn depend_on(&self, _: &Host, name: &str, _: Option<&str>) -> Result<Resolved> {
        Err(Failure::usage(format!("C++ has no package registry: give a checkout of {name}")))
    }

    fn env(&self, _: &Workspace) -> Env {
        Env::new()
    }

    async fn warm(&self, workspace: &Workspace) -> Result<()> {
        build::warm(workspace).await
    }

    fn is_build_output(&self, path: &str) -> bool {
        [".o", ".gcno"].iter().any(|end| path.ends_with(end))
    }

    fn default_test_path(&self, target: &Target, file_name: &str, _: &str) -> String {
        let stem = paths::slug(file_name.split('.').next().unwrap_or_default());
        let plan: Plan = harness::plan(target).unwrap_or_default();
        let mut tests = plan.units.iter().filter(|unit| unit.role == Role::Tests);
        let beside =
            tests.find_map(|unit| unit.source.parent()?.strip_prefix(target.project_dir()).ok());
        let folder =
            beside.map_or_else(|| join(target.workdir(), "tests"), |dir| dir.display().to_string());
        join(&folder, &format!("{}_test.cc", stem.trim_end_matches("_test")))
    }

    fn misplaced(&self, path: &str) -> Option<String> {
        let is_cpp = plan::is_source(Path::new(path)) && !path.ends_with(".c");
        (!is_cpp || !syntax::is_test_path(path))
            .then(|| format!("{path} is no test file: end its name in _test.cc"))
    }

    /// The name is `Name`, `Suite.Name`, or one case as GoogleTest lists it: `Sizes/Suite.Name/0`.
    fn lacks(&self, test: &TestFile) -> Option<String> {
        let (suite, name) = test.name.split_once('.').unwrap_or(("", &test.name));
        undefined(Language::Cpp, test, "./", |defined| {
            defined.split_once('.').is_some_and(|(its_suite, its_name)| {
                name.split('/').next() == Some(its_name)
                    && (suite.is_empty() || suite.split('/').any(|part| part == its_suite))
            })
        })
    }

    async fn run_test(
        &self,
        workspace: &Workspace,
        test: &TestFile,
        options: RunOptions,
    ) -> Result<Ran> {
        run::test(workspace, test, options).await
    }

    async fn run_suite(&self, workspace: &Workspace, paths: &[String]) -> Result<Suite> {
        run::suite(workspace, paths).await
    }
}
