use std::fs::File;
use std::io::Read;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use rcgen::{CertifiedKey, KeyPair};
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;

use crate::certificate::self_signed;
use crate::error::{Context, Result};
use crate::watchdog::Folder;

pub(crate) const CERTIFICATE_FILE: &str = "server.crt";
pub(crate) const KEY_FILE: &str = "server.key";
pub(crate) const PUBLIC_KEY_FILE: &str = "server.pub";
pub(crate) const TOKEN_FILE: &str = "tokens.csv";

/// One control plane's secrets. A single key serves TLS, for proxies too, and signs tokens.
pub(crate) struct Credentials {
    server: CertifiedKey<KeyPair>,
    pub(crate) admin_token: String,
}

impl Credentials {
    pub(crate) fn generate(folder: &Folder) -> Result<Self> {
        let server = self_signed()?;
        let mut random = [0; 24];
        File::open("/dev/urandom")
            .and_then(|mut source| source.read_exact(&mut random))
            .context("cannot generate a token")?;
        let admin_token = BASE64_URL_SAFE_NO_PAD.encode(random);

        folder.write(CERTIFICATE_FILE, server.cert.pem())?;
        folder.write(KEY_FILE, server.signing_key.serialize_pem())?;
        folder.write(PUBLIC_KEY_FILE, server.signing_key.public_key_pem())?;
        folder.write(
            TOKEN_FILE,
            format!("{admin_token},admin,admin,system:masters\n"),
        )?;
        Ok(Self {
            server,
            admin_token,
        })
    }

    pub(crate) fn certificate(&self) -> &rcgen::Certificate {
        &self.server.cert
    }

    pub(crate) fn tls_server(&self) -> Result<ServerConfig> {
        let key = PrivateKeyDer::Pkcs8(self.server.signing_key.serialize_der().into());
        #[expect(
            deprecated,
            reason = "tests on loopback need no post-quantum key exchange"
        )]
        let provider = rustls::crypto::ring::default_provider();
        ServerConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .context("cannot set up TLS")?
            .with_no_client_auth()
            .with_single_cert(vec![self.server.cert.der().clone()], key)
            .context("cannot set up TLS")
    }
}
