//! Children in stages: each `Database` gets a password, a StatefulSet, a migration, and only then a
//! Service that lets clients in.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use kube::{CustomResource, CustomResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use windlass::prelude::*;

#[derive(Clone, Debug, CustomResource, Deserialize, Serialize, JsonSchema)]
#[kube(group = "example.com", version = "v1", kind = "Database")]
#[kube(namespaced, status = "DatabaseStatus")]
struct DatabaseSpec {
    /// A PostgreSQL image.
    image: String,
    /// The size of its volume, such as 1Gi.
    storage: String,
    /// An image that migrates the schema. It runs once, and again when it changes.
    migration: String,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
struct DatabaseStatus {
    #[serde(flatten)]
    standard: StandardStatus,
    /// Where clients connect, once the first migration has run.
    address: Option<String>,
}

const PORT: u16 = 5432;

fn password(name: &str) -> anyhow::Result<Value> {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes)?;
    let data = json!({"password": BASE64_URL_SAFE_NO_PAD.encode(bytes)});
    Ok(
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data}),
    )
}

fn from_password(variable: &str, name: &str) -> Value {
    json!({"name": variable, "valueFrom": {"secretKeyRef": {"name": name, "key": "password"}}})
}

fn service(name: &str, database: &str) -> Value {
    let spec = json!({"selector": {"example.com/database": database}, "ports": [{"port": PORT}]});
    json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec})
}

/// The Service by which the migration reaches it.
fn internal_service(name: &str) -> Value {
    let mut service = service(&format!("{name}-internal"), name);
    service["spec"]["clusterIP"] = "None".into();
    service
}

fn stateful_set(name: &str, spec: &DatabaseSpec) -> Value {
    let labels = json!({"example.com/database": name});
    let container = json!({
        "name": "database", "image": spec.image,
        "env": [from_password("POSTGRES_PASSWORD", name), {"name": "PGDATA", "value": "/data/db"}],
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
        "readinessProbe": {"tcpSocket": {"port": PORT}},
    });
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": spec.storage}}});
    json!({
        "apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": name},
        "spec": {
            "serviceName": format!("{name}-internal"),
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}},
            "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
        },
    })
}

fn migration(name: &str, spec: &DatabaseSpec) -> Value {
    let host = json!({"name": "PGHOST", "value": format!("{name}-internal")});
    let container = json!({"name": "migrate", "image": spec.migration, "env": [host, from_password("PGPASSWORD", name)]});
    let pod = json!({"restartPolicy": "Never", "containers": [container]});
    json!({
        "apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": format!("{name}-migration")},
        "spec": {"ttlSecondsAfterFinished": 3600, "template": {"spec": pod}},
    })
}

struct Databases;

#[async_trait]
impl Reconciler for Databases {
    type Object = Database;

    async fn reconcile(&self, db: Arc<Database>, cx: &Context) -> Result<Outcome, Error> {
        let (namespace, name) = (cx.key().namespace().unwrap_or_default(), cx.key().name());
        let plan = cx
            .children()
            .once(password(name)?)
            .with(internal_service(name))
            .with(stateful_set(name, &db.spec))
            .then(migration(name, &db.spec))
            .then(service(name, name))
            .apply()
            .await?;
        if plan.progress() == Readiness::Ready {
            let address = format!("{name}.{namespace}.svc:{PORT}");
            cx.status()
                .edit(db.status.as_ref(), |status| status.address = Some(address));
        }
        Ok(Outcome::done())
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let flags = Manifests::new("databases")
        .definition(Database::crd())
        .role(include_str!("database.role.yaml"))
        .parse_or_print();
    let manager = Manager::builder("databases").flags(flags).build().await?;
    manager.install(Database::crd()).await?;
    manager.controller(Databases).register()?;
    Ok(manager.run().await?)
}
