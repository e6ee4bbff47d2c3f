use std::sync::{Arc, atomic::Ordering};

use futures::future::join_all;
use serde_json::Value;
use tokio::net::TcpListener;
use windlass_object::{Gvk, Key, ObjectId};
use windlass_webhook::{Server, ServerBuilder};

use super::{
    FIELD_MANAGER, Versions, WebhookFlags, Webhooks, bundle,
    issuer::{Issuer, Store},
    keeper::{Authority, Keeper, lost_a_race},
    migration, secret_name,
};
use crate::{Address, BoxError, Manager, ManagerError, port::Port};

/// Replicas that start together race to make the Secret.
const RACE_RETRIES: u32 = 10;

impl Manager {
    /// Gets a certificate, and installs the webhook configurations and the definitions of the kinds with
    /// several versions. While the manager runs, every replica serves them, renews the certificate and
    /// keeps each `caBundle` current, and the leader migrates stored objects.
    ///
    /// Call it once. With a conversion, `/readyz` no longer waits for caches, since their lists may need it.
    ///
    /// # Errors
    ///
    /// If the port is in use, the certificate cannot be read or stored, or the cluster refuses an object.
    pub async fn serve_webhooks(
        &self,
        webhooks: Webhooks,
        flags: &WebhookFlags,
    ) -> Result<(), ManagerError> {
        if webhooks.is_empty() {
            return Ok(());
        }
        let address = flags.webhook_bind_address.clone();
        let address = address.or(Some(Address::port(Webhooks::PORT)));
        let Some(port) = Port::bind("webhooks", address).await? else {
            return Ok(());
        };
        let started = self.start_webhooks(webhooks, flags, port.listener).await;
        started.map_err(ManagerError::Webhooks)
    }

    async fn start_webhooks(
        &self,
        webhooks: Webhooks,
        flags: &WebhookFlags,
        listener: TcpListener,
    ) -> Result<(), BoxError> {
        let namespace = flags.webhook_namespace.as_deref();
        let namespace = namespace.unwrap_or(self.client().default_namespace());
        let (configuration, host) = flags.endpoint(&self.name, namespace);
        let (server, authority) = match &flags.webhook_cert_dir {
            Some(folder) => {
                let mut authority = Authority::Mounted(folder.join("ca.crt"), String::new());
                authority.refresh().await?;
                (
                    Server::builder(folder.join("tls.crt"), folder.join("tls.key")),
                    authority,
                )
            }
            None => {
                let issuer = self.issuer(&webhooks, namespace, host).await?;
                let server = Server::with_identity(issuer.identity.clone());
                (server, Authority::Own(Box::new(issuer)))
            }
        };
        let conversions = webhooks.kinds.iter().map(|it| it.conversion().clone());
        let server = conversions.fold(server, ServerBuilder::conversion);
        let server = webhooks
            .hooks
            .iter()
            .cloned()
            .fold(server, ServerBuilder::hook);
        let server = server.listen(listener).await?;

        let mut targets = Vec::new();
        for object in webhooks.objects_at(&configuration) {
            targets.push(self.install_trusting(object, &authority).await?);
        }
        self.webhook(server);
        let keeper = Keeper {
            cache: self.cache.clone(),
            authority,
            targets,
        };
        self.task("webhook certificate", |stop| async move {
            stop.run_until_cancelled(keeper.run()).await;
            Ok(())
        });
        if !webhooks.kinds.is_empty() {
            (self.readiness.serves_conversions).store(true, Ordering::Relaxed);
            self.migrate(webhooks.kinds.into());
        }
        Ok(())
    }

    async fn issuer(
        &self,
        webhooks: &Webhooks,
        namespace: &str,
        host: String,
    ) -> Result<Issuer, BoxError> {
        let key = Key::namespaced(namespace, &secret_name(&self.name));
        let store = Store {
            cache: self.cache.clone(),
            secret: ObjectId::new(Gvk::new("", "v1", "Secret"), key),
            host,
            lifetime: webhooks.lifetime,
        };
        let mut retries = 0..RACE_RETRIES;
        loop {
            match store.open().await {
                Err(error) if lost_a_race(&error) && retries.next().is_some() => {}
                keyring => return Issuer::new(store, keyring?, webhooks.pause),
            }
        }
    }

    async fn install_trusting(
        &self,
        mut object: Value,
        authority: &Authority,
    ) -> Result<ObjectId, BoxError> {
        let id = ObjectId::of_manifest(&object)?;
        let mut present = None;
        let mut retries = 0..RACE_RETRIES;
        // If only the bundle is missing, an apply would make us an owner of every field, and the next
        // `kubectl apply --server-side` that changes one would conflict.
        while let Some(live) = self.cache.read_live(&id).await? {
            let value = live.decode()?;
            present = bundle::read(&value).pop();
            match authority.publish(&self.cache, &live, &value).await {
                Err(error) if error.is_conflict() && retries.next().is_some() => {}
                published => {
                    published?;
                    break;
                }
            }
        }
        if let Some(pem) = authority.wanted(&present.unwrap_or_default().1) {
            bundle::fill(&mut object, &pem);
        }
        self.install(object).await?;
        Ok(id)
    }

    fn migrate(&self, kinds: Arc<[Versions]>) {
        let cache = self.cache.clone();
        self.leader_task("storage migration", move |stop, fence| {
            let (writer, kinds) = (
                cache.writer(FIELD_MANAGER).fenced(fence),
                Arc::clone(&kinds),
            );
            async move {
                let each = kinds.iter().map(|kind| migration::run(&writer, kind));
                stop.run_until_cancelled(join_all(each)).await;
                Ok(())
            }
        });
    }
}
