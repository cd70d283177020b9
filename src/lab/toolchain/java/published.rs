//! A published Maven package, as a dependency or as a copy of its source that can be patched.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::modules::{Module, files_under};
use super::resolve::{classpath_of, download, finish, is_coordinate, split_flags};
use super::tools;
use crate::domain::{Failure, text};
use crate::lab::host::Host;
use crate::lab::process::Job;
use crate::lab::target::Resolved;

/// In a copy of a published package's source, the file that names the package.
pub const COPY_OF: &str = ".agora-package";

pub async fn package(
    host: &Host,
    name: &str,
    version: Option<&str>,
    flags: &[String],
) -> Result<Resolved> {
    let root = host.dir();
    let Release { version, source, jar, classpath } =
        release(host, root, name, version, flags).await?;
    let module = Module { classes: vec![jar], classpath, ..Module::default() };
    let needs = finish(host, root, &source, vec![module]).await?;
    Ok(Resolved { package: name.to_owned(), published: Some((version, source)), needs })
}

/// A sources jar comes with no build, so only the files that differ from it are compiled, and they
/// go before the package's own classes.
pub async fn copy(
    host: &Host,
    root: &Path,
    coordinate: &str,
    flags: &[String],
) -> Result<Resolved> {
    let (name, version) = coordinate.rsplit_once(':').unwrap_or((coordinate, ""));
    let Release { source, jar, mut classpath, .. } =
        release(host, root, name, Some(version), flags).await?;
    // The package's own compilation also saw its optional and provided dependencies.
    let pom = fs::read_to_string(jar.with_extension("pom")).unwrap_or_default();
    match classpath_of(host, root, &pom, "compile").await {
        Ok(jars) => classpath.extend(jars),
        Err(error) => tracing::warn!(
            "a file of {name} that uses an optional dependency will not compile: {}",
            text::one_line(&format!("{error:#}"), 300)
        ),
    }
    let inside = |file: &Path| file.strip_prefix(root).unwrap_or(file).to_owned();
    let differs = |file: &PathBuf| fs::read(file).ok() != fs::read(source.join(inside(file))).ok();
    let changed = files_under(root, "java").into_iter().filter(differs);
    let (tests, sources): (Vec<PathBuf>, Vec<PathBuf>) =
        changed.partition(|file| inside(file).starts_with("src/test"));
    let classes = Vec::from_iter((sources.is_empty() && tests.is_empty()).then_some(jar));
    let module = Module { dir: root.to_owned(), sources, tests, classes, classpath };
    let needs = finish(host, root, root, vec![module]).await?;
    Ok(Resolved { package: name.to_owned(), published: None, needs })
}

struct Release {
    version: String,
    /// Its sources jar, unpacked.
    source: PathBuf,
    jar: PathBuf,
    /// `jar`, and what it needs to run.
    classpath: Vec<PathBuf>,
}

async fn release(
    host: &Host,
    root: &Path,
    name: &str,
    version: Option<&str>,
    flags: &[String],
) -> Result<Release> {
    let mut wanted = vec![format!("{name}:{}", version.unwrap_or("RELEASE"))];
    wanted.push(format!("{}:sources", wanted[0]));
    if !is_coordinate(&wanted[0]) {
        return Err(Failure::usage(format!("{name} is not a Maven package: write GROUP:ARTIFACT")));
    }
    wanted.extend(split_flags(flags).0);
    let needs =
        "a package needs its sources jar too: if it has none, use another release or a checkout";
    let mut classpath = download(host, root, &wanted).await.context(needs)?;
    let sources = classpath.iter().position(|jar| jar.to_string_lossy().ends_with("-sources.jar"));
    let sources = classpath.remove(sources.context("the package has no published source")?);
    let jar = classpath.first().context("Maven resolved no such package")?.clone();
    let version = jar.parent().and_then(Path::file_name).unwrap_or_default().display().to_string();

    let source = root.with_file_name("package");
    fs::create_dir_all(&source)?;
    let unpack = tools::install(host).await?.bin[0].join("jar");
    let job = Job::new([unpack.to_string_lossy(), "xf".into(), sources.to_string_lossy()]);
    host.at(&source).run(job).await?;
    Ok(Release { version, source, jar, classpath })
}
