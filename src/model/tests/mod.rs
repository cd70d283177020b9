//! The model layer against the scripted server.

mod budget;
mod client;
mod ledger;
mod stream;

use std::collections::BTreeMap;

use super::{Completion, Ledger, Message, Model, ModelError, Request};
use crate::config::Settings;
use crate::scripted::{KEY, Server};

/// A model at `server`, configured as by these variables.
pub async fn connect(server: &Server, variables: &[(&str, &str)]) -> Model {
    let url = server.url();
    let usual = [("OPENROUTER_BASE_URL", url.as_str()), ("OPENROUTER_API_KEY", KEY)];
    let mut environment: BTreeMap<String, String> =
        usual.iter().chain(variables).map(|&(name, value)| (name.into(), value.into())).collect();
    environment.insert("AGORA_CACHE_DIR".into(), "cache".into());
    let home = tempfile::tempdir().unwrap();
    let settings = Settings::load_with(home.path(), environment).unwrap();
    let ledger = Ledger::new(settings.max_budget_usd, settings.max_total_tokens);
    Model::connect(&settings.model.unwrap(), ledger).await.unwrap()
}

async fn say(model: &Model, text: &str) -> Result<Completion, ModelError> {
    let messages = &[Message::User { text: text.to_owned() }];
    let (role, session, system) = ("strategy", "session", "Be brief.");
    model.chat(Request { role, session, system, messages, tools: &[], brief: None }).await
}
