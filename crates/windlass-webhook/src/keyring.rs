//! Self-signed certificates, and the steps of a renewal in which no handshake fails.

use std::collections::BTreeMap;
use std::fmt;
use std::time::{Duration, SystemTime};

use rcgen::{CertificateParams, DnType, ExtendedKeyUsagePurpose, KeyPair};
use rustls::RootCertStore;
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;

use crate::certificate::{provider, server_config};
use crate::{Error, Identity};

type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// The last second that X.509 can say.
const LATEST: Duration = Duration::from_secs(253_402_300_799);

/// The certificate that replicas show, and those that their clients must trust.
///
/// A renewal is [`renew`](Self::renew) and then [`advance`](Self::advance) twice. Between steps, wait
/// until every client and replica has seen the last one.
///
/// | After | Shown | Trusted |
/// |---|---|---|
/// | `renew` | The old one | Both |
/// | `advance` | The new one | Both |
/// | `advance` | The new one | The new one |
#[derive(Clone, PartialEq, Eq)]
pub struct Keyring {
    current: Pair,
    next: Option<Pair>,
    bundle: String,
}

#[derive(Clone, PartialEq, Eq)]
struct Pair {
    certificate: String,
    key: String,
}

impl Keyring {
    /// Makes a key and a certificate for `host`, a DNS name or an IP address.
    pub fn new(host: &str, expires: SystemTime) -> Result<Self, Error> {
        let current = Pair::issue(host, expires)?;
        Ok(Self {
            bundle: current.certificate.clone(),
            current,
            next: None,
        })
    }

    /// Reads what [`files`](Self::files) gave. `None` if that is missing or damaged.
    pub fn from_files(files: &BTreeMap<String, Vec<u8>>) -> Option<Self> {
        let text = |name: &str| String::from_utf8(files.get(name)?.clone()).ok();
        let pair = |stem: &str| {
            let pair = Pair {
                certificate: text(&format!("{stem}.crt"))?,
                key: text(&format!("{stem}.key"))?,
            };
            pair.identity().is_ok().then_some(pair)
        };
        let (current, next, bundle) = (pair("tls")?, pair("next"), text("ca.crt")?);
        let is_trusted = |pair: &Pair| bundle.contains(&pair.certificate);
        (is_trusted(&current) && next.iter().all(is_trusted)).then_some(Self {
            current,
            next,
            bundle,
        })
    }

    /// The PEM data of a Secret: `tls.crt`, `tls.key`, `ca.crt`, and for a while `next.crt` and `next.key`.
    pub fn files(&self) -> BTreeMap<String, Vec<u8>> {
        let mut files = vec![
            ("tls.crt", &self.current.certificate),
            ("tls.key", &self.current.key),
            ("ca.crt", &self.bundle),
        ];
        if let Some(next) = &self.next {
            files.extend([("next.crt", &next.certificate), ("next.key", &next.key)]);
        }
        let owned = |(name, text): (&str, &String)| (name.to_owned(), text.clone().into_bytes());
        files.into_iter().map(owned).collect()
    }

    /// What a server shows.
    pub fn identity(&self) -> Result<Identity, Error> {
        (self.current.identity()).map_err(|source| Error::Key {
            certificate: "tls.crt".into(),
            key: "tls.key".into(),
            source,
        })
    }

    /// What clients must trust, in PEM.
    pub fn ca_bundle(&self) -> &str {
        &self.bundle
    }

    /// Whether the certificate that is shown is for `host`.
    pub fn is_for(&self, host: &str) -> bool {
        let check = self
            .current
            .check(|_, parsed| Ok(verify_server_name(parsed, &ServerName::try_from(host)?)?));
        check.is_ok()
    }

    /// Whether the certificate that is shown will not have expired at `time`.
    pub fn lasts_until(&self, time: SystemTime) -> bool {
        let check = self.current.check(|der, parsed| {
            let mut roots = RootCertStore::empty();
            roots.add(der.clone())?;
            let time = UnixTime::since_unix_epoch(since_epoch(time));
            let algorithms = provider().signature_verification_algorithms.all;
            Ok(verify_server_cert_signed_by_trust_anchor(
                parsed,
                &roots,
                &[],
                time,
                algorithms,
            )?)
        });
        check.is_ok()
    }

    /// Whether a renewal has steps left.
    pub fn is_renewing(&self) -> bool {
        self.bundle != self.current.certificate
    }

    /// Makes the next key and certificate, which are trusted but not shown yet.
    pub fn renew(&self, host: &str, expires: SystemTime) -> Result<Self, Error> {
        let next = Pair::issue(host, expires)?;
        Ok(Self {
            bundle: format!("{}{}", self.bundle, next.certificate),
            current: self.current.clone(),
            next: Some(next),
        })
    }

    /// Takes a renewal's next step.
    #[must_use]
    pub fn advance(&self) -> Self {
        let mut advanced = self.clone();
        match advanced.next.take() {
            Some(next) => advanced.current = next,
            None => advanced.bundle.clone_from(&self.current.certificate),
        }
        advanced
    }
}

impl Pair {
    /// It is valid from long ago, so that a client whose clock is behind accepts it.
    fn issue(host: &str, expires: SystemTime) -> Result<Self, Error> {
        let issue = || -> Result<Self, BoxError> {
            ServerName::try_from(host)?;
            let key = KeyPair::generate()?;
            let mut params = CertificateParams::new([host.to_owned()])?;
            params.not_after = rcgen::date_time_ymd(1970, 1, 1) + since_epoch(expires).min(LATEST);
            params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
            (params.distinguished_name).push(DnType::CommonName, "windlass-webhook");
            Ok(Self {
                certificate: params.self_signed(&key)?.pem(),
                key: key.serialize_pem(),
            })
        };
        issue().map_err(|source| Error::Issue {
            host: host.to_owned(),
            source,
        })
    }

    fn identity(&self) -> Result<Identity, BoxError> {
        let certificate = CertificateDer::from_pem_slice(self.certificate.as_bytes())?;
        // The parser's own error may quote a line of the key.
        let key = PrivateKeyDer::from_pem_slice(self.key.as_bytes()).map_err(|_| "no PEM key")?;
        Ok(Identity::new(server_config(vec![certificate], key)?))
    }

    fn check(
        &self,
        check: impl FnOnce(&CertificateDer<'_>, &ParsedCertificate<'_>) -> Result<(), BoxError>,
    ) -> Result<(), BoxError> {
        let der = CertificateDer::from_pem_slice(self.certificate.as_bytes())?;
        check(&der, &ParsedCertificate::try_from(&der)?)
    }
}

fn since_epoch(time: SystemTime) -> Duration {
    (time.duration_since(SystemTime::UNIX_EPOCH)).unwrap_or_default()
}

/// Never the keys.
impl fmt::Debug for Keyring {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Keyring")
            .field("is_renewing", &self.is_renewing())
            .finish_non_exhaustive()
    }
}
