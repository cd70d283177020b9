//! `agora --list`: the catalog, and what each entry still needs.

use std::collections::btree_map::{BTreeMap, Entry};

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use super::invocation::Invocation;
use super::table::table;
use super::{Exit, output};
use crate::domain::{Language, ProtocolType, text};
use crate::lab::{Lab, TargetSpec};
use crate::sim;

#[derive(Serialize)]
struct CatalogRow<'a> {
    name: &'a str,
    #[serde(rename = "type")]
    kind: ProtocolType,
    language: Language,
    description: &'a str,
    source: Option<String>,
    needs: Vec<String>,
}

pub async fn run(invocation: &Invocation) -> Result<Exit> {
    let catalog = invocation.catalog()?;
    // Nothing runs here but the compilers' version commands.
    let lab = Lab::open(&invocation.settings, false).await?;
    let mut installed: BTreeMap<Language, bool> = BTreeMap::new();
    let mut rows = Vec::new();
    for protocol in catalog.protocols() {
        let language = protocol.language;
        if let Entry::Vacant(unknown) = installed.entry(language) {
            unknown.insert(lab.toolchain_version(language).await.is_ok());
        }
        let source = TargetSpec::listed(protocol).ok().map(|spec| spec.describe());
        let needs = [
            source.is_none().then(|| "a checkout".to_owned()),
            (!installed[&language]).then(|| format!("the {language} toolchain")),
            (invocation.settings.model.is_none() && !sim::supports(protocol, ""))
                .then(|| "a model".to_owned()),
        ];
        let (name, description) = (&protocol.name, &protocol.description);
        let needs = needs.into_iter().flatten().collect();
        rows.push(CatalogRow { name, kind: protocol.kind, language, description, source, needs });
    }
    output::show(invocation.globals.json, &json!({ "protocols": rows }), || {
        let mut lines = vec![["name", "type", "language", "needs", "source"].map(str::to_owned)];
        lines.extend(rows.iter().map(|row| {
            let needs =
                if row.needs.is_empty() { "nothing".to_owned() } else { row.needs.join(", ") };
            let source = text::one_line(row.source.as_deref().unwrap_or("-"), 100);
            [row.name.to_owned(), row.kind.to_string(), row.language.to_string(), needs, source]
        }));
        table(&lines)
    })?;
    Ok(Exit::Done)
}
