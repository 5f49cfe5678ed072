//! `amqps://`, through rustls. Lapin's own TLS is not used: without one of its features, which any
//! crate in a program can change, it gives plaintext and no error.

use std::fmt::{Debug, Display};
use std::io;
use std::sync::Arc;

use futures_rustls::TlsConnector;
use futures_rustls::pki_types::pem::PemObject;
use futures_rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use futures_rustls::rustls::{self, ClientConfig, RootCertStore};

use super::socket::ByteStream;
use crate::{Error, Result};

/// PEM text, as the user gave it. It has no `Debug`, since it holds a key.
#[derive(Clone, Default)]
pub(crate) struct TlsOptions {
    pub authorities: Vec<Vec<u8>>,
    pub identity: Option<Identity>,
}

#[derive(Clone)]
pub(crate) struct Identity {
    pub certificate: Vec<u8>,
    pub key: Vec<u8>,
}

impl TlsOptions {
    pub fn are_set(&self) -> bool {
        !self.authorities.is_empty() || self.identity.is_some()
    }
}

pub(crate) struct Tls(TlsConnector);

impl Tls {
    pub fn new(options: &TlsOptions) -> Result<Self> {
        // Named outright: rustls panics if it must choose among several that a program has enabled.
        // Ring has no post-quantum key exchange, but builds with nothing more than a C compiler.
        #[allow(deprecated)]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(Error::backend)?
            .with_root_certificates(roots(&options.authorities)?);
        let config = match &options.identity {
            None => config.with_no_client_auth(),
            Some(Identity { certificate, key }) => {
                let chain = certificates(certificate, "client certificate")?;
                // The parser's own error can quote a line of the key.
                let key = PrivateKeyDer::from_pem_slice(key)
                    .map_err(|_| unusable("client key", "it is no unencrypted key in PEM"))?;
                (config.with_client_auth_cert(chain, key))
                    .map_err(|why| unusable("client certificate or its key", why))?
            }
        };
        Ok(Self(Arc::new(config).into()))
    }

    pub async fn secure(
        &self,
        host: &str,
        stream: Box<dyn ByteStream>,
    ) -> io::Result<Box<dyn ByteStream>> {
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        Ok(Box::new(self.0.connect(name, stream).await?))
    }
}

/// Whether one side has rejected the other, as opposed to the network failing.
pub(crate) fn is_tls_failure(error: &io::Error) -> bool {
    (error.get_ref()).is_some_and(|source| source.is::<rustls::Error>())
}

/// What to do about the faults that home-made certificates often have. Rustls has no type for some
/// of them, so this goes by their names.
pub(crate) fn cure_for(error: &impl Debug) -> Option<&'static str> {
    const CURES: [(&str, &str); 4] = [
        (
            "UnsupportedCertVersion",
            "a certificate of X.509 version 1 is not accepted, so issue it again as version 3, \
             with an extension such as subjectAltName",
        ),
        (
            "NotValidForName",
            "the broker's certificate must list the URI's host in its subjectAltName, since the \
             common name is not read",
        ),
        (
            "CaUsedAsEndEntity",
            "the broker shows an authority's certificate as its own, so issue it one with \
             basicConstraints=CA:FALSE",
        ),
        (
            "UnknownIssuer",
            "pass the authority that signed the broker's certificate to `ca_certificate`",
        ),
    ];
    let shown = format!("{error:?}");
    let known = CURES.iter().find(|(name, _)| shown.contains(name));
    known.map(|(_, cure)| *cure)
}

fn unusable(what: &str, why: impl Display + Debug) -> Error {
    let cure = cure_for(&why).map_or_else(String::new, |cure| format!("; {cure}"));
    Error::Invalid(format!("the {what} cannot be used: {why}{cure}"))
}

fn certificates(pem: &[u8], what: &str) -> Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>() {
        Ok(found) if !found.is_empty() => Ok(found),
        _ => Err(unusable(what, "it is no certificate in PEM")),
    }
}

fn roots(authorities: &[Vec<u8>]) -> Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    if authorities.is_empty() {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    }
    for pem in authorities {
        for certificate in certificates(pem, "CA certificate")? {
            (roots.add(certificate)).map_err(|why| unusable("CA certificate", why))?;
        }
    }
    if roots.is_empty() {
        return Err(Error::Invalid(
            "this system has no root certificates for TLS: install some, or pass `ca_certificate`"
                .into(),
        ));
    }
    Ok(roots)
}
