//! The handle through which every request is reserved, sent, retried and charged.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Once, OnceLock, PoisonError};

use anyhow::Result;
use serde_json::Value;

use super::error::Setback;
use super::http::{Endpoint, Exchange};
use super::ledger::{Charge, Meter};
use super::listing::Listings;
use super::request::{Allowance, Profile};
use super::retry::Backoff;
use super::tariff::{Rates, Tariff, most_tokens};
use super::{Completion, Hold, Ledger, ModelError, Request};
use crate::config::ModelSettings;
use crate::domain::Usage;

/// A hold is sized for a conversation whose last prompt is this long.
const HELD_PROMPT_TOKENS: u64 = 48_000;
/// What that conversation's earlier turns write.
const HELD_OUTPUT_TOKENS: u64 = 8_000;

pub(super) struct Connection {
    pub settings: ModelSettings,
    pub endpoint: Endpoint,
    listings: Listings,
    tariffs: Mutex<HashMap<String, Tariff>>,
    /// Requests go one at a time until a first bill shows what they cost.
    blind_turn: tokio::sync::Mutex<()>,
    /// After a refusal nothing more is sent, by any handle.
    refusal: OnceLock<ModelError>,
    unpriced_warning: Once,
}

#[derive(Clone)]
pub struct Model {
    pub(super) connection: Arc<Connection>,
    ledger: Ledger,
    /// This handle's meter comes last, after those of its ancestors.
    meters: Vec<Arc<Meter>>,
    hold: Option<Arc<Hold>>,
}

impl Model {
    /// Reads the models' prices and contexts, where the server lists them. It costs nothing.
    pub async fn connect(settings: &ModelSettings, ledger: Ledger) -> Result<Self> {
        let endpoint = Endpoint::new(settings)?;
        let mut listings = Listings::default();
        listings.add(&look_up(&endpoint, "models").await?);
        if settings.embedding_model.is_some() {
            listings.add(&look_up(&endpoint, "embeddings/models").await?);
        }
        let connection = Connection {
            settings: settings.clone(),
            endpoint,
            listings,
            tariffs: Mutex::default(),
            blind_turn: tokio::sync::Mutex::default(),
            refusal: OnceLock::new(),
            unpriced_warning: Once::new(),
        };
        Ok(Self {
            connection: Arc::new(connection),
            ledger,
            meters: vec![Arc::default()],
            hold: None,
        })
    }

    /// A handle whose `usage` starts at zero. What goes through it also counts for this one.
    pub fn metered(&self) -> Self {
        let mut child = self.clone();
        child.meters.push(Arc::default());
        child
    }

    /// A handle that spends what `bank` allows, and nothing of this one's budget.
    #[cfg(feature = "fleet")]
    pub fn drawing_on(&self, bank: Arc<dyn super::Bank>) -> Self {
        Self { ledger: Ledger::of_bank(bank), ..self.clone() }
    }

    /// What went through this handle and its descendants, failed and dropped requests included.
    pub fn usage(&self) -> Usage {
        self.meters.last().map(|meter| meter.read()).unwrap_or_default()
    }

    pub fn name(&self, role: &str) -> String {
        self.connection.settings.role(role).model
    }

    pub fn context_tokens(&self, role: &str) -> u64 {
        self.profile(role).context_tokens()
    }

    /// The part of the context that the reply leaves for the prompt.
    pub fn prompt_tokens(&self, role: &str) -> u64 {
        let profile = self.profile(role);
        profile.context_tokens().saturating_sub(profile.allowance().total)
    }

    /// The models that the server lists.
    pub fn listed(&self) -> impl Iterator<Item = &str> {
        self.connection.listings.names()
    }

    /// Whether the ledger sees all that `role` costs: it has a price, or the server is the user's.
    pub fn cost_is_known(&self, role: &str) -> bool {
        self.connection.endpoint.is_self_hosted()
            || self.tariff(&self.name(role), |tariff| tariff.is_priced())
    }

    /// What the provider says of the key; null where it has no such page.
    pub async fn key_status(&self) -> Result<Value> {
        match self.connection.endpoint.get("key").await {
            Ok(page) => Ok(page["data"].clone()),
            Err(Setback { error: error @ ModelError::Refused(_), .. }) => Err(error.into()),
            Err(_) => Ok(Value::Null),
        }
    }

    /// Keeps back enough for one conversation of `role`, or as much as a small budget can spare.
    pub async fn hold(&self, role: &str) -> Result<Hold> {
        self.not_refused()?;
        let profile = self.profile(role);
        let prompt_tokens = HELD_PROMPT_TOKENS.min(profile.context_tokens());
        let tariff = self.tariff(&profile.role.model, |tariff| *tariff);
        let last = tariff.worst(prompt_tokens, profile.allowance().total).amount();
        let earlier = tariff.worst(prompt_tokens, HELD_OUTPUT_TOKENS).amount();
        Ok(self.ledger.hold(last.plus(earlier), last).await)
    }

    /// A handle whose requests draw on `hold` first. Its last clone releases the hold.
    pub fn with_hold(&self, hold: Hold) -> Self {
        Self { hold: Some(Arc::new(hold)), ..self.clone() }
    }

