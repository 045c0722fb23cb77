//! The engine's methods for the documents in its store.

use super::Engine;
use crate::{
    Id, Result,
    pipeline::Pipeline,
    store::{Document, Documents, Revision, Selection},
};

#[doc(hidden)]
impl Engine {
    pub fn documents(&self) -> &dyn Documents {
        &*self.pipeline.services.store
    }

    /// As [`Documents::select`], with a warning of each that is damaged.
    pub async fn select_documents(&self, selection: Selection) -> Result<Vec<Document>> {
        let selected = self.documents().select(selection).await?;
        self.pipeline.services.warn_of_damaged_rows();
        Ok(selected)
    }

    /// As [`Documents::save`]. Gives the documents' new version, if they were saved.
    pub async fn save_documents(&self, revisions: Vec<Revision>) -> Result<Option<Id>> {
        let (version, Pipeline { services, transactions, tools, .. }) = (Id::random(), &*self.pipeline);
        let saved = self.documents().save(revisions, version).await?;
        services.prune_if_due();
        // An engine with no tool but `read_result` only administers the store, as `toolbay keys` does.
        if !transactions.is_recovering() && tools.all_offered().len() > 1 {
            transactions.start_recovery();
        }
        Ok(saved.then_some(version))
    }
}
