//! What a guest may reach. Everything starts denied.

pub(crate) mod files;
mod mounts;
pub(crate) mod network;
mod private_folder;
mod transaction;

use std::{collections::BTreeMap, fmt, path::PathBuf, sync::Arc};

use serde::Deserialize;
use toolbay::{
    Result,
    engine::Reach,
    mask::{self, Credentials},
};

use crate::invalid_definition;
pub(crate) use mounts::{CallFolders, Mounts, WORKSPACE};
use network::Network;
pub use network::NetworkGrant;
pub use transaction::{TransactionGrant, TransactionParts};

/// Masking shorter values would garble ordinary text.
const SHORTEST_PRINTED_SECRET: usize = 6;

/// What an app grants to the guests of one environment: the options of `wasmEnv`.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Grants {
    /// What messages call the environment.
    pub name: Option<String>,
    /// The folders that the guest sees.
    pub filesystem: Filesystem,
    /// The host's folder behind `/workspace`.
    pub workspace_dir: Option<PathBuf>,
    /// The HTTP origins that the guest may call.
    pub network: Vec<NetworkGrant>,
    /// Values that the guest can read as `/secrets/NAME`.
    pub secrets: BTreeMap<String, String>,
    /// What the guest may do in its call's transaction.
    pub transaction: TransactionGrant,
    /// Whether the guest may ask the runtime's model, at the app's cost.
    pub model: bool,
    /// The guest's memory, in place of `limits.memoryBytes`.
    pub memory_bytes: Option<u64>,
}

/// The folders that a guest sees.
#[derive(Debug, Clone, Copy, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Filesystem {
    /// `/workspace`, which is the app's own folder.
    pub workspace: Option<Permission>,
    /// `/scratch`, which starts empty for each call and is removed after it.
    pub scratch: Option<Permission>,
}

/// What a guest may do in a folder, or to its tenant's state.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Permission {
    /// Read, and list a folder.
    Read,
    /// Also create, change and remove.
    Write,
}

/// Grants that have been checked. The default grants nothing.
#[derive(Clone, Default)]
pub struct Sandbox {
    name: Option<String>,
    pub(crate) mounts: Option<Arc<Mounts>>,
    pub(crate) network: Arc<Network>,
    pub(crate) transaction: Option<Arc<TransactionGrant>>,
    pub(crate) model: bool,
    pub(crate) reach: Reach,
    pub(crate) memory_bytes: Option<usize>,
    /// The secrets, as the core masks them in all that a guest reports.
    pub(crate) credentials: Credentials,
    /// The same, with shorter ones too, for what it prints or fails with.
    pub(crate) printed_credentials: Credentials,
}

impl Sandbox {
    /// Checks the grants' form, and does no I/O.
    pub fn new(grants: Grants) -> Result<Self> {
        let Grants { name, filesystem, workspace_dir, network, secrets, transaction, model, memory_bytes } = grants;
        if let Some(bytes) = memory_bytes.filter(|bytes| *bytes < 64 * 1024) {
            return Err(invalid_definition(format!(
                "memoryBytes is {bytes}, less than one 64 KiB page. Give bytes, as in memoryBytes: 64 * 1024 * 1024."
            )));
        }
        let has_network = !network.is_empty();
        let reach = Reach {
            can_change: has_network || filesystem.workspace == Some(Permission::Write) || transaction.can_change(),
            can_send: has_network || transaction.can_send(),
            has_network,
        };
        let keys = network.iter().flat_map(|grant| &grant.headers).filter(|(name, _)| mask::is_secret_name(name));
        let given: Vec<_> = secrets.values().chain(keys.map(|(_, value)| value)).map(String::as_str).collect();
        let credentials = |shortest| Credentials::new(given.iter().copied(), shortest);
        Ok(Self {
            credentials: credentials(Credentials::SHORTEST_IN_RESULTS),
            printed_credentials: credentials(SHORTEST_PRINTED_SECRET),
            mounts: Mounts::new(filesystem, workspace_dir, secrets).map_err(invalid_definition)?.map(Arc::new),
            network: Arc::new(Network::new(&network).map_err(invalid_definition)?),
            transaction: transaction.checked().map_err(invalid_definition)?.map(Arc::new),
            memory_bytes: memory_bytes.map(|bytes| usize::try_from(bytes).unwrap_or(usize::MAX)),
            model,
            reach,
            name,
        })
    }
}

/// Leaves the secrets out.
impl fmt::Debug for Sandbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sandbox").field("name", &self.name).finish_non_exhaustive()
    }
}
