//! C and C++ projects, tested with GoogleTest. The project's own build runs once; after that, each
//! test takes one compilation and one link.

mod build;
mod null_sanitizer;
mod run;
mod units;

use std::path::Path;

use anyhow::Result;
use async_trait::async_trait;

use super::test_name::undefined;
use super::{RawRun, RunOptions, Suite, Toolchain, build_info_store};
use crate::domain::{Failure, Language, Protocol, TestFile, paths};
use crate::lab::host::{self, Host};
use crate::lab::process::Job;
use crate::lab::target::{Install, Resolved, Target};
use crate::lab::workspace::Workspace;
use crate::syntax;
use units::{CppBuildInfo, SourceKind};

pub struct Cpp;

#[async_trait]
impl Toolchain for Cpp {
    fn identify(&self, dir: &Path) -> Option<String> {
        let files = ["CMakeLists.txt", "configure.ac", "meson.build"];
        // A small library may be no more than its sources, which is enough to fuzz it.
        let entries = ["", "src"].into_iter().flat_map(|folder| dir.join(folder).read_dir());
        let mut entries = entries.flatten().flatten();
        let is_project = files.iter().any(|file| dir.join(file).is_file())
            || entries.any(|entry| units::is_source(&entry.path()));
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

    async fn warm(&self, workspace: &Workspace) -> Result<()> {
        build::warm(workspace).await
    }

    fn is_build_output(&self, path: &str) -> bool {
        [".o", ".gcno"].iter().any(|end| path.ends_with(end))
    }

    fn default_test_path(&self, target: &Target, file_name: &str, _: &str) -> String {
        let stem = paths::slug(file_name.split('.').next().unwrap_or_default());
        let info: CppBuildInfo = build_info_store::load(target).unwrap_or_default();
        let mut tests = info.units.iter().filter(|unit| unit.kind == SourceKind::Tests);
        let beside =
            tests.find_map(|unit| unit.source.parent()?.strip_prefix(target.project_dir()).ok());
        let folder = beside.map_or_else(
            || paths::join(target.workdir(), "tests"),
            |dir| dir.display().to_string(),
        );
        paths::join(&folder, &format!("{}_test.cc", stem.trim_end_matches("_test")))
    }

    fn path_error(&self, path: &str) -> Option<String> {
        let is_cpp = units::is_source(Path::new(path)) && !path.ends_with(".c");
        (!is_cpp || !syntax::is_test_path(path))
            .then(|| format!("{path} is no test file: end its name in _test.cc"))
    }

    /// The name is `Name`, `Suite.Name`, or one case as GoogleTest lists it: `Sizes/Suite.Name/0`.
    fn name_error(&self, test: &TestFile) -> Option<String> {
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
    ) -> Result<RawRun> {
        run::test(workspace, test, options).await
    }

    async fn run_suite(&self, workspace: &Workspace, paths: &[String]) -> Result<Suite> {
        run::suite(workspace, paths).await
    }
}
