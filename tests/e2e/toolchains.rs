//! Each language is hunted to a finding, and projects build however they are laid out.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use crate::support::{Case, Home, Run, cache_dir, fixture, only_finding};

/// One scripted iteration on the planted bug, through a catalog's own test command.
fn assert_hunted(language: &str, command: &str) {
    let bug = Case::load(&format!("bugs/{language}-raft/vote-lost-on-restart"));
    let server = bug.model();
    let home = Home::with_model(&server).env("MAX_BUG_EXPLOITATION_ATTEMPTS", "0");
    let keys = format!("test_command: 'echo own command for {{test_name}} && {command}'");
    list(&home, &bug.planted(&home), language, &keys);
    let finding = only_finding(home.run(&["--repo", "mine", "--iterations", "1", "--json"]));
    assert_eq!(finding["grade"], "confirmed", "{finding}");
    let report = home.read(finding["report"].as_str().unwrap());
    assert!(report.contains(&format!("own command for {}", bug.name)), "{report}");
    assert!(report.contains("only with the trigger"), "coverage was not measured: {report}");
}

/// Makes the project at `path` the catalog's entry `mine`.
fn list(home: &Home, path: &str, language: &str, keys: &str) {
    let entry = format!("{{path: {path:?}, type: cft, language: {language}, {keys}}}");
    home.write("config/protocols.yaml", format!("protocols:\n  mine: {entry}\n"));
}

fn layout(name: &str) -> String {
    fixture("layouts").join(name).display().to_string()
}

#[track_caller]
fn assert_healthy(home: &Home, target: &str, own_test: &str) -> Run {
    home.run(&["doctor", "--repo", target]).exits(0).says(own_test).says("compiled and ran")
}

#[test]
fn go_is_hunted_to_a_confirmed_finding() {
    assert_hunted("go", "go test -v -run {test_name}");
}

#[test]
fn rust_is_hunted_to_a_confirmed_finding() {
    assert_hunted("rust", "cargo test {test_name} -- --nocapture");
}

#[test]
fn java_is_hunted_to_a_confirmed_finding() {
    assert_hunted("java", "mvn -q compile && ./mvnw test -Dtest={test_name}");
}

#[test]
fn cpp_is_hunted_to_a_confirmed_finding() {
    assert_hunted("cpp", "make && ./node_test --gtest_filter={test_name}");
}

#[test]
fn a_test_name_never_reaches_the_shell_as_code() {
    for language in ["go", "rust", "java", "cpp"] {
        let bug = Case::load(&format!("bugs/{language}-raft/vote-lost-on-restart"));
        let home = Home::new();
        list(&home, &bug.clean(), language, "test_command: 'echo {test_name}'");
        let odd = Case { name: format!("{}; echo $((6*7))", bug.name), ..bug };
        odd.verify(&home, "mine").exits(2).says("$((6*7))");
    }
}

#[test]
fn go_builds_in_each_of_its_layouts() {
    for name in ["gopath", "go-no-module", "go-vendored", "go-work", "go-work/node", "go-replace"] {
        assert_healthy(&Home::new(), &layout(name), "node::TestQuorum passed");
    }
}

#[test]
fn doctor_runs_a_test_command_beside_the_targets_own_tests() {
    let home = Home::new();
    let path = layout("go-no-module");
    list(
        &home,
        &path,
        "go",
        "test_command: 'grep -q TestQuorum *_test.go && go test -run {test_name}'",
    );
    assert_healthy(&home, "mine", "TestQuorum passed");
}

#[test]
fn a_mistyped_path_is_named_before_the_package_takes_its_place() {
    let home = Home::new();
    home.write(
        "config/protocols.yaml",
        "protocols:\n  raft: {path: ./frok}\n  raft-rs: {path: ./raft-rs}\n",
    );
    let run = home.run(&["--list"]).exits(0).says("protocols.raft.path: there is no folder");
    assert!(!run.stderr.contains("raft-rs.path"), "{}", run.stderr);
}

#[test]
fn doctor_names_the_setting_that_a_private_target_lacks() {
    let (home, path) = (Home::new(), layout("go-settings"));
    let mut keys = "workdir: lib, build_flags: -tags private".to_owned();
    list(&home, &path, "go", &keys);
    home.run(&["doctor", "--repo", "mine"]).exits(3).says("stale_test.go").says("exclude_tests");
    keys += ", exclude_tests: [stale_test.go]";
    list(&home, &path, "go", &keys);
    home.run(&["doctor", "--repo", "mine"]).exits(3).says("wrong quorum").says("`env`");
    list(&home, &path, "go", &(keys + ", env: {REGION: north}"));
    assert_healthy(&home, "mine", "TestQuorum passed");
}

/// Serves the home's `proxy` folder on loopback, under a certificate that only `ca.pem` vouches for.
struct Registry(Child, String);

