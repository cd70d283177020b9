//! Rejects a scenario that is malformed, outside the fault model or already tried.

use super::context::Hunt;
use crate::domain::Scenario;

/// Why `scenario` is not worth the cost of a test, if it is not.
pub fn rejection_reason(hunt: &Hunt, scenario: &Scenario) -> Option<String> {
    let features = hunt.options.features;
    scenario.flaw().or(outside_fault_model(hunt, scenario)).or_else(|| {
        let history = features.state.then(|| hunt.services.memory.history())?;
        let earlier = history.near_duplicate(hunt.target.name(), scenario)?;
        Some(format!("this repeats {earlier}, which was already tried. Suspect something else"))
    })
}

pub fn outside_fault_model(hunt: &Hunt, scenario: &Scenario) -> Option<String> {
    let illegal = scenario.outside_fault_model(hunt.target.protocol());
    illegal.filter(|_| hunt.options.features.type_distinction)
}
