//! C and C++ projects.

use std::path::Path;

use anyhow::Result;
use async_trait::async_trait;

use super::{Install, Ran, RunOptions, Toolchain};
use crate::domain::{Failure, Protocol, TestFile};
use crate::lab::host::{self, Host};
use crate::lab::job::{Env, Job};
use crate::lab::target::Resolved;
use crate::lab::{Target, Workspace};

pub struct Cpp;

#[async_trait]
impl Toolchain for Cpp {
    fn identify(&self, dir: &Path) -> Option<String> {
        let files = ["CMakeLists.txt", "configure.ac", "meson.build"];
        files.iter().any(|file| dir.join(file).is_file()).then(String::new)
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

    async fn warm(&self, _: &Workspace) -> Result<()> {
        Err(Failure::environment("Agora cannot run C++ tests"))
    }

    fn default_test_path(&self, _: &Target, file_name: &str, _: &str) -> String {
        file_name.to_owned()
    }

    fn refuses(&self, _: &Target, _: &TestFile) -> Option<String> {
        None
    }

    async fn run_test(&self, _: &Workspace, _: &TestFile, _: RunOptions) -> Result<Ran> {
        Err(Failure::environment("Agora cannot run C++ tests"))
    }
}
