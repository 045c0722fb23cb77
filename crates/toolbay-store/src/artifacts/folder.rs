//! A file for each result, in a folder that several processes and other files may share.

use std::{
    fs::{self, DirBuilder, DirEntry, File, OpenOptions},
    io::{self, ErrorKind, Read, Seek, SeekFrom, Write},
    ops::Range,
    path::Path,
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use toolbay::{
    Access, Code, Error, Id, Result,
    artifacts::{Artifact, Artifacts, Metadata, lost},
};
use url::Url;

use super::format::{self, Header, LONGEST_HEADER};

const DRAFT_SUFFIX: &str = ".part";

/// A draft that nobody has written to for this long was left by a crash.
const DRAFT_LIFE: Duration = Duration::from_secs(60 * 60);

#[derive(Clone)]
pub struct Folder {
    path: Arc<Path>,
    /// The default folder is made only when there is a result to put in it.
    is_default: bool,
}

impl Folder {
    /// A relative path is resolved now, so that a later change of directory doesn't move the storage.
    pub fn at(path: &Path) -> Result<Self> {
        let path = std::path::absolute(path).map_err(super::invalid)?;
        toolbay::own_files::protect_artifacts(&path);
        Ok(Self { path: path.into(), is_default: false })
    }

    /// Where a SQLite store's large results go unless the app names another place.
    pub fn beside(file: &Path) -> Result<Self> {
        let no_file = || Error::new(Code::InvalidDefinition, format!("store: {} names no file.", file.display()));
        let mut name = file.file_name().ok_or_else(no_file)?.to_owned();
        name.push("-artifacts");
        // Stored results are found by this spelling: a URL drops each `..`, even one that follows a symbolic link.
        let url = Url::from_file_path(file.with_file_name(name)).ok().and_then(|url| Url::parse(url.as_str()).ok());
        let path = url.and_then(|url| url.to_file_path().ok()).ok_or_else(no_file)?;
        Ok(Self { is_default: true, ..Self::at(&path)? })
    }

    async fn run<T: Send + 'static>(&self, work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static) -> Result<T> {
        let folder = Arc::clone(&self.path);
        let done = tokio::task::spawn_blocking(move || work(&folder)).await.map_err(io::Error::other).flatten();
        let folder = self.path.display();
        done.map_err(|error| match error.kind() {
            ErrorKind::InvalidData | ErrorKind::UnexpectedEof => lost(format_args!("its file in {folder} is damaged")),
            _ => Error::new(Code::StoreUnavailable, format!("The artifact folder {folder} failed: {error}.")),
        })
    }
}

#[async_trait]
impl Artifacts for Folder {
    async fn open(&self) -> Result<()> {
        if self.is_default {
            return Ok(());
        }
        self.run(|folder| with_draft(folder, |_| Ok(()), |draft| fs::remove_file(draft))).await
    }

    async fn put(&self, id: Id, metadata: Metadata, json: Bytes) -> Result<()> {
        self.run(move |folder| {
            let write = |file: &mut File| {
                file.write_all(&Header::write(&metadata)?)?;
                file.write_all(&json)?;
                file.sync_data()
            };
            with_draft(folder, write, |draft| fs::rename(draft, folder.join(format::name(id))))
        })
        .await
    }

    async fn find(&self, id: Id) -> Result<Option<Box<dyn Artifact>>> {
        let open_whole = move |folder: &Path| {
            let (file, header) = open(&folder.join(format::name(id)))?;
            header.check_size(file.metadata()?.len())?;
            Ok((file, header))
        };
        let found = self.run(move |folder| unless_absent(open_whole(folder))).await?;
        Ok(found
            .map(|(file, header)| Box::new(Opened { folder: self.clone(), file: Arc::new(file.into()), header }) as _))
    }

    async fn prune(&self, now_ms: u64, _stored_before_ms: u64) -> Result<()> {
        self.run(move |folder| {
            for entry in unless_absent(fs::read_dir(folder))?.into_iter().flatten().flatten() {
                // A file that can't be read or removed is no reason to keep the others.
                if is_obsolete(&entry, now_ms).unwrap_or(false) {
                    fs::remove_file(entry.path()).ok();
                }
            }
            Ok(())
        })
        .await
    }

