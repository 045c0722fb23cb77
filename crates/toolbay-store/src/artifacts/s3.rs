//! An object for each result, under a prefix of an S3 bucket.

use std::{
    env, error::Error as StdError, ffi::OsString, fmt::Display, fs, io, ops::Range, path::PathBuf, sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use object_store::{
    BackoffConfig, Certificate, ClientConfigKey, ClientOptions, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt,
    PutPayload, RetryConfig,
    aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key},
    list::{PaginatedListOptions, PaginatedListStore},
    path::Path,
};
use tokio::sync::OnceCell;
use toolbay::{
    Access, Code, Error, Id, Result,
    artifacts::{Artifact, Artifacts, Metadata, lost},
};
use url::Url;

use super::{
    format::{self, Header, LONGEST_HEADER},
    invalid,
};

/// A call waits on storage, so a request gets only this long, retries included, plus time for its size.
const TIMEOUT: Duration = Duration::from_secs(5);
/// A write can't be repeated later, and a server that has just started may be slow to take one.
const WRITE_TIMEOUT: Duration = Duration::from_secs(20);

/// At a megabyte a second.
fn transfer_time(bytes: u64) -> Duration {
    Duration::from_micros(bytes)
}

/// How many objects a prune or a deletion reads at once.
const AT_ONCE: usize = 16;

/// Lifts the client's own limit, which is too short for a large result.
const LONGEST_REQUEST: &str = "10m";

type Failure = Box<dyn StdError + Send + Sync>;

#[derive(Clone)]
pub struct Bucket(Arc<Settings>);

struct Settings {
    url: Url,
    prefix: Path,
    builder: AmazonS3Builder,
    options: ClientOptions,
    /// Files of certificates to trust beside the system's.
    node_certificates: Option<PathBuf>,
    aws_certificates: Option<PathBuf>,
    may_ask_instance: bool,
    client: OnceCell<AmazonS3>,
}

