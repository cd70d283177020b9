//! The compiler flags that a user has set outside the project: in the shell, with `go env -w`, or
//! in a Cargo configuration above the checkout.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use strum::IntoEnumIterator;
use toml::{Table, Value};

use super::cargo_files;
use crate::domain::{Language, Protocol, names_secret, paths};
use crate::lab::process::Env;

const C: &str = "CFLAGS CXXFLAGS CPPFLAGS LDFLAGS LDLIBS CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH \
    LIBRARY_PATH PKG_CONFIG_PATH CMAKE_PREFIX_PATH";
const GO: &str = "GOFLAGS GOEXPERIMENT GODEBUG GOFIPS140 CGO_ENABLED CGO_CFLAGS CGO_CPPFLAGS \
    CGO_CXXFLAGS CGO_LDFLAGS CGO_CFLAGS_ALLOW CGO_LDFLAGS_ALLOW CPATH LIBRARY_PATH PKG_CONFIG_PATH";
const RUST: &str = "RUSTC_BOOTSTRAP RUST_MIN_STACK CARGO_PROFILE_DEV_OVERFLOW_CHECKS \
    CARGO_PROFILE_TEST_OVERFLOW_CHECKS CARGO_PROFILE_DEV_DEBUG_ASSERTIONS \
    CARGO_PROFILE_TEST_DEBUG_ASSERTIONS";
const JAVA: &str = "JAVA_TOOL_OPTIONS JDK_JAVA_OPTIONS";
/// Those that decide what is compiled. The others say how tests are run and reported.
const GO_FLAGS: [&str; 8] =
    ["tags", "race", "msan", "asan", "mod", "gcflags", "ldflags", "asmflags"];
/// They choose a compiler or a platform, which Agora chooses itself.
const TOOLS: [&str; 7] =
    ["CC", "CXX", "RUSTC", "CARGO_BUILD_TARGET", "GOOS", "GOARCH", "LD_LIBRARY_PATH"];

fn is_flag_variable(language: Language, name: &str) -> bool {
    let among = |names: &str| names.split(' ').any(|each| each == name);
    match language {
        Language::Go => among(GO),
        Language::Rust => name.ends_with("RUSTFLAGS") || among(RUST) || among(C),
        Language::Cpp => among(C),
        Language::Java => among(JAVA),
        Language::Python | Language::JavaScript => false,
    }
}

fn shell() -> impl Iterator<Item = (String, String)> {
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
}

/// Adds the flags that the user's own build of the checkout in `dir` would get. They then reach
/// the build's key, the sandbox and the bundle as the catalog's do, which come first.
pub fn inherit(protocol: &mut Protocol, dir: &Path) {
    let (language, build) = (protocol.language, &mut protocol.build);
    let mut found = match language {
        Language::Go => go_settings(),
        Language::Rust => cargo_settings(dir),
        _ => Env::new(),
    };
    found.extend(shell().filter(|(_, value)| !value.is_empty()));
    if build.env.contains_key("RUSTFLAGS") {
        found.remove("CARGO_ENCODED_RUSTFLAGS");
    }
    for (name, value) in found.into_iter().filter(|(name, _)| is_flag_variable(language, name)) {
        let value = portable(&name, &value);
        if !value.trim().is_empty() {
            build.env.entry(name).or_insert(value);
        }
    }
    if language == Language::Java && dir.join("pom.xml").is_file() {
        let arguments = std::env::var("MAVEN_ARGS").unwrap_or_default();
        let chosen = words(&arguments, |word| {
            (word.starts_with("-P") && word.len() > 2) || is_property(word)
        });
        build.build_flags.splice(0..0, chosen);
    }
}

fn words(value: &str, wanted: impl Fn(&str) -> bool) -> Vec<String> {
    shlex::split(value).unwrap_or_default().into_iter().filter(|word| wanted(word)).collect()
}

/// A Java system property that is neither a secret nor about this machine's network or files.
fn is_property(word: &str) -> bool {
    let local = ["proxy", "ssl", "key", "=/", "://", "skip"];
    word.starts_with("-D")
        && !names_secret(word)
        && !local.iter().any(|part| word.to_lowercase().contains(part))
}

