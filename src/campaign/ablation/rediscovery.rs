//! Scores findings against known bugs, by replaying them on either side of each fix.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use super::known_bugs::KnownBug;
use crate::config::Catalog;
use crate::domain::{Evidence, Finding, Origin, Protocol, digest, text};
use crate::gate::{self, Replayed};
use crate::lab::TargetSpec;
use crate::memory::Memory;
use crate::services::Services;

#[derive(Debug, Default, Serialize)]
pub struct RediscoveryScore {
    /// Bugs that share both revisions cannot be told apart, so they count as one.
    pub rediscovered: usize,
    pub matches: Vec<FindingBugPair>,
    pub cannot_tell: Vec<FindingBugPair>,
}

#[derive(Debug, Serialize)]
pub struct FindingBugPair {
    finding: String,
    bug: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    why: Option<String>,
}

/// Whether a witness fails on a revision, or why the replay could not tell.
type ReplayVerdict = Result<bool, String>;

pub struct Scorer<'a> {
    services: &'a Services,
    catalog: &'a Catalog,
    targets: &'a [TargetSpec],
    bugs: &'a [KnownBug],
    /// Cached, since bugs share revisions and arms share witnesses.
    replays: HashMap<String, ReplayVerdict>,
}

impl<'a> Scorer<'a> {
    pub fn new(
        services: &'a Services,
        catalog: &'a Catalog,
        targets: &'a [TargetSpec],
        bugs: &'a [KnownBug],
    ) -> Self {
        Self { services, catalog, targets, bugs, replays: HashMap::new() }
    }

    pub async fn score(&mut self, memory: &Memory) -> Result<RediscoveryScore> {
        let (mut score, mut fixes) = (RediscoveryScore::default(), BTreeSet::new());
        for finding in memory.findings().list(None)? {
            self.services.progress.stage(finding.repo(), "replaying on known fixes");
            for bug in self.bugs.iter().filter(|bug| bug.is_in(finding.repo())) {
                let pair =
                    |why| FindingBugPair { finding: finding.id.clone(), bug: bug.id.clone(), why };
                let revisions = bug.revisions(is_from_package(&finding.evidence));
                match self.is_fixed_between(&finding, revisions).await {
                    Ok(true) => {
                        fixes.insert((finding.repo().to_owned(), revisions));
                        score.matches.push(pair(None));
                    }
                    Ok(false) => {}
                    Err(why) => score.cannot_tell.push(pair(Some(why))),
                }
            }
        }
        Ok(RediscoveryScore { rediscovered: fixes.len(), ..score })
    }

    async fn is_fixed_between(
        &mut self,
        finding: &Finding,
        revisions: Option<[&str; 2]>,
    ) -> ReplayVerdict {
        let [buggy, fixed] = revisions.ok_or("the file does not give both revisions")?;
        Ok(self.fails(finding, buggy).await? && !self.fails(finding, fixed).await?)
    }

    async fn fails(&mut self, finding: &Finding, revision: &str) -> ReplayVerdict {
        let Evidence { witness, outcome, .. } = &finding.evidence;
        let key = digest([json!([finding.repo(), revision, witness, outcome]).to_string()]);
        if let Some(known) = self.replays.get(&key) {
            return known.clone();
        }
        let replayed = async {
            let spec = self.spec_at(finding, revision)?;
            gate::replay(&self.services.lab, &finding.evidence, &spec).await
        };
        let fails = match replayed.await {
            Ok(Replayed::Reproduced { .. }) => Ok(true),
            Ok(Replayed::Passed) => Ok(false),
            Ok(Replayed::Unknown { detail, .. }) => Err(detail),
            Err(error) => Err(format!("{error:#}")),
        };
        let fails = fails.map_err(|why| format!("on {revision}: {}", text::one_line(&why, 300)));
        self.replays.insert(key, fails.clone());
        fails
    }

    fn spec_at(&self, finding: &Finding, revision: &str) -> Result<TargetSpec> {
        let hunted = self.targets.iter().find(|spec| spec.protocol.name == finding.repo());
        let hunted = hunted.ok_or_else(|| anyhow::anyhow!("{} was not hunted", finding.repo()))?;
        let protocol = &hunted.protocol;
        if is_from_package(&finding.evidence) {
            let release = format!("{}@{revision}", protocol.name);
            TargetSpec::parse(&release, Some(protocol.kind), self.catalog)
        } else if hunted.checkout_dir().is_ok() {
            hunted.at_commit(revision)
        } else {
            TargetSpec::listed(&Protocol { rev: Some(revision.to_owned()), ..protocol.clone() })
        }
    }
}

fn is_from_package(evidence: &Evidence) -> bool {
    matches!(evidence.revision.origin, Origin::Package { .. })
}