impl Registry {
    fn start(home: &Home) -> Self {
        let openssl = |arguments: &str| {
            let mut command = Command::new("openssl");
            command.args(arguments.split_whitespace()).current_dir(home.path().join("proxy"));
            command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().expect("install OpenSSL")
        };
        let mut certify = openssl(
            "req -x509 -newkey ed25519 -nodes -subj /CN=company -days 1 -keyout ../key.pem \
             -addext subjectAltName=IP:127.0.0.1 -out ../ca.pem",
        );
        assert!(certify.wait().unwrap().success());
        let mut server =
            openssl("s_server -WWW -accept 127.0.0.1:0 -cert ../ca.pem -key ../key.pem");
        let mut lines = BufReader::new(server.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        let address = lines.find_map(|line| Some(line.strip_prefix("ACCEPT ")?.to_owned()));
        Self(server, format!("https://{}", address.unwrap()))
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
fn a_cargo_member_builds_alone_within_its_workspace() {
    assert_healthy(&Home::new(), &layout("cargo-workspace/crates/node"), "two_of_three_win passed");
}

#[test]
fn a_crate_finds_a_path_dependency_outside_its_checkout() {
    let home = Home::new();
    list(&home, &layout("cargo-path"), "rust", "exclude_tests: [stale.rs]");
    assert_healthy(&home, "mine", "two_of_three_win passed");
}

#[test]
fn a_makefile_teaches_the_flags_of_a_c_library() {
    assert_healthy(&Home::new(), &layout("make"), "Quorum.IsMajority passed");
}

#[test]
fn doctor_names_a_missing_system_library() {
    let home = Home::new();
    home.write("store/log.cc", "#include <absent/db.h>\n");
    home.run(&["doctor", "--repo", "./store"]).exits(3).says("absent/db.h is missing. Install");
}

#[test]
fn a_rust_test_in_a_folder_that_is_no_module_is_compiled() {
    let home = Home::new();
    let test = home.write("test.rs", "#[test]\nfn wins() {\n    assert!(crate::wins(2, 3));\n}\n");
    let (member, path) =
        (layout("cargo-workspace/crates/node"), "crates/node/src/tests/vote_tests.rs");
    let test = test.to_str().unwrap();
    home.run(&["verify", "--repo", &member, "--test", test, "--name", "wins", "--path", path])
        .says("the test passed");
}

#[test]
fn a_go_test_that_calls_go_does_not_see_the_runners_flags() {
    let (home, project) = (Home::new(), layout("go-calls-go"));
    let code = "package node\n\nimport \"testing\"\n\nfunc TestA(t *testing.T) {}\n";
    let test = home.write("a_test.go", code).display().to_string();
    home.run(&["verify", "--repo", &project, "--test", &test, "--name", "TestA"])
        .says("the test passed");
}

/// Each downloads packages, or starts a build tool for the JVM.
mod slow {
    use super::*;

    #[test]
    fn a_ginkgo_suite_runs_and_so_does_its_command() {
        let home = Home::new();
        list(&home, &layout("go-ginkgo"), "go", "test_command: 'ginkgo --focus {test_name}'");
        assert_healthy(&home, "mine", "TestQuorum passed");
    }

    #[test]
    fn a_private_registry_with_its_own_ca_is_reached_through_the_users_settings() {
        let home = Home::new();
        let (module, release) =
            ("example.test/quorum@v1.0.0", "proxy/example.test/quorum/@v/v1.0.0");
        let source = |name: &str| fs::read(fixture("layouts/go-work/quorum").join(name)).unwrap();
        home.write(&format!("{module}/quorum.go"), source("quorum.go"));
        home.write(&format!("{release}.mod"), source("go.mod"));
        home.write(&format!("{release}.info"), r#"{"Version": "v1.0.0"}"#);
        let mut zip = Command::new("jar");
        zip.args(["cfM", &format!("{release}.zip"), &format!("{module}/quorum.go")]);
        assert!(zip.current_dir(home.path()).status().expect("install a JDK").success());

        let registry = Registry::start(&home);
        // Always the same place, or Go's standard library would be built again in every run.
        let (ca, modules) = (home.path().join("ca.pem"), cache_dir().join("private-modules"));
        let _ = fs::remove_dir_all(&modules);
        let home =
            home.env("GOMODCACHE", modules).env("GOFLAGS", "-modcacherw").env("GOSUMDB", "off");
        let home = home.env("GOPROXY", &registry.1);
        home.run(&["doctor", "--repo", &layout("go-private")]).exits(3).says("certificate");
        let home = home.env("SSL_CERT_FILE", ca);
        assert_healthy(&home, &layout("go-private"), "TestQuorum passed");
    }

    #[test]
    fn a_maven_module_builds_with_its_siblings() {
        let module = fixture("java-raft/node").display().to_string();
        assert_healthy(&Home::new(), &module, "miniraft.NodeTest#leaderReplicates passed");
    }

    #[test]
    fn a_gradle_project_builds() {
        Command::new("gradle").arg("--version").output().expect("install Gradle");
        assert_healthy(&Home::new(), &layout("gradle"), "vote.QuorumTest#isMajority passed");
    }

    #[test]
    fn java_needs_neither_a_build_tool_nor_junit() {
        assert_healthy(&Home::new(), &layout("java-no-junit"), "it has none that run");
    }

    #[test]
    fn a_published_maven_package_takes_a_test() {
        assert_healthy(
            &Home::new(),
            "org.slf4j:slf4j-api@1.7.36",
            "a published package brings none",
        );
    }
}
