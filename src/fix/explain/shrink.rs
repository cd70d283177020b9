//! Drops each hunk of a verified patch that the patch can be verified without.

use anyhow::Result;

use crate::domain::{Finding, Witness};
use crate::fix::FixWorkflow;
use crate::fix::case::{Case, CaseCode};
use crate::fix::prepared_case::PreparedCase;
use crate::fix::result::PatchRuling;
use crate::gate::{self, Replayed};
use crate::tools::Patch;

/// Each try is a build, and may be a run of all the project's tests.
const MAX_TRIES: usize = 24;

impl FixWorkflow {
    /// The smaller patch, and what verified it. `verification` is that of the whole.
    pub(super) async fn shrink(
        &self,
        case: &Case,
        finding: &Finding,
        code: &CaseCode,
        patch: Patch,
        verification: &str,
    ) -> Result<(Patch, String)> {
        let (services, lab) = (&self.services, &self.services.lab);
        let (mut kept, mut verification) = (patch.hunks(), verification.to_owned());
        let (mut prepared, mut needed) = (None, 0);
        for _ in 0..MAX_TRIES {
            if kept.len() < 2 || needed == kept.len() {
                break;
            }
            services
                .progress
                .stage(case.id(), &format!("shrinking the patch: {} hunks", kept.len()));
            let mut fewer = kept.clone();
            fewer.remove(needed);
            let smaller = patch.with_only(&fewer);
            needed += 1;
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
                // A hunk that only this one needed, such as a helper, can now go too.
                (kept, verification, needed) = (fewer, verified.detail, 0);
            }
        }
        Ok((patch.with_only(&kept), verification))
    }
}
