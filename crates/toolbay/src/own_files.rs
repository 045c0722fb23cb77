//! Toolbay's own files and folders, which no `fs` tool or guest may reach: stores, stored results and caches.
//!
//! A path is registered for the life of the process, when it is named and whether or not it exists. Links are followed
//! each time that [`OwnFiles`] is made, as they may change. Everything here but registering blocks on the file system.

use std::{
    collections::BTreeSet,
    env,
    ffi::OsStr,
    fs::{self, File, Metadata},
    io::Read,
    path::{Component, Path, PathBuf},
};

use parking_lot::Mutex;

use crate::Id;

/// How the name of a folder that holds tenants' folders ends.
pub const TENANTS_SUFFIX: &str = "-toolbay-tenants";

/// What is added to a SQLite store's name for the files and the folder that go with it.
const STORE_SUFFIXES: [&str; 4] = ["-wal", "-shm", "-journal", "-artifacts"];
const CACHES: [&str; 4] = ["components", "modules", "npm", "python"];
/// No system follows more in one path.
const MAX_LINKS: usize = 64;

static REGISTERED: Mutex<BTreeSet<(PathBuf, Kind)>> = Mutex::new(BTreeSet::new());

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    /// A file, or a folder with all that is in it.
    Whole,
    Store,
    /// A folder that the app chose, and may keep a workspace in.
    Shared,
}

/// Registers a SQLite store, with its `-wal`, `-shm`, `-journal` and `-artifacts`.
pub fn protect_store(path: impl AsRef<Path>) {
    register(path.as_ref(), Kind::Store);
}

/// Registers a folder of stored results. Where a workspace is that folder or lies in it, only the results are kept out
/// of its reach.
pub fn protect_artifacts(folder: impl AsRef<Path>) {
    register(folder.as_ref(), Kind::Shared);
}

fn register(path: &Path, kind: Kind) {
    REGISTERED.lock().insert((std::path::absolute(path).unwrap_or_else(|_| path.into()), kind));
}

/// The folder of compiled components and installed packages. It needs no registering.
///
/// `js/environments/cache-folder.ts` has a copy of this rule. What that chooses must be protected here.
pub fn cache_folder() -> Option<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let user_cache = || {
        let usual = env::home_dir().map(|home| home.join(".cache"));
        [variable("XDG_CACHE_HOME"), variable("LOCALAPPDATA"), usual].into_iter().flatten().find(|it| it.is_absolute())
    };
    variable("TOOLBAY_CACHE_DIR").or_else(|| Some(user_cache()?.join("toolbay")))
}

/// Where Toolbay's own files are now, for code that has been given one folder.
pub struct OwnFiles {
    workspace: PathBuf,
    places: Vec<Place>,
    /// The symbolic links on the way to them. Replacing one would redirect Toolbay.
    links: Vec<PathBuf>,
}

struct Place {
    path: PathBuf,
    folded: PathBuf,
    inode: Option<Inode>,
}

impl OwnFiles {
    /// Looks up all that is registered. `workspace` is the folder that a tool or a guest has been given.
    pub fn seen_from(workspace: &Path) -> Self {
        let mut named: Vec<_> = REGISTERED.lock().iter().cloned().collect();
        if let Some(cache) = cache_folder() {
            named.extend(CACHES.map(|name| (cache.join(name), Kind::Whole)));
            named.push((cache, Kind::Shared));
        }
        let mut own = Self { workspace: real_path(workspace), places: Vec::new(), links: Vec::new() };
        for (path, kind) in named {
            let real = follow_links(&path, &mut own.links);
            if kind == Kind::Store {
                // SQLite's files go beside the file that a link leads to, and results beside the link.
                let beside = STORE_SUFFIXES.map(|suffix| with_suffix(&real, suffix));
                for path in beside.into_iter().chain((real != path).then(|| with_suffix(&path, "-artifacts"))) {
                    own.places.push(Place::at(follow_links(&path, &mut own.links)));
                }
            }
            if kind != Kind::Shared || !own.workspace.starts_with(&real) {
                own.places.push(Place::at(real));
            }
        }
        own
    }

    /// Whether a path is one of Toolbay's own or lies in one, by any spelling or link. It need not exist, and a relative
    /// one starts at the workspace.
    ///
    /// Another process's store, results and tenants' folders count too, and are known by a header or a name. A file is
    /// opened only once it is known not to be this process's store, as closing it would drop SQLite's locks.
    pub fn contains(&self, path: &Path) -> bool {
        let path = real_path(&self.workspace.join(path));
        let mut below_workspace = path.ancestors().take_while(|step| !self.workspace.starts_with(step));
        self.is_registered(&path)
            || has_own_header(&path)
            || below_workspace.any(|step| has_own_name(step) || self.goes_with_store(step))
    }

    /// The registered files and folders at or under a path, and the links to them there. They need not exist. Moving,
    /// removing or replacing the path would do the same to them.
    pub fn under(&self, path: &Path) -> Vec<&Path> {
        let path = self.workspace.join(path);
        let unfollowed = path.parent().zip(path.file_name()).map(|(folder, name)| real_path(folder).join(name));
        let starts: Vec<_> = unfollowed.into_iter().chain([real_path(&path)]).map(|path| fold(&path)).collect();
        let all = self.places.iter().map(|place| &place.path).chain(&self.links).map(PathBuf::as_path);
        let found: BTreeSet<_> = all.filter(|own| starts.iter().any(|start| fold(own).starts_with(start))).collect();
        found.into_iter().collect()
    }

