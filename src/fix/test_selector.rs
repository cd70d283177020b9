//! Reads the ways in which people name tests: a file, a folder, a node id, a name or a command.

use crate::domain::{Language, paths, text};
use crate::syntax;
use crate::tools::CodeView;

const PROGRAMS: &str = "bash bazel cargo cd cmake ctest env go gradle java jest make mocha mvn node \
    npm npx pnpm py.test pytest python python3 sh tox yarn";
/// Runners whose plain uses run as chosen tests, which tell more than an exit code.
const RUNNERS: [&str; 8] = [
    "pytest",
    "py.test",
    "python -m pytest",
    "python3 -m pytest",
    "go test",
    "cargo test",
    "node --test",
    "npx mocha",
];
const COSMETIC_FLAGS: &str = "-v -vv -q -x -s -rA -count=1 --verbose --quiet --tb=short --tb=long";

#[derive(Debug, Clone, PartialEq)]
pub enum TestSelector {
    /// The tests under `paths`, or all where it is empty; with a `name`, only those of that name.
    Tests {
        paths: Vec<String>,
        name: Option<String>,
    },
    Command(String),
    /// One of the scripts in a PatchEval image.
    Script(&'static str),
}

impl std::fmt::Display for TestSelector {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let written = match self {
            Self::Command(written) | Self::Tests { name: Some(written), .. } => written.clone(),
            Self::Script(script) => (*script).to_owned(),
            Self::Tests { paths, .. } if paths.is_empty() => {
                return out.write_str("the test suite");
            }
            Self::Tests { paths, .. } => paths.join(" "),
        };
        write!(out, "`{}`", text::one_line(&written, 200))
    }
}

impl TestSelector {
    pub const ALL: Self = Self::Tests { paths: Vec::new(), name: None };

    /// The error says what is wrong with `written`.
    pub fn read(written: &str, view: &CodeView) -> Result<Self, String> {
        let first = written.split_whitespace().next().unwrap_or_default();
        let is_command = written != first
            && (PROGRAMS.split_whitespace().any(|p| p == first) || first.contains(['=', '/']));
        let found = by_path(written, view).or_else(|| by_runner_command(written, view));
        let found = found.or_else(|| (!is_command).then(|| by_name(written, view)).flatten());
        let is_program = written != first || PROGRAMS.split_whitespace().any(|p| p == first);
        found.or_else(|| is_program.then(|| Self::Command(written.to_owned()))).ok_or_else(|| {
            format!("{:?} is no file, test or command of the project", text::one_line(written, 200))
        })
    }

    /// One run for all the selectors that only name paths.
    pub fn merged(selectors: Vec<Self>) -> Vec<Self> {
        let (mut merged, mut all) = (Vec::new(), Vec::new());
        for selector in selectors {
            match selector {
                Self::Tests { paths, name: None } if !paths.is_empty() => all.extend(paths),
                other => merged.push(other),
            }
        }
        merged.extend((!all.is_empty()).then_some(Self::Tests { paths: all, name: None }));
        merged
    }

    /// The project's files that hold the tests, as far as they are named.
    pub fn files(&self, view: &CodeView) -> Vec<String> {
        match self {
            Self::Tests { paths, .. } => paths.clone(),
            Self::Script(_) => Vec::new(),
            Self::Command(command) => {
                let words = command.split(|c: char| c.is_whitespace() || ":;'\"".contains(c));
                words
                    .filter_map(paths::relative_path)
                    .filter(|file| view.read(file).is_ok())
                    .collect()
            }
        }
    }

    /// Whether the test that its runner calls `id` is selected.
    pub fn selects(&self, id: &str) -> bool {
        let Self::Tests { name: Some(name), .. } = self else { return true };
        id.match_indices(name).any(|(at, _)| {
            let after = &id[at + name.len()..];
            !id[..at].ends_with(|c: char| c.is_alphanumeric() || c == '_')
                && (after.is_empty() || after.starts_with(['/', '[', '(', ':', ' ']))
        })
    }

    /// The shell command that runs it where only a shell is at hand.
    pub fn command(&self, language: Option<Language>) -> Option<String> {
        let (paths, name) = match self {
            Self::Command(command) => return Some(command.clone()),
            Self::Script(script) => return Some((*script).to_owned()),
            Self::Tests { paths, name } => (paths, name.as_deref()),
        };
        let mut words: Vec<String> = Vec::new();
        let runner = match language? {
            Language::Python => {
                let id =
                    |path: &String| name.map_or(path.clone(), |name| format!("{path}::{name}"));
                words.extend(paths.iter().map(id));
                "python3 -m pytest"
            }
            Language::Go => {
                words.extend(name.map(|name| format!("-run=^{name}$")));
                words.extend(paths.iter().map(|path| match path.strip_suffix(".go") {
                    Some(_) => format!("./{}", path.rsplit_once('/').unwrap_or_default().0),
                    None => format!("./{path}/..."),
                }));
                words.extend(paths.is_empty().then(|| "./...".to_owned()));
                "go test -v -count=1"
            }
            Language::JavaScript => {
                words.extend(paths.iter().cloned());
                "npm test --"
            }
            Language::Rust => {
                words.extend(name.map(str::to_owned));
                "cargo test --offline --no-fail-fast"
            }
            Language::Java | Language::Cpp => return None,
        };
        Some(format!("{runner} {}", shlex::try_join(words.iter().map(String::as_str)).ok()?))
    }
}

