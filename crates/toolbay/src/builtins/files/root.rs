//! Reading and replacing a file without leaving the root. Every path is resolved by `cap-std`, beneath an open folder.

use std::{
    io::{self, ErrorKind, Read, Write},
    path::{Component, Path, PathBuf},
    time::SystemTime,
};

#[cfg(unix)]
use cap_std::fs::{MetadataExt, OpenOptionsExt};
use cap_std::{
    ambient_authority,
    fs::{Dir, Metadata, OpenOptions},
};
use serde::{Deserialize, Serialize};

use super::MAX_FILE_BYTES;

pub struct Root {
    pub path: PathBuf,
    folder: Dir,
}

/// Where a write goes, with every link followed.
pub struct Target {
    pub file: PathBuf,
    /// How many of the folders above it don't exist yet.
    pub missing_folders: usize,
}

/// A regular file, as it was found.
pub struct Found {
    pub bytes: Vec<u8>,
    pub modified: SystemTime,
    pub rights: Option<Ownership>,
}

/// A file's mode, owner and group on Unix.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Ownership {
    pub mode: u32,
    user: u32,
    group: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Read,
    /// A rename needs no permission on the file that it replaces, so the file is opened for writing to check that.
    Replace,
}

/// A model's path, if it is a relative one to a file and never goes up.
pub fn relative(path: &str) -> io::Result<PathBuf> {
    let mut names = PathBuf::new();
    for component in Path::new(path).components() {
        match component {
            Component::Normal(name) => names.push(name),
            Component::CurDir => {}
            _ => return Err(ErrorKind::PermissionDenied.into()),
        }
    }
    match path.rsplit(std::path::is_separator).next() {
        Some("" | ".") => Err(ErrorKind::IsADirectory.into()),
        _ if path.contains('\0') => Err(ErrorKind::InvalidFilename.into()),
        _ => Ok(names),
    }
}

impl Root {
    pub fn open(path: &Path) -> io::Result<Self> {
        let path = path.canonicalize()?;
        Ok(Self { folder: Dir::open_ambient_dir(&path, ambient_authority())?, path })
    }

    pub fn open_or_make(path: &Path) -> io::Result<Self> {
        std::fs::create_dir_all(path)?;
        Self::open(path)
    }

    /// A link that leads out of the root, or to nothing, is an error.
    pub fn resolve(&self, path: &Path) -> io::Result<Target> {
        for (missing, existing) in path.ancestors().enumerate() {
            let is_root = existing.as_os_str().is_empty();
            if is_root || if_present(self.folder.symlink_metadata(existing))?.is_some() {
                let mut file = if is_root { PathBuf::new() } else { self.folder.canonicalize(existing)? };
                file.extend(path.iter().skip(existing.iter().count()));
                return Ok(Target { file, missing_folders: missing.saturating_sub(1) });
            }
        }
        Err(ErrorKind::NotFound.into())
    }

