//! Scenarios for the examples. Each module includes the example's own
//! code, and wires it as its `main` does.

#![allow(dead_code, reason = "the examples' own `main`s are not called")]

use serde_json::{Value, json};
use windlass_sim::{Cluster, Error, State};

pub(crate) fn resource(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "example.com/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn is_ready(state: &State, kind: &str, name: &str) -> bool {
    let object = state.get(kind, name);
    let mut conditions = object["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten();
    object["status"]["observedGeneration"] == object["metadata"]["generation"]
        && conditions.any(|it| it["type"] == "Ready" && it["status"] == "True")
}

/// What a user gets from `kubectl get -o yaml`, a new name and `kubectl apply`: our marks on an
/// object that is not ours.
pub(crate) fn copy(cluster: &Cluster, kind: &str, from: &str, to: &str) -> Result<Value, Error> {
    let mut object = cluster.get(kind, from);
    let old = object["metadata"].take();
    object["metadata"] = json!({
        "name": to, "namespace": old["namespace"],
        "labels": old["labels"], "annotations": old["annotations"],
    });
    cluster.apply(&object)
}

pub(crate) fn keep(cluster: &Cluster, kind: &str, name: &str) -> Result<Value, Error> {
    let annotations = json!({"helm.sh/resource-policy": "keep"});
    cluster.patch(
        kind,
        name,
        json!({"metadata": {"annotations": annotations}}),
    )
}

pub(crate) fn is_kept(object: &Value) -> bool {
    object["metadata"]["annotations"]["helm.sh/resource-policy"] == "keep"
}

pub(crate) mod smallest {
    include!(concat!(env!("OUT_DIR"), "/smallest.rs"));

    use serde_json::json;
    use windlass::object::Propagation;
    use windlass_sim::{Check, Host, State};

    use super::{copy, resource};

    async fn run(host: Host) -> anyhow::Result<()> {
        let manager = crate::check::manager("pages", &host, None).await?;
        manager.install(Page::crd()).await?;
        manager.controller(Pages).register()?;
        Ok(manager.run_until(host.shutdown().cancelled_owned()).await?)
    }

    pub(crate) fn scenario() -> anyhow::Result<Check> {
        let page = |name, text| resource("Page", name, json!({"text": text}));
        let shows =
            |name, text| move |it: &State| it.get("ConfigMap", name)["data"]["index.html"] == text;
        let edited = json!({"data": {"index.html": "edited"}});
        Ok(Check::of(run)
            .step("create", move |it| {
                it.apply(&page("a", "first")).and(it.apply(&page("b", "b")))
            })
            .until(shows("a", "first"))
            .step("edit the child", move |it| {
                it.patch("ConfigMap", "a", edited.clone())
            })
            .once_settled()
            .until(shows("a", "first"))
            .step("copy the child", |it| copy(it, "ConfigMap", "b", "copy"))
            .once_settled()
            .step("edit", move |it| it.apply(&page("a", "second")))
            .until(shows("a", "second"))
            .step("orphan", |it| {
                it.delete_with("Page", "b", Propagation::Orphan)
            })
            .until(|it| it.get("Page", "b").is_null() && !it.get("ConfigMap", "b").is_null())
            .step("delete", |it| it.delete("Page", "a"))
            .until(|it| it.all("ConfigMap").count() == 2))
    }
}

pub(crate) mod notes {
    include!(concat!(env!("OUT_DIR"), "/notes.rs"));

    use serde_json::json;
    use windlass_sim::{Check, Host};

    use super::{is_ready, resource};

    async fn run(host: Host, folder: PathBuf) -> anyhow::Result<()> {
        let manager = crate::check::manager("notes", &host, None).await?;
        manager.install(Note::crd()).await?;
        manager.controller(Notes { folder }).register()?;
        Ok(manager.run_until(host.shutdown().cancelled_owned()).await?)
    }

    pub(crate) fn scenario() -> anyhow::Result<Check> {
        let folder = tempfile::tempdir()?;
        let (file, stale) = (
            folder.path().join("default/a"),
            folder.path().join("default/a"),
        );
        let note = |text| resource("Note", "a", json!({"text": text}));
        Ok(Check::of(move |host| run(host, folder.path().to_owned()))
            .given(move |_| Ok(std::fs::remove_file(&stale).is_ok()))
            // The file becomes part of what is compared.
            .rewrite(move |object| {
                if object["kind"] == "Note" {
                    object["file"] = std::fs::read_to_string(&file).ok().into();
                }
            })
            .step("create", move |it| it.apply(&note("first")))
            .until(|it| is_ready(it, "Note", "a"))
            .step("edit", move |it| it.apply(&note("second")))
            .until(|it| is_ready(it, "Note", "a"))
            .step("delete", |it| it.delete("Note", "a"))
            .until(|it| it.get("Note", "a").is_null()))
    }
}

pub(crate) mod workers {
    include!(concat!(env!("OUT_DIR"), "/workers/main.rs"));

    use serde_json::json;
    use windlass_sim::{Check, Host};

    use super::{copy, is_ready, resource};

    async fn run(host: Host) -> anyhow::Result<()> {
        let manager = crate::check::manager("workers", &host, Some(2)).await?;
        manager.install(Worker::crd()).await?;
        let query = Query::of::<Secret>().detail(Detail::Metadata);
        let secrets = manager.cache().watch(query.clone());
        let named = |worker: Worker| [worker.spec.secret_name];
        let workers = manager.controller(Workers { secrets });
        (workers.watch(Source::referenced("secrets", query, named))).register()?;
        Ok(manager.run_until(host.shutdown().cancelled_owned()).await?)
    }

    pub(crate) fn scenario() -> anyhow::Result<Check> {
        const VERSION: &str = "/spec/template/metadata/annotations/example.com~1secret-version";
        let worker = |name| {
            resource(
                "Worker",
                name,
                json!({"image": "worker:1", "secretName": "env"}),
            )
        };
        let secret = |value| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "env"}, "stringData": {"A": value}});
        Ok(Check::of(run)
            .replicas(2)
            .mask(VERSION)
            .given(move |it| it.apply(&secret("1")))
            .step("create", move |it| {
                it.apply(&worker("a")).and(it.apply(&worker("b")))
            })
            .until(|it| is_ready(it, "Worker", "a") && is_ready(it, "Worker", "b"))
            .step("change the Secret", move |it| it.apply(&secret("2")))
            .until(|it| it.get("Deployment", "a")["metadata"]["generation"] == 2)
            .step("copy a class", |it| {
                copy(it, "PriorityClass", "worker.default.a", "copy")
            })
            .once_settled()
            .step("delete", |it| it.delete("Worker", "a"))
            .until(|it| it.all("PriorityClass").count() == 2 && it.all("Deployment").count() == 1))
    }
}

