//! One write, with all that is needed to undo it. It is stored before anything is touched, and its undo checks what
//! is on disk, so a crash at any moment leaves nothing that it can't clear up.
//!
//! An undo recognises its write by the content and by the modification time that it chose. The content alone would not
//! do: a job that is run again after a crash writes the same bytes, and they are no longer the first run's to remove.

use std::{
    hash::BuildHasher,
    io,
    path::{Path, PathBuf},
    sync::{Arc, LazyLock},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use async_trait::async_trait;
use base64::{Engine as _, prelude::BASE64_STANDARD};
use parking_lot::Mutex;
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{
    off_thread,
    root::{Ownership, Purpose, Root, Target},
};
use crate::{
    Id,
    capped_map::CappedMap,
    engine::{UndoAction, UndoRegistry},
};

pub const KIND: &str = "toolbay.fs.restore";

/// How finely file systems keep a time, in nanoseconds.
const TIME_GRAINS: [i128; 7] = [1, 100, 1_000, 1_000_000, 10_000_000, 1_000_000_000, 2_000_000_000];
const MOST_OVERWRITTEN: usize = 1024;
const OVERWRITTEN_BYTES: usize = 64 * 1024 * 1024;

/// Writes whose undo found a later write in their place. Undoing that one brings them back, so they are then undone too.
/// The key is the address of the change.
static OVERWRITTEN: LazyLock<Mutex<CappedMap<usize, Arc<Change>>>> =
    LazyLock::new(|| Mutex::new(CappedMap::new(MOST_OVERWRITTEN, OVERWRITTEN_BYTES)));

/// Its serialised form is the undo's payload, and so part of the store format.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    root: PathBuf,
    path: PathBuf,
    temporary: PathBuf,
    new_folders: usize,
    /// Absent if there was no file.
    before: Option<Before>,
    after: After,
}

#[derive(Serialize, Deserialize)]
struct Before {
    base64: String,
    modified: Timestamp,
    rights: Option<Ownership>,
}

#[derive(Serialize, Deserialize)]
struct After {
    size: usize,
    sha256: String,
    modified: Timestamp,
}

/// Keeps this process's writes and undos of one file apart.
pub async fn lock(file: &Path) -> tokio::sync::MutexGuard<'static, ()> {
    static LOCKS: [tokio::sync::Mutex<()>; 64] = [const { tokio::sync::Mutex::const_new(()) }; 64];
    LOCKS[FxBuildHasher.hash_one(file) as usize % LOCKS.len()].lock().await
}

impl Change {
    pub fn plan(root: &Root, target: Target, bytes: &[u8]) -> io::Result<Self> {
        let before = root.read(&target.file, Purpose::Replace)?.map(|found| Before {
            base64: BASE64_STANDARD.encode(found.bytes),
            modified: found.modified.into(),
            rights: found.rights,
        });
        Ok(Self {
            root: root.path.clone(),
            temporary: target.file.with_file_name(format!(".toolbay-{}.tmp", Id::random())),
            path: target.file,
            new_folders: target.missing_folders,
            before,
            after: After { size: bytes.len(), sha256: digest(bytes), modified: SystemTime::now().into() },
        })
    }

    pub fn apply(&self, root: &Root, bytes: &[u8]) -> io::Result<()> {
        root.make_folders(&self.path, self.new_folders)?;
        // As with a write in place, new content loses the right to run as the file's owner.
        let mut rights = self.before.as_ref().and_then(|before| before.rights);
        rights.iter_mut().for_each(|rights| rights.mode &= 0o777);
        root.replace((&self.path, &self.temporary), bytes, self.after.modified.try_into()?, rights)
    }

    fn undo(self: Arc<Self>) -> io::Result<()> {
        let root = Root::open(&self.root)?;
        root.remove(&self.temporary)?;
        if self.is_in_place(&root)? {
            self.restore(&root)?;
            while let Some(resurfaced) = self.resurfaced(&root)? {
                resurfaced.restore(&root)?;
            }
            return Ok(());
        }
        root.remove_folders(&self.path, self.new_folders)?;
        self.note_overwritten();
        Ok(())
    }

