use std::{
    cell::Cell,
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::join_all;
use serde_json::{Value, json};
use windlass::{
    Webhooks,
    object::{Clock, Gvk},
    prelude::*,
    webhook::{Admission, Denial, Hook},
};
use windlass_testenv::{Certificate, eventually};

use crate::hooked::{Program, Replica, decoded, ropes};

ropes!("certificates.windlass.dev");
const DEFINITION: &str =
    "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/ropes.certificates.windlass.dev";

/// The bundles of the mutating and the validating configuration.
async fn bundles(program: &Program) -> Vec<String> {
    let each = ["mutating", "validating"].map(async |sort| {
        let configuration = program.get(&program.configuration(sort)).await;
        decoded(&configuration["webhooks"][0]["clientConfig"]["caBundle"])
    });
    join_all(each).await
}

/// Whether a new connection to `replica` succeeds for a client that trusts only `pem`.
async fn is_trusted(replica: &Replica, pem: &str) -> bool {
    let blocks = pem.split("-----").skip(2).step_by(4);
    let der = blocks.map(|it| BASE64_STANDARD.decode(it.replace('\n', "")).unwrap());
    let mut config = kube::Config::new(format!("https://{}", replica.address).parse().unwrap());
    config.root_cert = Some(der.collect());
    let reply = kube::Client::try_from(config)
        .unwrap()
        .apiserver_version()
        .await;
    matches!(reply, Err(kube::Error::Api(status)) if status.code == 404)
}

#[tokio::test]
async fn no_request_fails_while_two_replicas_renew_their_certificate() {
    let stamp =
        |rope: &mut v1::Rope| rope.metadata.labels = Some([("seen".into(), "yes".into())].into());
    let hook = v1::Rope::hook(v1::Rope::strategy().with_defaults(stamp));
    let webhooks = Webhooks::new().hook(hook).versions(versions());
    let webhooks = webhooks.renewal_pause(Duration::from_secs(4));
    let program = Program::new(&webhooks).await;
    let days = Arc::new(AtomicU64::new(0));
    let start = async || {
        let days = Arc::clone(&days);
        let ahead = move || Duration::from_hours(24 * days.load(Ordering::Relaxed));
        let clock = Clock::new(move || Clock::system().now() + ahead());
        program
            .start(program.builder().clock(clock), &webhooks, &[])
            .await
            .unwrap()
    };
    let replicas = join_all([start(), start()]).await;

    // Each write is converted, mutated and validated.
    let write = async |writer: usize, count: u32| {
        let rope = json!({
            "apiVersion": "certificates.windlass.dev/v2", "kind": "Rope",
            "metadata": {"namespace": program.name, "name": format!("rope-{writer}")},
            "spec": {"centimetres": 100 * count},
        });
        let stored = program.plane.apply(&rope).await;
        stored.map(|it| it["metadata"]["labels"]["seen"] == "yes")
    };
    eventually("the webhooks are called", || async {
        write(9, 0).await.unwrap_or(false)
    })
    .await;
    let (done, writes, handshakes) = (Cell::new(false), Cell::new(0), Cell::new(0));
    let writers = join_all((0..4).map(async |writer| {
        while !done.get() {
            writes.set(writes.get() + 1);
            assert!(write(writer, writes.get()).await.unwrap());
        }
    }));
    let all_bundles = async || {
        let conversion = &program.get(DEFINITION).await["spec"]["conversion"];
        let mut all = bundles(&program).await;
        all.push(decoded(&conversion["webhook"]["clientConfig"]["caBundle"]));
        all
    };
    // The API server keeps its connections, and so would hide a certificate that came too soon.
    let newcomers = async {
        while !done.get() {
            for (replica, index) in replicas.iter().flat_map(|it| [(it, 0), (it, 1), (it, 2)]) {
                assert!(is_trusted(replica, &all_bundles().await[index]).await);
                handshakes.set(handshakes.get() + 1);
            }
        }
    };
    let shown = async || decoded(&program.get(&program.secret()).await["data"]["tls.crt"]);
    let renewed = async |old: String| {
        eventually("only a new certificate is trusted", || async {
            let new = shown().await;
            new != old && all_bundles().await.iter().all(|it| *it == new)
        })
        .await;
        for replica in &replicas {
            assert!(!is_trusted(replica, &old).await);
        }
    };
    let renewals = async {
        let old = shown().await;
        days.store(250, Ordering::Relaxed);
        renewed(old).await;
        let old = shown().await;
        program.plane.delete(&program.secret()).await.unwrap();
        renewed(old).await;
        let enough = writes.get() + 20;
        eventually("more writes", || async { writes.get() > enough }).await;
        done.set(true);
    };
    tokio::join!(biased; writers, newcomers, renewals);
    println!(
        "{} writes and {} handshakes",
        writes.get(),
        handshakes.get()
    );
    assert!(handshakes.get() > 0);
}

/// Refuses the ConfigMaps that have the label `refuse` with this value.
fn refusing(value: &str) -> Webhooks {
    let hook = Hook::for_resource(Gvk::new("", "v1", "ConfigMap"), "configmaps")
        .mutate(async |it: Admission<Value>| Ok(it.object))
        .validate(async |_: Admission<Value>| Err(Denial::forbidden("as asked")))
        .object_selector(json!({"matchLabels": {"refuse": value}}));
    Webhooks::new().hook(hook)
}

async fn refuses(program: &Program, value: &str) {
    let metadata = json!({"namespace": program.name, "name": "a", "labels": {"refuse": value}});
    let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
    eventually("the hook answers", || async {
        let outcome = format!("{:?}", program.plane.apply(&map).await);
        outcome.contains("as asked").then_some(()).ok_or(outcome)
    })
    .await;
}

#[tokio::test]
async fn a_restart_writes_nothing_and_a_damaged_bundle_is_mended() {
    let webhooks = refusing("restart");
    let program = Program::new(&webhooks).await;
    let start = async || program.start(program.builder(), &webhooks, &[]).await;
    let paths = [program.secret(), program.configuration("validating")];
    let state = async || join_all(paths.iter().map(|it| program.get(it))).await;

    let metadata =
        json!({"namespace": program.name, "name": format!("{}-webhook-certificate", program.name)});
    let foreign = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"a": "b"}});
    program.plane.apply(&foreign).await.unwrap();
    let error = format!("{:?}", start().await.err().unwrap());
    assert!(error.contains("is not this program's"), "{error}");
    program.plane.delete(&program.secret()).await.unwrap();

    drop(start().await.unwrap());
    let before = state().await;
    let _replica = start().await.unwrap();
    refuses(&program, "restart").await;
    assert_eq!(state().await, before);

    let (trusted, mut hooks) = (bundles(&program).await, before[1]["webhooks"].clone());
    hooks[0]["clientConfig"]["caBundle"].take();
    program
        .plane
        .patch(&paths[1], json!({"webhooks": hooks}))
        .await
        .unwrap();
    eventually("the bundle is back", || async {
        bundles(&program).await == trusted
    })
    .await;
}

