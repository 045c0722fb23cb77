//! Effect channels that are written as closures.

use std::collections::HashMap;

use async_trait::async_trait;
use futures_util::{FutureExt, future::BoxFuture};
use serde_json::Value;

use crate::{
    engine::{Dispatcher, Owner},
    json,
    limits::MAX_DEPTH,
    store::Effect,
};

/// A committed effect, as its channel gets it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Outgoing {
    /// The same on every attempt: hand it to an API that can refuse a repeat.
    pub key: String,
    /// What the tool staged.
    pub payload: Value,
    /// Its transaction and tenant.
    pub owner: Owner,
}

type Deliver = Box<dyn Fn(Outgoing) -> BoxFuture<'static, Result<(), String>> + Send + Sync>;

/// A [`Dispatcher`] with a closure for each channel.
///
/// ```
/// use toolbay::engine::Channels;
///
/// let channels = Channels::none().with("email", |mail| async move {
///     println!("Sending {} under the key {}.", mail.payload, mail.key);
///     Ok(())
/// });
/// ```
#[derive(Default)]
pub struct Channels(HashMap<String, Deliver>);

impl Channels {
    /// No channels, so that every staged effect is refused.
    pub fn none() -> Self {
        Self::default()
    }

    /// Adds a channel, in place of any of that name. An effect whose delivery keeps failing stays in the outbox.
    #[must_use]
    pub fn with<F>(
        mut self,
        channel: impl Into<String>,
        deliver: impl Fn(Outgoing) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<(), String>> + Send + 'static,
    {
        self.0.insert(channel.into(), Box::new(move |effect| deliver(effect).boxed()));
        self
    }
}

#[async_trait]
impl Dispatcher for Channels {
    fn knows(&self, channel: &str) -> bool {
        self.0.contains_key(channel)
    }

    async fn deliver(&self, effect: &Effect, owner: &Owner) -> Result<(), String> {
        let deliver = self.0.get(&effect.channel).ok_or("There is no such channel.")?;
        let unreadable = |error| format!("Its payload can't be read: {error}.");
        let payload = json::parse(&effect.payload, MAX_DEPTH).map_err(unreadable)?.to_value();
        deliver(Outgoing { key: effect.key.clone(), payload, owner: owner.clone() }).await
    }
}