/// `value` without the flags that would get in the way of Agora's runs, or of a stranger's.
fn portable(name: &str, value: &str) -> String {
    static LINKER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"-C[ \x1f]?(?:linker=|link-args?=(?:-fuse-ld|--ld-path))[^ \x1f]*[ \x1f]?")
            .expect("a valid pattern")
    });
    let kept = match name {
        "GOFLAGS" => {
            let is_kept = |word: &String| {
                let name = word.trim_start_matches('-').split('=').next();
                name.is_some_and(|name| GO_FLAGS.contains(&name))
            };
            go_words(value).into_iter().filter(is_kept).collect()
        }
        "JAVA_TOOL_OPTIONS" | "JDK_JAVA_OPTIONS" => words(value, |word| {
            is_property(word)
                || word == "--enable-preview"
                || (word.starts_with("--add-") && word.contains('='))
        }),
        _ if name.ends_with("RUSTFLAGS") => {
            return LINKER.replace_all(value, "").trim_end_matches('\x1f').to_owned();
        }
        _ => return value.to_owned(),
    };
    kept.iter().map(|word| quoted(word)).collect::<Vec<String>>().join(" ")
}

/// The words of `GOFLAGS`, in which a quote counts only at a word's start.
pub fn go_words(value: &str) -> Vec<String> {
    static WORD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"'([^']*)'|"([^"]*)"|(\S+)"#).expect("a valid pattern"));
    WORD.captures_iter(value).map(|found| found.extract::<1>().1[0].to_owned()).collect()
}

/// One word of `GOFLAGS` or of the JVM's options, neither of which knows an escape.
pub fn quoted(word: &str) -> String {
    match (word.contains(char::is_whitespace), word.contains('\'')) {
        (false, _) => word.to_owned(),
        (true, false) => format!("'{word}'"),
        (true, true) => format!("\"{word}\""),
    }
}

fn go_settings() -> Env {
    let home = || std::env::home_dir().unwrap_or_default().join(".config");
    let usual =
        || std::env::var_os("XDG_CONFIG_HOME").map_or_else(home, PathBuf::from).join("go/env");
    let file = std::env::var_os("GOENV").map_or_else(usual, PathBuf::from);
    let text = fs::read_to_string(file).unwrap_or_default();
    let pairs = text.lines().filter_map(|line| line.split_once('='));
    pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

/// The `rustflags` of the configurations that Cargo finds above `dir`, where the copy has none.
fn cargo_settings(dir: &Path) -> Env {
    let above = dir.ancestors().skip(1).map(|folder| folder.join(".cargo"));
    let mut folders: Vec<PathBuf> = above.collect();
    folders.extend(Some(cargo_files::user_home()).filter(|home| !folders.contains(home)));
    let mut env = Env::new();
    let arch = std::env::consts::ARCH;
    let triple = format!("{arch}-unknown-linux-gnu");
    let ours = [
        &triple,
        "cfg(all())",
        "cfg(unix)",
        "cfg(target_os=\"linux\")",
        &format!("cfg(target_arch=\"{arch}\")"),
    ];
    for folder in folders.iter().rev() {
        let read = |name: &str| fs::read_to_string(folder.join(name)).ok()?.parse::<Table>().ok();
        let config = read("config").or_else(|| read("config.toml")).unwrap_or_default();
        let targets = config.get("target").and_then(Value::as_table).into_iter().flatten();
        let targets = targets.filter(|(name, _)| ours.contains(&&*name.replace(' ', "")));
        let variable = format!("TARGET_{}", triple.to_uppercase().replace('-', "_"));
        let sections = targets.map(|(_, section)| (variable.as_str(), section));
        for (name, section) in sections.chain(config.get("build").map(|build| ("BUILD", build))) {
            let flags: Vec<&str> = match section.get("rustflags") {
                Some(Value::Array(flags)) => flags.iter().filter_map(Value::as_str).collect(),
                other => other.and_then(Value::as_str).into_iter().collect(),
            };
            let all = env.entry(format!("CARGO_{name}_RUSTFLAGS")).or_default();
            *all = format!("{all} {}", flags.join(" ")).trim().to_owned();
        }
    }
    env
}

/// Takes the lint levels out of Rust's flags, for a program that is Agora's and not the user's.
pub fn drop_lints(env: &mut Env) {
    static LINT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?:^|[ \x1f])(?:-[DF][ \x1f]?|--(?:deny|forbid|cap-lints)[= \x1f])[\w:-]+")
            .expect("a valid pattern")
    });
    for (_, value) in env.iter_mut().filter(|(name, _)| name.ends_with("RUSTFLAGS")) {
        *value = LINT.replace_all(value, "").trim_start_matches('\x1f').to_owned();
    }
}

