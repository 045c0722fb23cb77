//! HTTP clients that trust what a Node program would expect them to.

use std::{env, fs};

use reqwest::{Certificate, Client, ClientBuilder};

/// A client that trusts the system's certificates and `NODE_EXTRA_CA_CERTS`. Blocks while it reads them.
pub(crate) fn client(configure: impl Fn(ClientBuilder) -> ClientBuilder) -> reqwest::Result<Client> {
    // This fails only where the process has a provider already.
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds on every platform")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let pem = env::var_os("NODE_EXTRA_CA_CERTS").and_then(|path| fs::read(path).ok());
    let extra = pem.and_then(|pem| Certificate::from_pem_bundle(&pem).ok()).unwrap_or_default();
    // A system with no certificates at all can still speak plain HTTP.
    let with_system = configure(Client::builder().tls_certs_merge(extra.clone())).build();
    with_system.or_else(|_| configure(Client::builder().tls_certs_only(extra)).build())
}
