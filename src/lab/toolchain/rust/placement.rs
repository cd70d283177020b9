//! Where a new test file stands in a Cargo package, and what makes Cargo compile it.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;
use toml::{Table, Value};

use crate::domain::TestFile;
use crate::domain::paths::join;
use crate::lab::file_tree::nearest_with;
use crate::lab::host::cargo_files;
use crate::lab::target::Target;

pub struct Placement {
    /// The package's folder in the workspace.
    pub package: String,
    /// The arguments that make `cargo test` build the test's binary alone.
    pub selector: Vec<String>,
    /// The file that must mention the test, and the text to append to it.
    pub registration: Option<(String, String)>,
}

/// A package's folder, in which every other path here lies.
struct Package {
    dir: PathBuf,
    manifest: Table,
}

impl Placement {
    /// The error says where a test may go.
    pub fn of(target: &Target, test: &TestFile) -> Result<Self, String> {
        Self::find(target, test).ok_or_else(|| {
            let example = join(target.workdir(), "tests/NAME.rs");
            let inside = if target.is_package() {
                ""
            } else {
                ", or a module's name in src/ or in the folder of one of its test binaries"
            };
            format!("{} is no test file: use {example} in a package{inside}", test.path)
        })
    }

    fn find(target: &Target, test: &TestFile) -> Option<Self> {
        let project = target.project_dir();
        let dir = nearest_with(&project, &project.join(&test.path), "Cargo.toml")?;
        let folder_name = dir.strip_prefix(&project).ok()?.to_str()?.to_owned();
        let package = Package { manifest: cargo_files::manifest(&dir)?, dir };
        let autotests = package.manifest.get("package")?.get("autotests");
        let autotests = autotests.and_then(Value::as_bool).unwrap_or(true);
        let file = Path::new(&test.path).strip_prefix(&folder_name).ok()?;
        let (folder, stem) = (file.parent()?, file.file_stem()?.to_str()?);

        let own_binary = match stem {
            // Where one binary holds all the tests of the folder, they share its helpers.
            _ if folder == Path::new("tests") => {
                let shares = !autotests && test.code.contains("crate::");
                Some(stem).filter(|_| !shares || package.binary_of(folder).is_none())
            }
            "main" if folder.parent()? == Path::new("tests") => folder.file_name()?.to_str(),
            _ => None,
        };
        let (selector, mention) = match own_binary {
            Some(name) => {
                let entry = format!("\n[[test]]\nname = \"{name}\"\n");
                let is_listed = package.binaries().iter().any(|(_, root)| root == file);
                let mention = (!autotests && !is_listed).then(|| ("Cargo.toml".into(), entry));
                (vec!["--test".to_owned(), name.to_owned()], mention)
            }
            None if target.is_package() || !is_module_name(stem) => return None,
            None if folder.starts_with("src") => {
                let roots = [("src/lib.rs", "--lib"), ("src/main.rs", "--bins")];
                let (root, flag) = roots.into_iter().find(|(root, _)| package.has(root))?;
                (vec![flag.to_owned()], package.module_line(Path::new(root), file))
            }
            None => {
                let (name, root) = package.binary_of(folder)?;
                (vec!["--test".to_owned(), name], package.module_line(&root, file))
            }
        };
        let registration = mention.map(|(file, text): (PathBuf, String)| {
            (join(&folder_name, &file.to_string_lossy()), text)
        });
        Some(Self { package: folder_name, selector, registration })
    }
}

fn is_module_name(stem: &str) -> bool {
    !stem.contains('-')
        && !stem.starts_with(|c: char| c.is_ascii_digit())
        && !matches!(stem, "mod" | "lib" | "main")
}

impl Package {
    fn has(&self, file: impl AsRef<Path>) -> bool {
        self.dir.join(file).is_file()
    }

