//! Compiled code on disk. An entry is wasmtime's image followed by a checksum.
//!
//! Entries are native code, so only a folder that no other user can write is used. They appear by renaming, so
//! readers never see part of one and writers need no lock. A damaged one is ignored, and then replaced.

use std::{
    fs::{self, File},
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, Read, Write},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use toolbay::own_files::{cache_folder, inode};
use wasmtime::Engine;

use super::code::Code;
use crate::owner;

const EXTENSION: &str = "cwasm";
const PARTIAL_PREFIX: &str = "partial-";
/// Past this, the entries that were used longest ago are removed.
const CAPACITY_BYTES: u64 = 1 << 30;
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// The place of one component's code, as compiled by one kind of engine.
pub(super) struct Entry {
    folder: PathBuf,
    name: String,
}

impl Entry {
    pub(super) fn locate(engine: &Engine, key: &str) -> Option<Self> {
        let folder = folder()?;
        owner::create_folder(&folder).ok()?;
        // Covers wasmtime's version, the processor and the memory layout that the code assumes.
        let mut compatibility = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut compatibility);
        let name = format!("{key}-{:016x}.{EXTENSION}", compatibility.finish());
        owner::is_ours(&fs::metadata(&folder).ok()?).then_some(Self { folder, name })
    }

    pub(super) fn load<T: Code>(&self, engine: &Engine) -> Option<T> {
        let path = self.folder.join(&self.name);
        let named = fs::symlink_metadata(&path).ok().filter(fs::Metadata::is_file)?;
        let mut file = File::open(&path).ok()?;
        let metadata =
            file.metadata().ok().filter(|opened| owner::is_ours(opened) && inode(opened) == inode(&named))?;
        let computed = checksum(&self.name, &mut file, metadata.len().checked_sub(4)?).ok()?;
        let mut recorded = [0; 4];
        file.read_exact(&mut recorded).ok()?;
        if computed != u32::from_le_bytes(recorded) {
            return None;
        }
        if is_old(&metadata) {
            let _ = file.set_modified(SystemTime::now());
        }
        // SAFETY: only this user can write the folder and the file, and the checksum shows that it holds what
        // `store` wrote. Entries are replaced by renaming, never in place, so the mapping won't change.
        #[expect(unsafe_code)]
        unsafe { T::map(engine, &path_of_open(&file, path)) }.ok()
    }

    pub(super) fn store(&self, code: &impl Code) -> wasmtime::Result<()> {
        let image = code.image()?;
        let mut partial = tempfile::Builder::new().prefix(PARTIAL_PREFIX).tempfile_in(&self.folder)?;
        partial.write_all(&image)?;
        partial.write_all(&checksum(&self.name, &mut image.as_slice(), image.len() as u64)?.to_le_bytes())?;
        partial.persist(self.folder.join(&self.name))?;
        Ok(prune(&self.folder, CAPACITY_BYTES)?)
    }
}

/// Whoever may write to a parent of the folder can swap it at any moment, so what is mapped is the very file that
/// was checked, where the system has a name for that.
#[cfg(target_os = "linux")]
fn path_of_open(file: &File, _: PathBuf) -> PathBuf {
    format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file)).into()
}

#[cfg(not(target_os = "linux"))]
fn path_of_open(_: &File, path: PathBuf) -> PathBuf {
    path
}

/// It is one of [`toolbay::own_files`].
pub(crate) fn folder() -> Option<PathBuf> {
    Some(cache_folder()?.join("components"))
}

fn is_old(metadata: &fs::Metadata) -> bool {
    metadata.modified().is_ok_and(|time| time.elapsed().is_ok_and(|age| age > DAY))
}

/// Removes what crashed writers left, and the entries that don't fit.
fn prune(folder: &Path, capacity: u64) -> io::Result<()> {
    let mut entries = Vec::new();
    for found in fs::read_dir(folder)?.flatten() {
        let (path, Ok(metadata)) = (found.path(), found.metadata()) else { continue };
        if path.extension().is_some_and(|extension| extension == EXTENSION) {
            entries.push((metadata.modified()?, metadata.len(), path));
        } else if found.file_name().to_string_lossy().starts_with(PARTIAL_PREFIX) && is_old(&metadata) {
            let _ = fs::remove_file(path);
        }
    }
    entries.sort_unstable();
    let mut kept = 0;
    for (_, size, path) in entries.into_iter().rev() {
        kept += size;
        if kept > capacity {
            let _ = fs::remove_file(path);
        }
    }
    Ok(())
}

/// Detects accidents, not forgery: a cryptographic hash would take most of a load's time.
fn checksum(name: &str, content: &mut impl Read, length: u64) -> io::Result<u32> {
    const CHUNK: usize = 128 * 1024;
    let (mut crc, mut buffer) = (crc32fast::Hasher::new(), vec![0; CHUNK]);
    crc.update(name.as_bytes());
    for offset in (0..length).step_by(CHUNK) {
        let chunk = &mut buffer[..(length - offset).min(CHUNK as u64) as usize];
        content.read_exact(chunk)?;
        crc.update(chunk);
    }
    Ok(crc.finalize())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_checksum_covers_every_byte_the_length_and_the_name() {
        let sum = |name, bytes: &[u8]| checksum(name, &mut &*bytes, bytes.len() as u64).unwrap();
        let mut bytes = vec![0; 128 * 1024 + 37];
        let intact = sum("a", &bytes);
        assert_ne!(intact, sum("b", &bytes));
        assert_ne!(intact, sum("a", &bytes[1..]));
        for at in (0..32).chain(bytes.len() - 40..bytes.len()) {
            bytes[at] ^= 0x80;
            assert_ne!(intact, sum("a", &bytes), "byte {at}");
            bytes[at] ^= 0x80;
        }
    }

    #[test]
    fn pruning_keeps_the_newest_entries_and_files_that_are_not_ours() {
        let folder = tempfile::tempdir().unwrap();
        let ages = [("a.cwasm", 3), ("b.cwasm", 0), ("c.cwasm", 2), ("partial-1", 2), ("partial-2", 0), ("notes", 9)];
        for (name, days) in ages {
            let file = File::create(folder.path().join(name)).unwrap();
            file.set_len(10).unwrap();
            file.set_modified(SystemTime::now() - DAY * days).unwrap();
        }
        prune(folder.path(), 25).unwrap();
        let mut left: Vec<_> = fs::read_dir(folder.path()).unwrap().map(|found| found.unwrap().file_name()).collect();
        left.sort();
        assert_eq!(left, ["b.cwasm", "c.cwasm", "notes", "partial-2"]);
    }
}
