//! What a 1.34 server cannot be asked, or the generated writes do not reach.

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use windlass_object::Gvk;
use windlass_strategy::{
    DaemonSet, DeleteOptions, Effect, GarbageCollection, Outcome, Propagation, Rejection, Request,
    Strategy, create, delete, differences, effect, update,
};

const CONTAINER: &str = "/spec/template/spec/containers/0";

fn manifest() -> Value {
    let labels = json!({"app": "a"});
    let container = json!({"name": "a", "image": "a:1", "resources": {"limits": {"cpu": "1"}}});
    json!({
        "metadata": {"name": "a", "namespace": "n"},
        "spec": {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}},
        },
    })
}

fn with(mut object: Value, pointer: &str, field: &str, value: Value) -> Value {
    object.pointer_mut(pointer).unwrap()[field] = value;
    object
}

fn created(object: Value) -> Result<Value, Rejection> {
    create(&DaemonSet::new(), &Request::new(), object).map(|accepted| accepted.into_object())
}

fn effect_of(pointer: &str, field: &str, value: Value) -> Effect {
    let edited = with(manifest(), pointer, field, value);
    effect(&DaemonSet::new(), edited, &created(manifest()).unwrap())
}

#[test]
fn an_update_is_classed_by_what_it_changes() {
    let limits = format!("{CONTAINER}/resources/limits");
    assert_eq!(effect_of(&limits, "cpu", json!("1000m")), Effect::Nothing);
    assert_eq!(effect_of(CONTAINER, "env", json!([])), Effect::Nothing);
    assert_eq!(
        effect_of("/metadata", "labels", json!({"a": "b"})),
        Effect::Metadata(vec!["metadata.labels[a]".into()])
    );
    assert_eq!(
        effect_of("/spec", "minReadySeconds", json!(1)),
        Effect::Generation(vec!["spec.minReadySeconds".into()])
    );
    assert_eq!(
        effect_of(CONTAINER, "image", json!("a:2")),
        Effect::Rollout(vec!["spec.template.spec.containers[0].image".into()])
    );
    let absent = json!([{"key": "b", "operator": "DoesNotExist"}]);
    let refused = effect_of("/spec/selector", "matchExpressions", absent);
    assert!(matches!(refused, Effect::Refused(why) if why.is_immutable()));
}

#[test]
fn only_the_oldest_api_may_change_the_selector() {
    let absent = json!([{"key": "b", "operator": "DoesNotExist"}]);
    let edited = with(manifest(), "/spec/selector", "matchExpressions", absent);
    let stored = created(manifest()).unwrap();
    let errors = |request| match update(&DaemonSet::new(), &request, edited.clone(), Some(&stored))
    {
        Ok(_) => 0,
        Err(rejection) => rejection.errors().len(),
    };
    let through = |version| Request::new().with_api_version(version);
    let requests = [
        Request::new(),
        through("apps/v1"),
        through("extensions/v1beta1"),
    ];
    assert_eq!(requests.map(errors), [1, 1, 0]);
}

#[test]
fn a_creation_is_stamped_with_the_requests_time_clamped_to_four_digits() {
    let stamp = |seconds| {
        let time = SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
        let created = create(
            &DaemonSet::new(),
            &Request::new().with_time(time),
            manifest(),
        );
        created.unwrap().into_object()["metadata"]["creationTimestamp"].take()
    };
    assert_eq!(stamp(86_400), "1970-01-02T00:00:00Z");
    assert!(stamp(1 << 40).as_str().unwrap().starts_with("9999-12-"));
}

#[test]
fn times_compare_by_instant() {
    let at = |time| {
        let conditions = json!([{"type": "A", "lastTransitionTime": time}]);
        with(manifest(), "", "status", json!({"conditions": conditions}))
    };
    let differ = |time| differences(&DaemonSet::new(), &at("2025-01-01T01:00:00Z"), &at(time));
    assert_eq!(differ("2025-01-01T02:00:00+01:00").unwrap().len(), 0);
    assert_eq!(differ("2025-01-01T01:00:00+01:00").unwrap().len(), 1);
}

