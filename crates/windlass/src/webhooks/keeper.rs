//! Keeps every `caBundle` in step with the certificate.
//!
//! It changes nothing else and makes no object again, so that it neither fights a newer release nor
//! undoes an uninstall.

use std::{io::ErrorKind, path::PathBuf, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::{StreamExt, stream::select_all};
use serde_json::Value;
use tokio::time::{sleep, timeout};
use windlass_cache::{Cache, Detail, Error, Object, Query, Write};
use windlass_object::ObjectId;

use super::{FIELD_MANAGER, bundle, issuer::Issuer};
use crate::BoxError;

const FILE_POLL: Duration = Duration::from_secs(1);
/// Between rounds, so that a fight with another writer of `caBundle` is slow.
const REST: Duration = Duration::from_millis(250);
const RETRIES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(REST)
    .with_max_delay(Duration::from_secs(30))
    .without_max_times();
const ROUND_TIMEOUT: Duration = Duration::from_secs(60);

/// Where the certificates to trust come from.
pub(super) enum Authority {
    Own(Box<Issuer>),
    /// A `ca.crt`, and its certificates. With none, the bundles are left to others.
    Mounted(PathBuf, String),
}

pub(super) struct Keeper {
    pub(super) cache: Cache,
    pub(super) authority: Authority,
    /// The webhook configurations and definitions.
    pub(super) targets: Vec<ObjectId>,
}

impl Authority {
    /// What a bundle that holds `present` should hold.
    pub(super) fn wanted(&self, present: &str) -> Option<String> {
        match self {
            Self::Own(issuer) => Some(issuer.ca_bundle().to_owned()),
            Self::Mounted(_, pem) => (!pem.is_empty()).then(|| bundle::including(pem, present)),
        }
    }

    pub(super) async fn refresh(&mut self) -> Result<(), BoxError> {
        match self {
            Self::Own(issuer) => issuer.refresh().await?,
            Self::Mounted(path, pem) => *pem = read_certificates(path).await?,
        }
        Ok(())
    }

    /// Corrects the bundles of `target`, which decodes to `value`, unless it has changed since.
    pub(super) async fn publish(
        &self,
        cache: &Cache,
        target: &Object,
        value: &Value,
    ) -> Result<(), Error> {
        let corrections = self.corrections(value);
        if !corrections.is_empty() {
            let patch = Write::json_patch(target.id(), corrections);
            let patch = patch.if_version(target.meta().resource_version());
            cache.writer(FIELD_MANAGER).write(patch).await?;
        }
        Ok(())
    }

    fn corrections(&self, target: &Value) -> Vec<Value> {
        bundle::corrections(target, |present| self.wanted(present))
    }

    /// Returns when it has news. It sends no request.
    async fn due(&self) {
        match self {
            Self::Own(issuer) => {
                while !issuer.is_due() {
                    sleep((issuer.pause / 4).max(REST)).await;
                }
            }
            Self::Mounted(path, pem) => {
                while read_certificates(path).await.is_ok_and(|it| it == *pem) {
                    sleep(FILE_POLL).await;
                }
            }
        }
    }

    fn set_published(&mut self, published: bool) {
        if let Self::Own(issuer) = self {
            issuer.set_published(published);
        }
    }
}

impl Keeper {
    /// Never returns.
    pub(super) async fn run(mut self) {
        let secret = match &self.authority {
            Authority::Own(issuer) => Some(issuer.secret()),
            Authority::Mounted(..) => None,
        };
        let watches = self.targets.iter().chain(secret).map(|id| {
            let query = Query::new(id.gvk().clone()).namespaces(id.key().namespace());
            let query = query.fields(format!("metadata.name={}", id.key().name()));
            self.cache.watch(query.detail(Detail::Metadata)).subscribe()
        });
        let mut changes = select_all(watches).ready_chunks(1024);
        let mut retries = RETRIES.build();
        loop {
            let round = timeout(ROUND_TIMEOUT, self.round()).await;
            match round.unwrap_or_else(|elapsed| Err(elapsed.into())) {
                Ok(()) => {
                    retries = RETRIES.build();
                    sleep(REST).await;
                    tokio::select! {
                        biased;
                        _ = changes.next() => {}
                        () = self.authority.due() => {}
                    }
                }
                Err(error) => {
                    if !lost_a_race(&error) {
                        let error: &dyn std::error::Error = &*error;
                        tracing::warn!(error, "cannot keep the webhook certificate current");
                    }
                    sleep(retries.next().unwrap_or(REST)).await;
                }
            }
        }
    }

    /// The targets are read before the Secret and patched at the version that was read, so a slow
    /// replica never puts an older bundle over a newer one.
    async fn round(&mut self) -> Result<(), BoxError> {
        let mut targets = Vec::new();
        let mut failure = None;
        for id in &self.targets {
            match self.cache.read_live(id).await {
                Ok(Some(object)) => targets.push((object.decode::<Value>()?, object)),
                Ok(None) => {}
                // This replica must still follow the Secret.
                Err(error) => failure = Some(error),
            }
        }
        if failure.is_some()
            || targets
                .iter()
                .any(|it| !self.authority.corrections(&it.0).is_empty())
        {
            self.authority.set_published(false);
        }
        self.authority.refresh().await?;
        for (value, object) in &targets {
            let written = self.authority.publish(&self.cache, object, value).await;
            failure = failure.or(written.err());
        }
        self.authority.set_published(failure.is_none());
        failure.map_or(Ok(()), |error| Err(error.into()))
    }
}

/// Whether another replica wrote first.
pub(super) fn lost_a_race(error: &BoxError) -> bool {
    let error = error.downcast_ref::<Error>();
    error.is_some_and(|it| it.is_conflict() || it.is_already_exists())
}

async fn read_certificates(path: &std::path::Path) -> Result<String, BoxError> {
    match tokio::fs::read(path).await {
        Ok(pem) => Ok(bundle::certificates(&String::from_utf8_lossy(&pem)).concat()),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(String::new()),
        Err(error) => Err(format!("cannot read {}: {error}", path.display()).into()),
    }
}
