//! The handle through which every request is reserved, sent, retried and charged.

use std::sync::{Arc, Once};

use anyhow::Result;
use serde_json::Value;

use super::connection::ServerConnection;
use super::error::{FailedTry, ServerError};
use super::http::Exchange;
use super::ledger::{Charge, Meter};
use super::pricing::{Pricing, TOOL_TEMPLATE_TOKENS, token_upper_bound};
use super::profile::{ReplyLimit, RoleProfile};
use super::retry::Backoff;
use super::workaround::Workaround;
use super::{Availability, Completion, Hold, Ledger, ModelError, Request};
use crate::config::ModelSettings;
use crate::domain::Usage;

/// A hold is sized for a conversation whose last prompt is this long.
const HELD_PROMPT_TOKENS: u64 = 48_000;
/// What that conversation's earlier turns write.
const HELD_OUTPUT_TOKENS: u64 = 8_000;

#[derive(Clone)]
pub struct Model {
    pub(super) connection: Arc<ServerConnection>,
    ledger: Ledger,
    /// This handle's meter comes last, after those of its ancestors.
    meters: Vec<Arc<Meter>>,
    hold: Option<Arc<Hold>>,
}

impl Model {
    /// Reads the server's list of models, and chooses one if the settings do not. It costs nothing.
    pub async fn connect(settings: &ModelSettings, ledger: Ledger) -> Result<Self> {
        let connection = Arc::new(ServerConnection::open(settings).await?);
        Ok(Self { connection, ledger, meters: vec![Arc::default()], hold: None })
    }

    /// A handle whose `usage` starts at zero. What goes through it also counts for this one.
    pub fn metered(&self) -> Self {
        let mut child = self.clone();
        child.meters.push(Arc::default());
        child
    }

    /// A handle that spends what `remote` allows, and nothing of this one's budget.
    #[cfg(feature = "fleet")]
    pub fn with_remote_ledger(&self, remote: Arc<dyn super::RemoteLedger>) -> Self {
        Self { ledger: Ledger::backed_by(remote), ..self.clone() }
    }

    /// What went through this handle and its descendants, failed and dropped requests included.
    pub fn usage(&self) -> Usage {
        self.meters.last().map(|meter| meter.read()).unwrap_or_default()
    }

    /// What is left of the budget, where dollars are what bounds `role`.
    pub fn free_usd(&self, role: &str) -> Option<f64> {
        self.ledger.free_usd().filter(|_| self.cost_is_known(role))
    }

    pub fn name(&self, role: &str) -> String {
        self.profile(role).model.to_owned()
    }

    /// The model of every role that has none of its own.
    pub fn default_name(&self) -> &str {
        &self.connection.default_model
    }

    pub fn context_tokens(&self, role: &str) -> u64 {
        self.profile(role).context_tokens()
    }

    /// The part of the context that the reply leaves for the prompt.
    pub fn prompt_tokens(&self, role: &str) -> u64 {
        let profile = self.profile(role);
        profile.context_tokens().saturating_sub(profile.reply_limit().total)
    }

    /// What the server's list says of the model of `role`.
    pub fn availability(&self, role: &str) -> Availability {
        self.connection.listings.availability(&self.name(role))
    }

    /// A sentence on the models that `role` could have instead.
    pub fn describe_offer(&self, role: &str) -> String {
        self.connection.describe_offer(&self.name(role))
    }

    /// Whether the ledger sees all that `role` costs: it has a price, or the server is the user's.
    pub fn cost_is_known(&self, role: &str) -> bool {
        self.connection.endpoint.is_self_hosted()
            || self.pricing(&self.name(role), |pricing| pricing.is_priced())
    }

    /// What the provider says of the key; null where it has no such page.
    pub async fn key_status(&self) -> Result<Value> {
        if self.connection.settings.provider.is_direct() {
            return Ok(Value::Null);
        }
        match self.connection.endpoint.get("key").await {
            Ok(page) => Ok(page["data"].clone()),
            Err(FailedTry { error: ModelError::Refused(why), .. }) => {
                Err(self.refused(&why).into())
            }
            Err(_) => Ok(Value::Null),
        }
    }

