//! TLS as libpq has it. Files are read for each new connection, so certificates can be replaced while an app runs.

use std::{
    error::Error,
    path::{Path, PathBuf},
    sync::Arc,
};

use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};
use tokio_postgres::{Socket, tls::MakeTlsConnect};
use tokio_postgres_rustls::MakeRustlsConnect;

type Failure = Box<dyn Error + Send + Sync>;

#[derive(Clone)]
pub struct Tls {
    pub roots: Roots,
    /// The files of a client certificate and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
}

/// What the server's certificate is checked against.
#[derive(Clone)]
pub enum Roots {
    Unchecked,
    File { path: PathBuf, checks_name: bool },
    System,
}

impl MakeTlsConnect<Socket> for Tls {
    type Stream = <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream;
    type TlsConnect = <MakeRustlsConnect as MakeTlsConnect<Socket>>::TlsConnect;
    type Error = Failure;

    fn make_tls_connect(&mut self, host: &str) -> Result<Self::TlsConnect, Failure> {
        Ok(MakeTlsConnect::<Socket>::make_tls_connect(&mut MakeRustlsConnect::new(self.config()?), host)?)
    }
}

impl Tls {
    fn config(&self) -> Result<ClientConfig, Failure> {
        #[allow(deprecated, reason = "ring has no post-quantum key exchange, but it is the provider that we link")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let algorithms = provider.signature_verification_algorithms;
        let verifier: Arc<dyn ServerCertVerifier> = match &self.roots {
            Roots::Unchecked => Arc::new(Verifier { algorithms, trusted: None, checks_name: false }),
            Roots::File { path, checks_name } => {
                let trusted = Some(certificates("sslrootcert", path)?);
                Arc::new(Verifier { algorithms, trusted, checks_name: *checks_name })
            }
            Roots::System => Arc::new(rustls_platform_verifier::Verifier::new(provider.clone())?),
        };
        let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        let builder = builder.dangerous().with_custom_certificate_verifier(verifier);
        let mut config = match &self.identity {
            None => builder.with_no_client_auth(),
            Some((certificate, key)) => {
                let unreadable = |_| format!("sslkey {} is not a readable, unencrypted PEM key", key.display());
                let key = PrivateKeyDer::from_pem_file(key).map_err(unreadable)?;
                builder.with_client_auth_cert(certificates("sslcert", certificate)?, key)?
            }
        };
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(config)
    }
}

fn certificates(parameter: &str, path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(found) if found.is_empty() => Err(format!("{parameter} {} holds no PEM certificate", path.display())),
        Ok(found) => Ok(found),
        Err(error) => Err(format!("{parameter} {} can't be read: {error}", path.display())),
    }
}

#[derive(Debug)]
struct Verifier {
    algorithms: WebPkiSupportedAlgorithms,
    /// `None` accepts any certificate.
    trusted: Option<Vec<CertificateDer<'static>>>,
    checks_name: bool,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        end_entity: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some(trusted) = &self.trusted else { return Ok(ServerCertVerified::assertion()) };
        let certificate = ParsedCertificate::try_from(end_entity)?;
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.iter().cloned());
        match verify_server_cert_signed_by_trust_anchor(&certificate, &roots, intermediates, now, self.algorithms.all) {
            // OpenSSL marks a self-signed certificate as an authority, which webpki refuses to see on a server.
            // That has no error of its own here, but it is found only after the dates have been checked.
            Err(rustls::Error::InvalidCertificate(CertificateError::Other(_))) if trusted.contains(end_entity) => {}
            verdict => verdict?,
        }
        if self.checks_name {
            verify_server_name(&certificate, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
