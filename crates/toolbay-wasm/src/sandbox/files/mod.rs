//! Replaces the functions of `wasi:filesystem` that take a path or make a file longer. Each checks that Toolbay's own
//! files and the disk's limits allow it, and then calls wasmtime-wasi's function of the same name.

mod guard;
mod quota;

use std::{collections::HashMap, fs::File, sync::Arc, vec};

use futures_util::FutureExt;
use wasmtime::component::{ComponentNamedList, Lift, Linker, LinkerInstance, Lower, Resource, ResourceTable};
use wasmtime_wasi::{
    WasiView,
    filesystem::{Descriptor, Dir, WasiFilesystemCtx, WasiFilesystemCtxView, WasiFilesystemView},
    p2::{
        DynOutputStream, FsError, FsResult, ReaddirIterator,
        bindings::filesystem::types::{
            DescriptorFlags, DirectoryEntry, ErrorCode, HostDescriptor, HostDirectoryEntryStream, NewTimestamp,
            OpenFlags, PathFlags,
        },
    },
};

use crate::call::Guest;
pub(crate) use guard::Workspace;
use guard::{Intent, Target};
pub(crate) use quota::Quota;

type Fd = Resource<Descriptor>;
type Listing = Resource<ReaddirIterator>;
type Entry = Result<DirectoryEntry, ErrorCode>;
type View<'a> = WasiFilesystemCtxView<'a>;
type Work<'a, T> = Box<dyn Future<Output = FsResult<T>> + Send + 'a>;

/// What the host keeps of one call's use of files.
#[derive(Default)]
pub(crate) struct Files {
    pub(crate) workspace: Option<Workspace>,
    pub(crate) quota: Arc<Quota>,
    /// The unread entries of each listing, by its handle. There are few handles, and they are used again.
    listings: HashMap<u32, vec::IntoIter<Entry>>,
}

pub(crate) fn add_to_linker(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    // The version is the one that wasmtime-wasi defines.
    let types = &mut linker.allow_shadowing(true).instance("wasi:filesystem/types@0.2.12")?;
    add_lookups(types)?;
    add_changes(types)?;
    add_writes(types)
}

fn add_lookups(types: &mut LinkerInstance<'_, Guest>) -> wasmtime::Result<()> {
    define(types, "open-at", |guest, (fd, lookup, path, open, flags)| {
        Box::new(open_at(guest, fd, lookup, path, open, flags))
    })?;
    define(types, "read-directory", |guest, (fd,)| Box::new(read_directory(guest, fd)))?;
    types.func_wrap("[method]directory-entry-stream.read-directory-entry", |mut store, (listing,): (Listing,)| {
        Ok((store.data_mut().files.listings.get_mut(&listing.rep()).and_then(Iterator::next).transpose(),))
    })?;
    define(types, "stat-at", |guest, (fd, lookup, path): (Fd, PathFlags, String)| {
        let targets = [target(guest, &fd, &path, Intent::look(lookup))];
        Box::new(checked(guest, targets, move |view, [fd]| done(view.stat_at(fd, lookup, path))))
    })?;
    define(types, "metadata-hash-at", |guest, (fd, lookup, path): (Fd, PathFlags, String)| {
        let targets = [target(guest, &fd, &path, Intent::look(lookup))];
        Box::new(checked(guest, targets, move |view, [fd]| done(view.metadata_hash_at(fd, lookup, path))))
    })?;
    define(types, "readlink-at", |guest, (fd, path): (Fd, String)| {
        let targets = [target(guest, &fd, &path, Intent::Look { follow: false })];
        Box::new(checked(guest, targets, move |view, [fd]| done(view.readlink_at(fd, path))))
    })?;
    type Times = (Fd, PathFlags, String, NewTimestamp, NewTimestamp);
    define(types, "set-times-at", |guest, (fd, lookup, path, read, written): Times| {
        let targets = [target(guest, &fd, &path, Intent::look(lookup))];
        Box::new(checked(guest, targets, move |view, [fd]| done(view.set_times_at(fd, lookup, path, read, written))))
    })
}