#[tokio::test]
async fn mounted_files_are_served_and_their_authority_is_published() {
    let webhooks = refusing("mounted");
    let program = Program::new(&webhooks).await;
    let [old, new] = [(); 2].map(|()| Certificate::generate().unwrap());
    let flag = format!("--webhook-cert-dir={}", old.folder().display());
    let replica = program
        .start(program.builder(), &webhooks, &[&flag])
        .await
        .unwrap();
    refuses(&program, "mounted").await;

    for name in ["ca.crt", "tls.key", "tls.crt"] {
        std::fs::rename(new.folder().join(name), old.folder().join(name)).unwrap();
    }
    let both = format!("{}{}", new.ca_bundle(), old.ca_bundle());
    eventually("both are trusted", || async {
        bundles(&program).await == [&*both; 2]
    })
    .await;
    assert!(is_trusted(&replica, new.ca_bundle()).await);
    refuses(&program, "mounted").await;
    assert_eq!(program.get(&program.secret()).await, Value::Null);
}

#[tokio::test]
async fn printed_objects_get_their_bundle_and_stay_their_appliers() {
    let webhooks = refusing("printed");
    let program = Program::new(&webhooks).await;
    let name = &program.name;
    let service = webhooks.service(name, name, json!({"app": name}));
    for object in webhooks.objects(name, name).iter().chain([&service]) {
        program.plane.apply(object).await.unwrap();
    }
    let flags = [
        "test",
        "--webhook-bind-address=127.0.0.1:0",
        "--webhook-namespace",
        name,
    ];
    let manager = program.builder().build().await.unwrap();
    let flags = windlass::WebhookFlags::parse_from(flags);
    manager.serve_webhooks(webhooks, &flags).await.unwrap();

    let data = program.get(&program.secret()).await["data"].take();
    let files = data.as_object().unwrap().iter();
    let files = files.map(|(name, text)| (name.clone(), decoded(text).into_bytes()));
    let keyring = windlass::webhook::Keyring::from_files(&files.collect()).unwrap();
    let service = service["metadata"]["name"].as_str().unwrap();
    assert!(keyring.is_for(&format!("{service}.{name}.svc")));
    assert_eq!(bundles(&program).await, [keyring.ca_bundle(); 2]);
    let live = program.get(&program.configuration("validating")).await;
    let managers = live["metadata"]["managedFields"].as_array().unwrap();
    assert!(
        managers
            .iter()
            .all(|it| it["manager"] != "windlass-install")
    );
}
