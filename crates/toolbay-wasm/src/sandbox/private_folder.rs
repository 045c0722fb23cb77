//! A temporary folder for one call, which is removed however the call or the process ends.
//!
//! The guest gets `toolbay-call-XXXXXX/files`. The folder around it is out of the guest's reach, and is locked while
//! in use: one that is not locked was left by a process that was killed.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::Once,
    time::Duration,
};

use parking_lot::Mutex;

use crate::owner;

const PREFIX: &str = "toolbay-call-";
/// A folder is locked just after it is made, so a young one may be in use though it has no lock.
const YOUNG: Duration = Duration::from_secs(10);

static IN_USE: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

pub(super) struct PrivateFolder {
    outer: PathBuf,
    _lock: Option<File>,
}

impl PrivateFolder {
    pub(super) fn create(parent: &Path) -> io::Result<Self> {
        remove_all_at_exit();
        sweep_once(parent);
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let outer = builder.prefix(PREFIX).tempdir_in(parent)?.keep();
        IN_USE.lock().insert(outer.clone());
        let folder = Self { _lock: lock(&outer), outer };
        fs::create_dir(folder.path())?;
        Ok(folder)
    }

    pub(super) fn path(&self) -> PathBuf {
        self.outer.join("files")
    }
}

impl Drop for PrivateFolder {
    fn drop(&mut self) {
        remove(&self.outer);
        IN_USE.lock().remove(&self.outer);
    }
}

/// Whether it is the name of some call's folder.
pub(super) fn is_name(name: &OsStr) -> bool {
    name.as_encoded_bytes().get(..PREFIX.len()).is_some_and(|start| start.eq_ignore_ascii_case(PREFIX.as_bytes()))
}

fn lock(folder: &Path) -> Option<File> {
    File::open(folder).ok().filter(|file| file.try_lock().is_ok())
}

/// A guest can nest folders deeply enough to overflow the stack of `fs::remove_dir_all`. So each pass moves what is
/// two levels down up to `outer`, where the guest can't swap it for a symlink either.
fn remove(outer: &Path) {
    // A write that was under way when the guest was stopped may land between two steps, and spoil a pass.
    const FRUITLESS_PASSES: u32 = 3;
    let (mut moved, mut fruitless) = (0_u64, 0);
    while fruitless < FRUITLESS_PASSES {
        let mut progressed = false;
        for entry in fs::read_dir(outer).into_iter().flatten().flatten() {
            if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                progressed |= fs::remove_file(entry.path()).is_ok();
                continue;
            }
            for child in fs::read_dir(entry.path()).into_iter().flatten().flatten() {
                moved += 1;
                progressed |= fs::remove_file(child.path()).is_ok()
                    || fs::rename(child.path(), outer.join(moved.to_string())).is_ok();
            }
            progressed |= fs::remove_dir(entry.path()).is_ok();
        }
        if fs::remove_dir(outer).is_ok() {
            return;
        }
        fruitless += u32::from(!progressed);
    }
}

/// Removes the folders of killed processes, the first time that this one uses `parent`.
fn sweep_once(parent: &Path) {
    static SWEPT: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    if !SWEPT.lock().insert(parent.to_owned()) {
        return;
    }
    let is_stale = |metadata: fs::Metadata| {
        let is_old = metadata.modified().is_ok_and(|time| time.elapsed().is_ok_and(|age| age > YOUNG));
        metadata.is_dir() && owner::is_ours(&metadata) && is_old
    };
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(PREFIX)
            && entry.metadata().is_ok_and(is_stale)
            && let Some(_lock) = lock(&entry.path())
        {
            remove(&entry.path());
        }
    }
}

/// `process.exit()` runs no destructors, and a program may well end the moment that its last call times out.
fn remove_all_at_exit() {
    // SAFETY: this is the C library's signature, and it may be given any function that doesn't unwind.
    #[expect(unsafe_code)]
    unsafe extern "C" {
        safe fn atexit(callback: extern "C" fn()) -> std::ffi::c_int;
    }
    extern "C" fn remove_all() {
        for outer in IN_USE.try_lock_for(Duration::from_millis(100)).iter().flat_map(|folders| folders.iter()) {
            remove(outer);
        }
    }
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| _ = atexit(remove_all));
}
