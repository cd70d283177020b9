//! A Java project's modules, as its build tool describes them: their sources and their class paths.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::lab::file_tree;
use crate::lab::toolchain::runner_protocol::quoted;
use crate::lab::workspace::Workspace;
use crate::syntax;

/// Short runs are over before the optimising compiler pays for itself.
pub const QUICK: [&str; 3] = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"];

/// A path is relative to the project, unless it lies outside.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Module {
    pub dir: PathBuf,
    pub sources: Vec<PathBuf>,
    pub tests: Vec<PathBuf>,
    /// Where the build tool left the code under test. None if Agora is to compile it.
    pub classes: Vec<PathBuf>,
    /// All that a test needs, with the module's own compiled code and resources.
    pub classpath: Vec<PathBuf>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct JavaBuildInfo {
    /// A module comes after those that it depends on.
    pub modules: Vec<Module>,
    pub junit: PathBuf,
    pub coverage_agent: PathBuf,
    pub coverage_reader: PathBuf,
    /// Each source file, by the name that class files know it under: `org/example/Node.java`.
    pub files: BTreeMap<String, PathBuf>,
}

impl Module {
    pub fn relative_to(mut self, root: &Path) -> Self {
        let lists = [&mut self.sources, &mut self.tests, &mut self.classes, &mut self.classpath];
        for path in lists.into_iter().flatten().chain([&mut self.dir]) {
            if let Ok(inside) = path.strip_prefix(root) {
                *path = inside.to_owned();
            }
        }
        self
    }
}

/// The files under `dir` whose names end in `.extension`.
pub fn files_under(dir: &Path, extension: &str) -> Vec<PathBuf> {
    let files = file_tree::list(dir, |_| false).unwrap_or_default().into_iter();
    files
        .filter(|f| f.extension().is_some_and(|end| end == extension))
        .map(|f| dir.join(f))
        .collect()
}

/// `org/example/Node.java`, for a file called `Node.java` in the package `org.example`.
pub fn binary_path(file: &Path, code: &str) -> String {
    let clause =
        code.lines().find_map(|line| line.trim().strip_prefix("package ")?.split_once(';'));
    let folder = clause.map(|(package, _)| package.trim().replace('.', "/") + "/");
    folder.unwrap_or_default() + &file.file_name().unwrap_or_default().to_string_lossy()
}

pub fn class_name(file: &Path, code: &str) -> String {
    binary_path(file, code).trim_end_matches(".java").replace('/', ".")
}

/// The start of a `javac` command that writes to `into`.
pub fn javac(into: &Path, classpath: &str) -> String {
    let into = into.to_string_lossy();
    let options = ["-g", "-nowarn", "-implicit:none", "-encoding", "UTF-8", "-sourcepath", ""];
    let (quick, options) = (QUICK.map(|flag| format!("-J{flag}")).join(" "), quoted(options));
    let [folder, classpath] = [quoted([into]), quoted([classpath])];
    format!(
        "rm -rf {folder}\nmkdir -p {folder}\njavac {quick} {options} -d {folder} -cp {classpath}"
    )
}

/// The compilation of the modules in one workspace.
pub struct WorkspaceBuild<'a> {
    pub info: &'a JavaBuildInfo,
    pub workspace: &'a Workspace,
    /// The Java files that differ from the target's.
    pub edited: Vec<PathBuf>,
}

impl JavaBuildInfo {
    /// The number of the module that `path` belongs to.
    pub fn module_of(&self, path: &Path) -> Result<usize> {
        let modules = self.modules.iter().enumerate();
        let inside = |module: &Module| path.starts_with(&module.dir);
        let nearest = modules.max_by_key(|(_, m)| inside(m).then(|| m.dir.components().count()));
        nearest.map(|(number, _)| number).context("the project has no Java module")
    }
}

impl WorkspaceBuild<'_> {
    fn compiled(&self, number: usize, part: &str) -> PathBuf {
        self.workspace.cache().join(format!("classes/{number}-{part}"))
    }

    /// What Agora compiled comes first, since it is newer than what the build tool left.
    pub fn classpath(&self, number: usize) -> String {
        let root = self.workspace.root();
        let ours = (0..=number).rev().map(|each| self.compiled(each, "main"));
        let theirs = self.info.modules[number].classpath.iter().map(|entry| root.join(entry));
        let all = [self.compiled(number, "test")].into_iter().chain(ours).chain(theirs);
        let all = all.chain([self.info.junit.clone(), self.workspace.cache().join("runner")]);
        all.map(|entry| entry.display().to_string()).collect::<Vec<String>>().join(":")
    }

    /// The class files of the code under test.
    pub fn classes(&self) -> Vec<PathBuf> {
        let of = |(number, module): (usize, &Module)| {
            if !module.sources.is_empty() && (module.classes.is_empty() || !self.edited.is_empty())
            {
                return vec![self.compiled(number, "main")];
            }
            module.classes.iter().map(|dir| self.workspace.root().join(dir)).collect()
        };
        self.info.modules.iter().enumerate().flat_map(of).collect()
    }

    /// A module's sources or its tests, with those that an edit added.
    pub fn files(&self, number: usize, tests: bool) -> Vec<PathBuf> {
        let module = &self.info.modules[number];
        let known = |file: &PathBuf| module.sources.contains(file) || module.tests.contains(file);
        let added = self.edited.iter().filter(|file| {
            !known(file)
                && self.info.module_of(file).is_ok_and(|owner| owner == number)
                && syntax::is_test_path(&file.to_string_lossy()) == tests
        });
        let listed = if tests { &module.tests } else { &module.sources };
        listed.iter().chain(added).filter(|f| !f.ends_with("module-info.java")).cloned().collect()
    }

    /// The script that compiles every module, if a file was edited.
    pub fn refresh(&self) -> Result<String> {
        if self.edited.is_empty() { Ok(String::new()) } else { self.compile() }
    }

    /// Constants are inlined and signatures change, so an edit may reach any class.
    pub fn compile(&self) -> Result<String> {
        let mut script = String::new();
        for number in 0..self.info.modules.len() {
            for (part, tests) in [("main", false), ("test", true)] {
                let root = self.workspace.root();
                let files = self.files(number, tests);
                if files.is_empty() {
                    continue;
                }
                let names = files.iter().map(|file| format!("{:?}\n", root.join(file)));
                let list = self.workspace.out().join(format!("sources-{number}-{part}"));
                std::fs::write(&list, names.collect::<String>())?;
                let command = javac(&self.compiled(number, part), &self.classpath(number));
                script += &format!("{command} @{}\n", quoted([list.to_string_lossy()]));
            }
        }
        Ok(script)
    }
}
