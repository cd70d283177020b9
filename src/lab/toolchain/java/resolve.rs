//! Learns a Java project's modules and class paths: from Maven, from Gradle, or from its files.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result};
use regex::Regex;

use super::modules::{self, JavaBuildInfo, Module, files_under};
use super::{published, tools};
use crate::config::decode_text_lossy;
use crate::domain::{Failure, Protocol, digest, text};
use crate::lab::cache::JAVA_CLASSPATHS;
use crate::lab::file_tree::{self, nearest_with};
use crate::lab::host::Host;
use crate::lab::process;
use crate::lab::target::Resolved;
use crate::lab::toolchain::build_info_store;
use crate::syntax;

const LIST_CLASSPATH: [&str; 2] = [
    "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:build-classpath",
    "-Dmdep.outputFile=target/agora.classpath",
];
/// Checks of style and licences say nothing about whether the code builds.
const SKIPPED: [&str; 6] = ["checkstyle", "rat", "enforcer", "spotless.check", "license", "jacoco"];
const JUNIT_PLATFORM: &str = "1.11.4";
const JACOCO: &str = "0.8.14";
pub const GRADLE_FILES: [&str; 4] =
    ["settings.gradle", "settings.gradle.kts", "build.gradle", "build.gradle.kts"];

/// `group:artifact:version`, with an optional classifier.
pub fn is_coordinate(word: &str) -> bool {
    static FORM: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^\w[\w.-]*(:[\w.+-]+){2,3}$").expect("a valid pattern"));
    FORM.is_match(word)
}

/// A catalog's `build_flags` are further dependencies, or arguments of the build tool.
pub fn split_flags(flags: &[String]) -> (Vec<String>, Vec<String>) {
    flags.iter().cloned().partition(|flag| is_coordinate(flag))
}

pub async fn checkout(host: &Host, root: &Path, protocol: &Protocol) -> Result<Resolved> {
    if let Ok(coordinate) = fs::read_to_string(root.join(published::COPY_OF)) {
        return published::copy(host, root, coordinate.trim(), &protocol.build.build_flags).await;
    }
    let (extra, flags) = split_flags(&protocol.build.build_flags);
    let has_gradle = GRADLE_FILES.iter().find_map(|file| nearest_with(root, host.dir(), file));
    let mut modules = if let Some(module) = nearest_with(root, host.dir(), "pom.xml") {
        maven(&host.at(&module), root, flags).await?
    } else if let Some(program) = has_gradle.and(process::which("gradle")) {
        match gradle(host, root, &program, flags).await {
            Ok(modules) => modules,
            Err(error) => {
                let cause = text::clip(&format!("{error:#}"), 1500);
                tracing::warn!("{cause}\nTrying with the dependencies that the build file lists");
                vec![declared(host, root).await?]
            }
        }
    } else {
        vec![declared(host, root).await?]
    };
    let extra = download(host, root, &extra).await?;
    modules.retain(|module| !(module.sources.is_empty() && module.tests.is_empty()));
    if modules.is_empty() {
        return Err(Failure::usage(
            "the build compiles no Java. Check the catalog entry's `workdir`",
        ));
    }
    modules.iter_mut().for_each(|module| module.classpath.extend(extra.clone()));
    let needs = finish(host, root, root, modules).await?;
    let package = super::coordinates(host.dir()).unwrap_or_else(|| protocol.name.clone());
    Ok(Resolved { package, published: None, needs })
}

async fn maven(host: &Host, root: &Path, mut goals: Vec<String>) -> Result<Vec<Module>> {
    let mut top = host.dir().to_owned();
    while let Some(parent) = super::aggregator(&top).filter(|parent| parent.starts_with(root)) {
        top = parent;
    }
    if top != host.dir() {
        let module = host.dir().strip_prefix(&top)?.display().to_string();
        goals.extend(["--projects".to_owned(), module, "--also-make".to_owned()]);
    }
    goals.extend(SKIPPED.map(|plugin| format!("-D{plugin}.skip=true")));
    goals.extend(["test-compile"].into_iter().chain(LIST_CLASSPATH).map(str::to_owned));
    tools::maven(&host.at(&top), root, goals).await?;

    let listed = files_under(root, "classpath").into_iter();
    let module = |file: PathBuf| {
        let built = file.parent().filter(|_| file.ends_with("target/agora.classpath"))?;
        let inputs = |goal: &str| -> Vec<PathBuf> {
            let status = built.join("maven-status/maven-compiler-plugin").join(goal);
            let lists =
                files_under(&status, "lst").into_iter().filter(|f| f.ends_with("inputFiles.lst"));
            let text: String = lists.filter_map(|list| fs::read_to_string(list).ok()).collect();
            text.lines().map(PathBuf::from).collect()
        };
        let classes = built.join("classes");
        let own = [built.join("test-classes"), classes.clone()];
        Some(Module {
            dir: built.parent()?.to_owned(),
            sources: inputs("compile"),
            tests: inputs("testCompile"),
            classes: vec![classes],
            classpath: own.into_iter().chain(read_classpath(&file)).collect(),
        })
    };
    Ok(listed.filter_map(module).collect())
}

