//! The settings of one campaign in an ablation.

use super::arm::Arm;
use crate::config::ModelSettings;

pub struct RunConfig<'a> {
    pub arm: Arm,
    pub model: &'a str,
    pub settings: &'a ModelSettings,
    pub trial: u32,
}
