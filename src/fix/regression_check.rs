//! Checks that a patch keeps the other tests passing, and warns where they prove little.

use anyhow::Result;

use super::baseline::Baseline;
use super::result::{PatchRuling, Verification};
use super::test_results;
use super::test_runner::TestRunner;
use super::test_selector::TestSelector;
use crate::domain::text;
use crate::lab::{Suite, SuiteStatus};
use crate::tools::Patch;

/// A test that fails once must pass this often in a row to count as flaky.
const PASSES_AFTER_A_FAILURE: usize = 2;

/// The ruling on a patch that passes its proof of concept.
pub async fn check(
    runner: &TestRunner,
    baseline: &Baseline,
    patch: &Patch,
) -> Result<Verification> {
    let (mut passing_tests, mut warnings) = (0, Vec::new());
    for (selector, before) in baseline.runs() {
        let mut after = runner.run(selector, patch).await?;
        if before.built && !after.built {
            return Ok(build_failure(&after));
        }
        let broken = test_results::broken(before, &after);
        if !broken.is_empty() {
            warnings.push(listed("taken as flaky, after failing once in three runs", &broken));
            for _ in 0..PASSES_AFTER_A_FAILURE {
                after = runner.run(selector, patch).await?;
                let still = test_results::broken(before, &after);
                if !still.is_empty() {
                    let detail = listed("the patch breaks other tests", &still);
                    return Ok(PatchRuling::Regression.because(detail, &after.output));
                }
            }
        }
        if matches!(selector, TestSelector::Script(_))
            && test_results::command(&after) != Some(SuiteStatus::Passed)
        {
            let detail = format!("{selector} must pass, and fails with and without the patch");
            return Ok(PatchRuling::Regression.because(detail, &after.output));
        }
        let compared = test_results::named(before, SuiteStatus::Passed).count();
        passing_tests +=
            compared.max(usize::from(test_results::command(&after) == Some(SuiteStatus::Passed)));
        warnings.extend(weakness(selector, before, &after, compared));
    }
    let detail = if passing_tests == 0 {
        if warnings.is_empty() {
            warnings.push("there is no regression test".to_owned());
        }
        "the proof of concept passes, but no test guards against a regression".to_owned()
    } else {
        format!("the proof of concept passes, and so do the other tests ({passing_tests})")
    };
    Ok(Verification { warnings, ..PatchRuling::Verified.because(detail, "") })
}

/// A warning if `selector`'s tests prove little. `compared` counts its tests that passed before the patch.
fn weakness(
    selector: &TestSelector,
    before: &Suite,
    after: &Suite,
    compared: usize,
) -> Option<String> {
    let fault = match test_results::command(after) {
        Some(SuiteStatus::Passed) => return None,
        Some(_) => "fails with and without the patch",
        None if !before.built => "does not build even without the patch",
        None if compared == 0 => "has no test that passed before the patch",
        None => return None,
    };
    Some(match compared {
        0 => format!("{selector} {fault}, so it guards nothing"),
        _ => {
            format!("{selector} {fault}, so only its tests that passed were compared ({compared})")
        }
    })
}

pub fn build_failure(suite: &Suite) -> Verification {
    PatchRuling::BuildError.because("the patched code does not build or load", &suite.output)
}

pub fn listed(what: &str, tests: &[&str]) -> String {
    format!("{what} ({}): {}", tests.len(), text::one_line(&tests.join(", "), 400))
}
