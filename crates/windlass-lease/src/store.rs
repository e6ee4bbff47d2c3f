//! The election's Leases on the API server: their names, their format and the requests.

use std::{collections::BTreeMap, time::Duration};

use futures::future::join_all;
use k8s_openapi::{api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::MicroTime};
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, ListParams, PostParams, Preconditions},
};
use parking_lot::Mutex;

use crate::{
    Config, Error,
    machine::protocol::{Action, Record, Reply, Request, Slot, Snapshot, Write, Written},
};

/// The writer's shard count. Plain leader election leaves it out, as client-go does.
const SHARDS_ANNOTATION: &str = "windlass.dev/shards";

#[derive(Debug)]
pub(crate) struct Store {
    api: Api<Lease>,
    config: Config,
    identity: String,
    /// Each Lease as last seen, so that an update keeps the fields that are not ours.
    leases: Mutex<BTreeMap<Slot, Lease>>,
    refusal: Mutex<Option<Error>>,
}

enum Failure {
    Conflict,
    Other,
}

impl Store {
    pub(crate) fn new(client: Client, config: Config, identity: String) -> Self {
        Self {
            api: Api::namespaced(client, &config.namespace),
            config,
            identity,
            leases: Mutex::default(),
            refusal: Mutex::default(),
        }
    }

    pub(crate) async fn exchange(&self, request: Request) -> Reply {
        match request {
            Request::Read => Reply::Read(self.read().await.ok()),
            Request::Write(writes) => {
                let results = writes.into_iter().map(|write| async {
                    let written = match self.write(&write).await {
                        Ok(written) => written,
                        Err(Failure::Conflict) => Written::Conflict,
                        Err(Failure::Other) => Written::Unknown,
                    };
                    (write, written)
                });
                Reply::Write(join_all(results).await)
            }
        }
    }

    /// A failure in the last exchange that retrying will not mend.
    pub(crate) fn take_refusal(&self) -> Option<Error> {
        self.refusal.lock().take()
    }

    async fn read(&self) -> Result<Snapshot, Failure> {
        let leases: BTreeMap<Slot, Lease> = self
            .fetch()
            .await?
            .into_iter()
            .filter_map(|lease| Some((self.slot(&lease.name_any())?, lease)))
            .collect();
        let snapshot = leases
            .iter()
            .map(|(slot, lease)| (slot.clone(), self.record(lease)))
            .collect();
        *self.leases.lock() = leases;
        Ok(snapshot)
    }

    async fn fetch(&self) -> Result<Vec<Lease>, Failure> {
        let name = &self.config.name;
        if self.config.shards == 1 {
            // An election that never had shards needs no more rights than client-go's.
            let first = self.call("get", name, self.api.get_opt(name)).await?;
            if !first
                .as_ref()
                .is_some_and(|lease| lease.annotations().contains_key(SHARDS_ANNOTATION))
            {
                return Ok(first.into_iter().collect());
            }
        }
        Ok(self
            .call("list", name, self.api.list(&ListParams::default()))
            .await?
            .items)
    }

    async fn write(&self, write: &Write) -> Result<Written, Failure> {
        let name = self.name(&write.slot);
        if write.action == Action::Delete {
            let preconditions = Preconditions {
                resource_version: write.version.clone(),
                uid: None,
            };
            let params = DeleteParams::default().preconditions(preconditions);
            let _gone = self
                .call("delete", &name, self.api.delete(&name, &params))
                .await?;
            return Ok(Written::Deleted);
        }

        let last = write
            .version
            .as_ref()
            .and_then(|_| self.leases.lock().get(&write.slot).cloned());
        // The server creates a Lease that is missing on update, unless the update has its old UID.
        let mut lease = last.unwrap_or_default();
        lease.metadata.name = Some(name.clone());
        lease.metadata.resource_version.clone_from(&write.version);
        lease.metadata.managed_fields = None;
        self.fill(&mut lease, write.action);

        let params = PostParams::default();
        let stored = if write.version.is_some() {
            self.call("update", &name, self.api.replace(&name, &params, &lease))
                .await?
        } else {
            self.call("create", &name, self.api.create(&params, &lease))
                .await?
        };
        let record = self.record(&stored);
        self.leases.lock().insert(write.slot.clone(), stored);
        Ok(Written::Stored(record))
    }

