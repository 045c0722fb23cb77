//! The folders that a guest sees: `/workspace`, `/scratch` and `/secrets`.
//!
//! wasmtime-wasi resolves every path beneath its folder, so neither `..` nor a symlink leads out of one.

use std::{
    collections::BTreeMap,
    env, fs, io,
    path::{Path, PathBuf},
};

use toolbay::{
    Error, Result,
    own_files::{OwnFiles, real_path},
};
use wasmtime_wasi::{FsPerms, WasiCtxBuilder};

use super::{Filesystem, Permission, private_folder::PrivateFolder};
use crate::{environment_error, load::cache_folder};

pub(crate) const WORKSPACE: &str = "/workspace";

pub(crate) struct Mounts {
    workspace: Option<(PathBuf, Permission)>,
    scratch: Option<Permission>,
    secrets: BTreeMap<String, String>,
}

/// The folders that were made for one call.
#[derive(Default)]
pub(crate) struct CallFolders(Vec<PrivateFolder>);

impl Mounts {
    /// `None` where no folder is granted.
    pub(super) fn new(
        filesystem: Filesystem,
        workspace_dir: Option<PathBuf>,
        secrets: BTreeMap<String, String>,
    ) -> Result<Option<Self>, String> {
        let workspace = match (filesystem.workspace, workspace_dir.and_then(|dir| std::path::absolute(dir).ok())) {
            (Some(permission), Some(dir)) => Some((dir, permission)),
            (Some(_), None) => {
                return Err("filesystem.workspace needs the folder to share, as in workspaceDir: \"./data\".".into());
            }
            (None, _) => None,
        };
        if let Some(name) = secrets.keys().find(|name| !is_secret_name(name)) {
            return Err(format!(
                "secrets has the name {name:?}. A name is up to 128 letters, digits and _ - . and doesn't start with \
                 a dot, as in secrets: {{ API_KEY: \"...\" }}."
            ));
        }
        let grants_any = workspace.is_some() || filesystem.scratch.is_some() || !secrets.is_empty();
        Ok(grants_any.then_some(Self { workspace, scratch: filesystem.scratch, secrets }))
    }

    /// Opens the workspace, if one is granted, and gives its real path. Blocks.
    pub(crate) fn mount_workspace(&self, wasi: &mut WasiCtxBuilder) -> Result<Option<PathBuf>> {
        let Some((dir, permission)) = &self.workspace else { return Ok(None) };
        if *permission == Permission::Write && leads_to_cache(dir) {
            return Err(environment_error(format!(
                "workspaceDir {} holds Toolbay's code cache, so a guest that may write there could leave native code \
                 for your app to run. Grant a narrower folder, or set TOOLBAY_CACHE_DIR to one outside it.",
                dir.display()
            )));
        }
        let real = real_path(dir);
        if OwnFiles::seen_from(&real).contains(&real) {
            return Err(environment_error(format!(
                "workspaceDir {} is among Toolbay's own files, which no guest may reach. Grant a folder outside the \
                 store's artifacts and the cache.",
                dir.display()
            )));
        }
        wasi.preopened_dir(&real, WORKSPACE, (*permission).into()).map(|_| Some(real.clone())).map_err(|error| {
            let dir = dir.display();
            environment_error(format!("workspaceDir {dir} can't be opened: {error:#}. It must be an existing folder."))
        })
    }

    /// Makes and opens the folders that last for one call. Blocks.
    pub(crate) fn mount_call_folders(&self, wasi: &mut WasiCtxBuilder) -> Result<CallFolders> {
        let mut folders = Vec::new();
        if let Some(permission) = self.scratch {
            let folder = PrivateFolder::create(&env::temp_dir()).map_err(|error| unprepared("/scratch", error))?;
            wasi.preopened_dir(folder.path(), "/scratch", permission.into())
                .map_err(|error| unprepared("/scratch", error))?;
            folders.push(folder);
        }
        if !self.secrets.is_empty() {
            let folder = self.write_secrets().map_err(|error| unprepared("/secrets", error))?;
            wasi.preopened_dir(folder.path(), "/secrets", FsPerms::ReadOnly)
                .map_err(|error| unprepared("/secrets", error))?;
            folders.push(folder);
        }
        Ok(CallFolders(folders))
    }

    /// Secrets stay off the disk where the system has a folder in memory.
    fn write_secrets(&self) -> io::Result<PrivateFolder> {
        let write_in = |parent: &Path| {
            let folder = PrivateFolder::create(parent)?;
            self.secrets.iter().try_for_each(|(name, value)| fs::write(folder.path().join(name), value))?;
            Ok(folder)
        };
        let in_memory = cfg!(target_os = "linux").then(|| write_in(Path::new("/dev/shm")).ok()).flatten();
        in_memory.map_or_else(|| write_in(&env::temp_dir()), Ok)
    }
}

impl CallFolders {
    pub(crate) async fn remove(&mut self) {
        if !self.0.is_empty() {
            let folders = std::mem::take(&mut self.0);
            let _ = tokio::task::spawn_blocking(move || drop(folders)).await;
        }
    }
}

impl From<Permission> for FsPerms {
    fn from(permission: Permission) -> Self {
        match permission {
            Permission::Read => Self::ReadOnly,
            Permission::Write => Self::ReadWrite,
        }
    }
}

/// Whether the cache, or any folder on the way to it, is in `dir`.
fn leads_to_cache(dir: &Path) -> bool {
    let cache = cache_folder().and_then(|cache| std::path::absolute(cache).ok());
    let Some((dir, cache)) = dir.canonicalize().ok().zip(cache) else { return false };
    cache.ancestors().filter_map(|step| step.canonicalize().ok()).any(|step| step.starts_with(&dir))
}

fn is_secret_name(name: &str) -> bool {
    (1..=128).contains(&name.len())
        && !name.starts_with('.')
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte))
}

fn unprepared(mount: &str, error: impl std::fmt::Display) -> Error {
    environment_error(format!("{mount} can't be prepared: {error}. Check that the temporary folder can be written."))
}