impl Bucket {
    pub fn at(location: &str) -> Result<Self> {
        let url = Url::parse(location).map_err(invalid)?;
        if !url.username().is_empty() || url.password().is_some() || url.port().is_some() {
            return Err(invalid("credentials and endpoints belong in the AWS_* variables, not in the URL"));
        }
        let is_name =
            |name: &&str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
        let bucket = url.host_str().filter(is_name).ok_or_else(|| invalid("the URL names no valid bucket"))?;
        let may_ask_instance = match (url.query(), url.fragment()) {
            (None, None) => false,
            (Some("credentials=instance"), None) => true,
            _ => return Err(invalid("the URL's only option is ?credentials=instance")),
        };
        let prefix = Path::from_url_path(url.path()).map_err(invalid)?;
        let builder = AmazonS3Builder::from_env().with_bucket_name(bucket);
        let file = |variable| env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from);
        Ok(Self(Arc::new(Settings {
            url,
            prefix,
            builder,
            options: client_options(),
            node_certificates: file("NODE_EXTRA_CA_CERTS"),
            aws_certificates: file("AWS_CA_BUNDLE"),
            may_ask_instance,
            client: OnceCell::new(),
        })))
    }

    fn path(&self, id: Id) -> Path {
        self.0.prefix.clone().join(format::name(id))
    }

    /// Building a client reads the system's certificates from disk.
    async fn client(&self) -> Result<AmazonS3> {
        let settings = Arc::clone(&self.0);
        let build = || async { tokio::task::spawn_blocking(move || settings.build()).await? };
        self.0.client.get_or_try_init(build).await.cloned().map_err(|error: Failure| self.failed(error))
    }

    /// Runs a request as a task of its own, since signing hashes the whole body.
    async fn run<T, F>(&self, time_limit: Duration, request: impl FnOnce(AmazonS3) -> F) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, Failure>> + Send + 'static,
    {
        match tokio::spawn(tokio::time::timeout(time_limit, request(self.client().await?))).await {
            Ok(Ok(answer)) => answer.map_err(|error| self.failed(error)),
            Ok(Err(_)) => Err(self.failed(format_args!("no answer in {} s", time_limit.as_secs()))),
            Err(error) => Err(self.failed(error)),
        }
    }

    fn failed(&self, cause: impl Display) -> Error {
        Error::new(Code::StoreUnavailable, format!("The artifact storage at {} failed: {cause}", self.0.url))
    }

    /// The object's header and what else is known of it. The inner error is that of [`Header::read`].
    async fn header(&self, path: Path) -> Result<Option<io::Result<(Header, ObjectMeta)>>> {
        self.run(TIMEOUT, |client| async move {
            let start = match client.get_opts(&path, GetOptions::new().with_range(Some(0..LONGEST_HEADER))).await {
                Ok(start) => start,
                Err(object_store::Error::NotFound { .. }) => return Ok(None),
                // A server refuses every range of an empty object.
                Err(_) if client.head(&path).await.is_ok_and(|object| object.size == 0) => {
                    return Ok(Some(Err(io::ErrorKind::InvalidData.into())));
                }
                Err(error) => return Err(error.into()),
            };
            let object = start.meta.clone();
            Ok(Some(Header::read(&start.bytes().await?).map(|header| (header, object))))
        })
        .await
    }

    /// One page of the objects directly under the prefix, and the token of the next.
    async fn list(&self, options: PaginatedListOptions) -> Result<(Vec<ObjectMeta>, Option<String>)> {
        let prefix = self.0.prefix.to_string();
        let prefix = (!prefix.is_empty()).then(|| prefix + "/");
        let options = PaginatedListOptions { delimiter: Some("/".into()), ..options };
        let listing =
            self.run(TIMEOUT, |client| async move { Ok(client.list_paginated(prefix.as_deref(), options).await?) });
        listing.await.map(|page| (page.result.objects, page.page_token))
    }

    /// Deletes the results that `should_remove` picks, of those that were stored by `stored_before_ms`. A failure ends it after
    /// the page of the listing that it is in.
    async fn remove_where(
        &self,
        stored_before_ms: u64,
        should_remove: impl Fn(&Metadata) -> bool + Sync,
    ) -> Result<()> {
        let is_candidate = |listed: &ObjectMeta| {
            listed.location.filename().is_some_and(format::is_name)
                && u64::try_from(listed.last_modified.timestamp_millis()).is_ok_and(|at| at <= stored_before_ms)
        };
        let mut page_token = None;
        loop {
            let (objects, next) = self.list(PaginatedListOptions { page_token, ..Default::default() }).await?;
            let removals: Vec<_> = objects
                .into_iter()
                .filter(is_candidate)
                .map(|it| self.remove_if(it.location, &should_remove))
                .collect();
            let done: Vec<_> = stream::iter(removals).buffer_unordered(AT_ONCE).collect().await;
            done.into_iter().collect::<Result<()>>()?;
            if next.is_none() {
                return Ok(());
            }
            page_token = next;
        }
    }

    async fn remove_if(&self, path: Path, should_remove: &(impl Fn(&Metadata) -> bool + Sync)) -> Result<()> {
        match self.header(path.clone()).await? {
            Some(Ok((header, _))) if should_remove(&header.metadata) => {
                self.run(TIMEOUT, |client| async move { Ok(client.delete(&path).await?) }).await
            }
            _ => Ok(()),
        }
    }
}

/// The HTTP client's part of the `AWS_*` variables. The builder reads them too, but can't be given certificates beside them.
fn client_options() -> ClientOptions {
    let setting = |(name, value): (OsString, OsString)| {
        let key = name.to_str().filter(|name| name.starts_with("AWS_"))?.to_ascii_lowercase().parse();
        if let Ok(Key::Client(key)) = key { Some((key, value.into_string().ok()?)) } else { None }
    };
    env::vars_os()
        .filter_map(setting)
        .fold(ClientOptions::new(), |options, (key, value)| options.with_config(key, value))
}

fn read_certificates(path: &PathBuf) -> Result<Vec<Certificate>, Failure> {
    let found = Certificate::from_pem_bundle(&fs::read(path)?)?;
    if found.is_empty() { Err("it holds no PEM certificate".into()) } else { Ok(found) }
}

impl Settings {
    /// Node goes on without a file of its own that it can't read, and AWS's tools don't.
    fn certificates(&self) -> Result<impl Iterator<Item = Certificate>, Failure> {
        let node = self.node_certificates.iter().flat_map(read_certificates).flatten();
        let aws = self.aws_certificates.as_ref().map(read_certificates).transpose();
        Ok(node.chain(aws.map_err(|error| format!("AWS_CA_BUNDLE can't be read: {error}."))?.unwrap_or_default()))
    }

