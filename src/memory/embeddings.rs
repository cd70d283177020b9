//! Scores texts by their embeddings, paying for each text's embedding once.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::disk;
use super::format::{self, Stored};
use super::store::{Area, Store};
use crate::domain::digest;
use crate::model::Model;

#[derive(Serialize, Deserialize)]
struct CachedEmbedding {
    vector: Vec<f32>,
}

/// The cosine between `query` and each text, or `None` where embeddings are not to be had.
pub async fn scores(
    store: &Store,
    model: &Model,
    query: &str,
    texts: &[String],
) -> Option<Vec<f64>> {
    let folder = store.data().join("embeddings").join(disk::safe_name(model.embedding_model()?));
    let cache = EmbeddingCache { store, folder };
    // The model client has already backed off and retried; every iteration need not wait again.
    if query.trim().is_empty() || store.has_warned(&cache.folder) {
        return None;
    }
    let scores = cache.scores(model, query, texts).await;
    let warn =
        |error| store.warn(&cache.folder, format!("ranking patterns by their words: {error:#}"));
    scores.map_err(warn).ok()
}

struct EmbeddingCache<'a> {
    store: &'a Store,
    folder: PathBuf,
}

impl EmbeddingCache<'_> {
    async fn scores(&self, model: &Model, query: &str, texts: &[String]) -> Result<Vec<f64>> {
        let query = model.embed(&[query.to_owned()]).await?.pop().context("no embedding came")?;
        let mut scores = vec![0.0; texts.len()];
        let mut missing = Vec::new();
        for (at, text) in texts.iter().enumerate() {
            // A server can put another model, of another width, behind the same name.
            match format::read::<CachedEmbedding>(&self.path(text))? {
                Stored::Sound(CachedEmbedding { vector }, _) if vector.len() == query.len() => {
                    scores[at] = cosine(&query, &vector);
                }
                _ => missing.push(at),
            }
        }
        let wanted: Vec<String> = missing.iter().map(|at| texts[*at].clone()).collect();
        for (at, vector) in missing.into_iter().zip(model.embed(&wanted).await?) {
            scores[at] = cosine(&query, &vector);
            let _lock = self.store.lock(Area::Patterns)?;
            self.store.save(&self.path(&texts[at]), &CachedEmbedding { vector }, None)?;
        }
        Ok(scores)
    }

    fn path(&self, text: &str) -> PathBuf {
        self.folder.join(format!("{:.24}.json", digest([text])))
    }
}

fn cosine(a: &[f32], b: &[f32]) -> f64 {
    let dot = |a: &[f32], b: &[f32]| -> f64 {
        a.iter().zip(b).map(|(x, y)| f64::from(*x) * f64::from(*y)).sum()
    };
    let cosine = dot(a, b) / (dot(a, a) * dot(b, b)).sqrt();
    if cosine.is_finite() { cosine } else { 0.0 }
}