fn add_changes(types: &mut LinkerInstance<'_, Guest>) -> wasmtime::Result<()> {
    define(types, "create-directory-at", |guest, (fd, path): (Fd, String)| {
        let targets = [target(guest, &fd, &path, Intent::MakeFolder)];
        Box::new(checked(guest, targets, move |view, [fd]| done(view.create_directory_at(fd, path))))
    })?;
    define(types, "remove-directory-at", |guest, (fd, path): (Fd, String)| {
        let targets = [target(guest, &fd, &path, Intent::Displace)];
        Box::new(checked(guest, targets, move |view, [fd]| done(view.remove_directory_at(fd, path))))
    })?;
    define(types, "unlink-file-at", |guest, (fd, path): (Fd, String)| {
        let targets = [target(guest, &fd, &path, Intent::Displace)];
        Box::new(checked(guest, targets, move |view, [fd]| done(view.unlink_file_at(fd, path))))
    })?;
    define(types, "rename-at", |guest, (from, old, to, new): (Fd, String, Fd, String)| {
        let targets = [target(guest, &from, &old, Intent::Displace), target(guest, &to, &new, Intent::Displace)];
        Box::new(checked(guest, targets, move |view, [from, to]| done(view.rename_at(from, old, to, new))))
    })?;
    define(types, "link-at", |guest, (from, lookup, old, to, new): (Fd, PathFlags, String, Fd, String)| {
        let targets = [target(guest, &from, &old, Intent::look(lookup)), target(guest, &to, &new, Intent::MakeLink)];
        Box::new(checked(guest, targets, move |view, [from, to]| done(view.link_at(from, lookup, old, to, new))))
    })?;
    define(types, "symlink-at", |guest, (fd, to, path): (Fd, String, String)| {
        // The guest couldn't follow a link out of the workspace, but the app would, the next time it used that name.
        let points_up = to.split(['/', '\\']).any(|part| part == "..");
        let link =
            if points_up { Err(ErrorCode::NotPermitted.into()) } else { target(guest, &fd, &path, Intent::MakeLink) };
        Box::new(checked(guest, [link], move |view, [fd]| done(view.symlink_at(fd, to, path))))
    })
}

fn add_writes(types: &mut LinkerInstance<'_, Guest>) -> wasmtime::Result<()> {
    define(types, "set-size", |guest, (fd, size): (Fd, u64)| {
        Box::new(async move {
            let file = file_of(guest, &fd)?;
            guest.files.quota.grow_to(&file, size).map_err(FsError::trap)?;
            guest.filesystem().set_size(fd, size).await
        })
    })?;
    define(types, "write", |guest, (fd, bytes, offset): (Fd, Vec<u8>, u64)| {
        Box::new(async move {
            let file = file_of(guest, &fd)?;
            guest.files.quota.write(&file, Some(offset), bytes.len()).map_err(FsError::trap)?;
            guest.filesystem().write(fd, bytes, offset).await
        })
    })?;
    types.func_wrap("[method]descriptor.write-via-stream", |mut store, (fd, offset): (Fd, u64)| {
        for_guest(write_stream(store.data_mut(), fd, Some(offset)))
    })?;
    types.func_wrap("[method]descriptor.append-via-stream", |mut store, (fd,): (Fd,)| {
        for_guest(write_stream(store.data_mut(), fd, None))
    })
}

fn define<Params, T>(
    types: &mut LinkerInstance<'_, Guest>,
    method: &str,
    work: for<'a> fn(&'a mut Guest, Params) -> Work<'a, T>,
) -> wasmtime::Result<()>
where
    Params: ComponentNamedList + Lift + Send + 'static,
    T: 'static,
    (Result<T, ErrorCode>,): ComponentNamedList + Lower,
{
    types.func_wrap_async(&format!("[method]descriptor.{method}"), move |mut store, params: Params| {
        Box::new(async move { for_guest(Box::into_pin(work(store.data_mut(), params)).await) })
    })
}

/// An error code goes to the guest, and any other error ends it.
fn for_guest<T>(result: FsResult<T>) -> wasmtime::Result<(Result<T, ErrorCode>,)> {
    match result {
        Ok(value) => Ok((Ok(value),)),
        Err(error) => Ok((Err(error.downcast()?),)),
    }
}

fn target(guest: &mut Guest, fd: &Fd, path: &str, intent: Intent) -> FsResult<Target> {
    let Descriptor::Dir(dir) = guest.ctx().table.get(fd)? else { return Err(ErrorCode::NotDirectory.into()) };
    let dir = dir.clone();
    let place = guest.files.workspace.as_ref().and_then(|workspace| workspace.place_of(&dir));
    Ok(Target { dir, place, path: path.to_owned(), intent })
}

