//! Edits apply whole or not at all, and git turns the old files into the new ones with their diff.

use std::process::Command;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tempfile::TempDir;

use super::*;

struct Project {
    folder: TempDir,
    editor: Editor,
}

fn project(files: &[(&str, &[u8])]) -> Project {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(path, bytes)| fs::write(folder.path().join(path), bytes).unwrap());
    let check = |path: &str, _: &Change| (path == "kept.txt").then(|| "it is kept".to_owned());
    Project { editor: Editor::new(folder.path(), check), folder }
}

impl Project {
    fn edit(&self, path: &str, old: &str, new: &str) -> Result<String, String> {
        let edit = EditArguments { path: path.into(), old_code: old.into(), new_code: new.into() };
        self.editor.edit(&mut self.editor.state().patch, &edit).map_err(|error| error.to_string())
    }

    fn bytes(&self, path: &str) -> Vec<u8> {
        fs::read(self.folder.path().join(path)).unwrap()
    }

    fn assert_git_applies_the_diff_to(&self, files: &[(&str, &[u8])]) {
        let (original, patch) = (project(files), self.editor.patch());
        fs::write(original.folder.path().join("diff"), patch.diff()).unwrap();
        let mut git = Command::new("git");
        let applied = git.args(["apply", "diff"]).current_dir(&original.folder).output().unwrap();
        assert!(applied.status.success(), "{applied:?}\n{}", patch.diff());
        patch.0.keys().for_each(|path| assert_eq!(original.bytes(path), self.bytes(path)));
    }
}

fn edited(path: &str, text: &str, old: &str, new: &str) -> Result<String, String> {
    let project = project(&[(path, text.as_bytes())]);
    project.edit(path, old, new).map(|_| String::from_utf8(project.bytes(path)).unwrap())
}

#[test]
fn new_code_takes_the_indentation_of_the_file() {
    let go = "package p\n\nfunc f() {\n\tif a {\n\t\tb()\n\t}\n}\n";
    let new = "if a {\n    if c {\n        b()\n    }\n}";
    let expected = "package p\n\nfunc f() {\n\tif a {\n\t\tif c {\n\t\t\tb()\n\t\t}\n\t}\n}\n";
    assert_eq!(edited("a.go", go, "if a {\n    b()\n}", new).unwrap(), expected);

    let python = "def f(a):\n    b = g(a,  1)\n    return b\n";
    let new = "if a:\n    raise E\nreturn g(a, 1)";
    let expected = "def f(a):\n    if a:\n        raise E\n    return g(a, 1)\n";
    assert_eq!(edited("a.py", python, "b = g(a, 1)\nreturn b", new).unwrap(), expected);
    assert!(edited("a.py", python, "g(a,1)", "g(a, 2)").unwrap().contains("b = g(a, 2)\n"));
}

#[test]
fn a_near_miss_is_taken_and_a_far_one_shows_the_closest_code() {
    let text = "let total = price * count;\nreport(total, 'items sold');\nfinish();\n";
    let near = "let total = price * count;\nreport(total, \"items sold\");";
    assert_eq!(edited("a.js", text, near, "report(0);").unwrap(), "report(0);\nfinish();\n");
    let far = "let sum = cost * count;\nreport(sum, 'things sold');";
    assert!(edited("a.js", text, far, "x();").unwrap_err().contains("1\tlet total"));
}

#[test]
fn an_ambiguous_match_is_refused_with_its_candidates_at_every_stage() {
    let text =
        "one();\ncheck(first_value, second_value);\ntwo();\ncheck(first_value, second_value);\n";
    for old in [
        "check(first_value",
        "check( first_value,second_value );",
        "check(first_value, second_values);",
    ] {
        let refusal = edited("a.js", text, old, "x();").unwrap_err();
        assert!(
            refusal.contains("ambiguous")
                && refusal.contains("line 2:")
                && refusal.contains("line 4:")
        );
    }
}

#[test]
fn a_syntax_error_is_refused_unless_the_file_had_it_before() {
    let python = "def f():\n    a()\n    b()\n";
    for (old, new) in [("a()", "a("), ("    b()", "      b()"), ("    a()\n    b()\n", "")] {
        assert!(edited("a.py", python, old, new).unwrap_err().contains("syntax error"), "{new:?}");
    }
    assert!(edited("a.js", "let a = 1;\nlet b = ((;\n", "a = 1", "a = 2").is_ok());
}

#[test]
fn a_symbol_that_is_gone_but_still_used_gets_a_warning() {
    let project =
        project(&[("a.py", b"def used(): pass\ndef idle(): pass\n"), ("b.py", b"used()\n")]);
    assert!(!project.edit("a.py", "def idle(): pass\n", "").unwrap().contains("Warning"));
    assert!(
        project
            .edit("a.py", "used", "renamed")
            .unwrap()
            .contains("`used` is gone, but is used in b.py")
    );
}

