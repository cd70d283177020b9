//! The flags that a hunt and `agora sim` share.

use std::convert::Infallible;

use clap::Args;

use crate::domain::Profile;
use crate::hunt::HuntOptions;

#[derive(Debug, Clone, Default, PartialEq, Args)]
#[group(skip)]
pub struct SearchFlags {
    /// What to look at, or to leave out, in your own words
    #[arg(long, value_name = "TEXT")]
    focus: Option<String>,
    /// Aim at what the checkout changed since this git reference
    #[arg(long, value_name = "REF")]
    pub since: Option<String>,
    /// Simulate only clusters with so many voters, such as 3,5
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = Profile::voter_count)]
    voters: Vec<u8>,
    /// Simulate with these options on, such as pre_vote,check_quorum
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = name)]
    with: Vec<String>,
    /// Simulate without these options and actions, such as lease_reads,duplicate
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = name)]
    without: Vec<String>,
    /// The simulator's first seed [default: 1 for `sim`, and the next unused one for a hunt]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
}

fn name(written: &str) -> Result<String, Infallible> {
    Ok(Profile::name(written))
}

impl From<SearchFlags> for HuntOptions {
    fn from(SearchFlags { focus, since, voters, with, without, seed }: SearchFlags) -> Self {
        let [with, without] =
            [with, without].map(|names| names.into_iter().filter(|it| !it.is_empty()).collect());
        let profile = Profile { voters: voters.into_iter().collect(), with, without };
        Self { focus, since, profile, sim_seed: seed, ..Self::default() }
    }
}
