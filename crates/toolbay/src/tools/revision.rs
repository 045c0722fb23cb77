//! Tells a tool from the one that has replaced it, so that no call starts on a definition that it wasn't checked against.

use std::sync::{
    OnceLock,
    atomic::{AtomicBool, AtomicU64, Ordering},
};

use base64::{Engine as _, prelude::BASE64_URL_SAFE_NO_PAD};
use serde_json::json;

use super::{Tool, Tools};
use crate::{Code, Error, Result, json};

static NEXT_SERIAL: AtomicU64 = AtomicU64::new(0);

/// One registration of a tool.
pub(crate) struct Revision {
    /// No other in this process has it.
    pub serial: u64,
    /// Whether it was registered by [`Tools::replace`].
    pub(super) is_replacement: bool,
    is_removed: AtomicBool,
    digest: OnceLock<String>,
}

impl Revision {
    pub(super) fn new() -> Self {
        let serial = NEXT_SERIAL.fetch_add(1, Ordering::Relaxed);
        Self { serial, is_replacement: false, is_removed: AtomicBool::new(false), digest: OnceLock::new() }
    }

    /// Whether its tool has been replaced or unregistered.
    pub fn is_removed(&self) -> bool {
        self.is_removed.load(Ordering::Relaxed)
    }

    pub(super) fn mark_removed(&self) {
        self.is_removed.store(true, Ordering::Relaxed);
    }
}

impl Tool {
    /// The hash of what a model and an approver are told of it, and of the request that it makes. Part of the store format.
    pub fn digest(&self) -> &str {
        self.revision.digest.get_or_init(|| {
            let told = json!([self.description, self.input.schema.document(), self.annotations]);
            let request = self.input.request.as_ref();
            let told = request.map_or_else(|| told.to_string(), |request| json!([told, request]).to_string());
            BASE64_URL_SAFE_NO_PAD.encode(json::digest(&told))
        })
    }

    /// Whether a stored digest is of another definition. Records of older store formats have none.
    pub fn differs_from(&self, digest: Option<&str>) -> bool {
        digest.is_some_and(|digest| digest != self.digest())
    }

    /// Whether a call that waited needs the very definition that it was made for. The app's own tool may change with a
    /// deploy, and the call's arguments are then validated again.
    pub fn is_pinned(&self) -> bool {
        self.input.schema.is_foreign() || self.revision.is_replacement
    }

    /// The error for a call that was made for an earlier definition.
    pub fn changed(&self) -> Error {
        let message =
            format!("Not run: the tool {:?} has changed since this call was made. Call it again.", &*self.name);
        Error::new(Code::Conflict, message)
    }
}

impl Tools {
    /// Fails if the tool has been replaced or unregistered.
    pub(crate) fn check_current(&self, tool: &Tool) -> Result<()> {
        if !tool.revision.is_removed() {
            return Ok(());
        }
        if self.get(&tool.name).is_some() {
            return Err(tool.changed());
        }
        let message = format!("Not run: the tool {:?} has been removed since this call was made.", &*tool.name);
        Err(Error::new(Code::UnknownTool, message))
    }
}
