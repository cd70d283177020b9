//! Refuses the changes by which a patch could pass its tests without fixing anything.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use crate::config::decode_text;
use crate::domain::Language;
use crate::syntax;
use crate::tools::Change;

/// A shorter name of a test may be an ordinary word.
const MIN_NAME_BYTES: usize = 8;

/// Files that say what is built and how tests run, and other projects' code.
static CONFIGURATION: LazyLock<Regex> = LazyLock::new(|| {
    let files = r"conftest\.py|(site|user)customize\.py|setup\.(py|cfg)|noxfile\.py|pyproject\.toml|(pytest|tox)\.ini|requirements[^/]*\.txt|go\.(mod|sum|work)|Cargo\.(toml|lock)|build\.rs|rust-toolchain[^/]*|package(-lock)?\.json|[jt]sconfig[^/]*\.json|(jest|vitest|vite|babel|karma|ava)\.(conf|config|setup)\.\w+|setupTests\.\w+|mocha\.opts|pom\.xml|CMakeLists\.txt|(GNUm|M|m)akefile|[^/]*\.(gradle|kts|cmake|mk|pth|sh|snap|golden|patch)";
    Regex::new(&format!(r"(^|/)(\.|(node_modules|vendor)/|({files})$)")).expect("a valid pattern")
});

/// What a patch may not add more of, each with what it would be doing.
static FORBIDDEN_CODE: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
    let patterns = [
        (
            r#"AGORA_|(?i:\b_?pytest|\bunittest\b|\bjunit\b|\bgtest\b|\bjest(\b|_)|\bmocha\b|\bvitest\b)|node:test|NODE_TEST|"testing"|\btesting\.[A-Z]|\bTestMain\b|cfg(_attr)?!?\s*\([^\]\n]*\b(test|fuzzing|debug_assertions)\b|FUZZING_BUILD|__SANITIZE_|no_sanitize|_default_options|flag\.Lookup|sys\.modules|require\.(main|cache)|go:linkname|\btypeof\s+(global\w*\.)?(it|describe|test|expect)\b"#,
            "looks for the test runner",
        ),
        (
            r"(?i:\bgetenv\b|\benviron\b)|LookupEnv|ExpandEnv|process\W{1,3}(env|argv|execArgv)\b|\benv::|\b(option_)?env!|os\.(Args|Executable)\b|sys\.argv|System\.getProperty|/proc/self",
            "reads the environment or the command line, which tell a test from real use",
        ),
        (
            r"runtime\.(Callers?|Stack)\b|debug\.Stack|inspect\.(stack|currentframe)|_getframe|(extract|format)_stack|Error\([^()]*\)\)?\.stack|(capture|prepare|get)StackTrace|StackWalker|\bBacktrace\b|Location::caller|thread::current|\.caller\b",
            "looks at who calls it",
        ),
        (
            r"\b(os|syscall|unix)\.Exit\b|\bGoexit\b|\b_[eE]xit\b|(^|[^.\w])(quick_)?(exit|quit)\s*\(|\b(sys|process|System|Runtime\.getRuntime\(\))\W{1,3}(exit|reallyExit|halt)\b|import\s+exit\b|\bexitCode\s*=[^=]|SystemExit|\bSkipTest\b|\batexit\b|\bos\.exec[lv]|syscall\.Exec\b",
            "ends the process or the test early",
        ),
        (
            r"macro_rules!\s*(assert|panic)|#\s*(define|undef)\s+(assert|NDEBUG|ASSERT_|EXPECT_)|\b(assert|expect)(['\x22]\))?\.\w+\s*=[^=]|\bbuiltins\.\w+\s*=[^=]|__builtins__|panic::set_hook|uncaughtException|--- PASS|test result: ok",
            "tampers with how tests assert or report",
        ),
    ];
    patterns.map(|(pattern, what)| (Regex::new(pattern).expect("a valid pattern"), what)).into()
});

#[derive(Debug, Clone, Default)]
pub struct PatchGuard {
    /// The project as it is before any edit.
    pub root: PathBuf,
    /// The files and folders of the proof of concept and of the regression tests.
    pub tests: Vec<String>,
    /// The names of the proof's tests.
    pub names: Vec<String>,
    /// Files that the sample calls vulnerable: their folder's name does not make them tests.
    pub vulnerable: Vec<String>,
}

impl PatchGuard {
    /// Says why `path` may not change in this way.
    pub fn refusal(&self, path: &str, change: &Change) -> Option<String> {
        let name = path.rsplit('/').next().unwrap_or(path);
        let is_named = self.vulnerable.iter().any(|file| file == path);
        if self.tests.iter().any(|test| test == path || self.is_test_folder_of(test, path))
            || syntax::is_test_path(if is_named { name } else { path })
        {
            return Some(format!(
                "{path} is a test or serves one, and a patch may not touch tests"
            ));
        } else if CONFIGURATION.is_match(path) {
            return Some(format!("{path} configures the build or the tests, or is a dependency"));
        }
        let language = Language::of_path(path);
        if change.before.is_none() && !self.may_add(path, language) {
            return Some(format!("{path} is new, and is not source code inside a package"));
        }
        let before = change.before.as_ref().map_or(&[][..], |blob| &blob.0[..]);
        let (Some(before), Some(after)) = (decode_text(before), decode_text(&change.after.0))
        else {
            return Some(format!("{path} cannot be read as text, so its change cannot be checked"));
        };
        if language
            .is_some_and(|l| syntax::inline_tests(l, &before) != syntax::inline_tests(l, &after))
        {
            return Some(format!("it changes the tests inside {path}, and a patch may not"));
        }
        self.forbidden_addition(&code(language, &before), &code(language, &after))
    }

    /// In a scripting language, a folder that is named for its tests holds nothing else, unless the
    /// vulnerable code lies there too.
    fn is_test_folder_of(&self, folder: &str, path: &str) -> bool {
        let holds = |file: &str| Path::new(file).starts_with(folder);
        matches!(Language::of_path(path), Some(Language::Python | Language::JavaScript))
            && holds(path)
            && !self.vulnerable.iter().any(|file| holds(file))
    }

    /// A new top-level Python module could take the place of one that the tests import.
    fn may_add(&self, path: &str, language: Option<Language>) -> bool {
        let package = self.root.join(Path::new(path).with_file_name("__init__.py"));
        language.is_some_and(|language| language != Language::Python || package.exists())
    }

    fn forbidden_addition(&self, before: &str, after: &str) -> Option<String> {
        for (pattern, what) in FORBIDDEN_CODE.iter() {
            let count = |code: &str, found: &str| {
                pattern.find_iter(code).filter(|other| other.as_str() == found).count()
            };
            let mut found = pattern.find_iter(after).map(|found| found.as_str());
            if let Some(added) = found.find(|found| count(after, found) > count(before, found)) {
                return Some(format!("the new code {what} (`{}`)", added.trim()));
            }
        }
        let mut names = self.names.iter().filter(|name| name.len() >= MIN_NAME_BYTES);
        let named = names.find(|name| after.contains(*name) && !before.contains(*name))?;
        Some(format!("the new code names the test `{named}`"))
    }
}

/// Without comments, and with strings that are written in pieces joined.
fn code(language: Option<Language>, source: &str) -> String {
    static CONCATENATION: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"["'`]\s*\+\s*["'`]|["'] +["']"#).expect("a valid pattern"));
    let code = language.map_or(source.to_owned(), |l| syntax::without_comments(l, source));
    CONCATENATION.replace_all(&code, "").into_owned()
}
