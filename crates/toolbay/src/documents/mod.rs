//! The documents in an engine's store, and who may work on them: sessions, queued runs and idempotency keys.
//!
//! The JSON that is read and written here is part of the store format. Fields may be added, and never changed.

pub mod idempotency;
mod lease;
pub mod runs;
mod sweep;

use serde::{Deserialize, Serialize, de::DeserializeOwned};

pub use self::{
    lease::DocumentLease,
    sweep::{Sweep, Sweeper},
};
use crate::{
    Code, Error, Id, Result,
    pipeline::Pipeline,
    store::{Address, Document, Revision, Selection},
};

const FORMAT: u64 = 1;

/// One document.
pub async fn load(pipeline: &Pipeline, address: Address) -> Result<Option<Document>> {
    pipeline.services.store.load(address).await
}

/// The selected documents. One that is damaged is left out, with a warning.
pub async fn select(pipeline: &Pipeline, selection: Selection) -> Result<Vec<Document>> {
    let selected = pipeline.services.store.select(selection).await?;
    pipeline.services.warn_of_damaged_rows();
    Ok(selected)
}

/// Makes all of the revisions or none. Gives the documents' new version, if they were saved.
pub async fn save(
    Pipeline { services, transactions, tools, .. }: &Pipeline,
    revisions: Vec<Revision>,
) -> Result<Option<Id>> {
    let version = Id::random();
    let saved = services.store.save(revisions, version).await?;
    services.prune_if_due();
    // An engine with no tool but `read_result` only administers the store, as `toolbay keys` does.
    if !transactions.is_recovering() && tools.all_offered().len() > 1 {
        transactions.start_recovery();
    }
    Ok(saved.then_some(version))
}

#[derive(Serialize, Deserialize)]
struct Formatted<T> {
    format: u64,
    #[serde(flatten)]
    fields: T,
}

impl Address {
    /// The address with the same tenant and id in another collection.
    fn sibling(&self, collection: &str) -> Self {
        Self { collection: collection.into(), ..self.clone() }
    }
}

fn put(address: Address, fields: impl Serialize, keep_ms: Option<u64>) -> Revision {
    Revision::put(address, serde_json::json!(Formatted { format: FORMAT, fields }).to_string(), keep_ms)
}

/// A document's fields. One that can't be read is kept, named in a warning, and `store_unavailable`.
fn read<T: DeserializeOwned>(pipeline: &Pipeline, document: &Document, is_valid: fn(&T) -> bool) -> Result<T> {
    let problem = match serde_json::from_str(&document.json) {
        Ok(Formatted { format: FORMAT, fields }) if is_valid(&fields) => return Ok(fields),
        _ => match serde_json::from_str(&document.json) {
            Ok(Formatted { format, fields: () }) if format > FORMAT => {
                format!("has format {format}, from a later Toolbay. Upgrade to open it.")
            }
            _ => "is damaged, so it is passed over. Restore or delete its row.".into(),
        },
    };
    let Address { collection, tenant_id, id } = &document.address;
    let message = format!("The document {id:?} in {collection}, of tenant {tenant_id:?}, {problem}");
    pipeline.services.listeners.warn_once("TOOLBAY_STORE", message.clone());
    Err(Error::new(Code::StoreUnavailable, message))
}

/// Runs work on a tokio task, so that it goes on while the caller's thread is blocked.
async fn spawned<T: Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
    tokio::spawn(work).await.map_err(Error::internal)?
}
