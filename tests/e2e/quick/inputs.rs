//! The files that users write: under a wrong name, in a wrong place, or past a limit.

use crate::support::Home;

const CATALOG: &str = "protocols: [raft]\n";
const DISMISSALS: &str = "dismissed:\n- 235fb739e9\n";
const SETTINGS: &str = "MAX_BUDGET_USD=1\n";

#[test]
fn a_file_with_a_near_name_or_in_a_near_place_is_named() {
    let catalogs =
        ["config/protocols.yml", "protocols.yaml", "Config/Protocol.YAML.txt", "agora.yaml"];
    let dismissals = ["agora-dismissed.yml", "config/agora_dismissed.yaml", ".dismissed.yaml"];
    let settings = [".env.txt", "env", ".env.local", "config/.env", "agora.env", ".env.example"];
    for (names, text, usual) in [
        (&catalogs[..], CATALOG, "/config/protocols.yaml)"),
        (&dismissals, DISMISSALS, "/agora-dismissed.yaml)"),
        (&settings, SETTINGS, "/.env), so its MAX_BUDGET_USD has no effect"),
    ] {
        for name in names {
            let home = Home::new();
            home.write(name, text);
            home.run(&["stats"])
                .exits(0)
                .says(&format!("/{name} is not read (move it to"))
                .says(usual);
        }
    }
}

#[test]
fn the_files_of_the_project_are_named_from_one_of_its_folders_or_another_home() {
    let home = Home::new();
    home.write(".git/HEAD", "");
    home.write("src/lib.rs", "");
    home.write(".env", SETTINGS);
    let inside = home.command(&["stats"]).current_dir(home.path().join("src")).output().unwrap();
    crate::support::Run::from(inside).says("/.env is not read");
    home.run(&["stats", "--home", "elsewhere"]).says("/.env is not read");
}

#[test]
fn files_that_are_read_or_are_anothers_get_no_warning() {
    let home = Home::new();
    home.run(&["init"]).exits(0);
    for (name, text) in [
        ("agora-dismissed.yaml", DISMISSALS),
        ("config/protocols.yaml.bak", CATALOG),
        ("protocols.go", CATALOG),
        ("config.yaml", "port: 1\n"),
        (".env.local", "DATABASE_URL=x\nOPENROUTER_API_KEY=\n"),
    ] {
        home.write(name, text);
    }
    assert_eq!(home.run(&["--list"]).exits(0).stderr, "");
    home.write("protocols.yml", CATALOG);
    home.run(&["--list"]).says("protocols.yml is not read (merge it into");
    assert_eq!(home.run(&["--list", "--config", "protocols.yml"]).exits(0).stderr, "");
}

#[test]
fn every_yaml_file_is_refused_past_the_limits_on_nesting_and_aliases() {
    let doubling = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1));
    let long = format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a,".repeat(100));
    for (text, limit) in [
        (format!("a: {}", "[".repeat(500_000)), "limit of 64 levels"),
        (format!("a:\n{}x", "- ".repeat(400_000)), "limit of 64 levels"),
        ("a: &a [*a]".to_owned(), "limit of 64 levels"),
        (format!("a0: &a0 x\n{}", doubling.collect::<String>()), "limit of 100000 values"),
        (long, "or 8 MB"),
    ] {
        let home = Home::new();
        home.write("odd.yaml", &text);
        home.run(&["--list", "--config", "odd.yaml"]).exits(2).says("odd.yaml:").says(limit);
        home.run(&["fuzz", "--benchmark", "odd.yaml"]).exits(2).says(limit);
        home.write("agora-dismissed.yaml", &text);
        home.run(&["findings"]).says("no dismissal holds").says(limit);
    }
}

#[test]
fn the_references_of_a_settings_file_have_one_limit_in_all() {
    let home = Home::new();
    let copies: String = (0..5000).map(|n| format!("COPY{n}=${{LONG}}\n")).collect();
    let others = format!("LONG={}\n{copies}", "x".repeat(60_000));
    home.write(".env", &others);
    home.run(&["stats"]).exits(0);
    home.write(".env", format!("{others}MAX_TURNS=${{COPY4999}}\n"));
    home.run(&["stats"]).exits(2).says(".env:5002: MAX_TURNS").says("limit of 1 MB");
}
