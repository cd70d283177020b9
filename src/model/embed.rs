//! Turns texts into vectors with the provider's embedding model.

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use super::pricing::token_upper_bound;
use super::retry::Backoff;
use super::{Model, ModelError};

const BATCH_TEXTS: usize = 32;
/// Inside the 8,192 tokens that hosted embedding models take.
const MAX_TEXT_BYTES: usize = 8_000;

impl Model {
    pub fn embedding_model(&self) -> Option<&str> {
        self.connection.settings.embedding_model.as_deref()
    }

    /// One vector for each text, in their order. Only the start of a long text counts.
    pub async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>> {
        let unset = || ModelError::Failed("no embedding model is configured".to_owned());
        let model = self.embedding_model().ok_or_else(unset)?;
        let mut vectors = Vec::with_capacity(texts.len());
        for batch in texts.chunks(BATCH_TEXTS) {
            let document = self.embed_batch(model, batch).await?;
            vectors.extend(read_vectors(&document, batch.len()).ok_or_else(|| {
                ModelError::Failed(format!("{model} did not return one vector for each text"))
            })?);
        }
        Ok(vectors)
    }

    async fn embed_batch(&self, model: &str, batch: &[String]) -> Result<Value, ModelError> {
        let input: Vec<&str> = batch
            .iter()
            .map(|text| &text[..text.floor_char_boundary(MAX_TEXT_BYTES)])
            // Providers refuse an empty text.
            .map(|text| if text.is_empty() { " " } else { text })
            .collect();
        let body = json!({"model": model, "input": input, "encoding_format": "float"}).to_string();
        let timeout = self.connection.settings.role("embedding").timeout;
        let mut backoff = Backoff::default();
        loop {
            let exchange = self.connection.endpoint.embed(body.clone(), timeout);
            match self.charged(model, (token_upper_bound(&body), 0), exchange).await {
                Ok(document) => return Ok(document),
                // Words can rank the patterns instead, so a rate limit is not worth waiting out.
                Err(failure) => backoff.after(failure, None).await?,
            }
        }
    }
}

fn read_vectors(document: &Value, count: usize) -> Option<Vec<Vec<f32>>> {
    #[derive(Deserialize)]
    struct EmbeddingItem {
        index: Option<usize>,
        embedding: Vec<f32>,
    }
    let mut items = Vec::<EmbeddingItem>::deserialize(&document["data"]).ok()?;
    items.sort_by_key(|item| item.index);
    let width = items.first()?.embedding.len();
    let is_valid = |(at, item): (usize, &EmbeddingItem)| {
        item.index.is_none_or(|index| index == at)
            && item.embedding.len() == width
            && item.embedding.iter().all(|number| number.is_finite())
    };
    (items.len() == count && width > 0 && items.iter().enumerate().all(is_valid))
        .then(|| items.into_iter().map(|item| item.embedding).collect())
}
