//! What the comparison with a server cannot show of the built-in kinds.

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use windlass_object::Gvk;
use windlass_strategy::{
    BuiltIn, DeleteOptions, Effect, Outcome, Request, Strategy, built_in, create, delete, effect,
};

use crate::generate::built_in_kinds;

fn rules(kind: &str) -> BuiltIn {
    BuiltIn::of(&built_in_kinds().find(|gvk| gvk.kind() == kind).unwrap()).unwrap()
}

fn patched(mut object: Value, patch: &Value) -> Value {
    json_patch::merge(&mut object, patch);
    object
}

/// A valid object of `kind`, after a merge patch.
fn manifest(kind: &str, patch: &Value) -> Value {
    let pod = json!({"containers": [{"name": "a", "image": "a:1"}]});
    let labels = json!({"app": "a"});
    let spec = match kind {
        "ConfigMap" | "Secret" => Value::Null,
        "Pod" => pod,
        "Service" => json!({"ports": [{"port": 80}]}),
        "PersistentVolumeClaim" => {
            json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}})
        }
        "Job" => json!({"template": {"spec": patched(pod, &json!({"restartPolicy": "Never"}))}}),
        _ => {
            json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}})
        }
    };
    let object = patched(
        json!({"metadata": {"name": "a", "namespace": "n"}}),
        &json!({"spec": spec}),
    );
    patched(object, patch)
}

fn stored(kind: &str, patch: &Value) -> Value {
    create(&rules(kind), &Request::new(), manifest(kind, patch))
        .unwrap()
        .into_object()
}

#[test]
fn a_kind_is_found_by_its_group_and_version_too() {
    for gvk in built_in_kinds() {
        assert_eq!(built_in(&gvk).map(Strategy::gvk), Some(gvk));
    }
    assert!(built_in(&Gvk::new("serving.knative.dev", "v1", "Service")).is_none());
    assert!(built_in(&Gvk::new("batch", "v1beta1", "CronJob")).is_none());
}

#[test]
fn an_update_is_classed_by_the_rules_of_its_kind() {
    let template = json!({"spec": {"template": {"spec": {"hostname": "b"}}}});
    let cases = [
        ("Deployment", template.clone(), "rollout"),
        (
            "Deployment",
            json!({"metadata": {"annotations": {"a": "b"}}}),
            "generation",
        ),
        (
            "Deployment",
            json!({"spec": {"strategy": {"rollingUpdate": {"maxSurge": null}}}}),
            "nothing",
        ),
        ("StatefulSet", template.clone(), "rollout"),
        (
            "StatefulSet",
            json!({"spec": {"serviceName": "b"}}),
            "recreate",
        ),
        ("ReplicaSet", template.clone(), "generation"),
        ("Job", template, "recreate"),
        ("Pod", json!({"spec": {"hostname": "b"}}), "recreate"),
        ("Pod", json!({"spec": {"hostname": "B"}}), "invalid"),
        (
            "PersistentVolumeClaim",
            json!({"spec": {"volumeMode": "Block"}}),
            "recreate",
        ),
        (
            "Service",
            json!({"spec": {"type": "NodePort"}}),
            "no generation",
        ),
        ("Secret", json!({"type": "example.com/b"}), "recreate"),
    ];
    for (kind, patch, expected) in cases {
        let old = stored(kind, &json!({}));
        let class = match effect(&rules(kind), patched(old.clone(), &patch), &old) {
            Effect::Nothing => "nothing",
            Effect::Metadata(_) => "no generation",
            Effect::Generation(_) => "generation",
            Effect::Rollout(_) => "rollout",
            Effect::Refused(why) if why.is_immutable() => "recreate",
            _ => "invalid",
        };
        assert_eq!(class, expected, "{kind} {patch}");
    }
}

#[test]
fn no_refusal_shows_a_value_of_a_secret() {
    let old = stored("Secret", &json!({"immutable": true}));
    for patch in [
        json!({"data": {"a": "hunter2!"}}),
        json!({"data": {"a b": "aHVudGVyMiE="}}),
        json!({"stringData": {"a": ["hunter2!"]}}),
        json!({"stringData": "hunter2!"}),
        json!({"type": "kubernetes.io/dockercfg", "stringData": {".dockercfg": "hunter2!"}}),
    ] {
        let outcome = effect(&rules("Secret"), manifest("Secret", &patch), &old);
        let shown = format!("{outcome:?}");
        assert!(matches!(outcome, Effect::Refused(_)), "{shown}");
        assert!(
            !shown.contains("hunter") && !shown.contains("aHVud"),
            "{shown}"
        );
    }
}

#[test]
fn a_service_of_a_dual_stack_cluster_can_be_updated() {
    let addresses = json!({"spec": {
        "clusterIP": "192.0.2.1",
        "clusterIPs": ["192.0.2.1", "2001:db8::1"],
        "ipFamilies": ["IPv4", "IPv6"],
        "ipFamilyPolicy": "RequireDualStack",
    }});
    let old = patched(stored("Service", &json!({})), &addresses);
    assert_eq!(
        effect(&rules("Service"), manifest("Service", &json!({})), &old),
        Effect::Nothing
    );
}

#[test]
fn a_pods_deadline_counts_from_its_first_delete_and_only_comes_closer() {
    let mut pod = stored("Pod", &json!({"spec": {"nodeName": "a"}}));
    for (now, grace, outcome, second) in [
        (0, 50, Outcome::Updated, 50),
        (5, 55, Outcome::Unchanged, 50),
        (10, 20, Outcome::Updated, 20),
        (15, 10, Outcome::Updated, 15),
        (16, 0, Outcome::Deleted, 15),
    ] {
        let request = Request::new().with_time(SystemTime::UNIX_EPOCH + Duration::from_secs(now));
        let accepted = delete(
            &rules("Pod"),
            &request,
            &pod,
            &DeleteOptions::new().grace_period(grace),
        )
        .unwrap();
        assert_eq!(accepted.outcome(), outcome, "at {now}");
        pod = accepted.into_object();
        assert_eq!(
            pod["metadata"]["deletionTimestamp"],
            format!("1970-01-01T00:00:{second}Z")
        );
    }
}
