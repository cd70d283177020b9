//! `agora mcp`: hands the server its memory, and a way to open the lab and the model.

use anyhow::Result;

use super::Exit;
use super::invocation::Invocation;
use crate::mcp::{self, McpContext};

pub async fn run(invocation: &Invocation) -> Result<Exit> {
    let opener = invocation.clone();
    let context = McpContext::new(
        invocation.memory()?,
        invocation.catalog()?,
        Box::new(move || {
            let invocation = opener.clone();
            Box::pin(async move { Ok(invocation.services(invocation.model().await?).await?.0) })
        }),
    );
    mcp::serve(context, invocation.stop.clone()).await?;
    Ok(if invocation.stop.is_cancelled() { Exit::Interrupted } else { Exit::Done })
}
