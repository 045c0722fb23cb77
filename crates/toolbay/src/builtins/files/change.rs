//! One write, with all that is needed to undo it. It is stored before anything is touched, and its undo checks what
//! is on disk, so a crash at any moment leaves nothing that it can't clear up.
//!
//! An undo recognises its write by the content and by the modification time that it chose. The content alone would not
//! do: a job that is run again after a crash writes the same bytes, and they are no longer the first run's to remove.

use std::{
    hash::BuildHasher,
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use async_trait::async_trait;
use base64::{Engine as _, prelude::BASE64_STANDARD};
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{
    off_thread,
    overwritten::Overwritten,
    root::{Ownership, Purpose, Root, Target},
};
use crate::{
    Id,
    engine::{Services, UndoAction, UndoRegistry},
};

pub const KIND: &str = "toolbay.fs.restore";

/// How finely file systems keep a time, in nanoseconds.
const TIME_GRAINS: [i128; 7] = [1, 100, 1_000, 1_000_000, 10_000_000, 1_000_000_000, 2_000_000_000];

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

    /// Undoes it if it is in place, and says whether it was.
    fn undo(&self) -> io::Result<bool> {
        let root = Root::open(&self.root)?;
        root.remove(&self.temporary)?;
        if self.is_in_place(&root)? {
            return self.restore(&root).map(|()| true);
        }
        root.remove_folders(&self.path, self.new_folders).map(|()| false)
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

    /// Names it among all writes. It starts with the [`Change::present_prefix`] that the file has while it is in place.
    pub fn key(&self) -> String {
        self.prefix(&self.after.sha256) + &digest(self.temporary.as_os_str().as_encoded_bytes())
    }

    /// How the keys start of the writes that gave the file what it holds now.
    fn present_prefix(&self) -> Option<String> {
        let found = Root::open(&self.root).ok()?.read(&self.path, Purpose::Read).ok()??;
        Some(self.prefix(&digest(&found.bytes)))
    }

    fn prefix(&self, sha256: &str) -> String {
        digest(self.root.join(&self.path).as_os_str().as_encoded_bytes()) + sha256
    }

    pub fn weight(&self) -> usize {
        self.before.as_ref().map_or(0, |before| before.base64.len())
    }
}

/// With an engine's `services`, its undos and other processes' may come in any order.
pub(crate) fn register_undo_factory(undo: &UndoRegistry, services: Option<&Arc<Services>>) {
    let overwritten = Overwritten::new(services);
    undo.register_reserved(KIND, move |payload| {
        Ok(Arc::new(Restore { change: Arc::new(Change::deserialize(payload)?), overwritten: overwritten.clone() }))
    });
}

struct Restore {
    change: Arc<Change>,
    overwritten: Overwritten,
}

impl Restore {
    async fn run(&self) -> io::Result<()> {
        let Self { change, overwritten } = self;
        let lock = Arc::new(lock(&change.root.join(&change.path)).await);
        if !while_locked(&lock, change, Change::undo).await? {
            overwritten.add(change.clone()).await?;
        }
        // This finds the change itself, if another process has brought it back meanwhile.
        'file: while let Some(prefix) = while_locked(&lock, change, |it| Ok(it.present_prefix())).await? {
            for earlier in overwritten.starting_with(prefix).await? {
                if while_locked(&lock, &earlier, Change::undo).await? {
                    overwritten.remove(&earlier).await?;
                    continue 'file;
                }
            }
            break;
        }
        Ok(())
    }
}

/// The blocking task shares the lock, as it outlasts this future if that runs out of time.
async fn while_locked<T: Send + 'static>(
    lock: &Arc<tokio::sync::MutexGuard<'static, ()>>,
    change: &Arc<Change>,
    work: fn(&Change) -> io::Result<T>,
) -> io::Result<T> {
    let (lock, change) = (lock.clone(), change.clone());
    off_thread(move || (work(&change), lock).0).await
}

#[async_trait]
impl UndoAction for Restore {
    fn kind(&self) -> &str {
        KIND
    }

    fn describe(&self) -> String {
        format!("restore {:?} in {:?}", self.change.path, self.change.root)
    }

    fn payload(&self) -> Value {
        serde_json::to_value(&self.change).unwrap_or_default()
    }

    async fn undo(&self) -> Result<(), String> {
        self.run().await.map_err(|error| error.to_string())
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