    /// Whether `file` declares the module `name`, or a module by a path that starts with it.
    fn declares(&self, file: &Path, name: &str) -> bool {
        let name = regex::escape(name);
        let pattern =
            format!(r#"(?m)^[^/\n]*(\bmod\s+{name}\s*[;{{]|\bpath\s*=\s*"(\./)?{name}/)"#);
        let source = fs::read_to_string(self.dir.join(file)).unwrap_or_default();
        Regex::new(&pattern).is_ok_and(|pattern| pattern.is_match(&source))
    }

    /// Each test binary's name and root file: those that the manifest lists, then those in `tests/`.
    fn binaries(&self) -> Vec<(String, PathBuf)> {
        let usual = |name: &str| {
            let roots = [format!("tests/{name}.rs"), format!("tests/{name}/main.rs")];
            roots.into_iter().find(|root| self.has(root))
        };
        let listed = self.manifest.get("test").and_then(Value::as_array).into_iter().flatten();
        let listed = listed.filter_map(|entry| {
            let name = entry.get("name")?.as_str()?;
            let path = entry.get("path").and_then(Value::as_str).map(str::to_owned);
            let root = path.or_else(|| usual(name))?;
            Some((name.to_owned(), PathBuf::from(root.trim_start_matches("./"))))
        });
        let automatic = self.manifest.get("package").and_then(|about| about.get("autotests"));
        let entries = fs::read_dir(self.dir.join("tests")).into_iter().flatten().flatten();
        let mut found: Vec<(String, PathBuf)> = entries
            .filter(|_| automatic.and_then(Value::as_bool) != Some(false))
            .filter_map(|entry| {
                let name = entry.path().file_stem()?.to_str()?.to_owned();
                usual(&name).map(|root| (name, root.into()))
            })
            .collect();
        found.sort();
        listed.chain(found).collect()
    }

    /// The test binary whose modules lie in `folder`.
    fn binary_of(&self, folder: &Path) -> Option<(String, PathBuf)> {
        let binaries = self.binaries();
        let with_root_in = |top: &Path| {
            let next = folder.strip_prefix(top).ok()?.iter().next().and_then(|name| name.to_str());
            let leads_there = |root: &Path| {
                top != Path::new("tests") || next.is_none_or(|name| self.declares(root, name))
            };
            binaries.iter().find(|(_, root)| root.parent() == Some(top) && leads_there(root))
        };
        folder.ancestors().find_map(with_root_in).cloned()
    }

    /// The file that needs a `mod` line for `file`, in the binary at `root`, and that line.
    fn module_line(&self, root: &Path, file: &Path) -> Option<(PathBuf, String)> {
        let (folder, stem) = (file.parent()?, file.file_stem()?.to_str()?);
        let top = root.parent()?;
        let parents = [folder.join("mod.rs"), folder.with_extension("rs")];
        let parent = parents.into_iter().find(|it| folder != top && it != root && self.has(it));
        // A folder that is no module, such as `src/tests/`, is reached by its path.
        let attribute = match &parent {
            None if folder != top => format!("#[path = {:?}]\n", file.strip_prefix(top).ok()?),
            _ => String::new(),
        };
        let parent = parent.unwrap_or_else(|| root.to_owned());
        Some((parent, format!("\n#[cfg(test)]\n{attribute}mod {stem};\n")))
    }
}

/// The package's `tests/`. If it has none, but a member of its workspace depends on it and has one,
/// its tests live there.
pub fn test_folder(target: &Target) -> String {
    let (project, own) = (target.project_dir(), join(target.workdir(), "tests"));
    let root = cargo_files::manifest(&project).unwrap_or_default();
    let members = root.get("workspace").and_then(|it| it.get("members")?.as_array());
    let tests_it = |member: &&str| {
        let manifest = cargo_files::manifest(&project.join(member)).unwrap_or_default();
        let depends = |kind: &str| {
            manifest.get(kind).is_some_and(|it| it.get(target.package_name()).is_some())
        };
        project.join(member).join("tests").is_dir()
            && (depends("dependencies") || depends("dev-dependencies"))
    };
    let member = members.into_iter().flatten().filter_map(Value::as_str).find(tests_it);
    member.filter(|_| !project.join(&own).is_dir()).map_or(own, |member| join(member, "tests"))
}

/// What follows `cargo test` in the project's root, to run `test` alone.
pub fn test_arguments(target: &Target, test: &TestFile) -> Option<Vec<String>> {
    let Placement { package, selector, .. } = Placement::of(target, test).ok()?;
    let manifest = (!package.is_empty()).then(|| format!("--manifest-path={package}/Cargo.toml"));
    let flags = target.protocol().build.build_flags.iter().filter(|_| !target.is_package());
    let name = (!selector.contains(&test.name)).then(|| test.name.clone());
    Some(manifest.into_iter().chain(flags.cloned()).chain(selector).chain(name).collect())
}