    /// Keeps back enough for one conversation of `role`, or as much as a small budget can spare.
    pub async fn hold(&self, role: &str) -> Result<Hold> {
        self.not_refused()?;
        let profile = self.profile(role);
        let prompt_tokens = HELD_PROMPT_TOKENS.min(profile.context_tokens());
        let pricing = self.pricing(profile.model, |pricing| *pricing);
        let last = pricing.worst(prompt_tokens, profile.reply_limit().total).amount();
        let earlier = pricing.worst(prompt_tokens, HELD_OUTPUT_TOKENS).amount();
        Ok(self.ledger.hold(last.plus(earlier), last).await)
    }

    /// A handle whose requests draw on `hold` first. Its last clone releases the hold.
    pub fn with_hold(&self, hold: Hold) -> Self {
        Self { hold: Some(Arc::new(hold)), ..self.clone() }
    }

    pub async fn chat(&self, request: Request<'_>) -> Result<Completion, ModelError> {
        let profile = self.profile(request.role);
        let limit = request.brief.map_or_else(|| profile.reply_limit(), ReplyLimit::brief);
        let completion = self.complete(&request, limit).await?;
        // Thinking can use up the whole limit before the answer begins.
        let silent = completion.cut_off && completion.reply.text.trim().is_empty();
        match self
            .profile(request.role)
            .doubled_limit(limit)
            .filter(|_| silent && request.brief.is_none())
        {
            Some(doubled_limit) => match self.complete(&request, doubled_limit).await {
                Err(ModelError::Budget | ModelError::Overflow(_)) => Ok(completion),
                second => second,
            },
            None => Ok(completion),
        }
    }

    /// Near the budget's end the model thinks less, so that as much work is done as fits.
    async fn complete(
        &self,
        request: &Request<'_>,
        mut limit: ReplyLimit,
    ) -> Result<Completion, ModelError> {
        let connection = &self.connection;
        let mut backoff = Backoff::default();
        // If paid retries use the budget up, the provider's failure is still why no reply came.
        let mut out_of_budget = ModelError::Budget;
        loop {
            let profile = self.profile(request.role);
            let (body, reply_tokens) = request_body(&profile, request, limit);
            let text = body.to_string();
            let for_tools = if request.tools.is_empty() { 0 } else { TOOL_TEMPLATE_TOKENS };
            let tokens = (token_upper_bound(&text) + for_tools, reply_tokens);
            let exchange = connection.endpoint.chat(profile.model, text, profile.role.timeout);
            let failure = match self.charged(profile.model, tokens, exchange).await {
                Ok(completion) => return Ok(completion),
                Err(failure) => failure,
            };
            match (&failure.error, &failure.server_error) {
                (ModelError::Budget, _) => {
                    limit = limit.with_less_thinking().ok_or_else(|| out_of_budget.clone())?;
                    continue;
                }
                (ModelError::Failed(_), Some(server_error)) if !failure.retry => {
                    if let Some(error) = self.no_such_model(request.role, server_error) {
                        return Err(connection.refusal.get_or_init(|| error).clone());
                    } else if self.work_around(server_error, &profile, request, limit) {
                        continue;
                    }
                }
                _ => {}
            }
            if failure.billable {
                out_of_budget = failure.error.clone();
            }
            let rate_limited_for = connection.rate_limit.age(&failure);
            backoff.after(failure, rate_limited_for).await?;
        }
    }

    /// Remembers a change that answers `server_error`, if there is one. Each is tried only once, since
    /// one that is in force already would leave the request as it was.
    fn work_around(
        &self,
        server_error: &ServerError,
        profile: &RoleProfile<'_>,
        request: &Request<'_>,
        limit: ReplyLimit,
    ) -> bool {
        let (sent, _) = request_body(profile, request, limit);
        let changes_it = |workaround: &Workaround| {
            let mut changed = profile.clone();
            changed.workarounds.add(workaround.clone());
            request_body(&changed, request, limit).0 != sent
        };
        let Some(workaround) =
            Workaround::candidates(server_error, &sent).into_iter().find(changes_it)
        else {
            return false;
        };
        if self.connection.state(profile.model, |state| state.workarounds.add(workaround.clone())) {
            tracing::warn!(
                "{}: {workaround}. The server said: {}",
                profile.model,
                server_error.message
            );
        }
        true
    }

