//! The prompt with which a client's own model runs a hunt.

use rmcp::ErrorData;
use rmcp::model::{
    GetPromptRequestParams, GetPromptResult, Prompt, PromptArgument, PromptMessage, Role,
};
use serde_json::json;

use crate::agent::prompt;
use crate::domain::text;

const HUNT: &str = "hunt";

pub fn list() -> Vec<Prompt> {
    let repo = PromptArgument::new("repo")
        .with_description("A catalog name, NAME@VERSION, or the path of a checkout");
    let focus = PromptArgument::new("focus").with_description("What to look at, in your own words");
    let arguments = vec![repo.with_required(true), focus.with_required(false)];
    vec![Prompt::new(HUNT, Some("Hunt for bugs in a consensus implementation"), Some(arguments))]
}

pub fn get(request: &GetPromptRequestParams) -> Result<GetPromptResult, ErrorData> {
    let argument = |name: &str| {
        let given = request.arguments.as_ref()?.get(name)?.as_str()?;
        Some(text::one_line(given, 2_000)).filter(|it| !it.is_empty())
    };
    let (HUNT, Some(repo)) = (request.name.as_str(), argument("repo")) else {
        return Err(ErrorData::invalid_params(
            "the one prompt is `hunt`, and it needs `repo`",
            None,
        ));
    };
    let task = prompt("mcp/hunt", json!({"repo": repo, "focus": argument("focus")}))
        .map_err(|error| ErrorData::internal_error(format!("{error:#}"), None))?;
    Ok(GetPromptResult::new(vec![PromptMessage::new_text(Role::User, task)]))
}
