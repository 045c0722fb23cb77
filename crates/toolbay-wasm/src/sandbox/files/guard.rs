//! Keeps Toolbay's own files from a guest whose workspace holds them. They seem not to be there, and neither their
//! names nor the folders and links on the way to them can be taken, moved or removed.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::{Arc, Weak},
};

use cap_std::fs::Metadata;
use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};
use toolbay::own_files::{OwnFiles, inode};
use wasmtime_wasi::{
    filesystem::Dir,
    p2::{
        FsResult,
        bindings::filesystem::types::{ErrorCode, PathFlags},
    },
};

use super::Entry;
use crate::sandbox::private_folder;

/// As many as Linux follows in one path.
const MAX_LINKS: usize = 40;

/// Held from a check until its operation is done, and exclusively by one that changes where a path leads. Otherwise a
/// second guest could swap a link between the two.
static PATHS: RwLock<()> = RwLock::new(());

/// Where on the host the folders are that a guest has open in its workspace.
pub(crate) struct Workspace(Vec<(Weak<File>, Place)>);

#[derive(Clone)]
pub(super) struct Place {
    workspace: Arc<Path>,
    /// Absolute, and through no link.
    path: PathBuf,
}

impl Workspace {
    pub(crate) fn new(root: &Dir, path: PathBuf) -> Self {
        Self(vec![(Arc::downgrade(&root.dir), Place { workspace: path.as_path().into(), path })])
    }

    pub(super) fn place_of(&self, dir: &Dir) -> Option<Place> {
        self.0.iter().find(|(open, _)| open.as_ptr() == Arc::as_ptr(&dir.dir)).map(|(_, place)| place.clone())
    }

    pub(super) fn remember(&mut self, dir: &Dir, place: Place) {
        self.0.retain(|(open, _)| open.strong_count() > 0);
        self.0.push((Arc::downgrade(&dir.dir), place));
    }
}

/// What an operation does with a path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Intent {
    Look {
        follow: bool,
    },
    Open {
        follow: bool,
        create: bool,
    },
    MakeFolder,
    MakeLink,
    /// Removes it, moves it, or moves something onto it.
    Displace,
}

impl Intent {
    pub(super) fn look(lookup: PathFlags) -> Self {
        Self::Look { follow: lookup.contains(PathFlags::SYMLINK_FOLLOW) }
    }

    fn creates(self) -> bool {
        matches!(self, Self::Open { create: true, .. } | Self::MakeFolder | Self::MakeLink)
    }

    fn changes_paths(self) -> bool {
        matches!(self, Self::MakeFolder | Self::MakeLink | Self::Displace)
    }
}

/// A path that a guest has named, from a folder that it has open.
#[derive(Clone)]
pub(super) struct Target {
    pub(super) dir: Dir,
    /// Where that folder is, if it is in the workspace.
    pub(super) place: Option<Place>,
    pub(super) path: String,
    pub(super) intent: Intent,
}

/// Permission to do one operation, for as long as it is held.
pub(super) struct Allowed {
    /// Whether the operation makes a new file, folder or link.
    pub(super) adds_entry: bool,
    _shared: Option<RwLockReadGuard<'static, ()>>,
    _alone: Option<RwLockWriteGuard<'static, ()>>,
}

