//! A user who creates, edits and deletes resources and meddles with their children, and who knows
//! what the cluster should hold.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use fastrand::Rng;
use serde_json::{Value, json};
use windlass_testenv::{ControlPlane, schemaless_crd};

const APPS: &str = "/apis/soak.windlass.dev/v1/namespaces/default/apps";
const MAPS: &str = "/api/v1/namespaces/default/configmaps";
const SECRETS: &str = "/api/v1/namespaces/default/secrets";
const ROLES: &str = "/apis/rbac.authorization.k8s.io/v1/clusterroles";
/// Steady, so that memory has no reason to grow.
const POPULATION: usize = 8;

pub(crate) struct Apps<'a> {
    plane: &'a ControlPlane,
    /// The text of each app, by name.
    wanted: BTreeMap<String, String>,
    /// Every name and text is new, so that whatever the operator keeps of old ones adds up.
    serial: u64,
}

impl<'a> Apps<'a> {
    pub(crate) async fn install(plane: &'a ControlPlane) -> Result<Self> {
        let crd = schemaless_crd("soak.windlass.dev", "App");
        plane.install_crds([crd]).await?;
        plane.refresh_garbage_collector().await?;
        Ok(Self {
            plane,
            wanted: BTreeMap::new(),
            serial: 0,
        })
    }

    pub(crate) async fn act(&mut self, random: &mut Rng) -> Result<()> {
        self.serial += 1;
        let chosen = random.choice(self.wanted.clone());
        let Some((name, text)) = chosen.filter(|_| self.wanted.len() >= POPULATION) else {
            return self.apply(format!("app-{}", self.serial)).await;
        };
        let meddled = match random.u8(..6) {
            0 | 1 => return self.apply(name).await,
            2 => {
                self.wanted.remove(&name);
                return Ok(self.plane.delete(&format!("{APPS}/{name}")).await?);
            }
            3 => self.plane.delete(&format!("{MAPS}/{name}")).await,
            4 => self.plane.delete(&format!("{ROLES}/{name}-{text}")).await,
            _ => {
                let (map, edit) = (
                    format!("{MAPS}/{name}"),
                    json!({"data": {"text": "edited"}}),
                );
                self.plane.patch(&map, edit).await.map(drop)
            }
        };
        match meddled {
            // The operator has not got that far.
            Err(error) if error.status().is_some_and(|status| status.code == 404) => Ok(()),
            other => Ok(other?),
        }
    }

    async fn apply(&mut self, name: String) -> Result<()> {
        let text = format!("t{}", self.serial);
        let app = json!({
            "apiVersion": "soak.windlass.dev/v1",
            "kind": "App",
            "metadata": {"name": name},
            "spec": {"text": text},
        });
        self.plane.apply(&app).await?;
        self.wanted.insert(name, text);
        Ok(())
    }

    /// Fails unless each app is ready with its children and one deployed revision, and nothing of
    /// any other app is left.
    pub(crate) async fn verify(&self) -> Result<()> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let name = |object: &Value| text(&object["metadata"]["name"]);
        let mut found = Vec::new();
        for app in self.list(APPS, "").await? {
            let mut conditions = app["status"]["conditions"].as_array().into_iter().flatten();
            let ready = conditions.any(|it| {
                it["reason"] == "UpToDate"
                    && it["observedGeneration"] == app["metadata"]["generation"]
            });
            ensure!(
                ready,
                "{} is not ready: {}",
                name(&app),
                app["status"]["conditions"]
            );
            found.push(format!("App {}", name(&app)));
        }
        for map in self.list(MAPS, "soak").await? {
            found.push(format!(
                "ConfigMap {} with {}",
                name(&map),
                text(&map["data"]["text"])
            ));
        }
        for role in self.list(ROLES, "soak").await? {
            found.push(format!("ClusterRole {}", name(&role)));
        }
        for record in self.list(SECRETS, "owner%3Dhelm").await? {
            let [release, state] =
                ["name", "status"].map(|key| text(&record["metadata"]["labels"][key]));
            let is_history =
                matches!(&*state, "failed" | "superseded") && self.wanted.contains_key(&release);
            found.extend((!is_history).then(|| format!("{state} revision of {release}")));
        }

        let expected = self.wanted.iter().flat_map(|(name, text)| {
            [
                format!("App {name}"),
                format!("ConfigMap {name} with {text}"),
                format!("ClusterRole {name}-{text}"),
                format!("deployed revision of {name}"),
            ]
        });
        let mut missing: BTreeSet<_> = expected.collect();
        found.retain(|item| !missing.remove(item));
        ensure!(
            missing.is_empty() && found.is_empty(),
            "missing: {missing:?}; extra: {found:?}"
        );
        Ok(())
    }

    async fn list(&self, path: &str, labels: &str) -> Result<Vec<Value>> {
        let list = self
            .plane
            .get(&format!("{path}?labelSelector={labels}"))
            .await?;
        Ok(serde_json::from_value(
            list.unwrap_or_default()["items"].take(),
        )?)
    }
}
