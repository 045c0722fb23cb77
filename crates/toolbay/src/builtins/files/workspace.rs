//! Which folder a tenant's files are in.
//!
//! The default tenant has the root. The others' folders are beside the root, where no path within it leads.

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
};

use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use crate::{
    Code, DEFAULT_TENANT, Error, Result,
    own_files::{OwnFiles, TENANTS_SUFFIX, real_path},
};

/// A file among the tenants' folders, which says that tenants never shared the root's files.
const SEPARATE_MARK: &str = ".separate";
/// How much of a tenant's id its folder's name shows.
const SHOWN_CHARACTERS: usize = 32;

/// The roots that this process has found empty. The mark is written only once there is a tenant.
static FOUND_EMPTY: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

/// The folder of the `fs` tools, and whether tenants share it. A path converts to one.
#[derive(Debug, Clone)]
pub struct Workspace {
    root: PathBuf,
    shared: Option<bool>,
}

impl<P: AsRef<Path>> From<P> for Workspace {
    fn from(root: P) -> Self {
        Self::new(root)
    }
}

impl Workspace {
    /// The default tenant gets `root`, and each other tenant [a folder of its own](tenant_folder).
    pub fn new(root: impl AsRef<Path>) -> Self {
        Self { root: root.as_ref().into(), shared: None }
    }

    /// `true` gives every tenant the root. `false` says that what the root already holds is the default tenant's alone.
    /// Until one is chosen, a tenant that asks for such a file is refused, as it may once have been shared.
    #[must_use]
    pub fn shared(self, shared: bool) -> Self {
        Self { shared: Some(shared), ..self }
    }

    /// Resolves a relative root now, so that a later change of directory doesn't move it.
    pub(super) fn absolute(&self) -> io::Result<Self> {
        Ok(Self { root: std::path::absolute(&self.root)?, shared: self.shared })
    }

    /// The tenant's folder, which may not exist yet. Blocks.
    pub(super) fn folder_of(&self, tenant: &str) -> Result<Folder> {
        let root = real_path(&self.root);
        if self.shared == Some(true) {
            return Ok(Folder { path: root, formerly_shared: None });
        }
        let path = tenant_folder(&root, tenant)?;
        let is_separate = self.shared == Some(false) || was_found_empty(&root);
        let Some(tenants) = path.parent().filter(|_| tenant != DEFAULT_TENANT) else {
            return Ok(Folder { path, formerly_shared: None });
        };
        make_like(tenants, &root).map_err(|error| {
            let message = format!(
                "The tenants' folders can't be made beside the workspace: {error}. \
                 The app must be able to write there, or set shared: true."
            );
            Error::new(Code::EnvironmentError, message).with_retryable(false)
        })?;
        let mark = tenants.join(SEPARATE_MARK);
        let is_marked = mark.exists();
        if is_separate && !is_marked {
            // Without the mark, a later process only asks the app to choose.
            fs::write(mark, "").ok();
        }
        Ok(Folder { path, formerly_shared: (!is_separate && !is_marked).then_some(root) })
    }
}

pub struct Folder {
    pub path: PathBuf,
    /// The root, if it has files that this tenant may have shared, and the app hasn't said whose they are.
    pub formerly_shared: Option<PathBuf>,
}

impl Folder {
    /// Whether the file is in the root that was shared, and the tenant has none of its own. Blocks.
    pub fn is_only_in_shared_root(&self, file: &Path) -> bool {
        self.formerly_shared.as_ref().is_some_and(|root| {
            let old = real_path(&root.join(file));
            old.starts_with(root)
                && old.is_file()
                && !self.path.join(file).exists()
                && !OwnFiles::seen_from(root).contains(file)
        })
    }
}

/// The folder of a tenant's files, which may not exist yet. It blocks on the file system, and changes nothing.
///
/// The default tenant's is `root`. Any other's is `ROOT-toolbay-tenants/NAME-HASH`, beside the folder that `root`
/// leads to, where `NAME` is the start of the id's ASCII letters and digits, and `HASH` is its SHA-256.
///
/// # Errors
/// `environment_error` if `root` is the top of a file system, as what is beside it would be on another disk or none.
pub fn tenant_folder(root: &Path, tenant: &str) -> Result<PathBuf> {
    if tenant == DEFAULT_TENANT {
        return Ok(root.into());
    }
    let root = real_path(root);
    let Some(name) = root.file_name().filter(|_| !is_mount_point(&root)) else {
        let message = "The workspace is the top of a file system, so tenants' folders can't go beside it. \
                       The app must give a folder within it as the root, or set shared: true.";
        return Err(Error::new(Code::EnvironmentError, message).with_retryable(false));
    };
    let mut tenants = name.to_owned();
    tenants.push(TENANTS_SUFFIX);
    let shown: String = tenant.chars().filter(char::is_ascii_alphanumeric).take(SHOWN_CHARACTERS).collect();
    let shown = if shown.is_empty() { "tenant".into() } else { shown.to_ascii_lowercase() };
    Ok(root.with_file_name(tenants).join(format!("{shown}-{:x}", Sha256::digest(tenant))))
}

/// Makes a folder if it is absent, with no wider permissions than `model` has.
#[cfg_attr(not(unix), expect(unused_variables, unused_mut))]
fn make_like(folder: &Path, model: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    if let Ok(metadata) = fs::metadata(model) {
        use std::os::unix::fs::{DirBuilderExt, MetadataExt};
        builder.mode((metadata.mode() & 0o777) | 0o700);
    }
    builder.recursive(true).create(folder)
}

/// Whether the root has nothing but Toolbay's own files, or had nothing else when this process looked earlier.
fn was_found_empty(root: &Path) -> bool {
    if FOUND_EMPTY.lock().contains(root) {
        return true;
    }
    let is_empty = holds_only_own_files(root, &OwnFiles::seen_from(root));
    if is_empty {
        FOUND_EMPTY.lock().insert(root.into());
    }
    is_empty
}

fn holds_only_own_files(folder: &Path, own: &OwnFiles) -> bool {
    let is_own = |entry: fs::DirEntry| {
        let (path, is_folder) = (entry.path(), entry.file_type().is_ok_and(|kind| kind.is_dir()));
        own.contains(&path) || (is_folder && !own.under(&path).is_empty() && holds_only_own_files(&path, own))
    };
    match fs::read_dir(folder) {
        Ok(mut entries) => entries.all(|entry| entry.is_ok_and(is_own)),
        Err(error) => error.kind() == io::ErrorKind::NotFound,
    }
}

#[cfg(unix)]
fn is_mount_point(folder: &Path) -> bool {
    let device = |path: &Path| fs::metadata(path).ok().map(|it| std::os::unix::fs::MetadataExt::dev(&it));
    device(folder).zip(folder.parent().and_then(device)).is_some_and(|(own, parents)| own != parents)
}

#[cfg(not(unix))]
fn is_mount_point(_folder: &Path) -> bool {
    false
}
