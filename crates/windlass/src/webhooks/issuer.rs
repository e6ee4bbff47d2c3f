//! The certificate that replicas share through a Secret. Any of them may take a renewal's next step:
//! the Secret's resource version lets only one succeed.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::{ByteString, api::core::v1::Secret};
use serde_json::json;
use tokio::time::Instant;
use windlass_cache::{Cache, Write};
use windlass_object::ObjectId;
use windlass_webhook::{Identity, Keyring};

use super::FIELD_MANAGER;
use crate::BoxError;

const LABEL: &str = "windlass.dev/webhook-certificate";

pub(super) struct Store {
    pub(super) cache: Cache,
    pub(super) secret: ObjectId,
    pub(super) host: String,
    pub(super) lifetime: Duration,
}

pub(super) struct Issuer {
    store: Store,
    pub(super) pause: Duration,
    pub(super) identity: Identity,
    keyring: Keyring,
    /// Since when every `caBundle` has been this keyring's.
    published: Option<Instant>,
}

#[derive(Default)]
struct Stored {
    keyring: Option<Keyring>,
    resource_version: Option<String>,
}

impl Store {
    /// The stored keyring, or a new one if that is of no use. Only a start judges the host's name, so
    /// that the replicas of two releases do not fight over it.
    pub(super) async fn open(&self) -> Result<Keyring, BoxError> {
        let (stored, now) = (self.read().await?, self.cache.clock().now());
        match stored.keyring {
            Some(keyring) if keyring.is_for(&self.host) && keyring.lasts_until(now) => Ok(keyring),
            _ => {
                let keyring = Keyring::new(&self.host, now + self.lifetime)?;
                self.write(&keyring, stored.resource_version).await?;
                Ok(keyring)
            }
        }
    }

    async fn read(&self) -> Result<Stored, BoxError> {
        let Some(object) = self.cache.read_live(&self.secret).await? else {
            return Ok(Stored::default());
        };
        let data = object.decode::<Secret>()?.data.unwrap_or_default();
        if !data.is_empty() && object.meta().labels().get(LABEL).is_none() {
            let advice = "delete it, or mount it and pass --webhook-cert-dir";
            return Err(format!("{} is not this program's: {advice}", self.secret).into());
        }
        let files = data.into_iter().map(|(name, bytes)| (name, bytes.0));
        Ok(Stored {
            keyring: Keyring::from_files(&files.collect()),
            resource_version: Some(object.meta().resource_version().to_owned()),
        })
    }

    async fn write(&self, keyring: &Keyring, version: Option<String>) -> Result<(), BoxError> {
        let files = keyring.files().into_iter();
        let data = BTreeMap::from_iter(files.map(|(name, bytes)| (name, ByteString(bytes))));
        let key = self.secret.key();
        let mut secret = json!({
            "apiVersion": "v1", "kind": "Secret", "data": data,
            "metadata": {"namespace": key.namespace(), "name": key.name(), "labels": {LABEL: "true"}},
        });
        let write = match version {
            None => Write::create(secret),
            Some(version) => {
                for name in ["next.crt", "next.key"] {
                    secret["data"][name] = json!(data.get(name));
                }
                Write::merge_patch(self.secret.clone(), secret).if_version(version)
            }
        };
        self.cache.writer(FIELD_MANAGER).write(write).await?;
        tracing::info!(secret = %key, renewing = keyring.is_renewing(), "stored the webhook certificate");
        Ok(())
    }
}

impl Issuer {
    pub(super) fn new(store: Store, keyring: Keyring, pause: Duration) -> Result<Self, BoxError> {
        Ok(Self {
            pause: pause.min(store.lifetime / 12),
            identity: keyring.identity()?,
            store,
            keyring,
            published: None,
        })
    }

    pub(super) fn secret(&self) -> &ObjectId {
        &self.store.secret
    }

    pub(super) fn ca_bundle(&self) -> &str {
        self.keyring.ca_bundle()
    }

    /// Notes whether every `caBundle` is [`ca_bundle`](Self::ca_bundle) now.
    pub(super) fn set_published(&mut self, published: bool) {
        self.published = published.then(|| self.published.unwrap_or_else(Instant::now));
    }

    /// Whether the time has come for a step.
    pub(super) fn is_due(&self) -> bool {
        let now = self.store.cache.clock().now();
        match self.keyring.is_renewing() {
            true => self.published.is_some_and(|it| it.elapsed() >= self.pause),
            false => !self.keyring.lasts_until(now + self.store.lifetime / 3),
        }
    }

    /// Follows the Secret, and takes a step if one is due.
    pub(super) async fn refresh(&mut self) -> Result<(), BoxError> {
        let stored = self.store.read().await?;
        // Renewing from memory replaces the key of a deleted Secret, and no request fails.
        let is_lost = stored.keyring.is_none();
        if let Some(keyring) = stored.keyring {
            self.adopt(keyring)?;
        }
        let (host, now) = (&self.store.host, self.store.cache.clock().now());
        let expires = now + self.store.lifetime;
        let next = if !self.keyring.lasts_until(now) {
            Keyring::new(host, expires)?
        } else if !is_lost && !self.is_due() {
            return Ok(());
        } else if !is_lost && self.keyring.is_renewing() {
            self.keyring.advance()
        } else {
            self.keyring.renew(host, expires)?
        };
        self.store.write(&next, stored.resource_version).await?;
        self.adopt(next)
    }

    fn adopt(&mut self, keyring: Keyring) -> Result<(), BoxError> {
        if keyring != self.keyring {
            self.identity.replace(&keyring.identity()?);
            (self.keyring, self.published) = (keyring, None);
        }
        Ok(())
    }
}