/// Makes the paths in flags that lead into the checkout at `from` lead into its copy.
pub fn move_paths(env: &mut Env, from: &Path, to: &Path) {
    let [from, to] = [from, to].map(|folder| folder.display().to_string());
    let is_flags = |name: &str| Language::iter().any(|language| is_flag_variable(language, name));
    for (_, value) in env.iter_mut().filter(|(name, _)| is_flags(name)) {
        let mut moved = format!("{value} ");
        for end in ['/', ' ', ':'] {
            moved = moved.replace(&format!("{from}{end}"), &format!("\0{end}"));
        }
        moved.pop();
        *value = moved.replace('\0', &to);
    }
}

/// The folders of headers and libraries that this shell's flags name. A bundle's flags open none.
pub fn folders(language: Language) -> Vec<PathBuf> {
    static FOLDER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?:^|:|-[IL] ?|-isystem ?|native=)(/[^\s:\x1f]+)").expect("a valid pattern")
    });
    let mut folders = Vec::new();
    for (name, value) in shell().filter(|(name, _)| is_flag_variable(language, name)) {
        for (_, [path]) in FOLDER.captures_iter(&value).map(|found| found.extract()) {
            let path = &paths::normalise(Path::new(path));
            let prefix = match name.as_str() {
                "CMAKE_PREFIX_PATH" => Some(path.as_path()),
                "PKG_CONFIG_PATH" => path.ancestors().nth(2),
                _ => None,
            };
            let parts =
                prefix.iter().flat_map(|at| ["include", "lib", "lib64"].map(|p| at.join(p)));
            folders.extend(parts.chain((name != "CMAKE_PREFIX_PATH").then(|| path.to_owned())));
        }
    }
    // A repository's top holds its history and its ignored files.
    folders.retain(|folder| folder.is_dir() && !folder.join(".git").exists());
    folders
}

/// What a build that failed with these `words` did and did not get from the user's shell.
pub fn differences(protocol: &Protocol, words: &HashSet<&str>) -> Vec<String> {
    let given = protocol.build.without_secrets().env;
    let is_ours =
        |name: &str| name.len() < 3 || ["PATH", "HOME", "LANG", "PWD", "TMPDIR"].contains(&name);
    let withheld: Vec<String> = shell()
        .filter(|(name, value)| !value.is_empty() && !given.contains_key(name))
        .map(|(name, _)| name)
        .filter(|name| TOOLS.contains(&&**name) || (words.contains(&**name) && !is_ours(name)))
        .collect();
    let flags = given.keys().filter(|name| is_flag_variable(protocol.language, name));
    let flags: Vec<&str> = flags.map(String::as_str).collect();
    let mut notes = Vec::new();
    if !withheld.is_empty() {
        notes.push(format!(
            "Your shell sets {}, which the sandbox does not get. Put what the build needs under the \
             catalog's `env`; a name that looks like a credential is never passed on.",
            withheld.join(", ")
        ));
    }
    if !flags.is_empty() {
        notes.push(format!(
            "The build had {} set. The catalog's `env` replaces what your shell or your tool's \
             settings say, and an empty value turns it off.",
            flags.join(", ")
        ));
    }
    notes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_flags_that_decide_what_is_built_are_inherited() {
        let go = "-v -tags=a,b -trimpath '-ldflags=-X a=b' -run=X";
        assert_eq!(portable("GOFLAGS", go), "-tags=a,b '-ldflags=-X a=b'");
        assert_eq!(portable("RUSTFLAGS", "-C link-arg=-fuse-ld=mold --cfg sim"), "--cfg sim");
        let java = "-Xmx1g -Dnodes=3 -Ddb.password=x -Dhttps.proxyHost=p --enable-preview";
        assert_eq!(portable("JAVA_TOOL_OPTIONS", java), "-Dnodes=3 --enable-preview");
    }

    #[test]
    fn a_program_of_agoras_own_gets_no_lint_levels() {
        let mut env =
            Env::from([("RUSTFLAGS".into(), "-Dwarnings --cfg a -D missing_docs".into())]);
        drop_lints(&mut env);
        assert_eq!(env["RUSTFLAGS"].trim(), "--cfg a");
    }
}