/// The files or the folder that `written` names: as it is, as a glob, or by how it ends or begins.
fn matching_paths(written: &str, view: &CodeView) -> Option<Vec<String>> {
    let path = written.replace('\\', "/");
    let path = path.trim_end_matches("...").trim_start_matches("./").trim_end_matches('/');
    if matches!(path, "" | ".") {
        return (!written.is_empty()).then(Vec::new);
    }
    let exists = |path: &&str| {
        let folder = format!("{path}/");
        !path.starts_with('/')
            && (view.read(path).is_ok() || view.files().iter().any(|f| f.starts_with(&folder)))
    };
    // An absolute path was written for the place where some other copy of the project lies.
    let tails = path.match_indices('/').map(|(at, _)| &path[at + 1..]);
    if let Some(found) =
        [path].into_iter().chain(tails.filter(|_| path.starts_with('/'))).find(exists)
    {
        return Some(vec![paths::relative_path(found)?]);
    }
    let glob = globset::Glob::new(&format!("**/{path}")).ok()?.compile_matcher();
    let found: Vec<String> = view.files().iter().filter(|f| glob.is_match(f)).cloned().collect();
    (!found.is_empty()).then_some(found)
}

fn by_path(written: &str, view: &CodeView) -> Option<TestSelector> {
    if let Some(paths) = matching_paths(written, view) {
        return Some(script(&paths, view).unwrap_or(TestSelector::Tests { paths, name: None }));
    } else if let Some((file, name)) = written.split_once([':', '#'])
        && Language::of_path(file).is_some()
        && let Some(paths) = matching_paths(file, view)
    {
        return Some(TestSelector::Tests {
            paths,
            name: Some(name.trim_start_matches(':').to_owned()),
        });
    }
    let parts = written.split([',', ' ', '\n']).filter(|part| !part.is_empty());
    let lists = parts.map(|part| {
        matching_paths(part, view).filter(|_| part.contains(['/', '.']) || written.contains(','))
    });
    Some(TestSelector::Tests { paths: lists.collect::<Option<Vec<_>>>()?.concat(), name: None })
}

/// A file that declares no tests is a program, and its exit code is its result.
fn script(paths: &[String], view: &CodeView) -> Option<TestSelector> {
    let [path] = paths else { return None };
    let code = view.read(path).ok()?;
    let lacks = |marks: &[&str]| !marks.iter().any(|mark| code.contains(mark));
    let program = match Language::of_path(path) {
        Some(Language::Python) if lacks(&["def test", "TestCase"]) => "python3",
        Some(Language::JavaScript) if lacks(&["describe(", "it(", "test(", "node:test"]) => "node",
        None if path.ends_with(".sh") => "bash",
        _ => return None,
    };
    Some(TestSelector::Command(format!(
        "{program} {}",
        shlex::try_quote(&format!("./{path}")).ok()?
    )))
}

/// A test by its name alone, which may be qualified, have parameters or be a subtest.
fn by_name(written: &str, view: &CodeView) -> Option<TestSelector> {
    let dotted = !written.contains([' ', '[', '/']);
    let name = if dotted { written.rsplit(['.', '#']).next()? } else { written };
    let word = name.split(['[', '/']).next()?.rsplit("::").next()?;
    let defines = |file: &&String| {
        let Some(language) = Language::of_path(file) else { return false };
        let Some(code) = view.read(file).ok().filter(|code| code.contains(word)) else {
            return false;
        };
        let by_title = matches!(language, Language::JavaScript | Language::Cpp);
        let holds_tests = syntax::is_test_path(file) || code.contains("#[test]");
        holds_tests && (by_title || view.symbols(file).iter().any(|symbol| symbol.name == word))
    };
    let paths: Vec<String> = view.files().iter().filter(defines).cloned().collect();
    (!paths.is_empty()).then(|| TestSelector::Tests { paths, name: Some(name.to_owned()) })
}

/// A runner's command, where every word of it is understood.
fn by_runner_command(written: &str, view: &CodeView) -> Option<TestSelector> {
    let arguments = RUNNERS.iter().find_map(|runner| {
        written.strip_prefix(runner).filter(|rest| rest.is_empty() || rest.starts_with(' '))
    })?;
    let mut words = shlex::split(&arguments.replace("-run=", "-run "))?.into_iter();
    let (mut paths, mut name) = (Vec::new(), None);
    while let Some(word) = words.next() {
        let chosen = match word.as_str() {
            flag if COSMETIC_FLAGS.split(' ').any(|known| known == flag) => continue,
            "-k" | "-run" => by_name(words.next()?.trim_matches(['^', '$']), view)?,
            "--test" => by_path(&format!("tests/{}.rs", words.next()?), view)?,
            _ => by_path(&word, view).or_else(|| by_name(&word, view))?,
        };
        match (chosen, &name) {
            (TestSelector::Tests { paths: files, name: Some(one) }, None) => {
                (paths, name) = (files, Some(one))
            }
            (TestSelector::Tests { paths: more, name: None }, None) => paths.extend(more),
            (TestSelector::Tests { name: None, .. }, Some(_)) => {}
            _ => return None,
        }
    }
    Some(TestSelector::Tests { paths, name })
}