    fn is_registered(&self, real: &Path) -> bool {
        let folded = fold(real);
        // These find a hard link, and a folder that is mounted in two places.
        let steps = real.ancestors().take_while(|step| !self.workspace.starts_with(step));
        let inodes: Vec<_> = steps.filter_map(|step| inode(&fs::metadata(step).ok()?)).collect();
        let linked = fs::metadata(real).ok().filter(has_other_names).as_ref().and_then(inode);
        self.places.iter().any(|place| {
            folded.starts_with(&place.folded)
                || place.inode.is_some_and(|own| inodes.contains(&own))
                || linked.is_some_and(|file| place.holds(file))
        })
    }

    fn goes_with_store(&self, path: &Path) -> bool {
        let name = path.file_name().and_then(OsStr::to_str).unwrap_or_default();
        let lower = name.to_ascii_lowercase();
        let stem = STORE_SUFFIXES.iter().find_map(|suffix| lower.strip_suffix(suffix)).filter(|stem| !stem.is_empty());
        stem.map(|stem| real_path(&path.with_file_name(&name[..stem.len()])))
            .is_some_and(|store| store.is_file() && (self.is_registered(&store) || has_own_header(&store)))
    }
}

impl Place {
    fn at(path: PathBuf) -> Self {
        Self { folded: fold(&path), inode: fs::metadata(&path).ok().as_ref().and_then(inode), path }
    }

    /// Whether the file is directly in this folder, as results and compiled components are.
    fn holds(&self, file: Inode) -> bool {
        let mut entries = fs::read_dir(&self.path).into_iter().flatten().flatten();
        self.inode.is_some_and(|(device, _)| device == file.0)
            && entries.any(|entry| entry.metadata().ok().as_ref().and_then(inode) == Some(file))
    }
}

/// The absolute path with every link followed, even one that leads to nothing yet.
pub fn real_path(path: &Path) -> PathBuf {
    follow_links(path, &mut Vec::new())
}

fn follow_links(path: &Path, links: &mut Vec<PathBuf>) -> PathBuf {
    let mut path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    'restart: for _ in 0..MAX_LINKS {
        let (mut real, mut rest) = (PathBuf::new(), path.components());
        while let Some(component) = rest.next() {
            if component == Component::ParentDir {
                real.pop();
                continue;
            }
            real.push(component);
            if let Ok(target) = fs::read_link(&real) {
                path = real.parent().unwrap_or(&real).join(target).join(rest.as_path());
                links.push(real);
                continue 'restart;
            }
        }
        path = real;
        break;
    }
    // The system's own spelling of the part that exists.
    let respelt = path.ancestors().find_map(|step| {
        let mut real = step.canonicalize().ok()?;
        real.extend(path.strip_prefix(step).ok()?);
        Some(real)
    });
    respelt.unwrap_or(path)
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut path = path.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}

/// One spelling for all that a file system may take for the same name.
fn fold(path: &Path) -> PathBuf {
    let fold_name = |name: &OsStr| {
        let name = name.to_string_lossy().to_uppercase().to_lowercase();
        // Windows drops dots and spaces at the end, and a colon starts the name of a stream of the same file.
        if cfg!(windows) {
            name.split(':').next().unwrap_or_default().trim_end_matches(['.', ' ']).into()
        } else {
            name
        }
    };
    path.iter().map(fold_name).collect()
}

/// Whether it is named as a stored result, a draft of one, or a folder of tenants' folders.
fn has_own_name(path: &Path) -> bool {
    let name = fold(path.file_name().unwrap_or_default().as_ref());
    let name = name.to_str().unwrap_or_default();
    let result = name.strip_suffix(".part").unwrap_or(name).strip_suffix(".toolbay");
    name.ends_with(TENANTS_SUFFIX) || result.is_some_and(|id| id.parse::<Id>().is_ok())
}

/// Whether it starts as a stored result does, or as a SQLite file with Toolbay's application id.
fn has_own_header(path: &Path) -> bool {
    let mut start = [0; 72];
    fs::metadata(path).is_ok_and(|metadata| metadata.is_file() && metadata.len() >= start.len() as u64)
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && (start.starts_with(b"toolbay-result 1 {")
            || (start.starts_with(b"SQLite format 3\0") && start.ends_with(b"Tbay")))
}

/// A device, and a file's number on it.
type Inode = (u64, u64);

#[cfg(unix)]
pub fn inode(metadata: &Metadata) -> Option<Inode> {
    use std::os::unix::fs::MetadataExt;
    Some((metadata.dev(), metadata.ino()))
}

#[cfg(unix)]
fn has_other_names(metadata: &Metadata) -> bool {
    metadata.is_file() && std::os::unix::fs::MetadataExt::nlink(metadata) > 1
}

/// Elsewhere a hard link is known by its header alone.
#[cfg(not(unix))]
pub fn inode(_: &Metadata) -> Option<Inode> {
    None
}

#[cfg(not(unix))]
fn has_other_names(_: &Metadata) -> bool {
    false
}
