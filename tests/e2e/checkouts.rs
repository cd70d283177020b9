//! A checkout as people have them is built, bundled and replayed, and its private files stay so.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::support::script::{asked, give_up, hunter};
use crate::support::{Home, Reply, Run, cache_dir, fixture, only_finding};

const PRIVATE: &str = "private-7c1f";

/// One of `tests/fixtures/checkouts/`, and what makes it awkward.
struct Kind {
    language: &'static str,
    test: [&'static str; 2],
    /// What git ignores and the build needs.
    generated: &'static str,
    /// The file that becomes a link out of the checkout.
    linked: &'static str,
    /// Without it in the shell, the test does not build or does not run.
    flag: [&'static str; 2],
}

const GO: Kind = Kind {
    language: "go",
    test: ["witness_test.go", "TestRepeat"],
    generated: "*.pb.go\nvoters.txt",
    linked: "linked.go",
    flag: ["GOFLAGS", "-tags=sim -v"],
};
const RUST: Kind = Kind {
    language: "rust",
    test: ["witness.rs", "repeat"],
    generated: "wire.rs\nvoters.txt\nCargo.lock",
    linked: "src/linked.rs",
    flag: ["RUSTFLAGS", "--cfg sim -D warnings"],
};
const CPP: Kind = Kind {
    language: "cpp",
    test: ["witness.cc", "Ballot.Repeat"],
    generated: "gen/",
    linked: "linked.h",
    flag: ["CPPFLAGS", "-DVOTERS=3"],
};
const JAVA: Kind = Kind {
    language: "java",
    test: ["witness.java", "repeat"],
    generated: "gen/",
    linked: "src/vote/Linked.java",
    flag: ["JAVA_TOOL_OPTIONS", "-Dvoters=3"],
};

/// Its commits are the same in every run, so that their builds stay in the cache.
fn git(dir: &Path, arguments: &str) -> String {
    let mut command = Command::new("git");
    command.args(["-c", "user.name=Test", "-c", "user.email=test@example.com"]);
    command.args(arguments.split(' ')).current_dir(dir).env("GIT_CONFIG_GLOBAL", "/dev/null");
    command.envs(["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"].map(|name| (name, "@1700000000 +0000")));
    Run::from(command.output().expect("install git")).exits(0).stdout.trim().to_owned()
}

fn commit(dir: &Path) {
    git(dir, "init -q -b main");
    git(dir, "add -A");
    git(dir, "commit -q --allow-empty -m change");
}

fn put(dir: &Path, name: &str, content: impl AsRef<[u8]>) {
    fs::create_dir_all(dir.join(name).parent().unwrap()).unwrap();
    fs::write(dir.join(name), content).unwrap();
}

struct Project {
    kind: &'static Kind,
    folder: tempfile::TempDir,
    dir: PathBuf,
}

impl Project {
    /// A tagged repository with generated source, a link, and private files of each sort.
    fn new(kind: &'static Kind) -> Self {
        let folder = tempfile::Builder::new().prefix("it's a project ").tempdir().unwrap();
        let from = fixture("checkouts").join(kind.language).join(".");
        assert!(
            Command::new("cp").arg("-r").arg(from).arg(folder.path()).status().unwrap().success()
        );
        let (top, dir) = (folder.path(), folder.path().join("ballot"));
        let moved = top.join(Path::new(kind.linked).file_name().unwrap());
        fs::rename(dir.join(kind.linked), &moved).unwrap();
        symlink(moved, dir.join(kind.linked)).unwrap();

        for repository in ["quorum", "ballot/third/ids"].map(|name| top.join(name)) {
            if repository.is_dir() {
                put(&repository, ".gitignore", "*.pem\n");
                put(&repository, "key.pem", PRIVATE);
                commit(&repository);
            }
        }
        put(&dir, "committed-by-mistake.txt", PRIVATE);
        put(&dir, ".gitignore", format!("private.txt\nscratch/\n{}\n", kind.generated));
        commit(&dir);
        git(&dir, "tag -a v1 -m v1");
        fs::remove_file(dir.join("committed-by-mistake.txt")).unwrap();
        put(&dir, "docs/.gitignore", "notes.md\n");
        put(&dir, ".git/info/exclude", "excluded.txt\n");
        for name in ["private.txt", "docs/notes.md", "excluded.txt"] {
            put(&dir, name, PRIVATE);
        }
        for name in ["try.go", "try.rs", "try.cc", "Try.java"] {
            put(&dir, &format!("scratch/{name}"), format!("// {PRIVATE}\n"));
        }
        commit(&dir);
        git(&dir, &format!("remote add origin https://me:{PRIVATE}@127.0.0.1:1/ballot"));
        Self { kind, folder, dir }
    }

    fn path(&self) -> &str {
        self.dir.to_str().unwrap()
    }

    fn home(&self) -> Home {
        Home::new().env(self.kind.flag[0], self.kind.flag[1])
    }

    fn verify(&self, home: &Home) -> Run {
        let [file, name] = self.kind.test;
        let test = self.folder.path().join(file).display().to_string();
        let test = ["--test", &test, "--name", name, "--faults", "message_duplicate"];
        home.run(&[&["verify", "--json", "--repo", self.path()][..], &test].concat())
    }

    /// Another home, with none of the shell's flags, whose `inbox` is the finding's bundle.
    fn handed_over(&self, home: &Home) -> Home {
        let finding = only_finding(self.verify(home));
        assert_eq!(finding["grade"], "confirmed", "{finding}");
        assert_nothing_private(home);
        let other = Home::new();
        other.write("inbox/finding.json", bundle(home));
        other
    }
}

fn bundle(home: &Home) -> String {
    home.read(home.files("data").iter().find(|file| file.ends_with("finding.json")).unwrap())
}

fn revision(home: &Home) -> Value {
    serde_json::from_str::<Value>(&bundle(home)).unwrap()["evidence"]["revision"].take()
}

fn assert_nothing_private(home: &Home) {
    for file in [home.files("data"), home.files("bug_reports")].concat() {
        assert!(!home.read(&file).contains(PRIVATE), "{}", file.display());
    }
}

fn replays_and_exports_from_its_bundle_alone(kind: &'static Kind) {
    let project = Project::new(kind);
    let other = project.handed_over(&project.home());
    drop(project);
    other.run(&["replay", "inbox"]).exits(1).says("one voter won");
    other.run(&["findings", "export", "inbox"]).exits(0).says("+++ b/");
}

#[test]
fn a_go_finding_replays_and_exports_from_its_bundle_alone() {
    replays_and_exports_from_its_bundle_alone(&GO);
}

#[test]
fn a_rust_finding_replays_at_its_version_and_exports_within_the_projects_lints() {
    let project = Project::new(&RUST);
    let other = project.handed_over(&project.home());
    let version = git(&project.dir, "describe --long --abbrev=40");
    let away = project.folder.path().with_extension("away");
    fs::rename(project.folder.path(), &away).unwrap();
    let replayed = other.run(&["replay", "inbox"]);
    let exported = other.run(&["findings", "export", "inbox"]);
    fs::rename(away, project.folder.path()).unwrap();
    replayed.exits(1).says(&format!("one voter won at {version} in north"));

    put(project.folder.path(), "test.patch", exported.exits(0).stdout);
    git(&project.dir, "apply ../test.patch");
    let mut cargo = Command::new("cargo");
    cargo.args(["test", "--target-dir", "target"]).env(RUST.flag[0], RUST.flag[1]);
    Run::from(cargo.current_dir(&project.dir).output().unwrap()).says("test repeat ... FAILED");
}

#[test]
fn a_large_checkout_comes_back_from_git_with_its_submodule_as_it_was() {
    let project = Project::new(&GO);
    let (dir, submodule) = (&project.dir, project.dir.join("third/ids"));
    put(dir, "large.txt", "x".repeat(600_000));
    commit(dir);
    put(&submodule, "more.go", "package ids\n\n// None is no node.\nconst None Node = 0\n");
    put(dir, "none.go", "package ballot\n\nimport \"example.test/ids\"\n\nvar _ = ids.None\n");
    let home = project.home();
    let other = project.handed_over(&home);
    let kept = revision(&home)["files"].take();
    assert!(kept.get("third/ids/ids.go").is_none() && kept.get("third/ids/more.go").is_some());

    fs::remove_dir_all(dir.join("wire")).unwrap();
    for (repository, file) in [(&submodule, "ids.go"), (dir, "ballot.go")] {
        put(repository, file, "no longer Go");
        commit(repository);
    }
    other.run(&["replay", "inbox"]).exits(1);
    fs::remove_dir_all(submodule).unwrap();
    other.run(&["replay", "inbox"]).exits(125).says("its submodule third/ids is not here");
}

#[test]
fn an_agent_finds_no_private_file_by_any_tool() {
    let project = Project::new(&GO);
    put(&project.dir, "version.sh", "git describe\n");
    put(&project.dir, "everywhere.txt", PRIVATE);
    let originals = shlex::try_quote(project.folder.path().to_str().unwrap()).unwrap().into_owned();
    let server = hunter(move |request| match request.turn() {
        0 => Reply::tool(
            "shell",
            json!({"command": format!(
                "grep -rh private- .. {originals} --exclude-dir=cache --exclude-dir=.git; \
                 git log -p | grep private-; cat .git/config; git describe; cat voters.txt"
            )}),
        ),
        1 => Reply::tool("read_file", json!({"path": "private.txt"})),
        2 => Reply::tool("grep", json!({"pattern": "private-"})),
        3 => Reply::tool("glob", json!({"pattern": "**/*"})),
        _ => give_up(),
    });
    let home = Home::with_model(&server);
    home.write("xdg/git/ignore", "everywhere.txt\n");
    let xdg = home.path().join("xdg");
    let home = home.env("XDG_CONFIG_HOME", xdg).env("GIT_CONFIG_GLOBAL", "/dev/null");
    home.run(&["--repo", project.path(), "--iterations", "1"]).exits(0);

    let seen: Vec<String> = asked(&server, "submit_test").iter().map(|r| r.last_text()).collect();
    assert!(seen[1].contains("v1-1-g") && seen[1].contains("abc"), "{}", seen[1]);
    assert!(seen[4].contains("ballot.go"), "{}", seen[4]);
    for secret in [PRIVATE, "excluded.txt", "everywhere.txt", "try.go"] {
        assert!(seen.iter().all(|text| !text.contains(secret)), "{secret} in {seen:#?}");
    }
    assert_nothing_private(&home);
}

#[test]
fn a_folder_outside_git_keeps_to_its_gitignore() {
    let project = Project::new(&GO);
    fs::remove_dir_all(project.dir.join(".git")).unwrap();
    fs::remove_file(project.dir.join("excluded.txt")).unwrap();
    project.handed_over(&project.home());
}

#[test]
fn a_build_that_lacks_what_agora_withheld_is_told_the_way_round() {
    let home = Home::new().env("BALLOT_REGION", "north");
    let dir = home.path().join("ballot");
    put(&dir, "vote.cc", "int vote() { return 1; }\n");
    put(
        &dir,
        "Makefile",
        "all:\n\tcat table.dat || { echo 'BALLOT_REGION or table.dat'; false; }\n",
    );
    put(&dir, ".gitignore", "*.dat\n");
    put(&dir, "table.dat", "1\n");
    commit(&dir);
    let doctor = || home.run(&["doctor", "--repo", "./ballot"]);
    doctor().exits(3).says("such as table.dat").says("--intent-to-add").says("sets BALLOT_REGION");
    git(&dir, "add --force --intent-to-add table.dat");
    doctor().exits(0);
}

#[test]
fn a_bundle_writes_nothing_through_a_link() {
    let project = Project::new(&GO);
    let home = project.home();
    let other = project.handed_over(&home);
    let mut finding: Value = serde_json::from_str(&bundle(&home)).unwrap();
    let elsewhere = other.write("elsewhere/kept.txt", "").with_file_name("");
    let revision = &mut finding["evidence"]["revision"];
    revision["layout"]["links"] = json!({"door": elsewhere, "go.sum": elsewhere.join("go.sum")});
    revision["files"]["door/a.txt"] = json!({"text": "a"});
    revision["files"]["../../../../../../../../a.txt"] = json!({"text": "a"});
    other.write("inbox/finding.json", finding.to_string());
    other.run(&["replay", "inbox"]).exits(125).says("is not a path inside");

    let files = finding["evidence"]["revision"]["files"].as_object_mut().unwrap();
    files.remove("../../../../../../../../a.txt");
    other.write("inbox/finding.json", finding.to_string());
    other.run(&["replay", "inbox"]).exits(1);
    assert_eq!(other.files("elsewhere").len(), 1);
}

/// Each builds Java or C++, many revisions, or into an empty cache.
mod slow {
    use super::*;

    #[test]
    fn a_cpp_finding_replays_and_exports_from_its_bundle_alone() {
        replays_and_exports_from_its_bundle_alone(&CPP);
    }

    #[test]
    fn a_java_finding_replays_and_exports_from_its_bundle_alone() {
        replays_and_exports_from_its_bundle_alone(&JAVA);
    }

    #[test]
    fn only_what_the_build_needs_makes_a_new_revision_and_a_new_build() {
        let project = Project::new(&GO);
        let digest = || {
            let home = project.home();
            only_finding(project.verify(&home));
            revision(&home)["origin"]["digest"].take()
        };
        let before = digest();
        put(&project.dir, "private.txt", "changed");
        for name in ["private.txt", "scratch"] {
            fs::set_permissions(project.dir.join(name), fs::Permissions::from_mode(0o000)).unwrap();
        }
        let after = digest();
        fs::set_permissions(project.dir.join("scratch"), fs::Permissions::from_mode(0o700))
            .unwrap();
        assert_eq!(after, before);

        put(&project.dir, "voters.txt", "abcde\n");
        project.verify(&project.home()).says("the test passed");
        put(&project.dir, "voters.txt", "abc\n");
        put(
            &project.dir,
            "../quorum/quorum.go",
            "package quorum\n\nfunc Of(n int) int { return n }\n",
        );
        project.verify(&project.home()).says("the test passed");
    }

    #[test]
    fn the_cache_and_the_workdir_may_have_a_space_and_an_apostrophe() {
        let project = Project::new(&GO);
        let top = project.folder.path().join("top");
        fs::create_dir(&top).unwrap();
        fs::rename(&project.dir, top.join("o'ballot box")).unwrap();
        let quorum = project.folder.path().join("quorum");
        symlink(quorum, top.join("quorum")).unwrap();
        let home = project.home().env("AGORA_CACHE_DIR", cache_dir().join("it's a cache"));
        let entry =
            json!({"path": top, "workdir": "o'ballot box", "type": "cft", "language": "go"});
        home.write("config/protocols.yaml", format!("protocols:\n  mine: {entry}\n"));
        let project = Project { dir: "mine".into(), ..project };
        assert_eq!(only_finding(project.verify(&home))["grade"], "confirmed");
    }
}
