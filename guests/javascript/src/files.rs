//! Files, through `wasi:filesystem`. The C library would keep the granted folders open, and in the snapshot.

use std::io::Write;

use rquickjs::{Ctx, Object, Result, convert::List};
use wasip2::filesystem::{
    preopens::get_directories,
    types::{Datetime, Descriptor, DescriptorFlags, DescriptorType, ErrorCode, OpenFlags, PathFlags},
};

use crate::values::{Bytes, define, throw};

const CHUNK_BYTES: usize = 1024 * 1024;

/// A granted folder, and a path beneath it.
type Place = List<(String, String)>;
type Attempt<T> = std::result::Result<T, ErrorCode>;
/// The kind, the size, and the times of access, modification and change.
type Stat = List<(&'static str, f64, f64, f64, f64)>;

pub fn define(native: &Object<'_>) -> Result<()> {
    define!(native, {
        "folders": || get_directories().into_iter().map(|(_, name)| name).collect::<Vec<_>>(),
        "readFile": |ctx: Ctx, place: Place| at(&ctx, place, read),
        "writeFile": |ctx: Ctx, place: Place, Bytes(bytes), appends: bool, must_be_new: bool| {
            at(&ctx, place, |folder, path| write(folder, path, &bytes, appends, must_be_new))
        },
        "stat": |ctx: Ctx, place: Place, follows: bool| at(&ctx, place, |folder, path| stat(folder, path, follows)),
        "readdir": |ctx: Ctx, place: Place| at(&ctx, place, list),
        "mkdir": |ctx: Ctx, place: Place| at(&ctx, place, Descriptor::create_directory_at),
        "rmdir": |ctx: Ctx, place: Place| at(&ctx, place, Descriptor::remove_directory_at),
        "unlink": |ctx: Ctx, place: Place| at(&ctx, place, Descriptor::unlink_file_at),
        "rename": |ctx: Ctx, from: Place, List((to_folder, to)): Place| {
            at(&ctx, from, |folder, path| folder.rename_at(path, &granted(&to_folder)?, &to))
        },
    });
    Ok(())
}

/// A failure's `code` is WASI's name for it, such as `no-entry`.
fn at<T>(ctx: &Ctx<'_>, List((folder, path)): Place, work: impl FnOnce(&Descriptor, &str) -> Attempt<T>) -> Result<T> {
    granted(&folder).and_then(|folder| work(&folder, &path)).map_err(|error| throw(ctx, error.name(), error.message()))
}

fn granted(name: &str) -> Attempt<Descriptor> {
    get_directories().into_iter().find(|(_, found)| found == name).map(|(folder, _)| folder).ok_or(ErrorCode::Access)
}

fn read(folder: &Descriptor, path: &str) -> Attempt<Bytes> {
    let file = folder.open_at(PathFlags::SYMLINK_FOLLOW, path, OpenFlags::empty(), DescriptorFlags::READ)?;
    let stat = file.stat()?;
    if stat.type_ == DescriptorType::Directory {
        return Err(ErrorCode::IsDirectory);
    }
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(stat.size.try_into().unwrap_or(usize::MAX)).map_err(|_| ErrorCode::FileTooLarge)?;
    loop {
        let (chunk, is_end) = file.read(stat.size.clamp(4096, CHUNK_BYTES as u64), bytes.len() as u64)?;
        bytes.extend(chunk);
        if is_end {
            return Ok(Bytes(bytes));
        }
    }
}

fn write(folder: &Descriptor, path: &str, bytes: &[u8], appends: bool, must_be_new: bool) -> Attempt<()> {
    let mut flags = OpenFlags::CREATE;
    flags.set(OpenFlags::TRUNCATE, !appends);
    flags.set(OpenFlags::EXCLUSIVE, must_be_new);
    let file = folder.open_at(PathFlags::SYMLINK_FOLLOW, path, flags, DescriptorFlags::WRITE)?;
    if appends {
        let mut stream = file.append_via_stream()?;
        return stream.write_all(bytes).and_then(|()| Write::flush(&mut stream)).map_err(|_| ErrorCode::Io);
    }
    let mut written = 0;
    while written < bytes.len() {
        written += file.write(&bytes[written..bytes.len().min(written + CHUNK_BYTES)], written as u64)? as usize;
    }
    Ok(())
}

fn stat(folder: &Descriptor, path: &str, follows: bool) -> Attempt<Stat> {
    let stat = folder.stat_at(if follows { PathFlags::SYMLINK_FOLLOW } else { PathFlags::empty() }, path)?;
    let ms = |time: Option<Datetime>| time.map_or(0.0, |at| at.seconds as f64 * 1e3 + f64::from(at.nanoseconds) / 1e6);
    let times = [stat.data_access_timestamp, stat.data_modification_timestamp, stat.status_change_timestamp].map(ms);
    Ok(List((kind(stat.type_), stat.size as f64, times[0], times[1], times[2])))
}

fn list(folder: &Descriptor, path: &str) -> Attempt<Vec<List<(String, &'static str)>>> {
    let opened = folder.open_at(PathFlags::SYMLINK_FOLLOW, path, OpenFlags::DIRECTORY, DescriptorFlags::READ)?;
    let entries = opened.read_directory()?;
    let entries = std::iter::from_fn(|| entries.read_directory_entry().transpose());
    entries.map(|entry| entry.map(|entry| List((entry.name, kind(entry.type_))))).collect()
}

fn kind(kind: DescriptorType) -> &'static str {
    match kind {
        DescriptorType::RegularFile => "file",
        DescriptorType::Directory => "directory",
        DescriptorType::SymbolicLink => "symlink",
        _ => "other",
    }
}
