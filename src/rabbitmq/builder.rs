use std::fmt;
use std::sync::Arc;

use super::backend::{JobQueues, RabbitMqBackend};
use super::client::Client;
use super::transport::dial::Dialer;
use super::transport::pool::Pool;
use super::transport::tls::TlsOptions;
use crate::Result;

impl RabbitMqBackend {
    /// Connects to `amqp://user:password@host:port/vhost`, or with the `tls` feature to `amqps://`.
    ///
    /// Two options in the URI bound every wait. `connection_timeout` is the milliseconds that the
    /// broker may take to connect, or stay silent while a request waits (10,000 by default), and
    /// `heartbeat` the seconds between signs of life (10 by default).
    ///
    /// It is cancel safe.
    ///
    /// # Errors
    ///
    /// As for the [builder](RabbitMqBackendBuilder::connect).
    pub async fn connect(uri: &str) -> Result<Self> {
        Self::builder(uri).connect().await
    }

    /// Starts on a backend with more settings than a [URI](Self::connect) has.
    pub fn builder(uri: impl Into<String>) -> RabbitMqBackendBuilder {
        RabbitMqBackendBuilder {
            uris: vec![uri.into()],
            job_queues: JobQueues::Declared,
            connection_name: "membroker".into(),
            tls: TlsOptions::default(),
        }
    }
}

/// The settings of a [`RabbitMqBackend`]. Its `Debug` shows no URI and no key.
///
/// ```no_run
/// # async fn example() -> membroker::Result<()> {
/// let backend = membroker::RabbitMqBackend::builder("amqp://app:secret@rabbit-1")
///     .or("amqp://app:secret@rabbit-2")
///     .connection_name("billing")
///     .connect()
///     .await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use = "a builder does nothing until `connect` is awaited"]
pub struct RabbitMqBackendBuilder {
    uris: Vec<String>,
    job_queues: JobQueues,
    connection_name: String,
    tls: TlsOptions,
}

impl RabbitMqBackendBuilder {
    /// Adds another node of the same cluster.
    ///
    /// Each new connection tries the nodes in turn, from the one that answered last. Either all
    /// URIs use TLS or none does.
    pub fn or(mut self, uri: impl Into<String>) -> Self {
        self.uris.push(uri.into());
        self
    }

    /// Uses queues that an operator has made, whatever their arguments.
    ///
    /// `declare` then only checks that each is there, and gives
    /// [`UnknownQueue`](crate::Error::UnknownQueue) if not. The backend still makes its own queues
    /// for delays and dead letters, and binds the operator's to the delay ladder.
    pub fn existing_queues(mut self) -> Self {
        self.job_queues = JobQueues::Existing;
        self
    }

    /// The name that the broker lists the connections under, each with its purpose after it, as in
    /// `billing (consuming)`. The default is `membroker`.
    pub fn connection_name(mut self, name: impl Into<String>) -> Self {
        self.connection_name = name.into();
        self
    }

    /// Trusts the authorities in `pem`, in place of the system's. A second call adds to them.
    ///
    /// ```no_run
    /// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
    /// let backend = membroker::RabbitMqBackend::builder("amqps://app:secret@rabbit.internal")
    ///     .ca_certificate(std::fs::read("ca.pem")?)
    ///     .client_identity(std::fs::read("app.pem")?, std::fs::read("app.key")?)
    ///     .connect()
    ///     .await?;
    /// # Ok(()) }
    /// ```
    #[cfg(feature = "tls")]
    #[cfg_attr(docsrs, doc(cfg(feature = "tls")))]
    pub fn ca_certificate(mut self, pem: impl AsRef<[u8]>) -> Self {
        self.tls.authorities.push(pem.as_ref().to_vec());
        self
    }

    /// Shows the broker this certificate chain, the client's own first. The key is unencrypted.
    #[cfg(feature = "tls")]
    #[cfg_attr(docsrs, doc(cfg(feature = "tls")))]
    pub fn client_identity(
        mut self,
        certificate_pem: impl AsRef<[u8]>,
        key_pem: impl AsRef<[u8]>,
    ) -> Self {
        self.tls.identity = Some(super::transport::tls::Identity {
            certificate: certificate_pem.as_ref().to_vec(),
            key: key_pem.as_ref().to_vec(),
        });
        self
    }

    /// Connects to the first node that answers. It is cancel safe.
    ///
    /// # Errors
    ///
    /// [`Invalid`](crate::Error::Invalid) if a URI, a certificate or a key is malformed, if a URI
    /// has a TLS option such as `cacertfile`, if `amqps://` is used without the `tls` feature, if
    /// `amqp://` is mixed with TLS, or if every node refuses the login or the vhost.
    /// [`Backend`](crate::Error::Backend) if the nodes cannot be reached, or fail the TLS handshake.
    pub async fn connect(self) -> Result<RabbitMqBackend> {
        let dialer = Dialer::new(&self.uris, &self.tls, self.connection_name)?;
        Ok(RabbitMqBackend {
            client: Arc::new(Client::new(Pool::open(dialer).await?)),
            job_queues: self.job_queues,
        })
    }
}

impl fmt::Debug for RabbitMqBackendBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RabbitMqBackendBuilder")
            .field("nodes", &self.uris.len())
            .field("job_queues", &self.job_queues)
            .field("connection_name", &self.connection_name)
            .finish_non_exhaustive()
    }
}
