//! Turns one catalog entry into a `Protocol`, checking each key.

use std::collections::BTreeMap;
use std::path::Path;
use std::str::FromStr;

use super::resolve_path;
use super::variables::switch;
use super::yaml::{YamlError, YamlNode, YamlValue};
use crate::domain::paths::relative_path;
use crate::domain::spelling::nearest;
use crate::domain::{AdapterEntry, IssueTracker, PackageName, Profile, Protocol, TrackerKind};

const KEYS: &[&str] = &[
    "type",
    "language",
    "path",
    "package",
    "url",
    "rev",
    "description",
    "fault_tolerance",
    "workdir",
    "env",
    "build_flags",
    "exclude_tests",
    "test_pattern",
    "test_command",
    "adapter",
    "profile",
    "issue_tracker",
];
const TYPES: &str = "cft or bft";
const LANGUAGES: &str = "go, rust, java, cpp, python or javascript";

pub struct EntryReader<'a> {
    pub home: &'a Path,
    pub warnings: Vec<String>,
}

impl EntryReader<'_> {
    /// Keys that the entry leaves out come from `built_in`; a key set to null is cleared.
    pub fn read(
        &mut self,
        name: &str,
        entry: &YamlNode,
        built_in: Option<&Protocol>,
    ) -> Result<Protocol, YamlError> {
        let allowed = |c: char| c.is_alphanumeric() || "-_.+ ".contains(c);
        if !name.starts_with(char::is_alphanumeric) || !name.chars().all(allowed) || name.len() > 80
        {
            return Err(entry.flaw("needs a name of up to 80 letters, digits, `-`, `_` and `.`"));
        }
        let fields = entry.fields()?;
        let field = |key: &str| fields.iter().rev().find(|(k, _)| k == key).map(|(_, node)| *node);
        let missing = |key: &str, values: &str| entry.flaw(format!("needs `{key}`: {values}"));

        let language = field("language").map(|node| choice(node, LANGUAGES)).transpose()?;
        // In another language it is another project, whatever its name.
        let built_in = built_in.filter(|known| language.is_none_or(|l| l == known.language));
        let language = language.or(built_in.map(|known| known.language));
        let language = language.ok_or_else(|| missing("language", LANGUAGES))?;
        let kind = field("type").map(|node| choice(node, TYPES)).transpose()?;
        let kind =
            kind.or(built_in.map(|known| known.kind)).ok_or_else(|| missing("type", TYPES))?;

        let unlisted = || Protocol::unlisted(name.to_owned(), kind, language);
        let mut protocol = built_in.cloned().unwrap_or_else(unlisted);
        if protocol.kind != kind {
            (protocol.kind, protocol.fault_tolerance) = (kind, None);
        }
        for (key, node) in &fields {
            self.set(&mut protocol, key, node)?;
        }
        if protocol.path.is_none() && protocol.packages.is_empty() && protocol.url.is_none() {
            return Err(entry.flaw("needs one of `path`, `package` and `url`"));
        }
        Ok(protocol)
    }

    /// For a user's entry. A built-in `path` is only a place to look, but theirs is meant to be used.
    pub fn check_path(
        &mut self,
        entry: &YamlNode,
        protocol: &Protocol,
        built_in: Option<&Protocol>,
    ) {
        let is_own = protocol.path != built_in.and_then(|known| known.path.clone());
        if let Some(path) = protocol.path.as_ref().filter(|path| is_own && !path.is_dir())
            && (!protocol.packages.is_empty() || protocol.url.is_some())
        {
            self.warnings.push(format!(
                "{}.path: there is no folder {}, so the published code is tested in its place",
                entry.key,
                path.display()
            ));
        }
    }

    pub fn ignore(&mut self, key: &str, node: &YamlNode, known: &[&str]) {
        let meant = nearest(key, known.iter().copied());
        let hint = meant.first().map(|key| format!("; did you mean `{key}`?")).unwrap_or_default();
        self.warnings.push(format!("{} is not a known key and is ignored{hint}", node.key));
    }

    fn set(
        &mut self,
        protocol: &mut Protocol,
        key: &str,
        node: &YamlNode,
    ) -> Result<(), YamlError> {
        let build = &mut protocol.build;
        match key {
            // The prototype's catalogs have `canonical_name`; it is harmless.
            "type" | "language" | "canonical_name" => {}
            "path" => protocol.path = node.text()?.map(|path| resolve_path(self.home, path)),
            "package" => protocol.packages = self.packages(node)?,
            "url" => protocol.url = argument(node)?,
            "rev" => protocol.rev = argument(node)?,
            "description" => protocol.description = owned(node)?.unwrap_or_default(),
            "fault_tolerance" => protocol.fault_tolerance = self.tolerance(node)?,
            "workdir" => build.workdir = workdir(node)?,
            "env" => build.env = environment(node)?,
            "build_flags" => build.build_flags = flags(node)?,
            "exclude_tests" => build.exclude_tests = globs(node)?,
            "test_pattern" => build.test_pattern = owned(node)?,
            "test_command" => build.test_command = owned(node)?,
            "adapter" => protocol.adapter = self.adapter(node)?,
            "profile" => protocol.profile = self.profile(node)?,
            "issue_tracker" => protocol.issue_tracker = self.tracker(node)?,
            _ => self.ignore(key, node, KEYS),
        }
        Ok(())
    }

    fn tolerance(&mut self, node: &YamlNode) -> Result<Option<String>, YamlError> {
        let formula = owned(node)?;
        if formula.as_deref().is_some_and(|text| Protocol::tolerance_divisor(text).is_none()) {
            let key = &node.key;
            self.warnings
                .push(format!("{key} is not like (n-1)/2; the type's usual bound applies"));
        }
        Ok(formula)
    }

    /// The values of a small map, in the order of `keys`. Plain text stands for the first key.
    fn record<const N: usize>(
        &mut self,
        node: &YamlNode,
        keys: [&str; N],
    ) -> Result<[Option<String>; N], YamlError> {
        let mut values = [const { None }; N];
        if let YamlValue::Text(_) = node.content {
            values[0] = owned(node)?;
            return Ok(values);
        }
        for (key, field) in node.fields()? {
            match keys.iter().position(|known| *known == key) {
                Some(index) => values[index] = owned(field)?,
                None => self.ignore(&key, field, &keys),
            }
        }
        if values[0].is_none() && values.iter().any(Option::is_some) {
            return Err(node.flaw(format!("needs `{}`", keys[0])));
        }
        Ok(values)
    }

    fn packages(&mut self, node: &YamlNode) -> Result<Vec<PackageName>, YamlError> {
        let plain = |text: &str| {
            text.starts_with(|c: char| c.is_ascii_alphanumeric())
                && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.~/:+".contains(c))
        };
        let mut packages: Vec<PackageName> = Vec::new();
        for item in node.items() {
            let keys = ["name", "version", "before", "build_flags"];
            let [name, version, before, flags] = self.record(item, keys)?;
            let Some(name) = name else { continue };
            let (name, version) = match name.split_once('@') {
                Some((name, pinned)) => (name.to_owned(), version.or(Some(pinned.to_owned()))),
                None => (name, version),
            };
            if !std::iter::once(&name).chain(&version).chain(&before).all(|text| plain(text)) {
                return Err(
                    item.flaw("must be a module, crate or group:artifact, then any @version")
                );
            }
            let build_flags = shlex::split(&flags.unwrap_or_default())
                .ok_or_else(|| item.flaw("has `build_flags` with an unclosed quote"))?;
            packages.push(PackageName { name, version, before, build_flags });
        }
        packages.sort_by_key(|package| package.before.is_some());
        Ok(packages)
    }

    fn adapter(&mut self, node: &YamlNode) -> Result<Option<AdapterEntry>, YamlError> {
        let [path, build, run, trusted] = self.record(node, ["path", "build", "run", "trusted"])?;
        let trusted = trusted.as_deref().map_or(Ok(false), switch);
        let trusted =
            trusted.map_err(|values| node.flaw(format!("needs `trusted` to be {values}")))?;
        Ok(path.map(|path| AdapterEntry {
            path: resolve_path(self.home, &path),
            build,
            run,
            trusted,
        }))
    }

    fn profile(&mut self, node: &YamlNode) -> Result<Profile, YamlError> {
        let mut profile = Profile::default();
        for (key, field) in node.fields()? {
            let names = || Ok(list(field)?.into_iter().map(Profile::name).collect());
            match key.as_str() {
                "voters" => {
                    let counts = list(field)?.into_iter().map(Profile::voter_count);
                    profile.voters = counts
                        .collect::<Result<_, _>>()
                        .map_err(|how| field.flaw(format!("is no list of sizes: {how}")))?;
                }
                "with" => profile.with = names()?,
                "without" => profile.without = names()?,
                _ => self.ignore(&key, field, &["voters", "with", "without"]),
            }
        }
        Ok(profile)
    }

    fn tracker(&mut self, node: &YamlNode) -> Result<Option<IssueTracker>, YamlError> {
        let [url, kind, project_key] = self.record(node, ["url", "type", "project_key"])?;
        let Some(url) = url else { return Ok(None) };
        let kind = match kind {
            Some(kind) => {
                kind.parse().map_err(|_| node.flaw("needs `type` to be github or jira"))?
            }
            None if url.contains("jira") || project_key.is_some() => TrackerKind::Jira,
            None => TrackerKind::Github,
        };
        Ok(Some(IssueTracker { kind, url, project_key }))
    }
}

