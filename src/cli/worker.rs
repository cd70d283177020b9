//! `agora worker`, and a hunt with `--temporal`.

use clap::{Args, value_parser};

#[derive(Args)]
#[group(skip)]
pub struct Arguments {
    /// The Temporal server, such as localhost:7233
    #[arg(long, value_name = "URL")]
    temporal: String,
    /// Iterations at a time
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u16).range(1..=256))]
    slots: u16,
}

pub use commands::{run, submit};

#[cfg(feature = "fleet")]
mod commands {
    use std::sync::Arc;

    use anyhow::Result;

    use super::Arguments;
    use crate::campaign::Campaign;
    use crate::cli::Exit;
    use crate::cli::invocation::Invocation;
    use crate::cli::progress::ProgressDisplay;
    use crate::config::Scrubber;
    use crate::domain::{Progress, Summary};
    use crate::fleet::{self, Temporal};
    use crate::lab::Lab;
    use crate::services::Services;

    pub async fn run(invocation: &Invocation, arguments: Arguments) -> Result<Exit> {
        let catalog = invocation.catalog()?;
        let temporal = Temporal::connect(&arguments.temporal).await?;
        // No live display: the budget and the progress are the coordinator's to show.
        let (services, _) = invocation.services(invocation.model().await?).await?;
        fleet::work(&temporal, &services, catalog, arguments.slots.into()).await?;
        Ok(Exit::Interrupted)
    }

    pub async fn submit(
        invocation: &Invocation,
        address: &str,
        campaign: Campaign,
        fill_slots: bool,
    ) -> Result<Summary> {
        let temporal = Temporal::connect(address).await?;
        let services = Services {
            settings: Arc::new(invocation.settings.clone()),
            memory: invocation.memory()?,
            // The coordinator builds and runs nothing, so it needs no sandbox.
            lab: Lab::open(&invocation.settings, false).await?,
            model: None,
            progress: Progress::default(),
            stop: invocation.stop.clone(),
        };
        let _display = ProgressDisplay::start(&services);
        fleet::coordinate(&temporal, &services, campaign, fill_slots, secrets(invocation)?).await
    }

    fn secrets(invocation: &Invocation) -> Result<Vec<String>> {
        let key = invocation.settings.model.as_ref().and_then(|model| model.api_key.as_ref());
        let mut secrets = Vec::from_iter(key.map(|key| key.expose().to_owned()));
        for protocol in invocation.catalog()?.protocols() {
            let public = protocol.build.without_secrets().env;
            let private = protocol.build.env.iter().filter(|(name, _)| !public.contains_key(*name));
            secrets.extend(private.map(|(_, value)| value.clone()));
        }
        secrets.retain(|secret| secret.len() >= Scrubber::MIN_SECRET_BYTES);
        Ok(secrets)
    }
}

#[cfg(not(feature = "fleet"))]
mod commands {
    use anyhow::Result;

    use super::Arguments;
    use crate::campaign::Campaign;
    use crate::cli::Exit;
    use crate::cli::invocation::Invocation;
    use crate::domain::{Failure, Summary};

    pub async fn run(_: &Invocation, _: Arguments) -> Result<Exit> {
        Err(fleet_not_built())
    }

    pub async fn submit(_: &Invocation, _: &str, _: Campaign, _: bool) -> Result<Summary> {
        Err(fleet_not_built())
    }

    fn fleet_not_built() -> anyhow::Error {
        Failure::usage(
            "this agora was built without the fleet. Install it again with `--features fleet`, \
             such as `cargo install --path . --features fleet`",
        )
    }
}
