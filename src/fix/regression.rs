//! Whether a patch keeps the other tests passing, and how much that shows.

use anyhow::Result;

use super::judge::{Baseline, listed, unbuilt};
use super::probe::Probe;
use super::result::{Ruling, Verification};
use super::site::Site;
use super::tally;
use crate::lab::{Suite, SuiteStatus};
use crate::tools::Patch;

/// A test that fails once must pass this often in a row to count as flaky.
const PASSES_AFTER_A_FAILURE: usize = 2;

/// The ruling on a patch that passes its proof of concept.
pub async fn rule(site: &Site, baseline: &Baseline, patch: &Patch) -> Result<Verification> {
    let (mut guards, mut warnings) = (0, Vec::new());
    for (probe, before) in baseline.runs() {
        let mut after = site.run(probe, patch).await?;
        if before.built && !after.built {
            return Ok(unbuilt(&after));
        }
        let broken = tally::broken(before, &after);
        if !broken.is_empty() {
            warnings.push(listed("taken as flaky, after failing once in three runs", &broken));
            for _ in 0..PASSES_AFTER_A_FAILURE {
                after = site.run(probe, patch).await?;
                let still = tally::broken(before, &after);
                if !still.is_empty() {
                    let detail = listed("the patch breaks other tests", &still);
                    return Ok(Ruling::Regression.because(detail, &after.output));
                }
            }
        }
        if matches!(probe, Probe::Script(_)) && tally::command(&after) != Some(SuiteStatus::Passed)
        {
            let detail = format!("{probe} must pass, and fails with and without the patch");
            return Ok(Ruling::Regression.because(detail, &after.output));
        }
        let compared = tally::named(before, SuiteStatus::Passed).count();
        guards += compared.max(usize::from(tally::command(&after) == Some(SuiteStatus::Passed)));
        warnings.extend(gap(probe, before, &after, compared));
    }
    let detail = if guards == 0 {
        if warnings.is_empty() {
            warnings.push("there is no regression test".to_owned());
        }
        "the proof of concept passes, but no test guards against a regression".to_owned()
    } else {
        format!("the proof of concept passes, and so do the other tests ({guards})")
    };
    Ok(Verification { warnings, ..Ruling::Verified.because(detail, "") })
}

/// What `probe` cannot show. `compared` counts its tests that passed before the patch.
fn gap(probe: &Probe, before: &Suite, after: &Suite, compared: usize) -> Option<String> {
    let fault = match tally::command(after) {
        Some(SuiteStatus::Passed) => return None,
        Some(_) => "fails with and without the patch",
        None if !before.built => "does not build even without the patch",
        None if compared == 0 => "has no test that passed before the patch",
        None => return None,
    };
    Some(match compared {
        0 => format!("{probe} {fault}, so it guards nothing"),
        _ => format!("{probe} {fault}, so only its tests that passed were compared ({compared})"),
    })
}
