use std::path::{Path, PathBuf};

use rcgen::{CertifiedKey, KeyPair};

use crate::error::{Context, Result};
use crate::watchdog::Folder;

/// A self-signed certificate for `127.0.0.1`, as a webhook under test needs. Its files are removed
/// when it is dropped.
#[derive(Debug)]
pub struct Certificate {
    folder: Folder,
    pem: String,
}

impl Certificate {
    /// Makes a new key and certificate.
    pub fn generate() -> Result<Self> {
        let (folder, pair) = (Folder::new()?, self_signed()?);
        let pem = pair.cert.pem();
        folder.write("tls.crt", &pem)?;
        folder.write("tls.key", pair.signing_key.serialize_pem())?;
        folder.write("ca.crt", &pem)?;
        Ok(Self { folder, pem })
    }

    /// Holds `tls.crt`, `tls.key` and `ca.crt`, like a mounted Secret of cert-manager's.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// The certificate's PEM file.
    pub fn file(&self) -> PathBuf {
        self.folder().join("tls.crt")
    }

    /// The private key's PEM file.
    pub fn key_file(&self) -> PathBuf {
        self.folder().join("tls.key")
    }

    /// What a client must trust, in PEM.
    pub fn ca_bundle(&self) -> &str {
        &self.pem
    }
}

pub(crate) fn self_signed() -> Result<CertifiedKey<KeyPair>> {
    rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])
        .context("cannot generate a certificate")
}