pub(crate) mod node_agent {
    include!(concat!(env!("OUT_DIR"), "/node-agent/main.rs"));

    use serde_json::json;
    use windlass_sim::{Check, Host, State};

    use super::{is_kept, is_ready, keep, resource};

    async fn run(host: Host) -> anyhow::Result<()> {
        let manager = crate::check::manager("node-agent", &host, Some(1)).await?;
        manager.install(NodeAgent::crd()).await?;
        let agents = manager
            .controller(Agents)
            .filter(Predicate::generation_changed());
        agents.concurrency(8).register()?;
        Ok(manager.run_until(host.shutdown().cancelled_owned()).await?)
    }

    pub(crate) fn scenario() -> anyhow::Result<Check> {
        let agent = |spec| resource("NodeAgent", "a", spec);
        let announced = move || agent(json!({"image": "agent:1", "announceIn": "kube-public"}));
        let has_maps = |count| {
            move |it: &State| is_ready(it, "NodeAgent", "a") && it.all("ConfigMap").count() == count
        };
        Ok(Check::of(run)
            .replicas(2)
            .keeps(is_kept)
            .invariant("no ClusterRole outlives its agent", |state, _| {
                let roles = state.all("ClusterRole").filter(|it| !is_kept(it));
                roles.count() <= state.all("NodeAgent").count()
            })
            .given(|it| {
                it.play_workloads();
                Ok(())
            })
            .step("create", move |it| it.apply(&announced()))
            .until(has_maps(1))
            .step("stop announcing", move |it| {
                it.apply(&agent(json!({"image": "agent:2"})))
            })
            .until(has_maps(0))
            .step("announce again", move |it| it.apply(&announced()))
            .until(has_maps(1))
            .step("keep the role", |it| {
                keep(it, "ClusterRole", "node-agent.default.a")
            })
            .once_settled()
            .step("delete", |it| it.delete("NodeAgent", "a"))
            .once_settled()
            .until(|it| it.all("ClusterRole").count() == 1 && it.all("DaemonSet").count() == 0))
    }
}

pub(crate) mod database {
    include!(concat!(env!("OUT_DIR"), "/database.rs"));

    use windlass_sim::{Check, Cluster, Host};

    use super::{is_ready, resource};

    async fn run(host: Host) -> anyhow::Result<()> {
        let manager = crate::check::manager("databases", &host, None).await?;
        manager.install(Database::crd()).await?;
        manager.controller(Databases).register()?;
        Ok(manager.run_until(host.shutdown().cancelled_owned()).await?)
    }