fn read_classpath(file: &Path) -> Vec<PathBuf> {
    let text = fs::read_to_string(file).unwrap_or_default();
    text.trim().split(':').filter(|entry| !entry.is_empty()).map(PathBuf::from).collect()
}

async fn gradle(
    host: &Host,
    root: &Path,
    program: &Path,
    mut tasks: Vec<String>,
) -> Result<Vec<Module>> {
    file_tree::write(root, ".agora.gradle", include_bytes!("describe.gradle"))?;
    let script = root.join(".agora.gradle").display().to_string();
    tasks.extend(["-I".to_owned(), script, "agoraDescribe".to_owned()]);
    // From the top, so that the modules which this one depends on are described too.
    let top = GRADLE_FILES.iter().find_map(|file| nearest_with(root, host.dir(), file));
    tools::gradle(&host.at(top.as_deref().unwrap_or(root)), root, program, tasks).await?;
    let files = files_under(root, "json").into_iter().filter(|f| f.ends_with(".agora-module.json"));
    files.map(|file| Ok(serde_json::from_slice(&fs::read(file)?)?)).collect()
}

/// For a project that no build tool here can build: every source and jar that it holds, and the
/// dependencies that a Gradle file spells out.
async fn declared(host: &Host, root: &Path) -> Result<Module> {
    static DEPENDENCY: LazyLock<Regex> = LazyLock::new(|| {
        let scope = "api|compile|compileOnly|runtimeOnly|implementation|test[A-Z]\\w+";
        Regex::new(&format!(r#"(?m)^\s*(?:{scope})[\s(]+['"]([^'"]+)['"]"#))
            .expect("a valid pattern")
    });
    let dir = host.dir();
    let scripts: String =
        GRADLE_FILES.iter().filter_map(|f| fs::read_to_string(dir.join(f)).ok()).collect();
    let mut wanted: Vec<String> =
        DEPENDENCY.captures_iter(&scripts).map(|c| c[1].to_owned()).collect();
    wanted.retain(|word| is_coordinate(word));
    let mut classpath = ["src/test/resources", "src/main/resources"].map(|d| dir.join(d)).to_vec();
    classpath.extend(download(host, root, &wanted).await?);
    classpath
        .extend(["lib", "libs"].iter().flat_map(|folder| files_under(&dir.join(folder), "jar")));
    let is_test = |file: &PathBuf| {
        let path = file.strip_prefix(dir).unwrap_or(file).to_string_lossy();
        syntax::is_test_path(&path) && !path.contains("src/main/")
    };
    let (tests, sources) = files_under(dir, "java").into_iter().partition(is_test);
    Ok(Module { dir: dir.to_owned(), sources, tests, classes: Vec::new(), classpath })
}

/// The jars of `coordinates` and of what they depend on, in that order. Maven is asked only once
/// for each list of exact releases.
pub async fn download(host: &Host, root: &Path, coordinates: &[String]) -> Result<Vec<PathBuf>> {
    if coordinates.is_empty() {
        return Ok(Vec::new());
    }
    let key = digest(coordinates.iter().chain([&host.foreign.to_string()]));
    let known = host.cache.join(JAVA_CLASSPATHS).join(format!("{key:.16}"));
    let jars = read_classpath(&known);
    let moves =
        coordinates.iter().any(|each| each.contains("RELEASE") || each.contains("SNAPSHOT"));
    if !moves && !jars.is_empty() && jars.iter().all(|jar| jar.exists()) {
        return Ok(jars);
    }
    let dependency = |coordinate: &String| {
        let parts =
            ["groupId", "artifactId", "version", "classifier"].iter().zip(coordinate.split(':'));
        let fields: String = parts.map(|(tag, value)| format!("<{tag}>{value}</{tag}>")).collect();
        format!("<dependency>{fields}</dependency>")
    };
    let pom = format!(
        "<project><modelVersion>4.0.0</modelVersion><groupId>scratch</groupId>\
         <artifactId>scratch</artifactId><version>0</version><dependencies>{}</dependencies></project>",
        coordinates.iter().map(dependency).collect::<String>()
    );
    let jars = classpath_of(host, root, &pom, "test").await?;
    fs::create_dir_all(known.with_file_name(""))?;
    let mut staged = tempfile::NamedTempFile::new_in(known.with_file_name(""))?;
    staged.write_all(std::env::join_paths(&jars)?.as_encoded_bytes())?;
    staged.persist(known)?;
    Ok(jars)
}

/// The jars that a project with this `pom` has in `scope`.
pub async fn classpath_of(
    host: &Host,
    root: &Path,
    pom: &str,
    scope: &str,
) -> Result<Vec<PathBuf>> {
    let scratch = tempfile::tempdir_in(root.parent().unwrap_or(root))?;
    let dir = scratch.path();
    fs::write(dir.join("pom.xml"), pom)?;
    let mut goals: Vec<String> = LIST_CLASSPATH.map(str::to_owned).into();
    goals.push(format!("-DincludeScope={scope}"));
    tools::maven(&host.at(dir), dir, goals).await?;
    Ok(read_classpath(&dir.join("target/agora.classpath")))
}

/// Adds JUnit and JaCoCo, stores the build info, and returns the jars that runs will read.
pub async fn finish(
    host: &Host,
    root: &Path,
    source: &Path,
    modules: Vec<Module>,
) -> Result<Vec<PathBuf>> {
    let mut modules: Vec<Module> = modules.into_iter().map(|m| m.relative_to(root)).collect();
    let all = modules.clone();
    modules.sort_by_key(|module| {
        let uses = |other: &&Module| {
            module.classpath.iter().any(|e| e.is_relative() && e.starts_with(&other.dir))
        };
        all.iter().filter(uses).count()
    });
    // The launcher must be of the same release as the project's own JUnit.
    let platform = all.iter().flat_map(|module| &module.classpath).find_map(|jar| {
        jar.file_stem()?
            .to_str()?
            .strip_prefix("junit-platform-commons-")
            .filter(|v| is_coordinate(&format!("a:b:{v}")))
    });
    let wanted = [
        format!(
            "org.junit.platform:junit-platform-console-standalone:{}",
            platform.unwrap_or(JUNIT_PLATFORM)
        ),
        format!("org.jacoco:org.jacoco.agent:{JACOCO}:runtime"),
        format!("org.jacoco:org.jacoco.cli:{JACOCO}:nodeps"),
    ];
    let jars = download(host, root, &wanted).await?;
    let jar = |name: &str| {
        let found = jars.iter().find(|jar| jar.to_string_lossy().contains(name));
        found.cloned().with_context(|| format!("Maven did not fetch {name}"))
    };
    // The launcher brings a JUnit 4 that runs the tests of these releases, which it cannot drive.
    let too_old = Regex::new(r"/junit-(3\.|4\.(\d|10|11)\b)[^/]*$")?;
    for module in &mut modules {
        module.classpath.retain(|jar| !too_old.is_match(&jar.to_string_lossy()));
    }
    let name = |file: PathBuf| {
        let code = decode_text_lossy(&fs::read(&file).ok()?);
        Some((modules::binary_path(&file, &code), file.strip_prefix(source).ok()?.to_owned()))
    };
    let info = JavaBuildInfo {
        junit: jar("console-standalone")?,
        coverage_agent: jar("-runtime.jar")?,
        coverage_reader: jar("-nodeps.jar")?,
        files: files_under(source, "java").into_iter().filter_map(name).collect(),
        modules,
    };
    build_info_store::save(root.parent().unwrap_or(root), &info)?;
    let used = info.modules.into_iter().flat_map(|module| module.classpath).chain(jars);
    // A build script wrote this list, so it may show the sandbox nothing but jars.
    let is_jar = |path: &PathBuf| {
        path.is_absolute() && path.is_file() && path.extension().is_some_and(|e| e == "jar")
    };
    Ok(used.filter(is_jar).collect::<std::collections::BTreeSet<PathBuf>>().into_iter().collect())
}