    /// Writes what client-go would write.
    fn fill(&self, lease: &mut Lease, action: Action) {
        let Config {
            shards, timings, ..
        } = self.config;
        if shards > 1 || lease.annotations().contains_key(SHARDS_ANNOTATION) {
            lease
                .annotations_mut()
                .insert(SHARDS_ANNOTATION.to_owned(), shards.to_string());
        }
        let exists = lease.metadata.resource_version.is_some();
        let spec = lease.spec.get_or_insert_default();
        let now = self.config.clock.now().try_into().ok().map(MicroTime);
        let (holder, seconds) = match action {
            Action::Hold => (
                self.identity.as_str(),
                timings.duration.as_secs_f64().ceil() as i32,
            ),
            Action::Release | Action::Delete => ("", 1),
        };
        if spec.holder_identity.as_deref() != Some(holder) {
            let transition = i32::from(exists && action == Action::Hold);
            spec.lease_transitions = Some(
                spec.lease_transitions
                    .unwrap_or(0)
                    .saturating_add(transition),
            );
            spec.holder_identity = Some(holder.to_owned());
            spec.acquire_time.clone_from(&now);
        }
        spec.lease_duration_seconds = Some(seconds);
        spec.renew_time = now;
    }

    fn record(&self, lease: &Lease) -> Record {
        let spec = lease.spec.as_ref();
        let seconds = spec.and_then(|spec| u64::try_from(spec.lease_duration_seconds?).ok());
        let shards = lease.annotations().get(SHARDS_ANNOTATION);
        Record {
            version: lease.resource_version().unwrap_or_default(),
            holder: spec
                .and_then(|spec| spec.holder_identity.clone())
                .filter(|holder| !holder.is_empty()),
            duration: seconds.map_or(self.config.timings.duration, Duration::from_secs),
            shards: shards.and_then(|count| count.parse().ok()).unwrap_or(1),
        }
    }

    /// The first shard has the election's own name, so that any two shard counts meet there.
    fn name(&self, slot: &Slot) -> String {
        let name = &self.config.name;
        match slot {
            Slot::Shard(0) => name.clone(),
            Slot::Shard(shard) => format!("{name}-shard-{shard}"),
            Slot::Member(id) => format!("{name}-member-{id}"),
        }
    }

    fn slot(&self, name: &str) -> Option<Slot> {
        let suffix = name.strip_prefix(&self.config.name)?;
        let slot = if let Some(shard) = suffix.strip_prefix("-shard-") {
            Slot::Shard(shard.parse().ok()?)
        } else if let Some(id) = suffix.strip_prefix("-member-") {
            Slot::Member(member_id(u64::from_str_radix(id, 16).ok()?))
        } else {
            Slot::Shard(0)
        };
        (self.name(&slot) == name).then_some(slot)
    }

    async fn call<T>(
        &self,
        verb: &'static str,
        name: &str,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, Failure> {
        let lease = || format!("{}/{name}", self.config.namespace);
        let timeout = self.config.timings.request_timeout();
        let error = match tokio::time::timeout(timeout, request).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) => error,
            Err(_) => {
                tracing::warn!(lease = lease(), verb, ?timeout, "a Lease request timed out");
                return Err(Failure::Other);
            }
        };
        let code = if let kube::Error::Api(status) = &error {
            status.code
        } else {
            0
        };
        if code == 409 || (code == 404 && verb != "create") {
            return Err(Failure::Conflict);
        }
        tracing::warn!(lease = lease(), verb, %error, "a Lease request failed");
        if let (kube::Error::Api(source), 403 | 404 | 422) = (error, code) {
            *self.refusal.lock() = Some(Error::Refused {
                verb,
                lease: lease(),
                source,
            });
        }
        Err(Failure::Other)
    }
}

/// The part of a member Lease's name that tells replicas apart.
pub(crate) fn member_id(random: u64) -> String {
    format!("{random:016x}")
}