    async fn delete(&self, access: &Access) -> Result<()> {
        let access = access.clone();
        self.run(move |folder| {
            let mut failure = None;
            // One file that can't be removed is reported, and is no reason to keep the others.
            for entry in unless_absent(fs::read_dir(folder))?.into_iter().flatten() {
                failure = failure.or(entry.and_then(|entry| remove_if_reached(&entry, &access)).err());
            }
            failure.map_or(Ok(()), Err)
        })
        .await
    }
}

/// A draft goes too, as a crash may have left all of a result in it.
fn remove_if_reached(entry: &DirEntry, access: &Access) -> io::Result<()> {
    use ErrorKind::{InvalidData, NotFound, PermissionDenied, Unsupported};
    let name = entry.file_name();
    let name = name.to_str().unwrap_or_default();
    if !format::is_name(name.strip_suffix(DRAFT_SUFFIX).unwrap_or(name)) || !entry.file_type()?.is_file() {
        return Ok(());
    }
    match open(&entry.path()).map(|(_, header)| access.reaches(&header.metadata.owner)) {
        Ok(true) => unless_absent(fs::remove_file(entry.path())).map(drop),
        Ok(false) => Ok(()),
        // It is gone, it is another user's, or its owner can't be read.
        Err(error) if matches!(error.kind(), NotFound | PermissionDenied | InvalidData | Unsupported) => Ok(()),
        Err(error) => Err(error),
    }
}

/// Writes a private file under a name of its own, then hands it to `finish`. A failure leaves nothing behind.
fn with_draft(
    folder: &Path,
    write: impl FnOnce(&mut File) -> io::Result<()>,
    finish: impl FnOnce(&Path) -> io::Result<()>,
) -> io::Result<()> {
    let (mut folders, mut options) = (DirBuilder::new(), OpenOptions::new());
    #[cfg(unix)]
    {
        use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
        folders.mode(0o700);
        options.mode(0o600);
    }
    folders.recursive(true).create(folder)?;
    let draft = folder.join(format::name(Id::random()) + DRAFT_SUFFIX);
    let written = write(&mut options.write(true).create_new(true).open(&draft)?);
    written.and_then(|()| finish(&draft)).inspect_err(|_| drop(fs::remove_file(&draft)))
}

fn open(path: &Path) -> io::Result<(File, Header)> {
    let file = File::open(path)?;
    let mut start = Vec::with_capacity(LONGEST_HEADER as usize);
    (&file).take(LONGEST_HEADER).read_to_end(&mut start)?;
    let header = Header::read(&start)?;
    Ok((file, header))
}

fn unless_absent<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Whether this is a file of ours that is no longer needed.
fn is_obsolete(entry: &DirEntry, now_ms: u64) -> io::Result<bool> {
    let name = entry.file_name();
    let name = name.to_str().unwrap_or_default();
    Ok(if !entry.file_type()?.is_file() {
        false
    } else if name.strip_suffix(DRAFT_SUFFIX).is_some_and(format::is_name) {
        entry.metadata()?.modified()?.elapsed().is_ok_and(|age| age > DRAFT_LIFE)
    } else {
        format::is_name(name) && open(&entry.path())?.1.metadata.has_expired(now_ms)
    })
}

/// The open file stays the same even if its name is replaced or removed.
struct Opened {
    folder: Folder,
    file: Arc<Mutex<File>>,
    header: Header,
}

#[async_trait]
impl Artifact for Opened {
    fn metadata(&self) -> &Metadata {
        &self.header.metadata
    }

    async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let (file, start) = (Arc::clone(&self.file), self.header.length + range.start);
        let read = move |_: &Path| {
            let mut bytes = vec![0; range.end.saturating_sub(range.start) as usize];
            let mut file = file.lock();
            file.seek(SeekFrom::Start(start))?;
            file.read_exact(&mut bytes)?;
            Ok(bytes.into())
        };
        self.folder.run(read).await
    }
}