/// Blocks.
pub(super) fn check(targets: &[Target]) -> FsResult<Allowed> {
    let workspace = targets.iter().find_map(|target| target.place.as_ref()).map(|place| &place.workspace);
    let alone = targets.iter().any(|target| target.intent.changes_paths());
    let mut allowed = Allowed {
        adds_entry: false,
        _shared: workspace.filter(|_| !alone).map(|_| PATHS.read()),
        _alone: workspace.filter(|_| alone).map(|_| PATHS.write()),
    };
    let own = workspace.map(|workspace| OwnFiles::seen_from(workspace));
    let leaves_workspace = matches!(targets, [from, to] if from.place.is_some() && to.place.is_none());
    for target in targets.iter().filter(|target| target.place.is_some() || target.intent.creates()) {
        let (path, found) = target.resolve()?;
        allowed.adds_entry |= target.intent.creates() && found.is_none();
        let Some((place, own)) = target.place.as_ref().zip(own.as_ref()) else { continue };
        place.confirm(&target.dir)?;
        let path = place.path.join(path);
        let changes = target.intent.creates() || target.intent.changes_paths();
        if is_own(own, place, &path) {
            return Err(if changes { ErrorCode::NotPermitted } else { ErrorCode::NoEntry }.into());
        }
        if changes && target.intent != Intent::MakeFolder && !own.under(&path).is_empty() {
            return Err(ErrorCode::NotPermitted.into());
        }
        let Some(kind) = found.map(|found| found.file_type()) else { continue };
        // It may hold another process's store, which nothing would hide in /scratch.
        if leaves_workspace && kind.is_dir() {
            return Err(ErrorCode::CrossDevice.into());
        }
        // Opening a pipe or a device can wait for ever, and would do so with the lock held.
        if matches!(target.intent, Intent::Open { .. }) && !(kind.is_file() || kind.is_dir() || kind.is_symlink()) {
            return Err(ErrorCode::Unsupported.into());
        }
    }
    Ok(allowed)
}

/// Blocks.
pub(super) fn without_own_files(folder: &Target, mut entries: Vec<Entry>) -> FsResult<Vec<Entry>> {
    let Some(place) = &folder.place else { return Ok(entries) };
    place.confirm(&folder.dir)?;
    let own = OwnFiles::seen_from(&place.workspace);
    entries.retain(|entry| {
        let _shared = PATHS.read();
        !entry.as_ref().is_ok_and(|entry| is_own(&own, place, &place.path.join(&entry.name)))
    });
    Ok(entries)
}

/// Other calls' scratch files and secrets count too, as the workspace may hold the temporary folder.
fn is_own(own: &OwnFiles, place: &Place, path: &Path) -> bool {
    path.strip_prefix(&place.workspace).unwrap_or(path).iter().any(private_folder::is_name) || own.contains(path)
}

impl Target {
    /// Where the path leads on the host, if that is in the workspace.
    pub(super) fn resolved_place(&self) -> io::Result<Option<Place>> {
        let Some(Place { workspace, path }) = &self.place else { return Ok(None) };
        Ok(Some(Place { workspace: Arc::clone(workspace), path: path.join(self.resolve()?.0) }))
    }

    /// The path from the folder through no link and no `..`, and what is there. It is resolved from the open folder, as
    /// the operation's will be, since a guest can nest folders more deeply than an absolute path can name.
    fn resolve(&self) -> io::Result<(PathBuf, Option<Metadata>)> {
        let dir = cap_std::fs::Dir::from_std_file(self.dir.dir.try_clone()?);
        let follow = matches!(self.intent, Intent::Look { follow: true } | Intent::Open { follow: true, .. })
            || self.path.ends_with('/')
            || self.path.ends_with("/.");
        let mut path = PathBuf::from(&self.path);
        for _ in 0..MAX_LINKS {
            let real = match path.parent().zip(path.file_name()) {
                Some((parent, name)) if parent.as_os_str().is_empty() => name.into(),
                Some((parent, name)) => dir.canonicalize(parent)?.join(name),
                None => dir.canonicalize(&path)?,
            };
            match dir.symlink_metadata(&real) {
                Ok(found) if found.is_symlink() && follow => path = real.with_file_name(dir.read_link(&real)?),
                Ok(found) => return Ok((real, Some(found))),
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok((real, None)),
                Err(error) => return Err(error),
            }
        }
        Err(io::ErrorKind::InvalidInput.into())
    }
}

impl Place {
    /// A folder that was moved while it was open is no longer where its paths would be checked. Windows has no
    /// inodes, but doesn't move a folder that is open.
    fn confirm(&self, dir: &Dir) -> FsResult<()> {
        let (open, named) = (dir.dir.metadata()?, fs::metadata(&self.path)?);
        if inode(&open) == inode(&named) { Ok(()) } else { Err(ErrorCode::NoEntry.into()) }
    }
}