    /// `None` if nothing is there. Anything but a regular file within the size limit is an error.
    pub fn read(&self, path: &Path, purpose: Purpose) -> io::Result<Option<Found>> {
        // Merely opening a device can have an effect, so it is looked at first.
        let Some(metadata) = if_present(self.folder.metadata(path))? else { return Ok(None) };
        check_regular(&metadata)?;
        let mut options = OpenOptions::new();
        // If a FIFO has taken its place since, opening must not wait for a writer.
        options.read(true).write(purpose == Purpose::Replace)._cap_fs_ext_nonblock(true);
        let Some(file) = if_present(self.folder.open_with(path, &options))? else { return Ok(None) };
        let metadata = file.metadata()?;
        check_regular(&metadata)?;
        let mut bytes = Vec::new();
        if file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)? > MAX_FILE_BYTES {
            return Err(ErrorKind::FileTooLarge.into());
        }
        Ok(Some(Found { bytes, modified: metadata.modified()?.into_std(), rights: ownership(&metadata) }))
    }

    /// Whether a regular file is there, and no link, with this size.
    pub fn has_file(&self, path: &Path, size: usize) -> io::Result<bool> {
        match self.folder.symlink_metadata(path) {
            Err(error) if is_absence(&error) => Ok(false),
            found => found.map(|metadata| metadata.is_file() && metadata.len() == size as u64),
        }
    }

    /// Removing what isn't there can fail for other reasons first, such as a read-only file system.
    fn is_absent(&self, path: &Path) -> bool {
        self.folder.symlink_metadata(path).is_err_and(|error| is_absence(&error))
    }

    /// Makes the `count` folders above a file, durably.
    pub fn make_folders(&self, file: &Path, count: usize) -> io::Result<()> {
        self.folder.create_dir_all(folder_of(file))?;
        file.ancestors().skip(1).take(count).try_for_each(|folder| self.sync_entry(folder))
    }

    /// Puts a whole file in place, atomically and durably, by way of `temporary`, which must not exist.
    #[cfg_attr(not(unix), expect(unused_variables))]
    pub fn replace(
        &self,
        (path, temporary): (&Path, &Path),
        bytes: &[u8],
        modified: SystemTime,
        rights: Option<Ownership>,
    ) -> io::Result<()> {
        let mut options = OpenOptions::new();
        options.write(true).create_new(true);
        #[cfg(unix)]
        if rights.is_some() {
            options.mode(0o600);
        }
        let mut file = self.folder.open_with(temporary, &options)?.into_std();
        file.write_all(bytes)?;
        #[cfg(unix)]
        rights.map_or(Ok(()), |rights| set_ownership(&file, rights))?;
        file.set_modified(modified)?;
        file.sync_all()?;
        drop(file);
        self.folder.rename(temporary, &self.folder, path)?;
        self.sync_entry(path)
    }

    /// Removes a file durably, if it is there.
    pub fn remove(&self, path: &Path) -> io::Result<()> {
        match self.folder.remove_file(path) {
            Ok(()) => self.sync_entry(path),
            Err(_) if self.is_absent(path) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Removes the `count` folders above a file, as far as they are empty.
    pub fn remove_folders(&self, file: &Path, count: usize) -> io::Result<()> {
        for folder in file.ancestors().skip(1).take(count) {
            match self.folder.remove_dir(folder) {
                Ok(()) => self.sync_entry(folder)?,
                Err(_) if self.is_absent(folder) => {}
                Err(error) if matches!(error.kind(), ErrorKind::DirectoryNotEmpty | ErrorKind::NotADirectory) => break,
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Syncs the folder of a path that was made or removed. Only Unix can.
    fn sync_entry(&self, path: &Path) -> io::Result<()> {
        if cfg!(unix) {
            if_present(self.folder.open(folder_of(path)))?.map_or(Ok(()), |it| it.sync_all())
        } else {
            Ok(())
        }
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn is_absence(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::InvalidFilename)
}

fn if_present<T>(found: io::Result<T>) -> io::Result<Option<T>> {
    match found {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

fn check_regular(metadata: &Metadata) -> io::Result<()> {
    let problem = match metadata {
        _ if metadata.is_dir() => ErrorKind::IsADirectory,
        _ if !metadata.is_file() => ErrorKind::Unsupported,
        _ if metadata.len() > MAX_FILE_BYTES as u64 => ErrorKind::FileTooLarge,
        _ => return Ok(()),
    };
    Err(problem.into())
}

/// `None` where a new file takes its permissions from its folder.
#[cfg_attr(not(unix), expect(unused_variables))]
fn ownership(metadata: &Metadata) -> Option<Ownership> {
    #[cfg(unix)]
    return Some(Ownership { mode: metadata.mode() & 0o7777, user: metadata.uid(), group: metadata.gid() });
    #[cfg(not(unix))]
    None
}

/// Only a privileged process can give a file away. One that stays ours must not run with our rights.
#[cfg(unix)]
fn set_ownership(file: &std::fs::File, Ownership { mode, user, group }: Ownership) -> io::Result<()> {
    use std::os::unix::fs::{PermissionsExt, fchown};
    let is_theirs = fchown(file, Some(user), Some(group)).is_ok();
    if !is_theirs {
        let _or_it_has_ours = fchown(file, None, Some(group));
    }
    file.set_permissions(PermissionsExt::from_mode(if is_theirs { mode } else { mode & 0o777 }))
}
