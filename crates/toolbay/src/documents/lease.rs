//! A lease on a stored document.
//!
//! Each write expects the version that the last one made, so whoever takes the document over shuts the old holder out.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::sync::{Mutex as AsyncMutex, mpsc};
use tokio_util::sync::DropGuard;

use super::{put, spawned};
use crate::{
    Code, Error, Id, Result, Text,
    engine::Services,
    lease::{Lease, retry_while_unavailable},
    pipeline::Pipeline,
    store::{Address, Expect, Revision},
};

/// Renewed until it is released, lost or dropped, or its engine closes.
pub struct DocumentLease {
    holder: Arc<Holder>,
    _renewal: DropGuard,
}

struct Holder {
    services: Arc<Services>,
    address: Address,
    /// For a document that must outlast its lease: a second one, which expires unless it is renewed.
    marker: Option<Revision>,
    /// The document as it was last written, or `None` once the lease has ended. Each write holds this lock.
    written: AsyncMutex<Option<Revision>>,
    /// The document's version, and the one that the next write gives it.
    versions: Mutex<(Id, Id)>,
}

/// What a write does when the store is unavailable.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum OnOutage {
    /// Fails and keeps the lease. If the write was applied after all, the next one undoes it.
    Fail,
    /// Tries again, and answers in the end.
    Wait,
    /// Fails, and tries again in the background.
    RetryLater,
}

impl DocumentLease {
    /// Writes a document that lasts only while it is renewed. `None` if the store doesn't have what it expects.
    pub async fn take(pipeline: &Pipeline, document: Revision, lease_ms: u64) -> Result<Option<Self>> {
        Self::take_with(pipeline, Revision { keep_ms: Some(lease_ms), ..document }, None, Vec::new(), lease_ms).await
    }

    /// Writes a document and `others`, unless its marker is in the collection `markers`.
    pub(super) async fn take_with(
        pipeline: &Pipeline,
        document: Revision,
        markers: Option<&str>,
        mut others: Vec<Revision>,
        lease_ms: u64,
    ) -> Result<Option<Self>> {
        let (services, address, version) = (pipeline.services.clone(), document.address.clone(), Id::random());
        let marker = markers.map(|markers| put(address.sibling(markers), (), Some(lease_ms)));
        others.push(document.clone());
        others.extend(marker.clone().map(|marker| marker.expecting(Expect::Absent)));
        spawned(async move {
            let lease = Lease::new(lease_ms);
            if !services.store.save(others, version).await? {
                return Ok(None);
            }
            services.prune_if_due();
            let (written, versions) = (AsyncMutex::new(Some(document)), Mutex::new((version, Id::random())));
            let holder = Arc::new(Holder { services, address, marker, written, versions });
            let renewing = holder.clone();
            Ok(Some(Self { holder, _renewal: lease.keep(Duration::MAX, move || renewing.clone().renew()) }))
        })
        .await
    }

    /// Ends the lease, and leaves this in the document's place. If the store is unavailable, it is tried again later.
    pub async fn release(&self, json: Option<Text>, keep_ms: Option<u64>) -> Result<()> {
        let document = Revision { json, keep_ms, ..Revision::delete(self.address().clone()) };
        self.write(document, Vec::new(), true, OnOutage::RetryLater).await
    }

    pub(super) fn address(&self) -> &Address {
        &self.holder.address
    }

    /// Writes the document and `others`, all or none. It is a `conflict` if the lease has been lost.
    pub(super) async fn write(
        &self,
        document: Revision,
        mut others: Vec<Revision>,
        releases: bool,
        on_outage: OnOutage,
    ) -> Result<()> {
        let holder = self.holder.clone();
        others.extend(
            holder.marker.clone().map(|marker| if releases { Revision::delete(marker.address) } else { marker }),
        );
        let (answer, mut answers) = mpsc::unbounded_channel();
        tokio::spawn(async move {
            // The lock is held between tries, since a renewal would undo a part of a write that had been applied.
            let mut written = holder.written.lock().await;
            if written.is_none() {
                return answer.send(Ok(false));
            }
            let save = || async {
                let saved = holder.save(&document, &others).await;
                if on_outage == OnOutage::RetryLater {
                    let _only_the_first_is_read = answer.send(saved.clone());
                }
                saved
            };
            let saved = match on_outage {
                OnOutage::Fail => save().await,
                _ => retry_while_unavailable(&holder.services.shutdown.halted, save).await,
            };
            match saved {
                Ok(true) if !releases => *written = Some(document),
                Err(_) if on_outage == OnOutage::Fail => {}
                _ => *written = None,
            }
            answer.send(saved)
        });
        if answers.recv().await.transpose()? == Some(true) {
            return Ok(());
        }
        let Address { collection, id, .. } = self.address();
        let message =
            format!("The lease on {id:?} in {collection} ran out, and another process may have taken it over.");
        Err(Error::new(Code::Conflict, message))
    }
}

impl Holder {
    async fn renew(self: Arc<Self>) -> Result<bool> {
        match &*self.written.lock().await {
            Some(document) if !self.services.shutdown.halted.is_cancelled() => {
                self.save(document, self.marker.as_slice()).await
            }
            _ => Ok(false),
        }
    }

    /// Whether the lease was still held, and so the revisions were made.
    async fn save(&self, document: &Revision, others: &[Revision]) -> Result<bool> {
        let store = &self.services.store;
        loop {
            let (current, next) = *self.versions.lock();
            let document = document.clone().expecting(Expect::Version(current));
            let is_saved = store.save([&[document], others].concat(), next).await?;
            // An earlier write may have been applied although it failed. Then this one is made again, on top of it.
            if !is_saved && store.load(self.address.clone()).await?.is_none_or(|found| found.version != next) {
                return Ok(false);
            }
            *self.versions.lock() = (next, Id::random());
            if is_saved {
                return Ok(true);
            }
        }
    }
}
