//! The forms of a TARGET, and the systems that Agora builds for.

use std::process::Command;

use crate::support::{Home, Run};

#[test]
fn the_help_of_a_command_with_a_target_shows_its_forms() {
    let home = Home::new();
    for command in ["--help", "sim -h", "adapt --help", "findings export --help"] {
        let arguments: Vec<_> = command.split(' ').collect();
        home.run(&arguments).exits(0).says("crate:NAME").says("A Go module").says("A checkout");
    }
    assert!(!home.run(&["init", "--help"]).stdout.contains("crate:NAME"));
}

#[test]
fn a_mistyped_folder_is_not_taken_for_a_go_module() {
    let home = Home::new();
    home.write("my.lib/README.md", "");
    for target in ["libs/raft", "../no.such/raft", "my.lib/raft", "/no.such/raft"] {
        home.run(&["sim", "--repo", target]).exits(2).says("no checkout at");
    }
}

#[test]
fn a_build_for_another_system_stops_and_points_to_the_image() {
    let script = Home::new();
    let mut rustc = Command::new("rustc");
    rustc.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/build.rs")).current_dir(script.path());
    Run::from(rustc.output().unwrap()).exits(0);
    let said = |system: &str| {
        let mut build = Command::new(script.path().join("build"));
        Run::from(build.env("CARGO_CFG_TARGET_OS", system).output().unwrap()).stdout
    };
    assert!(said("macos").starts_with("cargo::error=") && said("windows").contains("image"));
    assert!(!said("linux").contains("error"));
}

mod slow {
    use super::*;

    #[test]
    fn a_package_with_no_version_is_the_newest_whatever_the_catalog_pins() {
        let home = Home::new();
        let catalog = [
            "protocols:",
            "  number: {type: cft, language: rust, package: itoa@0.4.8}",
            "  id: {type: cft, language: go, package: github.com/google/uuid@v1.0.0}",
        ];
        home.write("config/protocols.yaml", catalog.join("\n"));
        home.write("probe.rs", "#[test]\nfn probe() {}\n");
        home.write("probe_test.go", "package p\nimport \"testing\"\nfunc TestP(*testing.T) {}\n");
        let version_of = |target: &str, [file, name]: [&str; 2]| {
            let verify = ["verify", "--json", "--repo", target, "--test", file, "--name", name];
            let result = home.run(&verify).exits(0).json();
            result["findings"][0]["seen_on"][0].as_str().unwrap().to_owned()
        };
        let (rust, go) = (["probe.rs", "probe"], ["probe_test.go", "TestP"]);
        assert_eq!(version_of("number", rust), "0.4.8");
        let newest = version_of("crate:itoa", rust);
        assert!(!newest.starts_with("0."), "{newest}");
        assert_eq!(version_of("number@latest", rust), newest);
        assert_ne!(version_of("github.com/google/uuid", go), "v1.0.0");
    }
}
