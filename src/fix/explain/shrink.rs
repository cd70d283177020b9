//! Drops the hunks of a verified patch that it can be verified without.

use anyhow::Result;

use crate::domain::{Finding, Witness};
use crate::fix::FixWorkflow;
use crate::fix::case::{Case, CaseCode};
use crate::fix::prepared_case::PreparedCase;
use crate::fix::result::PatchRuling;
use crate::gate::{self, Replayed};
use crate::tools::{Hunk, Patch};

/// Each try is a build, and may be a run of all the project's tests.
const MAX_TRIES: usize = 40;

pub struct Shrunk {
    pub patch: Patch,
    /// What verified it.
    pub verification: String,
    /// False if the tries ran out.
    pub is_minimal: bool,
}

/// What is left without one file, one hunk or two. An import and its use can only go together.
fn smaller_sets(hunks: &[Hunk]) -> Vec<Vec<Hunk>> {
    let without = |gone: &dyn Fn(&Hunk) -> bool| -> Vec<Hunk> {
        hunks.iter().filter(|hunk| !gone(hunk)).cloned().collect()
    };
    let files = hunks.iter().map(|one| without(&|it| it.path == one.path));
    let singles = hunks.iter().map(|one| without(&|it| it == one));
    let pairs = hunks
        .iter()
        .flat_map(|one| hunks.iter().map(move |other| without(&|it| it == one || it == other)));
    files
        .chain(singles)
        .chain(pairs)
        .filter(|set| !set.is_empty())
        .take(MAX_TRIES * MAX_TRIES)
        .collect()
}

impl FixWorkflow {
    /// `verification` is that of the whole patch.
    pub(super) async fn shrink(
        &self,
        case: &Case,
        finding: &Finding,
        code: &CaseCode,
        patch: Patch,
        verification: &str,
    ) -> Result<Shrunk> {
        let (services, lab) = (&self.services, &self.services.lab);
        let (mut kept, mut verification) = (patch.hunks(), verification.to_owned());
        let (mut prepared, mut tried) = (None, Vec::new());
        let is_minimal = loop {
            let Some(fewer) = smaller_sets(&kept).into_iter().find(|set| !tried.contains(set))
            else {
                break true;
            };
            if tried.len() == MAX_TRIES {
                break false;
            }
            tried.push(fewer.clone());
            services
                .progress
                .stage(case.id(), &format!("shrinking the patch: {} hunks", kept.len()));
            let smaller = patch.with_only(&fewer);
            // The verifier comes to a schedule or an input only after the project's slow tests.
            if !matches!(finding.evidence.witness, Witness::Test(_)) {
                let patched = lab.checkout_of(&code.runner.target, &smaller.files()).await?;
                if gate::replay(lab, &finding.evidence, &patched).await? != Replayed::Passed {
                    continue;
                }
            }
            let PreparedCase { verifier, .. } = match &prepared {
                Some(prepared) => prepared,
                None => prepared.insert(
                    PreparedCase::prepare(case, services, Some(code), &self.options).await?,
                ),
            };
            let verified = verifier.verify(&smaller).await?;
            if verified.ruling == PatchRuling::Verified {
                (kept, verification) = (fewer, verified.detail);
            }
        };
        Ok(Shrunk { patch: patch.with_only(&kept), verification, is_minimal })
    }
}
