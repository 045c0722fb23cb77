//! Outgoing HTTP, to listed origins only.

mod address;
mod headers;
mod origin;
pub(crate) mod tls;

use std::{
    collections::BTreeMap,
    error::Error as StdError,
    net::{IpAddr, SocketAddr, ToSocketAddrs},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use futures_util::stream;
use http::{HeaderMap, Method};
use http_body_util::{BodyExt, StreamBody};
use reqwest::{
    Client,
    dns::{Addrs, Name, Resolve, Resolving},
};
use serde::Deserialize;
use tokio::sync::{OnceCell, Semaphore};
use url::Url;
use wasmtime_wasi_http::{Error as HttpError, RequestOptions, WasiBody};

use origin::Origin;

/// A lookup holds a thread and can't be cancelled, so a guest that starts and drops requests must not pile them up.
const LOOKUPS_AT_ONCE: usize = 16;

/// An origin that a guest may call.
#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NetworkGrant {
    /// Such as `https://api.example.com` or `https://*.example.com`.
    pub origin: String,
    /// The host adds them to each request for the origin, so the guest never holds them.
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
}

#[derive(Default)]
pub(crate) struct Network {
    /// With the headers to add, and from the widest to the narrowest, so that the narrowest has the last word.
    origins: Vec<(Origin, HeaderMap)>,
    /// A client for each listed port, since an address is listed for a port and a resolver isn't told the port.
    clients: BTreeMap<u16, OnceCell<Client>>,
}

/// Why a request got no response.
pub(crate) enum Unsent {
    /// The grants don't allow it. The text tells the app's developer why.
    Denied(HttpError, &'static str),
    Failed(HttpError),
}

impl Network {
    pub(super) fn new(grants: &[NetworkGrant]) -> Result<Self, String> {
        let parse = |(index, NetworkGrant { origin: entry, headers }): (usize, &NetworkGrant)| {
            let origin = Origin::parse(entry).map_err(|problem| {
                let shown = if entry.contains(['@', '?', '#']) { String::new() } else { format!(" ({entry:?})") };
                format!(
                    "network[{index}]{shown} {problem}. Write an origin, as in \"https://api.example.com\", \
                     \"https://*.example.com\" or \"http://127.0.0.1:8080\"."
                )
            })?;
            Ok((origin, headers::parse(headers).map_err(|problem| format!("network[{index}] {problem}."))?))
        };
        let mut origins = grants.iter().enumerate().map(parse).collect::<Result<Vec<_>, String>>()?;
        origins.sort_by_key(|(origin, _)| origin.narrowness());
        Ok(Self { clients: origins.iter().map(|(origin, _)| (origin.port, OnceCell::new())).collect(), origins })
    }

    pub(crate) async fn send(
        &self,
        request: http::Request<WasiBody>,
        options: RequestOptions,
    ) -> Result<http::Response<WasiBody>, Unsent> {
        let (head, body) = request.into_parts();
        // The URL that is checked is the very one that is sent, so no two parsers can disagree about it.
        let url = Url::parse(&head.uri.to_string()).map_err(|_| Unsent::Failed(HttpError::HttpRequestUriInvalid))?;
        let listed: Vec<_> = self.origins.iter().filter(|(origin, _)| origin.matches(&url)).collect();
        let Some((origin, _)) = listed.first() else {
            return Err(Unsent::Denied(HttpError::HttpRequestDenied, "The origin is not in wasmEnv's network list."));
        };
        if head.method == Method::CONNECT {
            return Err(Unsent::Denied(HttpError::HttpRequestDenied, "CONNECT is never allowed."));
        }
        let added: Vec<_> = listed.iter().flat_map(|(_, headers)| headers).collect();
        if !added.is_empty() && ["TRACE", "TRACK"].iter().any(|it| it.eq_ignore_ascii_case(head.method.as_str())) {
            return Err(Unsent::Denied(
                HttpError::HttpRequestDenied,
                "TRACE would show the guest the origin's headers.",
            ));
        }
        let client = self.client(origin.port).await.ok_or(Unsent::Failed(HttpError::ConfigurationError))?;

        let mut request = reqwest::Request::new(head.method, url);
        *request.headers_mut() = head.headers;
        for (name, value) in added {
            let too_many = |_| Unsent::Failed(HttpError::HttpRequestHeaderSectionSize(None));
            request.headers_mut().try_insert(name, value.clone()).map_err(too_many)?;
        }
        *request.body_mut() = outgoing(body);
        let timeout = options.first_byte_timeout.map(|wait| wait + options.connect_timeout.unwrap_or_default());
        let sent = within(timeout, client.execute(request)).await;
        let response = sent.ok_or(Unsent::Failed(HttpError::HttpResponseTimeout))?.map_err(|error| explain(&error))?;
        Ok(http::Response::from(response).map(|body| incoming(body, options.between_bytes_timeout)))
    }