#[test]
fn no_edit_leaves_the_project_or_passes_the_veto_through_a_link() {
    let outside = project(&[("secret.txt", b"a")]);
    let project = project(&[("kept.txt", b"a")]);
    let link =
        |to: &Path, name: &str| std::os::unix::fs::symlink(to, project.folder.path().join(name));
    link(outside.folder.path(), "out").and(link(Path::new("kept.txt"), "alias.txt")).unwrap();
    for (path, old) in
        [("out/secret.txt", "a"), ("out/new.txt", ""), ("../new.txt", ""), ("alias.txt", "a")]
    {
        assert!(project.edit(path, old, "b").is_err(), "{path}");
    }
    assert!(project.editor.patch().is_empty() && outside.bytes("secret.txt") == b"a");
}

#[test]
fn several_files_make_one_diff_and_a_changed_checkout_takes_none_of_it() {
    let files: [(&str, &[u8]); 2] = [("a b.txt", b"one\r\ntwo\r\n"), ("z.txt", b"last")];
    let ours = project(&files);
    for (path, old, new) in
        [("a b.txt", "one\ntwo", "one\n2\n3"), ("z.txt", "last", "end"), ("n.txt", "", "new\n")]
    {
        ours.edit(path, old, new).unwrap();
    }
    assert_eq!(ours.bytes("a b.txt"), b"one\r\n2\r\n3\r\n");
    ours.assert_git_applies_the_diff_to(&files);

    let moved = project(&[files[0], ("z.txt", b"moved on")]);
    assert!(
        ours.editor.patch().apply(moved.folder.path()).unwrap_err().to_string().contains("z.txt")
    );
    assert_eq!(moved.bytes("a b.txt"), files[0].1);
}

#[test]
fn only_a_change_that_is_not_utf_8_takes_the_binary_form() {
    let files: [(&str, &[u8]); 1] = [("a.txt", b"caf\xe9\n1\n2\n3\n4\nbare\rreturn\nlast\r")];
    let project = project(&files);
    for (old, new, is_binary) in [("last", "end", false), ("caf\u{e9}", "caf\u{e8}", true)] {
        project.edit("a.txt", old, new).unwrap();
        assert_eq!(project.editor.patch().diff().contains("GIT binary patch"), is_binary);
        project.assert_git_applies_the_diff_to(&files);
    }
}

fn saved(text: &str, form: usize) -> Vec<u8> {
    match form {
        0 => text.into(),
        1 => format!("\u{feff}{text}").into(),
        2 => format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        _ => encoding_rs::WINDOWS_1252.encode(text).0.into_owned(),
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 400, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn an_edit_applies_or_leaves_the_file_byte_for_byte(
        text in "([ \t]{0,3}(a\\(\\)|if b:|x = 'é'|return some_long_name \\+ 1|\\(|\r)?(\n|\r\n)){0,8}c?",
        (from, length) in (0..40usize, 0..60usize),
        noise in "[ \tq]?",
        new in "([ \t]{0,4}(d\\(\\)|\\)|y = '€'|z = '語')?\n?){0,3}",
        form in 0..4usize,
        path in "f\\.(py|txt)",
    ) {
        let before = saved(&text, form);
        let old: String = text.chars().skip(from).take(length).collect();
        let project = project(&[(&path, &before)]);
        if project.edit(&path, &old.replacen(' ', &noise, 1), &new).is_ok() {
            prop_assert_ne!(&project.bytes(&path), &before);
            project.assert_git_applies_the_diff_to(&[(&path, &before)]);
        } else {
            prop_assert_eq!(project.bytes(&path), before);
            prop_assert!(project.editor.patch().is_empty());
        }
        prop_assert_eq!(fs::read_dir(&project.folder).unwrap().count(), 1);
    }

    #[test]
    fn an_edit_keeps_the_encoding_the_line_ends_and_all_other_bytes(
        above in "([a-c é]{0,5}(\n|\r\n)){0,4}é\n",
        below in "([a-c é]{0,5}(\n|\r\n)){0,4}",
        ending in "\n|\r\n",
        form in 0..4usize,
    ) {
        let file = |middle: &str| saved(&format!("{above}{}{below}", middle.replace('\n', &ending)), form);
        let project = project(&[("f.txt", &file("X\nY\n"))]);
        project.edit("f.txt", "X\nY", "X\nü\nZ").unwrap();
        prop_assert_eq!(project.bytes("f.txt"), file("X\nü\nZ\n"));
    }
}
