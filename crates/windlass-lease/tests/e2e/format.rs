//! Replicas of different releases run together, so the fixture must never change.

use serde_json::{Value, json};
use windlass_testenv::eventually;

use crate::{Election, Replica, more_rounds};

/// What a lone replica with two shards stores.
const STORED: &str = include_str!("leases-0.1.json");
const MEMBER: &str = "0123456789abcdef";
const TIME: &str = "2026-01-02T03:04:05.678901Z";

#[tokio::test]
async fn leases_are_written_as_the_first_release_wrote_them() {
    let election = Election::new().await;
    let replica = Replica::start(election.plane, election.config().shards(2).replica("host"));
    replica.leads().await;
    let member = replica.identity.strip_prefix("host_").unwrap();
    let leases = eventually("three Leases", || async {
        let list = election
            .plane
            .get(&election.leases())
            .await
            .unwrap()
            .unwrap();
        list["items"]
            .as_array()
            .filter(|items| items.len() == 3)
            .cloned()
    })
    .await;
    let fixed = leases.into_iter().map(|mut lease| {
        for field in ["acquireTime", "renewTime"] {
            let time = std::mem::replace(&mut lease["spec"][field], TIME.into());
            assert_eq!(time.as_str().unwrap().len(), TIME.len());
        }
        let metadata = json!({"name": lease["metadata"]["name"], "annotations": lease["metadata"]["annotations"]});
        json!({"metadata": metadata, "spec": lease["spec"]})
    });
    let written = Value::from_iter(fixed).to_string().replace(member, MEMBER);
    let [written, stored] = [&written, STORED].map(|it| serde_json::from_str::<Value>(it).unwrap());
    assert_eq!(written, stored);
}

#[tokio::test]
async fn the_leases_of_the_first_release_are_respected() {
    let election = Election::new().await;
    for mut lease in serde_json::from_str::<Vec<Value>>(STORED).unwrap() {
        lease["apiVersion"] = "coordination.k8s.io/v1".into();
        lease["kind"] = "Lease".into();
        lease["metadata"]["namespace"] = election.namespace.clone().into();
        election.plane.apply(&lease).await.unwrap();
    }
    let proxy = election.plane.proxy().unwrap();
    let replica = Replica::start(&proxy, election.config().shards(2));
    more_rounds(&proxy).await;
    assert!(replica.shards.held().is_empty());

    let (second, released) = (
        format!("{}-shard-1", election.lock()),
        json!({"spec": {"holderIdentity": ""}}),
    );
    election.plane.patch(&second, released).await.unwrap();
    eventually("its share", || async { replica.shards.held() == [1] }).await;
}
