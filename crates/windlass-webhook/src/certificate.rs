//! The serving certificate, kept in step with its files or set from memory.

use std::error::Error as _;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::sync::{Mutex, watch};
use tokio_rustls::TlsAcceptor;

use crate::Error;

/// The certificate that a server shows. Clones share it.
#[derive(Clone)]
pub struct Identity(watch::Sender<TlsAcceptor>);

impl Identity {
    pub(crate) fn new(config: ServerConfig) -> Self {
        Self(watch::Sender::new(Arc::new(config).into()))
    }

    /// Shows the certificate of `other` from the next connection on. Open ones stay open.
    pub fn replace(&self, other: &Self) {
        let acceptor = other.0.borrow().clone();
        self.0.send_replace(acceptor);
    }
}

impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Identity").finish_non_exhaustive()
    }
}

#[derive(Debug)]
pub(crate) enum Source {
    Files(Files),
    Memory(Identity),
}

pub(crate) enum Certificate {
    Mounted(Mounted),
    Memory(Identity),
}

impl Certificate {
    pub(crate) async fn load(source: Source) -> Result<Self, Error> {
        match source {
            Source::Files(files) => Mounted::load(files).await.map(Self::Mounted),
            Source::Memory(identity) => Ok(Self::Memory(identity)),
        }
    }

    pub(crate) async fn acceptor(&self) -> TlsAcceptor {
        match self {
            Self::Mounted(mounted) => mounted.acceptor().await,
            Self::Memory(identity) => identity.0.borrow().clone(),
        }
    }
}

pub(crate) struct Mounted {
    files: Files,
    loaded: Mutex<Loaded>,
}

#[derive(Debug)]
pub(crate) struct Files {
    pub(crate) certificate: PathBuf,
    pub(crate) key: PathBuf,
}

struct Loaded {
    /// What the files held when last read, usable or not.
    contents: [Vec<u8>; 2],
    acceptor: TlsAcceptor,
}

impl Mounted {
    async fn load(files: Files) -> Result<Self, Error> {
        let contents = files.read().await?;
        let acceptor = files.parse(&contents)?;
        let loaded = Mutex::new(Loaded { contents, acceptor });
        Ok(Self { files, loaded })
    }

    /// Reads the files again. The API server keeps its connections, so this is rare, and unlike a
    /// file watcher it cannot miss the kubelet's swap of symbolic links.
    async fn acceptor(&self) -> TlsAcceptor {
        let mut loaded = self.loaded.lock().await;
        if let Err(error) = self.reload(&mut loaded).await {
            let cause = error.source().map(tracing::field::display);
            tracing::warn!(%error, cause, "keeping the previous webhook certificate");
        }
        loaded.acceptor.clone()
    }

    async fn reload(&self, loaded: &mut Loaded) -> Result<(), Error> {
        let contents = self.files.read().await?;
        if contents != loaded.contents {
            loaded.contents = contents;
            loaded.acceptor = self.files.parse(&loaded.contents)?;
            tracing::info!("loaded a new webhook certificate");
        }
        Ok(())
    }
}

impl Files {
    async fn read(&self) -> Result<[Vec<u8>; 2], Error> {
        let read = async |path| {
            let contents = tokio::fs::read(path).await;
            contents.map_err(|error| unreadable(path, error))
        };
        Ok([read(&self.certificate).await?, read(&self.key).await?])
    }

    fn parse(&self, [certificate, key]: &[Vec<u8>; 2]) -> Result<TlsAcceptor, Error> {
        let chain = CertificateDer::pem_slice_iter(without_bom(certificate))
            .collect::<Result<Vec<_>, _>>()
            .map_err(|error| unreadable(&self.certificate, error))?;
        if chain.is_empty() {
            return Err(unreadable(&self.certificate, "it holds no PEM certificate"));
        }
        // The parser's own error may quote a line of the key.
        let key = PrivateKeyDer::from_pem_slice(without_bom(key))
            .map_err(|_| unreadable(&self.key, "it holds no unencrypted PEM private key"))?;
        let config = server_config(chain, key).map_err(|error| Error::Key {
            certificate: self.certificate.clone(),
            key: self.key.clone(),
            source: error.into(),
        })?;
        Ok(Arc::new(config).into())
    }
}

pub(crate) fn server_config(
    chain: Vec<CertificateDer<'static>>,
    key: PrivateKeyDer<'static>,
) -> Result<ServerConfig, rustls::Error> {
    ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key)
}

/// The provider that the application installed, such as a post-quantum one, or else *ring*.
pub(crate) fn provider() -> Arc<CryptoProvider> {
    #[expect(
        deprecated,
        reason = "kube uses ring too, and the alternative is a long C build"
    )]
    let ring = || Arc::new(rustls::crypto::ring::default_provider());
    CryptoProvider::get_default().map_or_else(ring, Arc::clone)
}

fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}

fn unreadable(path: &Path, cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
    Error::File {
        path: path.to_owned(),
        source: cause.into(),
    }
}