    fn no_such_model(&self, role: &str, server_error: &ServerError) -> Option<ModelError> {
        let (model, settings) = (self.name(role), &self.connection.settings);
        let has_answered = self.connection.state(&model, |state| state.has_answered);
        // A server's words for a name that it does not know vary too much to list them all.
        let names_it = server_error.message.contains(&model)
            && self.availability(role) == Availability::NotOffered
            && ["not found", "not exist", "not available"]
                .iter()
                .any(|it| server_error.message.contains(it));
        if !(server_error.is_about_the_model
            || (server_error.status == 404 || names_it) && !has_answered)
        {
            return None;
        }
        let variable = settings.model_variable(role);
        let next_step = match self.availability(role) {
            // A server that lists no model was perhaps never reached.
            Availability::NothingListed => {
                format!(
                    "Check {}, which usually ends in /v1, and {variable}",
                    settings.url_variable
                )
            }
            _ => format!("Set {variable} to another. {}", self.describe_offer(role)),
        };
        let ServerError { message, status, .. } = server_error;
        Some(ModelError::NoSuchModel(format!(
            "the server refuses the model {model}: {message} (HTTP {status}). {next_step}"
        )))
    }

    fn refused(&self, why: &str) -> ModelError {
        let variable = self.connection.settings.key_variable;
        ModelError::Refused(format!("{why}. Check {variable} and the account's credit"))
    }

    /// Runs `exchange` once its worst case, in prompt and completion tokens, is reserved.
    pub(super) async fn charged<T>(
        &self,
        model: &str,
        (prompt_tokens, completion_tokens): (u64, u64),
        exchange: impl Future<Output = Exchange<T>>,
    ) -> Result<T, FailedTry> {
        let connection = &self.connection;
        let is_cost_unknown = || self.pricing(model, |pricing| pricing.is_cost_unknown());
        let _one_at_a_time = match is_cost_unknown() {
            true => Some(connection.unknown_cost_lock.lock().await).filter(|_| is_cost_unknown()),
            false => None,
        };
        self.not_refused()?;
        let worst = self.pricing(model, |pricing| pricing.worst(prompt_tokens, completion_tokens));
        let reservation = self.ledger.reserve(worst, self.hold.as_ref(), &self.meters).await?;
        if let Err(refusal) = self.not_refused() {
            reservation.settle(Charge::default());
            return Err(refusal.into());
        }

        let (mut result, bill) = exchange.await;
        match &mut result {
            Ok(_) => {
                connection.rate_limit.lift();
                connection.state(model, |state| state.has_answered = true);
            }
            Err(FailedTry { error, .. }) => {
                if let ModelError::Refused(why) = error {
                    *error = self.refused(why);
                    connection.refusal.get_or_init(|| error.clone());
                }
            }
        }
        reservation.settle(match &result {
            Err(failure) if bill.is_none() && failure.billable => worst,
            Err(_) if bill.is_none() => {
                Charge { usage: Usage { requests: 1, ..Usage::default() }, ..worst }
            }
            _ => self.pricing(model, |pricing| pricing.settle(bill, worst, result.is_ok())),
        });
        if result.is_ok() && !self.pricing(model, |pricing| pricing.is_priced()) {
            static WARNING: Once = Once::new();
            WARNING.call_once(|| {
                tracing::warn!(
                    "the server reports neither cost nor prices for {model}, so MAX_TOTAL_TOKENS \
                     bounds this run and MAX_BUDGET_USD cannot. LLM_INPUT_PRICE and \
                     LLM_OUTPUT_PRICE give it a price"
                );
            });
        }
        result
    }

    fn not_refused(&self) -> Result<(), ModelError> {
        self.connection.refusal.get().cloned().map_or(Ok(()), Err)
    }

    fn profile(&self, role: &str) -> RoleProfile<'_> {
        let connection @ ServerConnection { settings, wire, default_model, .. } = &*self.connection;
        let role = settings.role(role);
        let model = role.model.as_ref().unwrap_or(default_model);
        let workarounds = connection.state(model, |state| state.workarounds.clone());
        RoleProfile {
            settings,
            role,
            model,
            wire: *wire,
            listing: connection.listing(model),
            workarounds,
        }
    }

    fn pricing<T>(&self, model: &str, visit: impl FnOnce(&mut Pricing) -> T) -> T {
        self.connection.state(model, |state| visit(&mut state.pricing))
    }
}

/// A request's body, and the most tokens that it allows the reply.
fn request_body(
    profile: &RoleProfile<'_>,
    request: &Request<'_>,
    limit: ReplyLimit,
) -> (Value, u64) {
    let limit = profile.workarounds.longest_reply().map_or(limit, |most| limit.within(most));
    let mut body = profile.wire.body(profile, request, limit);
    profile.workarounds.remove_omitted(&mut body);
    (body, limit.total)
}
