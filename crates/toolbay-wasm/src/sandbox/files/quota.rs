//! How much one call may add to the disk, over `/workspace` and `/scratch`.
//!
//! A file counts by its length, holes included. Removing gives nothing back, since an open file keeps its room.

use std::{
    fs::File,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use async_trait::async_trait;
use bytes::Bytes;
use toolbay::{Error, Limits, Result};
use wasmtime_wasi::p2::{DynOutputStream, OutputStream, Pollable, StreamError, StreamResult};

/// The default allows nothing.
#[derive(Default)]
pub(crate) struct Quota {
    most_bytes: u64,
    most_entries: u64,
    bytes: AtomicU64,
    entries: AtomicU64,
}

impl Quota {
    pub(crate) fn new(limits: &Limits) -> Self {
        Self { most_bytes: limits.disk_bytes, most_entries: limits.disk_files, ..Self::default() }
    }

    /// Fails if there is no room for another file, folder or link.
    pub(super) fn check_entry(&self) -> Result<()> {
        if self.entries.load(Relaxed) < self.most_entries {
            return Ok(());
        }
        Err(Error::limit("The tool made too many files and folders", "limits.diskFiles", self.most_entries))
    }

    pub(super) fn count_entry(&self) {
        self.entries.fetch_add(1, Relaxed);
    }

    pub(super) fn grow_to(&self, file: &File, size: u64) -> Result<()> {
        self.add(size.saturating_sub(file.metadata().map_or(0, |metadata| metadata.len())))
    }

    /// Counts a write that is about to be made. With no offset, it appends.
    pub(super) fn write(&self, file: &File, offset: Option<u64>, length: usize) -> Result<()> {
        match offset {
            Some(offset) if length > 0 => self.grow_to(file, offset.saturating_add(length as u64)),
            _ => self.add(length as u64),
        }
    }

    fn add(&self, bytes: u64) -> Result<()> {
        let add = |used: u64| used.checked_add(bytes).filter(|total| *total <= self.most_bytes);
        match self.bytes.try_update(Relaxed, Relaxed, add) {
            Ok(_) => Ok(()),
            Err(_) => Err(Error::limit("The tool wrote too much to disk", "limits.diskBytes", self.most_bytes)),
        }
    }

    pub(super) fn meter(
        self: &Arc<Self>,
        inner: DynOutputStream,
        file: Arc<File>,
        offset: Option<u64>,
    ) -> DynOutputStream {
        Box::new(Metered { inner, quota: Arc::clone(self), file, offset })
    }
}

struct Metered {
    inner: DynOutputStream,
    quota: Arc<Quota>,
    file: Arc<File>,
    /// Where the next write goes, unless the stream appends.
    offset: Option<u64>,
}

impl Metered {
    fn count(&mut self, length: usize) -> StreamResult<()> {
        self.quota.write(&self.file, self.offset, length).map_err(|limit| StreamError::Trap(limit.into()))?;
        self.offset = self.offset.map(|offset| offset.saturating_add(length as u64));
        Ok(())
    }
}

#[async_trait]
impl OutputStream for Metered {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.count(bytes.len())?;
        self.inner.write(bytes)
    }

    async fn blocking_write_and_flush(&mut self, bytes: Bytes) -> StreamResult<()> {
        // The file's length is known only once an earlier write is done.
        self.inner.ready().await;
        self.count(bytes.len())?;
        self.inner.blocking_write_and_flush(bytes).await
    }

    fn flush(&mut self) -> StreamResult<()> {
        self.inner.flush()
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        self.inner.check_write()
    }

    async fn cancel(&mut self) {
        self.inner.cancel().await;
    }
}

#[async_trait]
impl Pollable for Metered {
    async fn ready(&mut self) {
        self.inner.ready().await;
    }
}
