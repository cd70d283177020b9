//! Finds the Rust compiler and resolves a project's dependencies, outside the sandbox.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;
use toml::{Table, Value};

use crate::domain::digest;
use crate::lab::file_tree;
use crate::lab::host::cargo_files::{manifest, user_home, workspace_of};
use crate::lab::host::{self, Host};
use crate::lab::process::{Job, env_of};
use crate::lab::target::{Install, Resolved, Target};

const HOST_TRIPLE: &str = "AGORA_HOST_TRIPLE";

#[derive(Deserialize)]
struct Metadata {
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    version: String,
    manifest_path: PathBuf,
    /// Absent for a path dependency.
    source: Option<String>,
    dependencies: Vec<Dependency>,
}

#[derive(Deserialize)]
struct Dependency {
    name: String,
    req: String,
    /// Absent for a normal dependency.
    kind: Option<String>,
    optional: bool,
    target: Option<String>,
}

impl Package {
    fn folder(&self) -> PathBuf {
        self.manifest_path.with_file_name("").components().collect()
    }
}

pub async fn install(host: &Host) -> Result<Install> {
    let cache = &host.cache;
    host::require("cargo", "Install Rust from https://rustup.rs")?;
    // Asked in the project's folder, so that its rust-toolchain file chooses the compiler.
    let said = host.run(Job::shell("rustc --print sysroot && rustc -vV")).await?;
    let mut lines = said.lines();
    let (sysroot, version) = lines.next().zip(lines.next()).context("rustc gave no version")?;
    let triple = lines.find_map(|line| line.strip_prefix("host: ")).unwrap_or_default();
    let sysroot = Path::new(sysroot).canonicalize()?;

    let (theirs, ours) = (user_home(), private_home(cache)?);
    let mut readable =
        vec![sysroot.clone(), theirs.join("registry"), theirs.join("git"), ours.clone()];
    // Cargo reads the configuration in each folder above a project, where it can see one.
    let above = cache.ancestors().map(|folder| folder.join(".cargo/config.toml"));
    let harmless =
        |file: &PathBuf| fs::read_to_string(file).is_ok_and(|text| !text.contains("token"));
    readable.extend(above.filter(harmless));
    let env = env_of([
        ("CARGO_HOME", &ours.to_string_lossy()),
        ("CARGO_NET_OFFLINE", "true"),
        ("CARGO_TERM_COLOR", "never"),
        (HOST_TRIPLE, triple),
    ]);
    Ok(Install { version: version.to_owned(), readable, bin: vec![sysroot.join("bin")], env })
}

/// A Cargo home with the user's downloads and registry names, but none of their credentials.
fn private_home(cache: &Path) -> Result<PathBuf> {
    let theirs = user_home();
    let read = |name: &str| fs::read_to_string(theirs.join(name)).ok()?.parse::<Table>().ok();
    let mut config = read("config.toml").or_else(|| read("config")).unwrap_or_default();
    config.retain(|key, _| matches!(key, "source" | "registries"));
    let registries = config.get_mut("registries").and_then(Value::as_table_mut);
    for (_, registry) in registries.into_iter().flatten() {
        registry.as_table_mut().into_iter().for_each(|table| table.retain(|key, _| key == "index"));
    }
    let config = config.to_string();
    let key = digest([&*theirs.to_string_lossy(), &config]);
    let ours = cache.join(format!("cargo-{key:.8}"));
    if !ours.exists() {
        let staged = tempfile::tempdir_in(cache)?;
        fs::write(staged.path().join("config.toml"), config)?;
        for name in ["registry", "git"] {
            std::os::unix::fs::symlink(theirs.join(name), staged.path().join(name))?;
        }
        // Another process may have won the race, with the same content.
        let _ = fs::rename(staged.path(), &ours);
    }
    Ok(ours)
}

/// The variable through which Cargo takes a program that starts each test binary.
pub fn runner_variable(target: &Target) -> String {
    let triple = target.install.env.get(HOST_TRIPLE).map_or("", String::as_str);
    format!("CARGO_TARGET_{}_RUNNER", triple.to_uppercase().replace(['-', '.'], "_"))
}

/// Downloads and unpacks what this machine's builds need.
async fn metadata(host: &Host) -> Result<Metadata> {
    let job = Job::new(["cargo", "metadata", "--format-version=1", "--filter-platform=host-tuple"]);
    let job = job.env("RUSTC_WRAPPER", "").env("RUSTC_WORKSPACE_WRAPPER", "");
    serde_json::from_str(&host.run(job).await?).context("cannot read `cargo metadata`")
}

/// Returns the folders outside `root` that the build reads.
pub async fn fetch(host: &Host, root: &Path) -> Result<Vec<PathBuf>> {
    // Cargo would look for a workspace in the folders above the cache.
    if root.ancestors().skip(1).any(|folder| folder.join("Cargo.toml").exists())
        && manifest(root).is_some_and(|manifest| !manifest.contains_key("workspace"))
    {
        let manifest = fs::read_to_string(root.join("Cargo.toml"))?;
        file_tree::write(root, "Cargo.toml", (manifest + "\n[workspace]\n").as_bytes())?;
    }
    let packages = metadata(host).await?.packages;
    let outside = packages.iter().filter(|package| !package.folder().starts_with(root));
    let with_workspace = |package: &Package| {
        let workspace = package.source.is_none().then(|| workspace_of(&package.folder())).flatten();
        std::iter::once(package.folder()).chain(workspace.map(|dir| dir.join("Cargo.toml")))
    };
    Ok(outside.flat_map(with_workspace).collect())
}

pub async fn depend_on(host: &Host, name: &str, version: Option<&str>) -> Result<Resolved> {
    let dir = host.dir();
    let is_target = |package: &Package| package.name.replace('_', "-") == name.replace('_', "-");
    file_tree::write(dir, "src/lib.rs", b"")?;
    if !dir.join("Cargo.toml").exists() {
        let wanted = version.map_or("*".to_owned(), |v| format!("={}", v.trim_start_matches('v')));
        let mut manifest = format!(
            "[package]\nname = \"scratch\"\nversion = \"0.0.0\"\nedition = \"2021\"\n\n\
             [workspace]\nresolver = \"3\"\n\n[dependencies]\n{name} = \"{wanted}\"\n"
        );
        fs::write(dir.join("Cargo.toml"), &manifest)?;
        // A crate's API speaks in its dependencies' types, so a test must be able to name them.
        let package = metadata(host).await?.packages.into_iter().find(is_target);
        for Dependency { name, req, kind, optional, target } in
            package.into_iter().flat_map(|p| p.dependencies)
        {
            if kind.is_none()
                && !optional
                && target.is_none()
                && !manifest.contains(&format!("\n{name} = "))
            {
                manifest +=
                    &format!("{name} = {{ version = \"{req}\", default-features = false }}\n");
            }
        }
        fs::write(dir.join("Cargo.toml"), manifest)?;
    }
    let packages = metadata(host).await?.packages;
    let package = packages.iter().find(|p| is_target(p)).context("Cargo resolved no such crate")?;
    // Compilers name the source by its path through the private home.
    let source = match package.folder().strip_prefix(user_home()) {
        Ok(inside) => private_home(&host.cache)?.join(inside),
        Err(_) => package.folder(),
    };
    let needs = packages.iter().map(Package::folder).filter(|f| !f.starts_with(dir)).collect();
    Ok(Resolved {
        package: package.name.clone(),
        published: Some((package.version.clone(), source)),
        needs,
    })
}
