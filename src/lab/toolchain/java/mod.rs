//! Java projects. Maven or Gradle builds once; after that, each test takes one `javac` and one JVM.

mod modules;
mod published;
mod resolve;
mod run;
mod tools;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use async_trait::async_trait;
use regex::Regex;

use super::test_name::undefined;
use super::{RawRun, RunOptions, Suite, Toolchain, build_info_store};
use crate::domain::paths::{self, folder_of};
use crate::domain::{Language, Origin, Protocol, TestFile};
use crate::lab::host::Host;
use crate::lab::target::{Install, Resolved, Target};
use crate::lab::workspace::Workspace;
use crate::syntax::{self, SymbolKind};
use modules::JavaBuildInfo;
use resolve::GRADLE_FILES;

pub struct Java;

/// `group:artifact`, from the `pom.xml` in `dir`.
fn coordinates(dir: &Path) -> Option<String> {
    let pom = fs::read_to_string(dir.join("pom.xml")).ok()?;
    let pom = roxmltree::Document::parse(&pom).ok()?;
    let text = |path: &[&str]| {
        let mut steps = path.iter();
        let found = steps.try_fold(pom.root_element(), |at, tag| {
            at.children().find(|child| child.tag_name().name() == *tag)
        });
        found?.text().map(str::trim)
    };
    let group = text(&["groupId"]).or_else(|| text(&["parent", "groupId"]))?;
    Some(format!("{group}:{}", text(&["artifactId"])?))
}

/// The folder above `dir` whose `pom.xml` lists it as a module.
fn aggregator(dir: &Path) -> Option<PathBuf> {
    let lists = |folder: &&Path| {
        let pom = fs::read_to_string(folder.join("pom.xml")).unwrap_or_default();
        let mut modules = pom.split("<module>").skip(1).filter_map(|rest| rest.split_once('<'));
        modules.any(|(module, _)| paths::normalise(&folder.join(module.trim())) == dir)
    };
    dir.ancestors().skip(1).find(lists).map(Path::to_owned)
}

/// The method that `test` names, as `method` or `Class#method`; `None` if it names its whole class.
fn method(test: &TestFile) -> Option<&str> {
    let name = test.name.rsplit(['#', '.']).next()?;
    (Path::new(&test.path).file_stem()? != name).then_some(name)
}

#[async_trait]
impl Toolchain for Java {
    fn identify(&self, dir: &Path) -> Option<String> {
        let mut files = GRADLE_FILES.iter().chain(&["pom.xml", "build.xml"]);
        files.any(|file| dir.join(file).is_file()).then(|| coordinates(dir).unwrap_or_default())
    }

    fn enclosing(&self, dir: &Path) -> Option<PathBuf> {
        if dir.join("pom.xml").is_file() {
            return std::iter::successors(aggregator(dir), |module| aggregator(module)).last();
        }
        let settings = |folder: &Path| {
            GRADLE_FILES[..2].iter().find_map(|file| fs::read_to_string(folder.join(file)).ok())
        };
        let (top, text) = dir.ancestors().find_map(|folder| Some((folder, settings(folder)?)))?;
        text.contains(dir.file_name()?.to_str()?).then(|| top.to_owned())
    }

    async fn install(&self, host: &Host) -> Result<Install> {
        tools::install(host).await
    }

    async fn fetch(&self, host: &Host, root: &Path, protocol: &Protocol) -> Result<Resolved> {
        resolve::checkout(host, root, protocol).await
    }

    async fn depend_on(&self, host: &Host, name: &str, version: Option<&str>) -> Result<Resolved> {
        published::package(host, name, version, &host.build_flags).await
    }

    fn checkout_files(&self, package: &Target) -> Vec<(&'static str, Vec<u8>)> {
        let Origin::Package { name, version } = &package.revision().origin else {
            return Vec::new();
        };
        vec![(published::COPY_OF, format!("{name}:{version}\n").into_bytes())]
    }

    async fn warm(&self, workspace: &Workspace) -> Result<()> {
        run::warm(workspace).await
    }

    fn default_test_path(&self, target: &Target, file_name: &str, code: &str) -> String {
        let declared = Regex::new(r"(?m)^(?:(?:public|final) )*class (\w+)").ok();
        let class = declared.and_then(|pattern| Some(pattern.captures(code)?.get(1)?.as_str()));
        let class = class.unwrap_or_else(|| file_name.split('.').next().unwrap_or_default());
        let name = modules::binary_path(Path::new(&format!("{class}.java")), code);
        let info: JavaBuildInfo = build_info_store::load(target).unwrap_or_default();
        let package = folder_of(&name);
        let beside = info.files.iter().find(|(other, file)| {
            folder_of(other) == package && file.starts_with(target.workdir())
        });
        let module = info.module_of(beside.map_or(Path::new(target.workdir()), |(_, file)| file));
        let dir = module.map_or(Path::new(""), |number| &info.modules[number].dir);
        dir.join("src/test/java").join(name).display().to_string()
    }

    fn path_error(&self, path: &str) -> Option<String> {
        (!path.ends_with(".java") || !syntax::is_test_path(path))
            .then(|| format!("{path} is no test file: use src/test/java/PACKAGE/NameTest.java"))
    }

    fn placement_error(&self, target: &Target, test: &TestFile) -> Option<String> {
        let name = modules::binary_path(Path::new(&test.path), &test.code);
        let taken = build_info_store::load::<JavaBuildInfo>(target).ok()?.files.contains_key(&name);
        taken.then(|| format!("the target already has {name}: give the test's class another name"))
    }

    fn name_error(&self, test: &TestFile) -> Option<String> {
        let class = Path::new(&test.path).file_stem().map(|stem| stem.to_string_lossy());
        let symbols = syntax::symbols(Language::Java, &test.code);
        let mut classes = symbols.iter().filter(|symbol| symbol.kind == SymbolKind::Type);
        let is_class = |name: &str| classes.clone().any(|symbol| symbol.name == name);
        let last = test.name.rsplit(['#', '.']).next().unwrap_or_default();
        let whole = class.as_ref().map_or_else(|| is_class(last), |class| class == last);
        if let Some(class) = class.filter(|class| !is_class(class))
            && let Some(own) = classes.next()
        {
            let own = &own.name;
            return Some(format!("the test has no class {class}: name its file {own}.java"));
        }
        undefined(Language::Java, test, ".#", |name| whole || name == last)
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