fn owned(node: &YamlNode) -> Result<Option<String>, YamlError> {
    Ok(node.text()?.map(str::to_owned))
}

/// A YAML list, or text with commas as on the command line.
fn list(node: &YamlNode) -> Result<Vec<&str>, YamlError> {
    let mut items: Vec<&str> = Vec::new();
    for item in node.items() {
        items
            .extend(item.text()?.unwrap_or_default().split([',', ' ']).filter(|it| !it.is_empty()));
    }
    Ok(items)
}

fn choice<T: FromStr>(node: &YamlNode, values: &str) -> Result<T, YamlError> {
    let text = node.text()?.unwrap_or_default();
    let shown = crate::domain::text::one_line(text, 40);
    text.parse().map_err(|_| node.flaw(format!("must be {values}, not `{shown}`")))
}

/// Text that becomes an argument of `git`, where it must not pass for an option.
fn argument(node: &YamlNode) -> Result<Option<String>, YamlError> {
    match owned(node)? {
        Some(text) if text.starts_with('-') || text.contains(char::is_control) => {
            Err(node.flaw("must be one line that does not start with `-`"))
        }
        text => Ok(text),
    }
}

fn workdir(node: &YamlNode) -> Result<Option<String>, YamlError> {
    let folder = node.text()?.unwrap_or(".").replace('\\', "/");
    if matches!(folder.as_str(), "." | "./") {
        return Ok(None);
    }
    relative_path(&folder)
        .map(Some)
        .ok_or_else(|| node.flaw("must be a folder inside the checkout"))
}

fn environment(node: &YamlNode) -> Result<BTreeMap<String, String>, YamlError> {
    let variable = |(name, value): (&str, &YamlNode)| {
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            return Err(value.flaw("is not a variable's name"));
        }
        Ok((name.to_owned(), owned(value)?.unwrap_or_default()))
    };
    node.entries()?.into_iter().map(variable).collect()
}

/// A list holds one argument an item; a string is split as a shell would split it.
fn flags(node: &YamlNode) -> Result<Vec<String>, YamlError> {
    match &node.content {
        YamlValue::Text(_) => shlex::split(node.text()?.unwrap_or_default())
            .ok_or_else(|| node.flaw("has an unclosed quote")),
        _ => node.items().iter().filter_map(|item| owned(item).transpose()).collect(),
    }
}

fn globs(node: &YamlNode) -> Result<Vec<String>, YamlError> {
    let mut globs: Vec<String> = Vec::new();
    for item in node.items() {
        let Some(glob) = item.text()? else { continue };
        globset::Glob::new(glob)
            .map_err(|error| item.flaw(format!("is no glob: {}", error.kind())))?;
        globs.push(glob.to_owned());
    }
    Ok(globs)
}
