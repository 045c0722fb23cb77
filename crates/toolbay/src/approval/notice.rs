//! `notify`: what it is told of a parked call, and the outbox's channel that tells it.
//!
//! Stores write notices (`store/notices.rs`), and they leave as committed effects do (`transaction/notices.rs`).

use std::sync::Arc;

use async_trait::async_trait;

use crate::{
    CallDetails, Event, Opaque,
    hooks::Proposal,
    pipeline::Results,
    store::{Effect, NOTICE_CHANNEL, Record},
    transaction::{Dispatcher, Owner},
};

/// Says that a call has been parked, or how such a call has ended.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Notice {
    /// The same on every attempt.
    pub id: String,
    /// [`Event::AwaitingApproval`], or [`Event::Result`] with no media, no value over 100 KiB, and an error that says
    /// only what the model is told.
    pub event: Event,
    /// The call. Beside a result, its `input` is `null`.
    pub call: Proposal,
    /// When this happened, in Unix milliseconds.
    pub at: u64,
    /// When a call that waits is denied, if it hasn't started.
    pub expires_at: Option<u64>,
}

/// Hears each [`Notice`] at least once, and those of one call in order.
#[async_trait]
pub trait Notifier: Send + Sync {
    /// A failure leaves the notice in the outbox. The future is dropped after `limits.stepTimeoutMs`.
    async fn notify(&self, notice: Notice) -> Result<(), String>;

    /// Is held during a new notice's first attempts, for a host that would otherwise exit before them.
    fn keep_alive(&self) -> Opaque {
        Opaque::default()
    }
}

impl Results {
    /// The notice that an effect in the outbox stands for, if it is one.
    pub fn notice_in(&self, effect: &Effect) -> Option<Notice> {
        let payload = (effect.channel == NOTICE_CHANNEL).then_some(&effect.payload)?;
        let record: Record = serde_json::from_str(payload).ok()?;
        let (event, expires_at) = if record.stage.status().is_final() {
            (
                Event::Result {
                    seq: record.next_seq,
                    result: self.for_record(&record),
                    details: CallDetails::of(&record),
                },
                None,
            )
        } else {
            (Event::AwaitingApproval(record.call.clone()), Some(record.expires_at))
        };
        Some(Notice { id: effect.key.clone(), event, call: record.call, at: record.updated_at, expires_at })
    }
}

pub(crate) struct NoticeChannel {
    pub notifier: Arc<dyn Notifier>,
    pub results: Arc<Results>,
}

#[async_trait]
impl Dispatcher for NoticeChannel {
    fn knows(&self, channel: &str) -> bool {
        channel == NOTICE_CHANNEL
    }

    async fn deliver(&self, effect: &Effect, _owner: &Owner) -> Result<(), String> {
        self.notifier.notify(self.results.notice_in(effect).ok_or("The notice is damaged.")?).await
    }
}