    fn build(&self) -> Result<AmazonS3, Failure> {
        let has = |keys: &[Key]| keys.iter().all(|key| self.builder.get_config_value(key).is_some());
        // With none of these, the library would turn to the instance metadata service unasked.
        let has_credentials = has(&[Key::AccessKeyId])
            || has(&[Key::WebIdentityTokenFile, Key::RoleArn])
            || has(&[Key::ContainerCredentialsRelativeUri])
            || has(&[Key::ContainerCredentialsFullUri, Key::ContainerAuthorizationTokenFile]);
        if !has_credentials && !self.may_ask_instance {
            return Err("there are no credentials. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, \
                or end the URL in ?credentials=instance to use an EC2 instance's role."
                .into());
        }

        let backoff = BackoffConfig { max_backoff: Duration::from_millis(500), ..BackoffConfig::default() };
        let options = self.certificates()?.fold(self.options.clone(), ClientOptions::with_root_certificate);
        let mut builder = (self.builder.clone())
            .with_client_options(options)
            // Results are deleted one by one. A plain DELETE fails by its status, and every server has it.
            .with_disable_bulk_delete(true)
            .with_retry(RetryConfig { backoff, max_retries: 2, retry_timeout: TIMEOUT })
            .with_config(Key::Client(ClientConfigKey::Timeout), LONGEST_REQUEST);
        if let Some(endpoint) = [Key::S3Endpoint, Key::Endpoint].iter().find_map(|key| builder.get_config_value(key)) {
            match Url::parse(&endpoint).as_ref().map(Url::scheme) {
                Ok("https") => {}
                Ok("http") => builder = builder.with_allow_http(true),
                _ => return Err("AWS_ENDPOINT_URL must be an http:// or https:// URL.".into()),
            }
        }
        // This fails only where the process has a provider already.
        #[allow(deprecated, reason = "ring has no post-quantum key exchange, but it is the provider that we link")]
        rustls::crypto::ring::default_provider().install_default().ok();
        Ok(builder.build()?)
    }
}

#[async_trait]
impl Artifacts for Bucket {
    async fn open(&self) -> Result<()> {
        self.list(PaginatedListOptions { max_keys: Some(1), ..Default::default() }).await.map(drop)
    }

    async fn put(&self, id: Id, metadata: Metadata, json: Bytes) -> Result<()> {
        let path = self.path(id);
        self.run(WRITE_TIMEOUT + transfer_time(metadata.bytes), |client| async move {
            client.put(&path, PutPayload::from_iter([Header::write(&metadata)?.into(), json])).await?;
            Ok(())
        })
        .await
    }

    async fn find(&self, id: Id) -> Result<Option<Box<dyn Artifact>>> {
        let Some(found) = self.header(self.path(id)).await? else { return Ok(None) };
        match found.and_then(|(header, object)| header.check_size(object.size).map(|()| (header, object))) {
            Ok((header, ObjectMeta { location: path, e_tag, .. })) => {
                Ok(Some(Box::new(Object { bucket: self.clone(), path, e_tag, header })))
            }
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                Err(lost(format_args!("its object in {} is damaged", self.0.url)))
            }
            Err(error) => Err(self.failed(error)),
        }
    }

    async fn prune(&self, now_ms: u64, stored_before_ms: u64) -> Result<()> {
        self.remove_where(stored_before_ms, |metadata| metadata.has_expired(now_ms)).await
    }

    async fn delete(&self, access: &Access) -> Result<()> {
        self.remove_where(u64::MAX, |metadata| access.reaches(&metadata.owner)).await
    }
}

struct Object {
    bucket: Bucket,
    path: Path,
    /// Makes a read fail, rather than mix two results, if the object has been replaced.
    e_tag: Option<String>,
    header: Header,
}

#[async_trait]
impl Artifact for Object {
    fn metadata(&self) -> &Metadata {
        &self.header.metadata
    }

    async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let (path, bytes) = (self.path.clone(), range.end.saturating_sub(range.start));
        let stored = self.header.length + range.start..self.header.length + range.end;
        let options = GetOptions::new().with_range(Some(stored)).with_if_match(self.e_tag.clone());
        self.bucket
            .run(TIMEOUT + transfer_time(bytes), |client| async move {
                Ok(client.get_opts(&path, options).await?.bytes().await?)
            })
            .await
    }
}
