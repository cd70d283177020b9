//! What one command's searches leave for the next.
//!
//! Only schedules are stored. The library may have changed by then, so their coverage is found by
//! running them again.

use serde::{Deserialize, Serialize};

use crate::sim::schedule::Schedule;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredCorpus {
    /// How many schedules have been drawn. Numbering goes on from there, so that one seed does not
    /// draw the same ones again.
    pub(in crate::sim) drawn: u64,
    #[serde(with = "versioned")]
    pub(in crate::sim) witnesses: Vec<Schedule>,
    #[serde(with = "versioned")]
    pub(in crate::sim) prefixes: Vec<Schedule>,
}

impl StoredCorpus {
    pub fn schedules(&self) -> usize {
        self.witnesses.len() + self.prefixes.len()
    }

    /// The witnesses come before the prefixes.
    pub(super) fn drop_first(&mut self, count: usize) {
        let witnesses = self.witnesses.drain(..count.min(self.witnesses.len())).count();
        self.prefixes.drain(..self.prefixes.len().min(count - witnesses));
    }
}

/// Schedules in the form that findings store them in.
mod versioned {
    use serde::{Deserialize, Deserializer, Serializer, de, ser};
    use serde_json::Value;

    use super::Schedule;

    pub fn serialize<S: Serializer>(schedules: &[Schedule], to: S) -> Result<S::Ok, S::Error> {
        let stored: anyhow::Result<Vec<Value>> = schedules.iter().map(Schedule::to_json).collect();
        to.collect_seq(stored.map_err(ser::Error::custom)?)
    }

    pub fn deserialize<'d, D: Deserializer<'d>>(from: D) -> Result<Vec<Schedule>, D::Error> {
        let stored = Vec::<Value>::deserialize(from)?;
        stored.iter().map(|it| Schedule::from_json(it).map_err(de::Error::custom)).collect()
    }
}