    async fn client(&self, port: u16) -> Option<&Client> {
        let build = || async {
            let origins = self.origins.iter().map(|(origin, _)| origin);
            let listed = origins.filter(|origin| origin.port == port).filter_map(Origin::address);
            let resolver =
                CheckedResolver { listed: listed.collect(), lookups: Arc::new(Semaphore::new(LOOKUPS_AT_ONCE)) };
            // A redirect goes back to the guest, whose next request gets only its own origin's headers.
            let configure = move |builder: reqwest::ClientBuilder| {
                let builder = builder.no_proxy().redirect(reqwest::redirect::Policy::none());
                builder.dns_resolver(resolver.clone()).pool_max_idle_per_host(8)
            };
            tokio::task::spawn_blocking(|| tls::client(configure)).await.map_err(drop)?.map_err(drop)
        };
        self.clients.get(&port)?.get_or_try_init(build).await.ok()
    }
}

/// Connections are made to the addresses that this gives, so a name can't change between the check and its use.
#[derive(Clone)]
struct CheckedResolver {
    listed: Arc<[IpAddr]>,
    lookups: Arc<Semaphore>,
}

#[derive(Debug, thiserror::Error)]
#[error("{}", Self::REASON)]
struct PrivateAddress;

impl PrivateAddress {
    const REASON: &str = "The name resolves to a private address, which is not in wasmEnv's network list itself.";
}

impl Resolve for CheckedResolver {
    fn resolve(&self, name: Name) -> Resolving {
        let Self { listed, lookups } = self.clone();
        Box::pin(async move {
            let permit = lookups.acquire_owned().await?;
            let look_up = move || {
                let _permit = permit;
                (name.as_str(), 0).to_socket_addrs()
            };
            let found = tokio::task::spawn_blocking(look_up).await??;
            let allowed: Vec<SocketAddr> = found.filter(|found| address::is_allowed(found.ip(), &listed)).collect();
            if allowed.is_empty() { Err(PrivateAddress.into()) } else { Ok(Box::new(allowed.into_iter()) as Addrs) }
        })
    }
}

fn outgoing(body: impl BodyExt<Data = Bytes, Error = HttpError> + Send + 'static) -> Option<reqwest::Body> {
    (!body.is_end_stream()).then(|| reqwest::Body::wrap_stream(body.into_data_stream()))
}

fn incoming(body: reqwest::Body, timeout: Option<Duration>) -> WasiBody {
    let frames = stream::try_unfold(body, move |mut body| async move {
        let frame = within(timeout, body.frame()).await.ok_or(HttpError::ConnectionReadTimeout)?;
        Ok(frame.transpose().map_err(|_| HttpError::HttpResponseIncomplete)?.map(|frame| (frame, body)))
    });
    StreamBody::new(frames).boxed_unsync()
}

async fn within<T>(timeout: Option<Duration>, work: impl Future<Output = T>) -> Option<T> {
    match timeout {
        Some(timeout) => tokio::time::timeout(timeout, work).await.ok(),
        None => Some(work.await),
    }
}

fn explain(error: &reqwest::Error) -> Unsent {
    // An I/O error's `source` skips the error that it wraps.
    let causes = || {
        std::iter::successors(Some(error as &(dyn StdError + 'static)), |&cause| {
            match cause.downcast_ref::<std::io::Error>() {
                Some(io) => io.get_ref().map(|inner| inner as _),
                None => cause.source(),
            }
        })
    };
    if causes().any(|cause| cause.is::<PrivateAddress>()) {
        return Unsent::Denied(HttpError::DestinationIpProhibited, PrivateAddress::REASON);
    }
    Unsent::Failed(match causes().find_map(|cause| cause.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(_)) => HttpError::TlsCertificateError,
        Some(_) => HttpError::TlsProtocolError,
        None if error.is_dns() => HttpError::DnsError { rcode: None, info_code: None },
        None if error.is_timeout() => HttpError::ConnectionTimeout,
        None if error.is_connect() => HttpError::ConnectionRefused,
        None => HttpError::HttpProtocolError,
    })
}
