//! Where a component's bytes come from.

use std::{
    fmt,
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
    time::Duration,
};

use bytes::Bytes;
use sha2::{Digest as _, Sha256};
use tokio::runtime::Handle;
use toolbay::{Error, Result};
use url::{Host, Url};

use crate::{environment_error, invalid_definition, sandbox::network::tls};

/// How long a download may make no progress.
const STALL: Duration = Duration::from_secs(30);

/// Where a component is.
#[derive(Debug, Clone)]
pub enum Source {
    /// In a file.
    Path(PathBuf),
    /// In memory.
    Bytes(Bytes),
    /// On a server.
    Url {
        /// An `https` URL, or an `http` one on this machine.
        url: String,
        /// The SHA-256 of the file, in hex. Other bytes are refused.
        sha256: String,
    },
}

/// A SHA-256 in lower-case hex.
pub(super) type Digest = String;

pub(super) fn digest_of(bytes: &[u8]) -> Digest {
    format!("{:x}", Sha256::digest(bytes))
}

/// A source that has been checked, with the limit on its size.
pub(super) struct CheckedSource {
    place: Place,
    max_bytes: usize,
}

enum Place {
    File(PathBuf),
    Memory(Bytes),
    Server { url: Url, digest: Digest },
}

impl CheckedSource {
    pub(super) fn new(source: Source, max_bytes: usize) -> Result<Self> {
        let place = match source {
            Source::Bytes(bytes) => Place::Memory(bytes),
            Source::Path(path) => Place::File(std::path::absolute(&path).map_err(|error| {
                invalid_definition(format!("component(): {path:?} is not the path of a file ({error})."))
            })?),
            Source::Url { url, sha256 } => {
                let url = Url::parse(&url).ok().filter(|url| url.scheme() == "https" || is_local_http(url));
                let url = url.ok_or_else(|| invalid_definition("component(): the URL must start with https://."))?;
                if sha256.len() != 64 || !sha256.bytes().all(|digit| digit.is_ascii_hexdigit()) {
                    return Err(invalid_definition(
                        "component(): a URL needs `sha256`, the 64 hex digits that `sha256sum tool.wasm` prints.",
                    ));
                }
                Place::Server { url, digest: sha256.to_ascii_lowercase() }
            }
        };
        Ok(Self { place, max_bytes })
    }

    /// Learns which component this is without holding or downloading it, since the cache may well have it.
    pub(super) fn key(&self) -> Result<Digest> {
        match &self.place {
            Place::Memory(bytes) => self.check_size(bytes.len() as u64).map(|()| digest_of(bytes)),
            // A wrong URL must fail here too, not only on a machine that has never had these bytes.
            Place::Server { url, digest } => Ok(digest_of(format!("{digest} {}", address(url)).as_bytes())),
            Place::File(path) => {
                let mut hasher = Sha256::new();
                let mut file = io::BufReader::with_capacity(128 * 1024, self.open(path)?);
                io::copy(&mut file, &mut hasher).map_err(|error| self.unreadable(&error))?;
                Ok(format!("{:x}", hasher.finalize()))
            }
        }
    }

    /// The bytes, which are sure to be those that [`Self::key`] stood for.
    pub(super) fn read(&self, key: &str, runtime: &Handle) -> Result<Bytes> {
        match &self.place {
            Place::Memory(bytes) => Ok(bytes.clone()),
            Place::File(path) => {
                let mut bytes = Vec::new();
                self.open(path)?.read_to_end(&mut bytes).map_err(|error| self.unreadable(&error))?;
                if digest_of(&bytes) != key {
                    return Err(environment_error(format!("{self} changed while it was read.")).with_retryable(true));
                }
                Ok(bytes.into())
            }
            Place::Server { url, digest } => {
                let bytes = runtime.block_on(self.download(url))?;
                match digest_of(&bytes) {
                    found if found == *digest => Ok(bytes.into()),
                    found => Err(environment_error(format!(
                        "{self} has the sha256 {found}, not {digest}, so it was not loaded. \
                         If the file was meant to change, update `sha256`."
                    ))),
                }
            }
        }
    }

    fn open(&self, path: &Path) -> Result<impl Read> {
        // Opening a pipe would wait for a writer.
        let metadata = fs::metadata(path).map_err(|error| self.unreadable(&error))?;
        if !metadata.is_file() {
            return Err(environment_error(format!("{self} is not a file. Give the path of a .wasm file.")));
        }
        self.check_size(metadata.len())?;
        Ok(File::open(path).map_err(|error| self.unreadable(&error))?.take(metadata.len()))
    }

    async fn download(&self, url: &Url) -> Result<Vec<u8>> {
        let failed = |error: reqwest::Error| {
            let error = error.without_url();
            let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
            let cause = causes.last().map(ToString::to_string).unwrap_or_default();
            environment_error(format!("{self} can't be downloaded: {cause}."))
        };
        let client = tls::client(|builder| {
            let builder = builder.connect_timeout(STALL).read_timeout(STALL);
            if is_local_http(url) { builder.no_proxy() } else { builder }
        });
        let sent = client.map_err(failed)?.get(url.clone()).send().await;
        let mut response = sent.and_then(reqwest::Response::error_for_status).map_err(failed)?;
        self.check_size(response.content_length().unwrap_or(0))?;
        let mut bytes = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            self.check_size((bytes.len() + chunk.len()) as u64)?;
            bytes.extend_from_slice(&chunk);
        }
        Ok(bytes)
    }

    fn check_size(&self, size: u64) -> Result<()> {
        if size > self.max_bytes as u64 {
            return Err(Error::limit(format_args!("{self} is too large"), "limits.componentBytes", self.max_bytes));
        }
        Ok(())
    }

    fn unreadable(&self, error: &io::Error) -> Error {
        environment_error(match error.kind() {
            io::ErrorKind::NotFound => format!("{self} was not found. Check the path, or build it first."),
            _ => format!("{self} can't be read: {error}."),
        })
    }
}

/// A URL without the parts that may hold a password or a signature.
fn address(url: &Url) -> String {
    url.origin().ascii_serialization() + url.path()
}

fn is_local_http(url: &Url) -> bool {
    url.scheme() == "http"
        && url.host().is_some_and(|host| match host {
            Host::Domain(name) => name == "localhost",
            Host::Ipv4(address) => address.is_loopback(),
            Host::Ipv6(address) => address.is_loopback(),
        })
}

impl fmt::Display for CheckedSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Place::File(path) => write!(f, "The component {}", path.display()),
            Place::Memory(_) => f.write_str("The component"),
            Place::Server { url, .. } => write!(f, "The component {}", address(url)),
        }
    }
}
