//! The arms of an ablation, each a setting of the hunt's switches.

use serde::Serialize;
use strum::{Display, EnumIter, EnumString};

use crate::hunt::{Features, Planner};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Display, EnumString, EnumIter)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Arm {
    NoAblation,
    NoPattern,
    NoExploitation,
    Stateless,
    NoStrategy,
    NoTypeDistinction,
    NoTestgenLoop,
    React,
    NoNotebook,
}

impl Arm {
    pub fn features(self, seed: u64) -> Features {
        // The simulator finds the same bugs whatever the agents do, which would hide the
        // differences between the arms.
        let all = Features { simulator: false, ..Features::default() };
        let stateless = Features { state: false, notebook: false, patterns: false, ..all };
        match self {
            Self::NoAblation => all,
            Self::NoPattern => Features { patterns: false, ..all },
            Self::NoExploitation => Features { exploitation: false, ..all },
            Self::Stateless => stateless,
            Self::NoStrategy => Features { planner: Planner::Random { seed }, ..all },
            Self::NoTypeDistinction => Features { type_distinction: false, ..all },
            Self::NoTestgenLoop => Features { testgen_loop: false, ..all },
            Self::NoNotebook => Features { notebook: false, ..all },
            Self::React => Features { planner: Planner::React, exploitation: false, ..stateless },
        }
    }
}
