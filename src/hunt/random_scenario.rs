//! Draws scenarios at random, for the ablation that has no strategy agent.

use anyhow::Result;
use fastrand::Rng;
use strum::IntoEnumIterator;

use super::context::Hunt;
use super::follow_up::FollowUp;
use super::scenario_checks::rejection_reason;
use crate::agent::Answer;
use crate::domain::{Category, Fault, Protocol, ProtocolType, Scenario};

const MAX_DRAWS: usize = 50;
/// Further down the ranking, files have little to do with consensus.
const MAX_FILES: usize = 12;
const MAX_FAULTS: usize = 3;

/// The seed and the length of the history decide the draw. It is checked like an agent's scenario.
pub fn draw(hunt: &Hunt, seed: u64, follow_up: Option<&FollowUp<'_>>) -> Result<Answer<Scenario>> {
    let components: Vec<&str> = match follow_up {
        Some(follow_up) => vec![&follow_up.parent.evidence.scenario.component],
        None => hunt.view.sources().iter().take(MAX_FILES).map(|file| &*file.path).collect(),
    };
    let earlier = hunt.services.memory.history().summary(hunt.target.name())?.iterations;
    let mut random = Rng::with_seed(seed.rotate_left(32) ^ earlier);
    let is_new = |new: &Scenario| hunt.scenarios_in_flight().iter().all(|s| s.name != new.name);
    let drawn = (0..MAX_DRAWS)
        .filter_map(|_| scenario(&mut random, hunt.target.protocol(), &components))
        .find(|scenario| is_new(scenario) && rejection_reason(hunt, scenario).is_none());
    Ok(drawn.map_or(Answer::NoAnswer, Answer::Submitted))
}

fn scenario(random: &mut Rng, protocol: &Protocol, components: &[&str]) -> Option<Scenario> {
    let component = (*random.choice(components)?).to_owned();
    let category = random.choice(Category::iter())?;
    let legal = |fault: &Fault| protocol.kind == ProtocolType::Bft || !fault.is_byzantine();
    let mut faults: Vec<Fault> = Fault::iter().filter(legal).collect();
    random.shuffle(&mut faults);
    faults.truncate(random.usize(1..=MAX_FAULTS));
    let nodes = random.choice(match protocol.kind {
        ProtocolType::Cft => [3, 5],
        ProtocolType::Bft => [4, 7],
    })?;
    // Every Byzantine fault falls on one node, so that the tolerance holds.
    let byzantine_node = random.u32(1..=nodes);
    let step = |fault: &Fault| {
        let node = if fault.is_byzantine() { byzantine_node } else { random.u32(1..=nodes) };
        format!("After {} more proposals, inject {fault} at node {node}", random.u32(0..4))
    };
    let mut steps: Vec<String> = faults.iter().map(step).collect();
    steps.push("Heal every fault, and let the cluster run".to_owned());
    Some(Scenario {
        name: format!("Random{:08x}", random.u32(..)),
        category,
        hypothesis: format!("These faults break {category} in {component}"),
        component,
        preconditions: vec![format!("A running cluster of {nodes} nodes")],
        steps,
        expected: format!("The protocol's {category} properties hold"),
        impact: format!("A loss of {category}"),
        nodes: Some(nodes),
        faulty_nodes: faults.iter().any(|fault| fault.is_byzantine()).then_some(1),
        faults,
        plan: None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::Language;

    #[test]
    fn every_draw_is_within_the_fault_model() {
        for kind in ProtocolType::iter() {
            let protocol = Protocol::unlisted("p".to_owned(), kind, Language::Go);
            let mut random = Rng::with_seed(1);
            let drawn: Vec<Scenario> =
                (0..500).filter_map(|_| scenario(&mut random, &protocol, &["a.go"])).collect();
            assert!(drawn.iter().all(|drawn| drawn.outside_fault_model(&protocol).is_none()));
            let has_byzantine_fault =
                drawn.iter().flat_map(|drawn| &drawn.faults).any(|f| f.is_byzantine());
            assert_eq!(has_byzantine_fault, kind == ProtocolType::Bft);
        }
    }
}
