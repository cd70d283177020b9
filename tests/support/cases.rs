//! The cases under `tests/fixtures/`: a test, what its scenario declares, and the bug it needs.

use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Home, Reply, Request, Run, Server, fixture};

/// `tests/fixtures/README.md` explains the keys.
#[derive(Debug, Clone, Deserialize)]
pub struct Case {
    #[serde(skip)]
    pub folder: PathBuf,
    pub path: String,
    pub name: String,
    pub faults: Vec<String>,
    pub category: String,
    pub nodes: Option<u32>,
    pub faulty_nodes: Option<u32>,
    pub reaches_new_code: Option<bool>,
    #[serde(default)]
    pub expect: Vec<String>,
    pub refused: Option<String>,
    pub bug: Option<String>,
    pub says: Option<String>,
    pub place: Option<String>,
    pub builds: Option<bool>,
    #[serde(default)]
    pub hangs: bool,
    pub fixture: Option<String>,
    pub buggy: Option<String>,
    pub fixed: Option<String>,
    pub target: Option<String>,
    pub reads: Option<String>,
}

#[derive(Deserialize)]
struct Edit {
    file: String,
    old: String,
    new: String,
}

impl Case {
    /// The case in a folder such as `bugs/go-raft/vote-lost-on-restart`.
    pub fn load(folder: &str) -> Self {
        let folder = fixture(folder);
        let case: Self = serde_json::from_str(&read(&folder.join("case.json"))).unwrap();
        Self { folder, ..case }
    }

    /// Every case at any depth under a folder such as `bugs`, by name.
    pub fn all(parent: &str) -> Vec<Self> {
        let (top, entries) = (fixture(""), walkdir::WalkDir::new(fixture(parent)));
        let cases: Vec<Self> = (entries.sort_by_file_name().into_iter().map(Result::unwrap))
            .filter(|entry| entry.file_name() == "case.json")
            .map(|entry| entry.path().parent().unwrap().strip_prefix(&top).unwrap().to_owned())
            .map(|folder| Self::load(folder.to_str().unwrap()))
            .collect();
        assert!(!cases.is_empty(), "no case in {parent}");
        cases
    }

    pub fn id(&self) -> &str {
        file_name(&self.folder)
    }

    pub fn witness(&self) -> PathBuf {
        let names = ["witness_test.go", "witness.rs", "witness.java", "witness.cc"];
        names.iter().map(|name| self.folder.join(name)).find(|file| file.exists()).unwrap()
    }

    pub fn is_go_or_rust(&self) -> bool {
        self.witness().extension().is_some_and(|ending| ending == "go" || ending == "rs")
    }

    /// The library that the case runs on, without any planted bug. Never write to it.
    pub fn clean(&self) -> String {
        let library = self.fixture.as_deref().unwrap_or(file_name(self.folder.parent().unwrap()));
        fixture(library).display().to_string()
    }

    /// A copy of the library in `home`, under the library's own name.
    pub fn copy(&self, home: &Home) -> String {
        let clean = PathBuf::from(self.clean());
        let files = walkdir::WalkDir::new(&clean).into_iter();
        for entry in files.filter_entry(|entry| entry.file_name() != "target").flatten() {
            if entry.file_type().is_file() {
                let relative = entry.path().strip_prefix(clean.parent().unwrap()).unwrap();
                home.write(relative.to_str().unwrap(), read(entry.path()));
            }
        }
        home.path().join(file_name(&clean)).display().to_string()
    }

    /// A copy of the library in `home`, with the case's bug.
    pub fn planted(&self, home: &Home) -> String {
        let copy = self.copy(home);
        self.plant_in(&copy);
        copy
    }

    pub fn plant_in(&self, copy: &str) {
        let bug = self.bug.as_deref().map_or(self.folder.clone(), fixture);
        let edit: Edit = serde_json::from_str(&read(&bug.join("edit.json"))).unwrap();
        let file = Path::new(copy).join(&edit.file);
        let source = read(&file);
        assert_eq!(source.matches(&edit.old).count(), 1, "{}: the edit must fit once", self.id());
        fs::write(file, source.replace(&edit.old, &edit.new)).unwrap();
    }

    /// Runs `agora verify --json` with the case's witness.
    pub fn verify(&self, home: &Home, target: &str) -> Run {
        self.verify_file(home, target, &self.witness())
    }

    pub fn verify_file(&self, home: &Home, target: &str, test: &Path) -> Run {
        let mut command = home.command(&["verify", "--json", "--repo", target]);
        command.arg("--test").arg(test);
        command.args(["--name", &self.name, "--path", &self.path, "--category", &self.category]);
        if !self.faults.is_empty() {
            command.args(["--faults", &self.faults.join(",")]);
        }
        if let (Some(nodes), Some(faulty)) = (self.nodes, self.faulty_nodes) {
            command.args(["--nodes", &nodes.to_string(), "--faulty-nodes", &faulty.to_string()]);
        }
        if target.ends_with("-bft") {
            command.args(["--type", "bft"]);
        }
        command.output().expect("the binary starts").into()
    }

    /// What a model replies that proposes this case, writes its witness and upholds it.
    pub fn play(&self, request: &Request) -> Reply {
        if request.offers("submit_scenario") {
            Reply::tool("submit_scenario", self.scenario())
        } else if request.offers("submit_test") {
            let test = json!({"path": self.path, "name": self.name, "code": read(&self.witness())});
            Reply::tool("submit_test", test)
        } else if request.offers("submit_review") {
            let review = json!({"verdict": "upheld", "reason": "Every message was really sent."});
            Reply::tool("submit_review", review)
        } else {
            Reply::text("Nothing to add.")
        }
    }

    /// A model that plays this case.
    pub fn model(&self) -> Server {
        let case = self.clone();
        Server::start(move |request| case.play(request))
    }

    pub fn scenario(&self) -> Value {
        json!({
            "name": self.name,
            "category": self.category,
            "component": "the node",
            "faults": self.faults,
            "nodes": self.nodes,
            "faulty_nodes": self.faulty_nodes,
            "hypothesis": "The faults break the property.",
            "preconditions": ["A new cluster."],
            "steps": ["Inject the faults.", "Check the property."],
            "expected": "The property holds.",
            "impact": "Nodes disagree.",
        })
    }
}

/// The one finding of a run with `--json`.
#[track_caller]
pub fn only_finding(run: Run) -> Value {
    let run = run.exits(0);
    match run.json()["findings"].as_array().map(Vec::as_slice) {
        Some([finding]) => finding.clone(),
        _ => panic!("not exactly one finding: {run:#?}"),
    }
}

fn file_name(path: &Path) -> &str {
    path.file_name().unwrap().to_str().unwrap()
}

fn read(path: &Path) -> String {
    fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}
