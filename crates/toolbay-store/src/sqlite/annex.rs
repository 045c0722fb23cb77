//! The folder beside the file, where large results go unless the app names another place.

use std::{path::Path, sync::Arc};

use async_trait::async_trait;
use bytes::Bytes;
use toolbay::{
    Access, Code, Error, Id, Result,
    artifacts::{Artifact, Artifacts, Metadata},
};

pub fn beside(file: &Path) -> Result<Arc<dyn Artifacts>> {
    let no_file = || Error::new(Code::InvalidDefinition, format!("store: {} names no file.", file.display()));
    let mut name = file.file_name().ok_or_else(no_file)?.to_owned();
    name.push("-artifacts");
    let url = url::Url::from_file_path(file.with_file_name(name)).map_err(|()| no_file())?;
    Ok(Arc::new(Annex(crate::artifacts::at(url.as_str())?)))
}

/// A folder that nobody asked for, and that is therefore made only when there is a result to put in it.
struct Annex(Arc<dyn Artifacts>);

#[async_trait]
impl Artifacts for Annex {
    async fn open(&self) -> Result<()> {
        Ok(())
    }

    async fn put(&self, id: Id, metadata: Metadata, json: Bytes) -> Result<()> {
        self.0.put(id, metadata, json).await
    }

    async fn find(&self, id: Id) -> Result<Option<Box<dyn Artifact>>> {
        self.0.find(id).await
    }

    async fn prune(&self, now_ms: u64, stored_before_ms: u64) -> Result<()> {
        self.0.prune(now_ms, stored_before_ms).await
    }

    async fn delete(&self, access: &Access) -> Result<()> {
        self.0.delete(access).await
    }
}