    pub(crate) fn scenario() -> anyhow::Result<Check> {
        let ask = |image, migration| {
            let spec = json!({"image": image, "storage": "1Gi", "migration": migration});
            move |cluster: &Cluster| cluster.apply(&resource("Database", "a", spec.clone()))
        };
        Ok(Check::of(run)
            .given(|it| {
                it.play_workloads();
                Ok(())
            })
            .mask("/data/password")
            .mask("/status/currentRevision")
            .mask("/status/updateRevision")
            .invariant("the password never changes", |_, change| {
                let is_edit = change.old["kind"] == "Secret" && !change.new.is_null();
                !is_edit || change.old["data"] == change.new["data"]
            })
            .step("create", ask("db:1", "migrate:1"))
            .until(|it| is_ready(it, "Database", "a") && it.all("Service").count() == 2)
            .step("upgrade", ask("db:2", "migrate:2"))
            .until(|it| is_ready(it, "Database", "a"))
            .step("delete", |it| it.delete("Database", "a"))
            .until(|it| it.all("Service").count() == 0))
    }
}

pub(crate) mod reflector {
    include!(concat!(env!("OUT_DIR"), "/reflector.rs"));

    use windlass_sim::{Check, Cluster, Host, State};

    use super::resource;

    async fn run(host: Host) -> anyhow::Result<()> {
        let manager = crate::check::manager("reflector", &host, None).await?;
        manager.install(Reflection::crd()).await?;
        manager.controller(Reflector).register()?;
        Ok(manager.run_until(host.shutdown().cancelled_owned()).await?)
    }

    pub(crate) fn scenario() -> anyhow::Result<Check> {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}});
        let spec = json!({"namespace": "default", "name": "a", "namespaceLabels": {"copy": "yes"}});
        let label = |name, copy| {
            let metadata = json!({"name": name, "labels": {"copy": copy}});
            let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
            move |cluster: &Cluster| cluster.apply(&namespace)
        };
        let has = |count| move |it: &State| it.all("Secret").count() == count;
        Ok(Check::of(run)
            .given(move |it| it.apply(&secret))
            .given(label("one", "yes"))
            .given(label("two", "yes"))
            .step("create", move |it| {
                it.apply(&resource("Reflection", "a", spec.clone()))
            })
            .until(has(3))
            .step("unlabel a namespace", label("two", "no"))
            .until(has(2))
            .step("label it again", label("two", "yes"))
            .until(has(3))
            .step("delete", |it| it.delete("Reflection", "a"))
            .until(has(1)))
    }
}

pub(crate) mod cronjob {
    include!(concat!(env!("OUT_DIR"), "/cronjob/main.rs"));

    use std::time::Duration;

    use kube::CustomResourceExt;
    use serde_json::json;
    use windlass::object::Clock;
    use windlass_sim::{Check, Host, State};

    use super::resource;

    /// Its clock is a year ahead of the cluster's, so each yearly schedule has one run due, whatever
    /// time the faults take. The simulator calls no webhook, so there is only `v1`.
    async fn run(host: Host) -> anyhow::Result<()> {
        let clock = host.clock();
        let ahead = Clock::new(move || clock.now() + Duration::from_hours(365 * 24));
        let builder = Manager::builder("cronjob").client(host.client());
        let manager = builder.clock(ahead).random(host.random()).build().await?;
        manager.controller(reconciler::CronJobs).register()?;
        Ok(manager.run_until(host.shutdown().cancelled_owned()).await?)
    }

    pub(crate) fn scenario() -> anyhow::Result<Check> {
        // The first of June, July and August in the cluster's first year.
        const JOBS: [&str; 3] = ["a-1906502400", "a-1909094400", "a-1911772800"];
        let cron = |month: u8, policy: &str| {
            let containers = json!([{"name": "report", "image": "report:1"}]);
            let pod = json!({"restartPolicy": "Never", "containers": containers});
            let spec = json!({
                "schedule": format!("0 0 1 {month} *"), "concurrencyPolicy": policy,
                "jobTemplate": {"spec": {"template": {"spec": pod}}},
            });
            resource("CronJob", "a", spec)
        };
        let runs = |jobs: &'static [&str]| {
            move |it: &State| {
                let names = it.all("Job").map(|job| &job["metadata"]["name"]);
                names.eq(jobs)
                    && it.get("CronJob", "a")["status"]["active"][0] == jobs[jobs.len() - 1]
            }
        };
        Ok(Check::of(run)
            .given(|it| it.apply(&json!(v1::CronJob::crd())))
            .step("create", move |it| it.apply(&cron(6, "Allow")))
            .until(runs(&JOBS[..1]))
            .step("run beside it", move |it| it.apply(&cron(7, "Allow")))
            .once_settled()
            .until(runs(&JOBS[..2]))
            .step("replace both", move |it| it.apply(&cron(8, "Replace")))
            .until(runs(&JOBS[2..]))
            .step("delete", |it| it.delete("CronJob.example.com", "a"))
            .until(|it| it.all("Job").count() == 0))
    }
}