    pub async fn chat(&self, request: Request<'_>) -> Result<Completion, ModelError> {
        let profile = self.profile(request.role);
        let allowance = request.brief.map_or_else(|| profile.allowance(), Allowance::brief);
        let completion = self.complete(&profile, &request, allowance).await?;
        // Thinking can use up the whole allowance before the answer begins.
        let silent = completion.cut_off && completion.reply.text.trim().is_empty();
        match profile.roomier(allowance).filter(|_| silent && request.brief.is_none()) {
            Some(roomier) => match self.complete(&profile, &request, roomier).await {
                Err(ModelError::Budget | ModelError::Overflow(_)) => Ok(completion),
                second => second,
            },
            None => Ok(completion),
        }
    }

    /// Near the budget's end the model thinks less, so that as much work is done as fits.
    async fn complete(
        &self,
        profile: &Profile<'_>,
        request: &Request<'_>,
        mut allowance: Allowance,
    ) -> Result<Completion, ModelError> {
        let mut backoff = Backoff::default();
        loop {
            let body = profile.body(request, allowance).to_string();
            let tokens = (most_tokens(&body), allowance.total);
            let exchange = self.connection.endpoint.chat(body, profile.role.timeout);
            match self.charged(&profile.role.model, tokens, exchange).await {
                Ok(completion) => return Ok(completion),
                Err(Setback { error: ModelError::Budget, .. }) => {
                    allowance = allowance.thriftier().ok_or(ModelError::Budget)?;
                }
                Err(setback) => backoff.after(setback).await?,
            }
        }
    }

    /// Runs `exchange` once its worst case, in prompt and completion tokens, is reserved.
    pub(super) async fn charged<T>(
        &self,
        model: &str,
        (prompt_tokens, completion_tokens): (u64, u64),
        exchange: impl Future<Output = Exchange<T>>,
    ) -> Result<T, Setback> {
        let connection = &self.connection;
        let is_blind = || self.tariff(model, |tariff| tariff.is_blind());
        let _turn = match is_blind() {
            true => Some(connection.blind_turn.lock().await).filter(|_| is_blind()),
            false => None,
        };
        self.not_refused()?;
        let worst = self.tariff(model, |tariff| tariff.worst(prompt_tokens, completion_tokens));
        let reservation = self.ledger.reserve(worst, self.hold.as_ref(), &self.meters).await?;
        if let Err(refusal) = self.not_refused() {
            reservation.settle(Charge::default());
            return Err(refusal.into());
        }

        let (result, bill) = exchange.await;
        if let Err(Setback { error: error @ ModelError::Refused(_), .. }) = &result {
            connection.refusal.get_or_init(|| error.clone());
        }
        reservation.settle(match &result {
            Err(setback) if bill.is_none() && setback.billable => worst,
            Err(_) if bill.is_none() => {
                Charge { usage: Usage { requests: 1, ..Usage::default() }, ..worst }
            }
            _ => self.tariff(model, |tariff| tariff.settle(bill, worst)),
        });
        if result.is_ok() && !self.tariff(model, |tariff| tariff.is_priced()) {
            connection.unpriced_warning.call_once(|| {
                tracing::warn!(
                    "the server reports neither cost nor prices for {model}, so MAX_TOTAL_TOKENS \
                     bounds this run and MAX_BUDGET_USD cannot"
                );
            });
        }
        result
    }

    fn not_refused(&self) -> Result<(), ModelError> {
        self.connection.refusal.get().cloned().map_or(Ok(()), Err)
    }

    fn profile(&self, role: &str) -> Profile<'_> {
        let Connection { settings, endpoint, listings, .. } = &*self.connection;
        let role = settings.role(role);
        Profile { listing: listings.find(&role.model), role, settings, host: endpoint.host() }
    }

    fn tariff<T>(&self, model: &str, visit: impl FnOnce(&mut Tariff) -> T) -> T {
        let Connection { settings, listings, tariffs, .. } = &*self.connection;
        let mut tariffs = tariffs.lock().unwrap_or_else(PoisonError::into_inner);
        visit(tariffs.entry(model.to_owned()).or_insert_with(|| {
            let is_chat = settings.embedding_model.as_deref() != Some(model);
            let configured = settings.prices.as_ref().filter(|_| is_chat).map(|prices| {
                Rates::flat(prices.input_usd_per_million / 1e6, prices.output_usd_per_million / 1e6)
            });
            Tariff::new(configured.or(listings.find(model).rates))
        }))
    }
}

/// A page that servers need not have. Only an unreachable server is an error.
async fn look_up(endpoint: &Endpoint, path: &str) -> Result<Value, ModelError> {
    let mut backoff = Backoff::up_to(3);
    loop {
        let setback = match endpoint.get(path).await {
            Ok(page) => return Ok(page),
            Err(setback) => setback,
        };
        match backoff.after(setback).await {
            Ok(()) => {}
            Err(error @ ModelError::Unreachable(_)) => return Err(error),
            Err(error) => {
                tracing::debug!("no /{path}: {error}");
                return Ok(Value::Null);
            }
        }
    }
}
