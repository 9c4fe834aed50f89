//! The TLS settings for protocols other than HTTP. Certificates are always verified.

use std::sync::{Arc, LazyLock};

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, ConfigBuilder, DigitallySignedStruct, Error, RootCertStore,
    SignatureScheme, WantsVerifier,
};

static SYSTEM_ROOTS: LazyLock<RootCertStore> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    roots
});

/// A connection's `ca` that cannot be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`ca` must be the text of one or more certificates, from -----BEGIN CERTIFICATE----- on")]
pub struct CaError;

/// Trusts the system's roots, and the certificates of a connection's own `ca`.
pub fn tls_config(extra_ca_pem: Option<&str>) -> Result<ClientConfig, CaError> {
    match extra_ca_pem {
        Some(pem) => trusting(SYSTEM_ROOTS.clone(), pem, Names::Checked),
        None => Ok(builder().with_root_certificates(SYSTEM_ROOTS.clone()).with_no_client_auth()),
    }
}

/// Takes a certificate for any host. It trusts `ca` alone, as anyone can get a certificate for
/// some host from the system's authorities.
pub fn tls_config_for_any_host(ca_pem: &str) -> Result<ClientConfig, CaError> {
    trusting(RootCertStore::empty(), ca_pem, Names::Ignored)
}

/// The certificates of a connection's `ca`, of which there is at least one.
pub fn ca_certificates(pem: &str) -> Result<Vec<CertificateDer<'static>>, CaError> {
    let pem = pem.trim_start_matches('\u{feff}').as_bytes();
    let certificates: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem).collect();
    certificates.ok().filter(|certificates| !certificates.is_empty()).ok_or(CaError)
}

fn builder() -> ConfigBuilder<ClientConfig, WantsVerifier> {
    #[expect(deprecated, reason = "it lacks post-quantum key exchange, but HTTP uses ring too")]
    let provider = rustls::crypto::ring::default_provider();
    ClientConfig::builder_with_provider(Arc::new(provider))
        .with_safe_default_protocol_versions()
        .expect("ring supports the default versions")
}

fn trusting(mut roots: RootCertStore, pem: &str, names: Names) -> Result<ClientConfig, CaError> {
    let (builder, given) = (builder(), ca_certificates(pem)?);
    for certificate in &given {
        roots.add(certificate.clone()).map_err(|_| CaError)?;
    }
    let provider = builder.crypto_provider().clone();
    let chain = WebPkiServerVerifier::builder_with_provider(Arc::new(roots), provider).build();
    let verifier = OwnAuthority { chain: chain.map_err(|_| CaError)?, given, names };
    Ok(builder
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth())
}

#[derive(Debug, PartialEq)]
enum Names {
    Checked,
    Ignored,
}

/// Verifies as usual, but also takes a server whose certificate is itself in `ca`.
#[derive(Debug)]
struct OwnAuthority {
    chain: Arc<WebPkiServerVerifier>,
    given: Vec<CertificateDer<'static>>,
    names: Names,
}

impl ServerCertVerifier for OwnAuthority {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        use CertificateError::{NotValidForNameContext, Other};
        let is_given = self.given.iter().any(|given| given.as_ref() == own.as_ref());
        // The dates are checked first and the name last, so each error vouches for what precedes it.
        let verdict = match self.chain.verify_server_cert(own, intermediates, host, ocsp, now) {
            // `openssl req -x509` marks its certificates CA:TRUE, which webpki allows no server.
            Err(Error::InvalidCertificate(Other(_))) if is_given => {
                rustls::client::verify_server_name(&ParsedCertificate::try_from(own)?, host)
            }
            verdict => verdict.map(drop),
        };
        match verdict {
            // A given certificate that lists no hosts can be no other server's.
            Err(Error::InvalidCertificate(NotValidForNameContext { presented, .. }))
                if self.names == Names::Ignored || (is_given && presented.is_empty()) => {}
            verdict => verdict?,
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chain.verify_tls12_signature(message, own, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chain.verify_tls13_signature(message, own, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chain.supported_verify_schemes()
    }
}