fn file_of(guest: &mut Guest, fd: &Fd) -> FsResult<Arc<File>> {
    match guest.ctx().table.get(fd)? {
        Descriptor::File(file) => Ok(Arc::clone(&file.file)),
        Descriptor::Dir(_) => Err(ErrorCode::BadDescriptor.into()),
    }
}

/// Checks the targets, and does the operation on their folders. Both happen in one go on a thread that may block, so
/// that stopping the guest can't come between them.
async fn checked<const N: usize, T: Send + 'static>(
    guest: &mut Guest,
    targets: [FsResult<Target>; N],
    operation: impl FnOnce(&mut View<'_>, [Fd; N]) -> FsResult<T> + Send + 'static,
) -> FsResult<T> {
    let targets = targets.into_iter().collect::<FsResult<Vec<_>>>()?;
    let quota = Arc::clone(&guest.files.quota);
    blocking(move || {
        let allowed = guard::check(&targets)?;
        if allowed.adds_entry {
            quota.check_entry().map_err(FsError::trap)?;
        }
        let (mut ctx, mut table) = (WasiFilesystemCtx::default(), ResourceTable::new());
        let mut fds = Vec::new();
        for Target { dir, .. } in &targets {
            let on_this_thread = Dir::new(dir.dir.try_clone()?, dir.perms, dir.open_mode, true);
            fds.push(table.push(Descriptor::Dir(on_this_thread))?);
        }
        let fds = fds.try_into().map_err(|_| ErrorCode::BadDescriptor)?;
        let value = operation(&mut View { ctx: &mut ctx, table: &mut table }, fds)?;
        if allowed.adds_entry {
            quota.count_entry();
        }
        Ok(value)
    })
    .await
}

/// An operation on a folder that may block its thread never waits.
fn done<T>(operation: impl Future<Output = FsResult<T>>) -> FsResult<T> {
    operation.now_or_never().unwrap_or_else(|| Err(ErrorCode::Io.into()))
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> FsResult<T> + Send + 'static) -> FsResult<T> {
    tokio::task::spawn_blocking(work).await.map_err(FsError::trap)?
}

async fn open_at(
    guest: &mut Guest,
    fd: Fd,
    lookup: PathFlags,
    path: String,
    open: OpenFlags,
    flags: DescriptorFlags,
) -> FsResult<Fd> {
    let intent =
        Intent::Open { follow: lookup.contains(PathFlags::SYMLINK_FOLLOW), create: open.contains(OpenFlags::CREATE) };
    let target = target(guest, &fd, &path, intent)?;
    let (descriptor, place) = checked(guest, [Ok(target.clone())], move |view, [fd]| {
        let opened = done(view.open_at(fd, lookup, path, open, flags))?;
        let descriptor = view.table.delete(opened)?;
        let place = if matches!(descriptor, Descriptor::Dir(_)) { target.resolved_place()? } else { None };
        Ok((descriptor, place))
    })
    .await?;
    if let (Descriptor::Dir(dir), Some(place), Some(workspace)) = (&descriptor, place, &mut guest.files.workspace) {
        workspace.remember(dir, place);
    }
    Ok(guest.ctx().table.push(descriptor)?)
}

/// wasmtime-wasi's listing can't be edited, so its entries are moved out of it, and it only stands for them.
async fn read_directory(guest: &mut Guest, fd: Fd) -> FsResult<Listing> {
    let folder = target(guest, &fd, ".", Intent::Look { follow: false })?;
    let listing = guest.filesystem().read_directory(fd).await?;
    let mut entries = Vec::new();
    while let Some(entry) =
        guest.filesystem().read_directory_entry(Listing::new_borrow(listing.rep())).await.transpose()
    {
        entries.push(entry.map_err(|error| error.downcast().unwrap_or(ErrorCode::Io)));
    }
    let shown = blocking(move || guard::without_own_files(&folder, entries)).await?;
    guest.files.listings.insert(listing.rep(), shown.into_iter());
    Ok(listing)
}

/// With no offset, it appends.
fn write_stream(guest: &mut Guest, fd: Fd, offset: Option<u64>) -> FsResult<Resource<DynOutputStream>> {
    let file = file_of(guest, &fd)?;
    let stream = match offset {
        Some(offset) => guest.filesystem().write_via_stream(fd, offset)?,
        None => guest.filesystem().append_via_stream(fd)?,
    };
    let stream = guest.ctx().table.delete(stream)?;
    let metered = guest.files.quota.meter(stream, file, offset);
    Ok(guest.ctx().table.push(metered)?)
}
