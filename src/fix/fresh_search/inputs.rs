//! The fresh search for a fuzzer's finding. It goes on past the crashes of the unpatched code.

use std::time::Duration;

use anyhow::Result;

use super::{FreshSearch, build_failure, new_bug, no_bug_found, same_bug};
use crate::domain::{FuzzInput, text};
use crate::fix::result::{PatchRuling, Verification};
use crate::fix::task_description::quoted_bytes;
use crate::gate;
use crate::lab::fuzz::{Binary, Crash, ResumingSearch};

impl FreshSearch<'_> {
    pub(super) async fn of_inputs(&self, fuzz: &FuzzInput) -> Result<Verification> {
        let (lab, evidence) = (&self.services.lab, &self.finding.evidence);
        let (target, patched) = match gate::rebuild(lab, evidence, fuzz, self.patched).await {
            Ok(built) => built,
            Err(error) => return Ok(build_failure(&error)),
        };
        if let Some(failure) = self.witness_failure().await? {
            return Ok(failure);
        }
        let time = self.services.settings.fuzz.fix_time;
        let own = &self.finding.signature;
        let own_frames: Vec<&str> = own.place.split(" < ").collect();

        let mut search = ResumingSearch::new(&patched, &fuzz.input.0, time);
        let (mut old, mut restarts, mut unpatched) = (Vec::<Crash>::new(), 0, None);
        while let Some((crash, input)) = search.next_crash().await? {
            restarts += 1;
            let frames = crash.functions();
            let is_of_its_kind = gate::crash_signature(&target, &crash).property == own.property;
            let description = format!("On the bytes {}:\n{}", quoted_bytes(&input), crash.output);
            // The faulting function names the bug, whichever caller reaches it.
            if is_of_its_kind && frames.first() == own_frames.first() {
                return Ok(same_bug(&crash.outcome(), &description));
            } else if old.iter().any(|known| known.is_like(&crash)) {
                continue;
            }
            let before = match &mut unpatched {
                Some(before) => before,
                None => {
                    let (_, binary) = gate::rebuild(lab, evidence, fuzz, self.unpatched).await?;
                    unpatched.insert(binary)
                }
            };
            if !has_crash(before, &crash, &input, time).await? {
                // A patch can move a crash to another function, which is no fix.
                let moved = is_of_its_kind && frames.iter().any(|name| own_frames.contains(name));
                return Ok(if moved { same_bug } else { new_bug }(&crash.outcome(), &description));
            }
            old.push(crash);
        }
        if let Some(crash) = old.last().filter(|_| !search.has_explored()) {
            let detail = format!(
                "nothing shows that the bug is gone, since an older crash ends every search before \
                 it tries a new input: {}",
                crash.outcome()
            );
            return Ok(PatchRuling::StillFails.because(detail, &crash.output));
        }
        let mut verification = no_bug_found(&format!("{} s", time.as_secs()));
        if !old.is_empty() {
            let names: Vec<String> = old.iter().map(|crash| crash.outcome().to_string()).collect();
            verification.warnings.push(format!(
                "the fresh search lost time to crashes that the unpatched code has too, and \
                 started again after each ({restarts}): {}",
                text::one_line(&names.join("; "), 400)
            ));
        }
        Ok(verification)
    }
}

/// Whether `unpatched` has `crash`: on the same input, or on one that a search finds, since this
/// input may meet the finding's bug first.
async fn has_crash(
    unpatched: &Binary,
    crash: &Crash,
    input: &[u8],
    time: Duration,
) -> Result<bool> {
    if unpatched.run(input).await?.is_some_and(|other| other.is_like(crash)) {
        return Ok(true);
    }
    let mut search = ResumingSearch::new(unpatched, input, time);
    while let Some((other, _)) = search.next_crash().await? {
        if other.is_like(crash) {
            return Ok(true);
        }
    }
    Ok(false)
}
