//! Ranking by the app's `embed`, and fusing that with the ranking by words.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use serde_json::Value;
use tokio::{sync::Mutex, time::timeout};

use super::{Query, terms::words_of};
use crate::{Failure, Opaque, schema::wording::clip, tools::Tool};

/// Hosted models take 96 texts at once, or more.
const BATCH: usize = 64;
const LONGEST_TEXT: usize = 2000;
const QUERY_TIME: Duration = Duration::from_secs(10);
const BATCH_TIME: Duration = Duration::from_secs(30);

/// The app's function from texts to vectors.
#[async_trait]
pub trait Embedder: Send + Sync {
    /// One vector for each text, in order.
    async fn embed(&self, texts: &[String], locals: &Opaque) -> Result<Vec<Vec<f32>>, Failure>;
}

/// A vector of length 1, or of zeros.
pub(super) struct Vector(Box<[f32]>);

impl Vector {
    fn new(numbers: Vec<f32>) -> Self {
        let length = dot(&numbers, &numbers).sqrt();
        Self(numbers.into_iter().map(|number| if length.is_normal() { number / length } else { 0.0 }).collect())
    }
}

/// Separate sums let the compiler use vector instructions.
fn dot(a: &[f32], b: &[f32]) -> f32 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let mut sums = [0.0; 8];
    for (a, b) in a.iter().zip(b) {
        sums.iter_mut().zip(a.iter().zip(b)).for_each(|(sum, (a, b))| *sum += a * b);
    }
    sums.iter().sum::<f32>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f32>()
}

pub(super) struct Embeddings {
    embedder: Arc<dyn Embedder>,
    /// Is held while a batch is embedded, so that searches side by side don't each embed it.
    embedding: Mutex<()>,
}

impl Embeddings {
    pub fn new(embedder: Arc<dyn Embedder>) -> Self {
        Self { embedder, embedding: Mutex::new(()) }
    }

    /// Each tool's cosine to the query, or why there is none. What has been embedded is kept either way.
    pub async fn similarities(&self, tools: &[&Tool], query: &Query<'_>) -> Result<Vec<f32>, String> {
        if tools.is_empty() {
            return Ok(Vec::new());
        }
        let compare = async {
            let text = clip(query.text, LONGEST_TEXT).into_owned();
            let Vector(wanted) = self.embed(&[text], QUERY_TIME, query.locals).await?.swap_remove(0);
            self.embed_new(tools, wanted.len(), query.locals).await?;
            let cosine = |tool: &&Tool| match tool.search.vector.get() {
                Some(Vector(vector)) if vector.len() == wanted.len() => Ok(dot(vector, &wanted)),
                _ => Err(differing_lengths()),
            };
            tools.iter().map(cosine).collect()
        };
        timeout(query.time_limit.unwrap_or(Duration::MAX), compare).await.map_err(|_| too_slow())?
    }

    async fn embed_new(&self, tools: &[&Tool], dimensions: usize, locals: &Opaque) -> Result<(), String> {
        let is_new = |tool: &&Tool| tool.search.vector.get().is_none();
        let new: Vec<&Tool> = tools.iter().copied().filter(is_new).collect();
        for batch in new.chunks(BATCH) {
            let _embedding = self.embedding.lock().await;
            let batch: Vec<&Tool> = batch.iter().copied().filter(is_new).collect();
            if batch.is_empty() {
                continue;
            }
            let texts: Vec<String> = batch.iter().map(|tool| text_of(tool)).collect();
            let vectors = self.embed(&texts, BATCH_TIME, locals).await?;
            if vectors.iter().any(|Vector(vector)| vector.len() != dimensions) {
                return Err(differing_lengths());
            }
            batch.iter().zip(vectors).for_each(|(tool, vector)| drop(tool.search.vector.set(vector)));
        }
        Ok(())
    }

    async fn embed(&self, texts: &[String], time: Duration, locals: &Opaque) -> Result<Vec<Vector>, String> {
        let answer = timeout(time, self.embedder.embed(texts, locals)).await.map_err(|_| too_slow())?;
        let vectors = answer.map_err(|failure| failure.thrown.message)?;
        if vectors.len() != texts.len() || vectors.iter().any(Vec::is_empty) {
            return Err("it must give one vector for each text.".into());
        }
        Ok(vectors.into_iter().map(Vector::new).collect())
    }
}

fn too_slow() -> String {
    "it didn't answer in time.".into()
}

fn differing_lengths() -> String {
    "its vectors differ in length.".into()
}

/// As in `get weather: Gives the forecast. (city, days)`.
fn text_of(tool: &Tool) -> String {
    let properties = tool.offered_schema().document().get("properties").and_then(Value::as_object);
    let parameters: Vec<String> = properties.into_iter().flatten().map(|(name, _)| words_of(name)).collect();
    let mut text = format!("{}: {}", words_of(&tool.name), clip(&tool.description, LONGEST_TEXT));
    if !parameters.is_empty() {
        text += &format!(" ({})", parameters.join(", "));
    }
    clip(&text, LONGEST_TEXT).into_owned()
}

/// Scales both from 0 to 1, since each model's cosines have a range of their own, and adds them.
pub(super) fn fuse(scores: Vec<&mut f32>, similarities: &[f32]) {
    let best = scores.iter().map(|score| **score).fold(0.0, f32::max);
    let (least, most) = similarities.iter().fold((f32::MAX, f32::MIN), |(a, b), it| (a.min(*it), b.max(*it)));
    let share = |part: f32, whole: f32| if whole > f32::EPSILON { part / whole } else { 0.0 };
    for (score, similarity) in scores.into_iter().zip(similarities) {
        *score = share(*score, best) + share(similarity - least, most - least);
    }
}
