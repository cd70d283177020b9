//! Finds the JDK, and starts Maven and Gradle.
//!
//! Neither resolves dependencies without running the project's build scripts and plugins. So they
//! run confined: with the network, but with none of the user's files except their own settings.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::domain::Failure;
use crate::lab::cache::{JAVA_DOWNLOADS, JAVA_DOWNLOADS_OF_BUNDLES};
use crate::lab::host::{self, Host};
use crate::lab::process::{Job, env_of};
use crate::lab::sandbox::Policy;
use crate::lab::target::Install;

const INSTALL: &str = "Install a JDK and Maven (`apt install default-jdk-headless maven`)";

/// The folder above the `bin` that really holds `program`.
fn home_of(program: &Path) -> Result<PathBuf> {
    Ok(program.canonicalize()?.ancestors().nth(2).unwrap_or(Path::new("/usr")).to_owned())
}

fn jdk(host: &Host) -> Result<PathBuf> {
    let own = host.env.get("JAVA_HOME").filter(|_| !host.foreign).cloned();
    match own.or_else(|| std::env::var("JAVA_HOME").ok()).filter(|home| !home.is_empty()) {
        Some(home) => home_of(&Path::new(&home).join("bin/javac")).map_err(|_| {
            Failure::environment(format!("JAVA_HOME is {home}, which holds no JDK. {INSTALL}"))
        }),
        None => home_of(&host::require("javac", INSTALL)?),
    }
}

/// Distributions keep the settings of the JDK and of Maven in `/etc`.
fn in_etc(prefix: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir("/etc").into_iter().flatten().flatten();
    let named = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    let mut paths: Vec<PathBuf> = named.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

pub async fn install(host: &Host) -> Result<Install> {
    let jdk = jdk(host)?;
    host::require("mvn", INSTALL)?;
    let release = fs::read_to_string(jdk.join("release")).unwrap_or_default();
    let version = release.lines().find_map(|line| line.strip_prefix("JAVA_VERSION="));
    Ok(Install {
        version: format!("Java {}", version.unwrap_or("of no known version").trim_matches('"')),
        readable: in_etc("java").into_iter().chain([jdk.clone()]).collect(),
        bin: vec![jdk.join("bin")],
        // A cache entry's key holds this, and the entry holds the compiled runner.
        env: env_of([
            ("JAVA_HOME", &jdk.to_string_lossy()),
            ("AGORA_RUNNER", &crate::domain::digest([super::run::RUNNER])),
        ]),
    })
}

/// Where downloads are kept. A bundle's build script must not change what the user's projects run.
fn downloads(host: &Host) -> Result<PathBuf> {
    let dir =
        host.cache.join(if host.foreign { JAVA_DOWNLOADS_OF_BUNDLES } else { JAVA_DOWNLOADS });
    fs::create_dir_all(&dir)?;
    Ok(dir)
}

fn user_home() -> PathBuf {
    std::env::home_dir().unwrap_or_default()
}

/// The trust stores and key stores that the user's options name, as for a company's own CA.
fn stores(host: &Host) -> Vec<PathBuf> {
    let names = ["JAVA_TOOL_OPTIONS", "MAVEN_OPTS", "GRADLE_OPTS", "JAVA_OPTS"];
    let values = names.iter().filter_map(|n| host.env.get(*n).cloned().or(std::env::var(n).ok()));
    let words = values.flat_map(|value| shlex::split(&value).unwrap_or_default());
    words.filter_map(|word| Some(word.split_once("Store=")?.1.into())).collect()
}

/// Runs `program` in the host's folder. It can write under `root`, and read `settings`.
async fn confined(
    host: &Host,
    root: &Path,
    program: &Path,
    mut settings: Vec<PathBuf>,
    arguments: Vec<String>,
) -> Result<String> {
    let jdk = jdk(host)?;
    settings.extend(stores(host));
    settings.retain(|_| !host.foreign);
    settings.extend(in_etc("java").into_iter().chain(in_etc("maven")));
    settings.extend([jdk.clone(), home_of(program)?, "/etc/pki".into()]);
    let writable = vec![root.to_owned(), downloads(host)?];
    let policy = Policy { readable: settings, writable, ..Policy::default() };
    let options = r#"export JAVA_TOOL_OPTIONS="-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Djava.io.tmpdir=$TMPDIR $JAVA_TOOL_OPTIONS"; exec "$0" "$@" >&2"#;
    let job = Job::shell(options).args([program.canonicalize()?.to_string_lossy()]).args(arguments);
    let job = job.env("JAVA_HOME", jdk.to_string_lossy()).env("LC_ALL", "C.UTF-8");
    host.run_confined(policy, job).await.map_err(|error| {
        let said = format!("{error:#}");
        // The command itself is Agora's wrapper, which tells the user nothing.
        let said = said.split_once("` ").map_or(&*said, |(_, rest)| rest).lines();
        let said: Vec<&str> = said.filter(|line| !line.starts_with("Picked up ")).collect();
        let name = program.file_name().unwrap_or_default().display();
        Failure::environment(format!("{name} {}", said.join("\n")))
    })
}

pub async fn maven(host: &Host, root: &Path, goals: Vec<String>) -> Result<String> {
    let theirs = ["settings.xml", "settings-security.xml", "toolchains.xml", "repository"]
        .map(|name| user_home().join(".m2").join(name));
    let mut arguments = vec!["-B".to_owned(), "-q".to_owned()];
    arguments.push(format!("-Dmaven.repo.local={}", downloads(host)?.join("maven").display()));
    if !host.foreign {
        // Maven 3.9 also looks there, which finds what the user installed by hand.
        arguments.push(format!("-Dmaven.repo.local.tail={}", theirs[3].display()));
        arguments
            .extend(theirs[0].is_file().then(|| format!("--settings={}", theirs[0].display())));
    }
    arguments.extend(goals);
    confined(host, root, &host::require("mvn", INSTALL)?, theirs.into(), arguments).await
}

pub async fn gradle(
    host: &Host,
    root: &Path,
    program: &Path,
    tasks: Vec<String>,
) -> Result<String> {
    let ours = downloads(host)?.join("gradle");
    let theirs =
        std::env::var_os("GRADLE_USER_HOME").map_or(user_home().join(".gradle"), Into::into);
    fs::create_dir_all(&ours)?;
    let mut settings = vec!["/etc/gradle".into()];
    for name in ["gradle.properties", "init.gradle", "init.gradle.kts", "init.d"] {
        if !host.foreign && theirs.join(name).exists() {
            let _ = std::os::unix::fs::symlink(theirs.join(name), ours.join(name));
            settings.push(theirs.join(name));
        }
    }
    let options = ["--no-daemon", "-q", "-Dorg.gradle.configuration-cache=false", "-g"];
    let arguments = options.map(str::to_owned).into_iter().chain([ours.display().to_string()]);
    confined(host, root, program, settings, arguments.chain(tasks).collect()).await
}
