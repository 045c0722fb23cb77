//! A script's journal: all that its guest has been told, in order. The JSON here is part of the store format.
//!
//! Each save adds one document, which must not exist yet. So a save costs only what is new, and two processes can't both
//! extend a journal.

use std::{mem::take, sync::Arc};

use base64::{Engine as _, prelude::BASE64_URL_SAFE_NO_PAD};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize, de::IgnoredAny};
use sha2::{Digest, Sha256};

use super::guest::{Request, Setup};
use crate::{
    Code, Error, Id, Media, Result, Status, Text, Trust,
    call_result::is_default,
    engine::Services,
    model::Usage,
    store::{Address, Expect, Revision, Selection},
};

const PAGES: &str = "toolbay.script-journals";
/// Has an empty document for each script that has a journal.
pub(super) const INDEX: &str = "toolbay.scripts";
const FORMAT: u64 = 1;
/// What an entry or a call counts for besides its text, which bounds a flood of empty ones.
const OVERHEAD: usize = 64;
const NAME_BYTES: usize = 128;
const PREVIEW_BYTES: usize = 80;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Entry {
    Began(Setup),
    /// The guest was given its code, this call's result, or else its timer's turn. It made these calls.
    Step {
        now: u64,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        call: Option<usize>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        made: Vec<Made>,
    },
    Ended(Ended),
    /// How much of its time limit it has used, in milliseconds.
    Spent(u64),
    /// It has failed, and only has its open calls to close.
    Failed(Fault),
    /// Its transaction is about to commit.
    Committing,
}

/// A call as the script made it: enough to compare a replay with, and to name it to the model.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Made {
    pub name: String,
    pub preview: String,
    pub line: Option<u32>,
    bytes: usize,
    digest: String,
}

/// How a call ended.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Ended {
    pub call: usize,
    pub status: Status,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<Text>,
    /// As the model would be told it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub trust: Trust,
    #[serde(default, skip_serializing_if = "is_default")]
    pub effect: Effect,
    /// Whether no `catch` may see it, since repeating the call could do its work twice.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stops_script: bool,
    /// Whether the store may have a record of it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_recorded: bool,
    /// How an approver changed its arguments.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub edit: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub media: Vec<Media>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<Box<Usage>>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Effect {
    /// It only reads, didn't run, or failed.
    #[default]
    None,
    Taken,
    /// It took effect in the script's transaction, which can undo it.
    Undoable,
    InDoubt,
}

/// Why a script failed.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Fault {
    pub status: Status,
    pub error: Error,
    pub line: Option<u32>,
}

#[derive(Serialize, Deserialize)]
struct Page<T> {
    format: u64,
    entries: T,
}

impl Made {
    pub fn of(Request { name, input, line }: &Request) -> Self {
        let digest = Sha256::new().chain_update(name).chain_update([0]).chain_update(input).finalize();
        let start = &input[..input.floor_char_boundary(PREVIEW_BYTES)];
        Self {
            name: name[..name.floor_char_boundary(NAME_BYTES)].escape_debug().to_string(),
            preview: format!("{start}{}", if start.len() < input.len() { "…" } else { "" }),
            line: *line,
            bytes: name.len() + input.len(),
            digest: BASE64_URL_SAFE_NO_PAD.encode(&digest[..12]),
        }
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

impl Entry {
    /// What it counts for against `limits.scriptJournalBytes`.
    pub fn weight(&self) -> usize {
        OVERHEAD
            + match self {
                Self::Step { made, .. } => made.iter().map(|made| OVERHEAD + made.bytes).sum(),
                Self::Ended(Ended { error: Some(error), .. }) => serde_json::json!(error).to_string().len(),
                Self::Ended(Ended { value: Some(value), media, .. }) => {
                    value.len() + media.iter().map(|part| part.bytes.len()).sum::<usize>()
                }
                _ => 0,
            }
    }
}

pub(super) struct Journal {
    services: Arc<Services>,
    script: Id,
    tenant: String,
    unsaved: Mutex<Vec<Entry>>,
    /// How many pages are stored. After a failure nobody knows, and no more are written.
    pages: tokio::sync::Mutex<Result<usize>>,
}

impl Journal {
    pub fn new(services: &Arc<Services>, script: Id, tenant: &str) -> Arc<Self> {
        let (services, tenant, pages) = (services.clone(), tenant.to_owned(), tokio::sync::Mutex::new(Ok(0)));
        Arc::new(Self { services, script, tenant, unsaved: Mutex::default(), pages })
    }

    /// The stored entries, which later ones then follow. The inner `Err` says why they can't be read.
    pub async fn load(&self) -> Result<Result<Vec<Entry>, &'static str>> {
        let selection = Selection { prefix: format!("{}:", self.script), ..Selection::all(PAGES, Some(&self.tenant)) };
        let pages = self.services.store.select(selection).await?;
        self.services.warn_of_damaged_rows();
        *self.pages.lock().await = Ok(pages.len());
        let mut entries = Vec::new();
        for (number, page) in pages.iter().enumerate() {
            match serde_json::from_str::<Page<Vec<Entry>>>(&page.json) {
                Ok(read) if read.format == FORMAT && page.address == self.page(number) => entries.extend(read.entries),
                _ if serde_json::from_str::<Page<IgnoredAny>>(&page.json).is_ok_and(|page| page.format > FORMAT) => {
                    return Ok(Err("its journal is from a later version of Toolbay"));
                }
                _ => return Ok(Err("its journal is damaged")),
            }
        }
        // A store leaves a damaged page out of a list. If it is the last, only loading it shows that, by failing.
        self.services.store.load(self.page(pages.len())).await?;
        Ok(Ok(entries))
    }

    pub fn push(&self, entry: Entry) {
        self.unsaved.lock().push(entry);
    }

    /// Stores every entry so far. The write goes on even if the future is dropped, or isn't polled.
    pub async fn save(self: &Arc<Self>) -> Result<()> {
        let write = self.clone().write();
        if !self.services.store.is_durable() {
            return tokio::task::coop::unconstrained(write).await;
        }
        tokio::spawn(write).await.map_err(Error::internal)?
    }

    async fn write(self: Arc<Self>) -> Result<()> {
        let mut pages = self.pages.lock().await;
        let (number, entries) = (pages.clone()?, take(&mut *self.unsaved.lock()));
        if entries.is_empty() {
            return Ok(());
        }
        let add = |address, json: Text| Revision::put(address, json, None).expecting(Expect::Absent);
        let json = serde_json::to_string(&Page { format: FORMAT, entries }).map_err(Error::internal)?;
        let mut revisions = vec![add(self.page(number), json.into())];
        revisions.extend((number == 0).then(|| add(self.index(), "{}".into())));
        *pages = match self.services.store.save(revisions, Id::random()).await {
            Ok(true) => Ok(number + 1),
            Ok(false) => {
                Err(Error::new(Code::StoreUnavailable, "Another process has written to the script's journal."))
            }
            Err(error) => Err(error),
        };
        pages.clone().map(drop)
    }

    pub async fn is_stored(&self) -> bool {
        *self.pages.lock().await != Ok(0)
    }

    pub async fn delete(&self) -> Result<()> {
        let pages = (0..self.pages.lock().await.clone()?).map(|number| self.page(number));
        let revisions = pages.chain([self.index()]).map(Revision::delete).collect();
        self.services.store.save(revisions, Id::random()).await.map(drop)
    }

    fn page(&self, number: usize) -> Address {
        Address::new(PAGES, &self.tenant, format!("{}:{number:010}", self.script))
    }

    fn index(&self) -> Address {
        Address::new(INDEX, &self.tenant, self.script)
    }
}
