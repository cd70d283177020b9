//! What all handles on one server share: its models, their prices, and what it has shown so far.

use std::collections::HashMap;
use std::sync::{Mutex, OnceLock};

use anyhow::Result;
use serde_json::Value;

use super::builtin::BUILTIN_MODELS;
use super::http::Endpoint;
use super::listing::{ModelListing, ModelListings, bare_name};
use super::pricing::{Pricing, Rates};
use super::retry::{Backoff, RateLimit};
use super::wire::{self, WireFormat};
use super::workaround::Workarounds;
use super::{Availability, ModelError};
use crate::config::{ModelSettings, Provider};
use crate::domain::Failure;
use crate::domain::mutex::locked;

pub(super) struct ServerConnection {
    pub settings: ModelSettings,
    pub wire: &'static dyn WireFormat,
    pub endpoint: Endpoint,
    pub listings: ModelListings,
    /// The model of every role that has none of its own.
    pub default_model: String,
    /// Whose prices apply: the provider that is set, or the one whose address this is.
    vendor: Provider,
    models: Mutex<HashMap<String, ModelState>>,
    pub rate_limit: RateLimit,
    /// Requests go one at a time until a first bill shows what they cost.
    pub unknown_cost_lock: tokio::sync::Mutex<()>,
    /// After the key or a model is refused nothing more is sent, by any handle.
    pub refusal: OnceLock<ModelError>,
}

/// What the requests so far have shown of one model.
pub(super) struct ModelState {
    pub pricing: Pricing,
    pub workarounds: Workarounds,
    pub has_answered: bool,
}

impl ServerConnection {
    pub async fn open(settings: &ModelSettings) -> Result<Self> {
        let ModelSettings { provider, key_variable, base_url, .. } = settings;
        let is_at = |it: &Provider| it.address().is_some_and(|url| url.host() == base_url.host());
        if settings.api_key.is_none() && is_at(provider) && provider.is_direct() {
            return Err(Failure::usage(format!("LLM_PROVIDER={provider} needs {key_variable}")));
        } else if *provider == Provider::Anthropic && settings.embedding_model.is_some() {
            return Err(Failure::usage(
                "Anthropic has no embedding models. Unset EMBEDDING_MODEL to search memory by words",
            ));
        }
        let vendor = Provider::DIRECT.into_iter().find(|it| it == provider || is_at(it));
        let wire = wire::for_server(*provider, base_url);
        let endpoint = Endpoint::new(settings, wire)?;
        let mut listings = ModelListings::default();
        listings.add(&look_up(&endpoint, wire.models_page()).await?);
        let mut connection = Self {
            settings: settings.clone(),
            wire,
            endpoint,
            listings,
            default_model: String::new(),
            vendor: vendor.unwrap_or(*provider),
            models: Mutex::default(),
            rate_limit: RateLimit::default(),
            unknown_cost_lock: tokio::sync::Mutex::default(),
            refusal: OnceLock::new(),
        };
        connection.default_model = match &settings.model {
            Some(model) => model.clone(),
            None => connection.choose_model()?,
        };
        if settings.embedding_model.is_some() && !provider.is_direct() {
            connection.listings.add(&look_up(&connection.endpoint, "embeddings/models").await?);
        }
        connection.require_prices()?;
        Ok(connection)
    }

    fn choose_model(&self) -> Result<String> {
        let preferred = BUILTIN_MODELS.preferred(self.vendor);
        let ranked = self.listings.ranked(&preferred);
        let priced = ranked.iter().find(|model| self.rates(model).is_some());
        let (model, why) = match (priced.or(ranked.first()), self.listings.only()) {
            (_, Some(only)) => (only, "the only one that the server offers"),
            (Some(best), _) => (*best, "the first of Agora's preferred that the server offers"),
            _ if self.listings.availability("") == Availability::NothingListed => {
                (preferred[0], "since the server lists none")
            }
            // The roles that this command uses may all have models of their own.
            _ if self.settings.role_models().next().is_some() => return Ok(preferred[0].to_owned()),
            _ => {
                let offer = self.listings.describe_offer("", &preferred);
                return Err(Failure::usage(format!("choose a model with LLM_MODEL. {offer}")));
            }
        };
        tracing::info!("using the model {model}, {why}; LLM_MODEL chooses another");
        Ok(model.to_owned())
    }

    /// A hosted provider other than OpenRouter reports no cost, so only a price can bound a run.
    fn require_prices(&self) -> Result<()> {
        let own = self.settings.role_models();
        let mut models = [("llm", self.default_model.as_str())].into_iter().chain(own);
        let unpriced = models.find(|(_, model)| self.rates(model).is_none());
        let provider = self.settings.provider;
        let is_paid = provider.is_direct()
            || (provider == Provider::Compatible && !self.endpoint.is_self_hosted());
        let Some((role, model)) = unpriced.filter(|_| is_paid) else {
            return Ok(());
        };
        let variable = self.settings.model_variable(role);
        let unlisted = match self.listings.availability(model) {
            Availability::NotOffered => {
                format!(". The server does not list it either. {}", self.describe_offer(model))
            }
            _ => String::new(),
        };
        Err(Failure::usage(format!(
            "Agora's prices of {} have none for {model}, so MAX_BUDGET_USD could not hold. Set \
             LLM_INPUT_PRICE and LLM_OUTPUT_PRICE (dollars a million tokens; 0 if it is free), or \
             another {variable}{unlisted}",
            BUILTIN_MODELS.as_of
        )))
    }

    pub fn describe_offer(&self, refused: &str) -> String {
        self.listings.describe_offer(refused, &BUILTIN_MODELS.preferred(self.vendor))
    }

    /// What the server lists, completed from what Agora knows.
    pub fn listing(&self, model: &str) -> ModelListing {
        let mut listing = self.listings.find(model);
        let known = BUILTIN_MODELS.model(self.vendor, bare_name(model));
        let context =
            known.and_then(|known| known.context).or(BUILTIN_MODELS.usual_context(self.vendor));
        listing.context_tokens = listing.context_tokens.or(context);
        listing.max_completion_tokens = listing.max_completion_tokens.or_else(|| known?.reply);
        listing.rates = listing.rates.or_else(|| Some(known?.rates()));
        listing
    }

    fn rates(&self, model: &str) -> Option<Rates> {
        let is_chat = self.settings.embedding_model.as_deref() != Some(model);
        let configured = self.settings.prices.filter(|_| is_chat).map(|prices| {
            Rates::flat(prices.input_usd_per_million / 1e6, prices.output_usd_per_million / 1e6)
        });
        configured.or_else(|| self.listing(model).rates)
    }

    pub fn state<T>(&self, model: &str, visit: impl FnOnce(&mut ModelState) -> T) -> T {
        let mut models = locked(&self.models);
        visit(models.entry(model.to_owned()).or_insert_with(|| ModelState {
            pricing: Pricing::new(self.rates(model)),
            workarounds: Workarounds::default(),
            has_answered: false,
        }))
    }
}

/// A page that servers need not have. Only an unreachable server is an error.
async fn look_up(endpoint: &Endpoint, path: &str) -> Result<Value, ModelError> {
    let mut backoff = Backoff::up_to(3);
    loop {
        let failure = match endpoint.get(path).await {
            Ok(page) => return Ok(page),
            Err(failure) => failure,
        };
        match backoff.after(failure, None).await {
            Ok(()) => {}
            Err(error @ ModelError::Unreachable(_)) => return Err(error),
            Err(error) => {
                tracing::debug!("no /{path}: {error}");
                return Ok(Value::Null);
            }
        }
    }
}
