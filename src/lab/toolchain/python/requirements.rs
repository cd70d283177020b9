//! What a Python project needs installed, read from its files without running any of them.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use toml::{Table, Value};

use crate::config::read_text;

const TEST_GROUPS: [&str; 3] = ["test", "tests", "testing"];
const LISTS: [&str; 6] = [
    "requirements.txt",
    "requirements-test.txt",
    "requirements_test.txt",
    "test-requirements.txt",
    "test_requirements.txt",
    "tests/requirements.txt",
];

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

/// Only requirements on published packages: a path or an address would make pip run a build.
pub fn of(project: &Path) -> BTreeSet<String> {
    static PLAIN: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^[A-Za-z0-9][\w.-]*\s*(\[[\w, .-]*\])?\s*([<>=!~(;][^@/]*)?$"));
    let read = |name: &str| read_text(&project.join(name), 1 << 20).unwrap_or_default();
    let mut lines = in_pyproject(&read("pyproject.toml"));
    lines.extend(in_setup_py(&read("setup.py")));
    lines.extend(in_setup_cfg(&read("setup.cfg")));
    lines.extend(LISTS.map(read).iter().flat_map(|list| list.lines()).map(str::to_owned));
    let bare = lines.iter().filter_map(|line| line.split(['#', '\\']).next()).map(str::trim);
    bare.filter(|line| PLAIN.is_match(line)).map(str::to_owned).collect()
}

fn in_pyproject(text: &str) -> Vec<String> {
    let file = Value::Table(text.parse::<Table>().unwrap_or_default());
    let at = |keys: &[&str]| keys.iter().try_fold(&file, |value, key| value.get(key))?.as_array();
    let groups = TEST_GROUPS.iter().flat_map(|name| {
        [at(&["project", "optional-dependencies", name]), at(&["dependency-groups", name])]
    });
    let lists = groups.chain([at(&["project", "dependencies"])]).flatten();
    lists.flatten().filter_map(Value::as_str).map(str::to_owned).collect()
}

fn in_setup_py(text: &str) -> Vec<String> {
    let list =
        pattern(r#"(?:install_requires|tests_require)\s*=\s*\[((?:"[^"]*"|'[^']*'|[^\]"'])*)\]"#);
    let string = pattern(r#""[^"]*"|'[^']*'"#);
    let lists = list.captures_iter(text).filter_map(|found| found.get(1));
    let quoted = lists.flat_map(|list| string.find_iter(list.as_str()).map(|found| found.as_str()));
    quoted.map(|quoted| quoted[1..quoted.len() - 1].to_owned()).collect()
}

fn in_setup_cfg(text: &str) -> Vec<String> {
    let list = pattern(r"(?m)^(?:install_requires|tests_require) *=(.*(?:\n[ \t]+.*)*)");
    let lists = list.captures_iter(text).filter_map(|found| found.get(1));
    lists.flat_map(|list| list.as_str().lines()).map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_manifest_is_read_and_only_published_packages_count() {
        let project = tempfile::tempdir().unwrap();
        for (name, text) in [
            (
                "pyproject.toml",
                "[project]\ndependencies = ['a>=1']\n[dependency-groups]\ntest = ['b']",
            ),
            ("setup.py", "setup(install_requires=['c[x]', \"d; python_version<'3'\"], name='z')"),
            ("setup.cfg", "[options]\ninstall_requires =\n  e\nzip_safe = no\n"),
            (
                "requirements.txt",
                "f==2 # why\n-e .\n./local\ng @ https://example.com/g.zip\n--pre\n",
            ),
        ] {
            std::fs::write(project.path().join(name), text).unwrap();
        }
        let found = Vec::from_iter(of(project.path()));
        assert_eq!(found, ["a>=1", "b", "c[x]", "d; python_version<'3'", "e", "f==2"]);
    }
}
