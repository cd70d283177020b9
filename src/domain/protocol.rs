//! A catalog entry: where a protocol's code comes from and how it builds.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumString};

use super::Profile;

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    Display,
    EnumString,
    EnumIter,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum ProtocolType {
    Cft,
    Bft,
}

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    Display,
    EnumString,
    EnumIter,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Language {
    #[strum(to_string = "go", serialize = "golang")]
    Go,
    Rust,
    Java,
    /// C and C++.
    #[strum(to_string = "cpp", serialize = "c++", serialize = "c")]
    Cpp,
    Python,
    #[strum(to_string = "javascript", serialize = "js")]
    JavaScript,
}

impl Language {
    /// The language of a source file, by its extension.
    pub fn of_path(path: &str) -> Option<Self> {
        Some(match path.rsplit_once('.')?.1 {
            "go" => Self::Go,
            "rs" => Self::Rust,
            "java" => Self::Java,
            "c" | "h" | "cc" | "hh" | "cpp" | "hpp" | "cxx" => Self::Cpp,
            "py" => Self::Python,
            "js" | "cjs" | "mjs" | "jsx" => Self::JavaScript,
            _ => return None,
        })
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Protocol {
    /// Safe as a folder name.
    pub name: String,
    pub kind: ProtocolType,
    pub language: Language,
    pub description: String,
    /// As the catalog spells it: a formula in `n`, or prose.
    pub fault_tolerance: Option<String>,
    /// Already joined to the home.
    pub path: Option<PathBuf>,
    /// The published names, the current one first.
    pub packages: Vec<PackageName>,
    pub url: Option<String>,
    pub rev: Option<String>,
    pub build: BuildSettings,
    pub adapter: Option<AdapterEntry>,
    #[serde(default, skip_serializing_if = "Profile::is_empty")]
    pub profile: Profile,
    pub issue_tracker: Option<IssueTracker>,
}

impl Protocol {
    /// An entry for code that the catalog does not know.
    pub fn unlisted(name: String, kind: ProtocolType, language: Language) -> Self {
        Self {
            name,
            kind,
            language,
            description: String::new(),
            fault_tolerance: None,
            path: None,
            packages: Vec::new(),
            url: None,
            rev: None,
            build: BuildSettings::default(),
            adapter: None,
            profile: Profile::default(),
            issue_tracker: None,
        }
    }

    /// The name that `version` was published under; the current name for no version.
    pub fn package_for(&self, version: Option<&str>) -> Option<&PackageName> {
        // Go numbers a commit that follows no tag `vN.0.0-time-hash`, which says nothing of its age.
        let tagged = version.filter(|v| !(v.contains(".0.0-") && v.matches('-').count() == 2));
        let wanted = tagged.map(release).filter(|numbers| !numbers.is_empty());
        let former = self.packages.iter().filter_map(|package| {
            let before = release(package.before.as_deref()?);
            (*wanted.as_ref()? < before).then_some((before, package))
        });
        let former = former.min_by(|a, b| a.0.cmp(&b.0)).map(|(_, package)| package);
        former.or(self.packages.first())
    }

    /// The most faulty nodes that a cluster of `nodes` must survive.
    pub fn tolerated(&self, nodes: u32) -> u32 {
        let usual = match self.kind {
            ProtocolType::Cft => 2,
            ProtocolType::Bft => 3,
        };
        let divisor = self.fault_tolerance.as_deref().and_then(Self::tolerance_divisor);
        nodes.saturating_sub(1) / divisor.unwrap_or(usual)
    }

    /// The `k` of a tolerance spelt `(n-1)/k`; `None` for prose.
    pub fn tolerance_divisor(formula: &str) -> Option<u32> {
        let compact: String = formula.to_lowercase().split_whitespace().collect();
        let divisor: u32 = compact.strip_prefix("(n-1)/")?.parse().ok()?;
        (divisor > 0).then_some(divisor)
    }
}

/// The numbers of a version, so that `v3.6.0-rc.1` counts as 3.6.0. Empty for a branch or a commit.
pub fn release(version: &str) -> Vec<u64> {
    let dotted = version.trim_start_matches(['v', 'V']).split(['-', '+']).next().unwrap_or("");
    let mut numbers: Vec<u64> = dotted.split('.').map_while(|part| part.parse().ok()).collect();
    if !numbers.is_empty() {
        numbers.resize(numbers.len().max(3), 0);
    }
    numbers
}

/// A Go module, a crate or a Maven `group:artifact`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PackageName {
    pub name: String,
    /// The release used when the user names none; the newest when absent.
    pub version: Option<String>,
    /// This name serves only the versions below this one.
    pub before: Option<String>,
    /// Added to the entry's own when this package is what gets built.
    #[serde(default)]
    pub build_flags: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct BuildSettings {
    /// The folder inside the checkout that holds the project.
    pub workdir: Option<String>,
    pub env: BTreeMap<String, String>,
    pub build_flags: Vec<String>,
    /// Globs of the target's own tests that no longer compile.
    pub exclude_tests: Vec<String>,
    pub test_pattern: Option<String>,
    pub test_command: Option<String>,
}

impl BuildSettings {
    /// Without the variables that look like credentials. Those serve dependency resolution alone,
    /// and reach neither the sandbox nor a bundle.
    pub fn without_secrets(&self) -> Self {
        let mut public = self.clone();
        public.env.retain(|name, value| {
            let has_login = value.split_once("://").is_some_and(|(_, rest)| rest.contains('@'));
            let passes_on = |word: &&str| value.to_uppercase().contains(word);
            !has_login
                && !["PASSWORD=", "TOKEN=", "AUTHORIZATION:"].iter().any(passes_on)
                && !names_secret(name)
        });
        public
    }
}

/// Whether `text` has one of the words that the names of credentials have.
pub fn names_secret(text: &str) -> bool {
    let text = text.to_uppercase();
    ["TOKEN", "SECRET", "PASSW", "CREDENTIAL", "AUTH", "_KEY"]
        .iter()
        .any(|word| text.contains(word))
}

/// A user's own simulator adapter.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AdapterEntry {
    /// The adapter's folder, already joined to the home.
    pub path: PathBuf,
    /// A shell command that builds it, where its language's usual one will not do.
    pub build: Option<String>,
    /// A shell command that starts it, where its language's usual one will not do.
    pub run: Option<String>,
    /// Whether its findings may be confirmed.
    pub trusted: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct IssueTracker {
    pub kind: TrackerKind,
    pub url: String,
    pub project_key: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Display, EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum TrackerKind {
    Github,
    Jira,
}