#[test]
fn a_newer_field_is_kept_counts_as_a_change_and_is_not_refused() {
    let probe = json!({"quic": {"port": 1}});
    let stored = created(with(manifest(), CONTAINER, "livenessProbe", probe.clone())).unwrap();
    assert_eq!(
        stored.pointer(CONTAINER).unwrap()["livenessProbe"]["quic"],
        probe["quic"]
    );
    assert!(matches!(
        effect_of(CONTAINER, "future", json!(1)),
        Effect::Rollout(_)
    ));
}

#[test]
fn what_cannot_be_read_is_a_field_error() {
    let limits = format!("{CONTAINER}/resources/limits");
    let counter = json!({"deprecated.daemonset.template.generation": "1.5"});
    for (pointer, field, value, path) in [
        (
            "/spec",
            "minReadySeconds",
            json!("5"),
            "spec.minReadySeconds",
        ),
        (CONTAINER, "ports", json!({}), "containers[0].ports"),
        (
            &limits,
            "cpu",
            json!("1e99999999999999999999"),
            "limits[cpu]",
        ),
        ("/metadata", "annotations", counter, "template.generation]"),
    ] {
        let rejection = created(with(manifest(), pointer, field, value)).unwrap_err();
        let at = rejection.errors()[0].path().to_string();
        assert!(at.ends_with(path), "{rejection}");
    }
    let deep = (0..300).fold(json!(1), |inner, _| json!([inner]));
    for object in [json!(null), json!([]), with(manifest(), "", "deep", deep)] {
        assert!(created(object).is_err());
    }
}

#[test]
fn a_generated_name_fits_a_label_and_follows_the_seed() {
    let metadata = json!({"generateName": "a".repeat(70), "namespace": "n"});
    let name = |seed| {
        let object = with(manifest(), "", "metadata", metadata.clone());
        let accepted = create(&DaemonSet::new(), &Request::new().with_seed(seed), object).unwrap();
        accepted.object()["metadata"]["name"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    assert_eq!(name(1).len(), 63);
    assert!(name(1) == name(1) && name(1) != name(2));
}

/// A kind that a `PUT` creates, and whose dependents outlive it.
struct Lenient;

impl Strategy for Lenient {
    fn gvk(&self) -> Gvk {
        Gvk::new("example.com", "v1", "Lenient")
    }

    fn allow_create_on_update(&self) -> bool {
        true
    }

    fn garbage_collection(&self) -> GarbageCollection {
        GarbageCollection::OrphanDependents
    }
}

#[test]
fn an_update_of_nothing_creates_only_if_the_strategy_says_so() {
    let put = |strategy: &dyn Strategy| update(strategy, &Request::new(), manifest(), None);
    assert_eq!(put(&Lenient).unwrap().outcome(), Outcome::Created);
    assert_eq!(put(&DaemonSet::new()).unwrap_err().code(), 404);
}

#[test]
fn a_delete_follows_its_options_then_a_finalizer_then_the_kind() {
    let finalizers = |before: Value, options: DeleteOptions| {
        let stored = with(manifest(), "/metadata", "finalizers", before);
        let deleted = delete(&Lenient, &Request::new(), &stored, &options).unwrap();
        (deleted.outcome() != Outcome::Deleted)
            .then(|| deleted.object()["metadata"]["finalizers"].clone())
    };
    let (plain, foreground) = (DeleteOptions::new, json!(["foregroundDeletion"]));
    assert_eq!(finalizers(json!([]), plain()), Some(json!(["orphan"])));
    assert_eq!(
        finalizers(foreground.clone(), plain()),
        Some(foreground.clone())
    );
    assert_eq!(
        finalizers(foreground, plain().propagation(Propagation::Background)),
        None
    );
    assert_eq!(
        finalizers(json!([]), plain().orphan_dependents(false)),
        None
    );

    let stored = created(manifest()).unwrap();
    let other = delete(
        &DaemonSet::new(),
        &Request::new(),
        &stored,
        &plain().if_uid("other"),
    );
    assert_eq!(other.unwrap_err().code(), 409);
}
