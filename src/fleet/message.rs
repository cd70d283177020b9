//! All that travels between a coordinator and its workers.

use anyhow::Result;
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::roll::Skill;
use crate::domain::{Failure, Finding, Scenario};
use crate::hunt::{Angle, Harvest};
use crate::memory::Snapshot;
use crate::model::{Amount, Charge, ModelError};

/// Temporal refuses a payload of 2 MB, and warns of one of 512 KB.
const PIECE_CHARS: usize = 480_000;

/// The input of an iteration's workflow and activity.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Ticket {
    pub job: String,
    /// The coordinator's task queue.
    pub desk: String,
    /// The workers' task queue.
    pub queue: String,
}

/// What a worker is to do.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Order {
    pub repo: String,
    /// The digest of the target's parcel, which a worker fetches once.
    pub parcel: String,
    pub skill: Skill,
    pub focus: Option<String>,
    pub follow_up: Option<(Finding, Angle)>,
    pub sim_seed: u64,
    pub memory: Snapshot,
    pub under_way: Vec<Scenario>,
}

#[derive(Serialize, Deserialize)]
pub struct Delivery {
    pub harvest: Harvest,
    pub setback: Option<Setback>,
}

/// An error, with as much of its type as a campaign acts on.
#[derive(Debug, Serialize, Deserialize)]
pub enum Setback {
    Budget,
    Refused(String),
    NoSuchModel(String),
    Declined(String),
    Other(String),
}

impl Setback {
    pub fn of(error: &anyhow::Error) -> Self {
        match error.downcast_ref() {
            Some(ModelError::Budget) => Self::Budget,
            Some(ModelError::Refused(why)) => Self::Refused(why.clone()),
            Some(ModelError::NoSuchModel(why)) => Self::NoSuchModel(why.clone()),
            Some(ModelError::Declined(why)) => Self::Declined(why.clone()),
            _ => Self::Other(format!("{error:#}")),
        }
    }

    pub fn at(self, worker: &str) -> anyhow::Error {
        match self {
            Self::Budget => ModelError::Budget.into(),
            Self::Refused(why) => ModelError::Refused(format!("{why}, on worker {worker}")).into(),
            Self::NoSuchModel(why) => {
                ModelError::NoSuchModel(format!("on worker {worker}: {why}")).into()
            }
            Self::Declined(why) => ModelError::Declined(why).into(),
            Self::Other(why) => Failure::environment(format!("on worker {worker}: {why}")),
        }
    }
}

/// A call may arrive twice, and then has the effect of one.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Call {
    pub job: String,
    /// Temporal's count of the activity's attempts.
    pub attempt: u32,
    pub worker: String,
    /// What the attempt's requests have cost, by their receipts.
    pub settled: Vec<(u64, Charge)>,
    pub ask: Ask,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Ask {
    Order { piece: usize },
    Parcel { piece: usize },
    Report { scenario: Option<Box<Scenario>> },
    Hold { wanted: Amount, headroom: Amount },
    Reserve { receipt: u64, worst: Charge, held: bool },
    Deliver(Piece),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Reply {
    Done,
    Piece(Piece),
    /// The ledger waits for other requests to end. Ask again.
    Wait,
    OverBudget,
    /// The job has ended, or has gone to another attempt.
    Over,
}

/// A part of a value of any size.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Piece {
    pub number: usize,
    pub of: usize,
    pub data: String,
}

pub fn cut(json: &str) -> Vec<Piece> {
    let encoded = STANDARD.encode(json);
    let parts = encoded.as_bytes().chunks(PIECE_CHARS);
    let of = parts.len();
    let piece = |(number, part)| Piece { number, of, data: String::from_utf8_lossy(part).into() };
    parts.enumerate().map(piece).collect()
}

pub fn join<T: DeserializeOwned>(pieces: &[Piece]) -> Result<T> {
    let encoded: String = pieces.iter().map(|piece| &*piece.data).collect();
    Ok(serde_json::from_slice(&STANDARD.decode(encoded)?)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_of_any_size_travels_in_payloads_that_temporal_takes() {
        for length in [0, PIECE_CHARS / 4 * 3 - 2, 700_000] {
            let value = if length > PIECE_CHARS { "é\"" } else { "a" }.repeat(length);
            let pieces = cut(&serde_json::to_string(&value).unwrap());
            assert!(pieces.iter().all(|it| it.data.len() < 512 << 10 && it.of == pieces.len()));
            assert_eq!(join::<String>(&pieces).unwrap(), value);
        }
    }
}