    /// Whether the file is as this write left it. If not, it never happened, has been undone, or someone has written since.
    fn is_in_place(&self, root: &Root) -> io::Result<bool> {
        let After { size, sha256, modified } = &self.after;
        let found = if root.has_file(&self.path, *size)? { root.read(&self.path, Purpose::Read)? } else { None };
        Ok(found.is_some_and(|found| modified.is_kept_as(found.modified.into()) && digest(&found.bytes) == *sha256))
    }

    /// The old time comes back too, which is how an earlier write of the same file is recognised again.
    fn restore(&self, root: &Root) -> io::Result<()> {
        let Some(Before { base64, modified, rights }) = &self.before else {
            root.remove(&self.path)?;
            return root.remove_folders(&self.path, self.new_folders);
        };
        let bytes = BASE64_STANDARD.decode(base64).map_err(io::Error::other)?;
        let replaced = root.replace((&self.path, &self.temporary), &bytes, (*modified).try_into()?, *rights);
        replaced.and(root.remove(&self.temporary))
    }

    fn note_overwritten(self: Arc<Self>) {
        let weight = self.before.as_ref().map_or(0, |before| before.base64.len());
        OVERWRITTEN.lock().insert(Arc::as_ptr(&self).addr(), self, weight, drop);
    }

    /// Takes the overwritten write of this file that is back in place, if there is one.
    fn resurfaced(&self, root: &Root) -> io::Result<Option<Arc<Self>>> {
        let is_same_file = |other: &&Arc<Self>| other.root == self.root && other.path == self.path;
        let candidates: Vec<_> = OVERWRITTEN.lock().values().filter(is_same_file).cloned().collect();
        for candidate in candidates {
            if candidate.is_in_place(root)? {
                OVERWRITTEN.lock().remove(&Arc::as_ptr(&candidate).addr());
                return Ok(Some(candidate));
            }
        }
        Ok(None)
    }
}

pub fn register_undo_factory(undo: &UndoRegistry) {
    undo.register_reserved(KIND, |payload| Ok(Arc::new(Restore(Arc::new(Change::deserialize(payload)?)))));
}

struct Restore(Arc<Change>);

#[async_trait]
impl UndoAction for Restore {
    fn kind(&self) -> &str {
        KIND
    }

    fn describe(&self) -> String {
        format!("restore {:?} in {:?}", self.0.path, self.0.root)
    }

    fn payload(&self) -> Value {
        serde_json::to_value(&self.0).unwrap_or_default()
    }

    async fn undo(&self) -> Result<(), String> {
        let (change, guard) = (self.0.clone(), lock(&self.0.root.join(&self.0.path)).await);
        // The lock moves into the blocking task, which outlasts this future if that runs out of time.
        off_thread(move || (change.undo(), guard).0).await.map_err(|error| error.to_string())
    }
}

fn digest(bytes: &[u8]) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

/// Unix time in seconds and nanoseconds. Serde's own form can't hold a time before 1970, which a file may have.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Timestamp(i64, u32);

impl Timestamp {
    const SECOND: i128 = 1_000_000_000;

    fn nanos(self) -> i128 {
        i128::from(self.0) * Self::SECOND + i128::from(self.1)
    }

    /// Whether a file system that was given this time could report it as `kept`.
    fn is_kept_as(self, kept: Self) -> bool {
        TIME_GRAINS.iter().any(|grain| self.nanos() - self.nanos().rem_euclid(*grain) == kept.nanos())
    }
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        let nanos = match time.duration_since(UNIX_EPOCH) {
            Ok(after) => after.as_nanos() as i128,
            Err(before) => -(before.duration().as_nanos() as i128),
        };
        Self(nanos.div_euclid(Self::SECOND) as i64, nanos.rem_euclid(Self::SECOND) as u32)
    }
}

impl TryFrom<Timestamp> for SystemTime {
    type Error = io::Error;

    fn try_from(Timestamp(seconds, nanos): Timestamp) -> io::Result<Self> {
        let whole = Duration::from_secs(seconds.unsigned_abs());
        let time = if seconds < 0 { UNIX_EPOCH.checked_sub(whole) } else { UNIX_EPOCH.checked_add(whole) };
        time.and_then(|time| time.checked_add(Duration::from_nanos(nanos.into())))
            .ok_or_else(|| io::Error::other("its modification time is out of range"))
    }
}
