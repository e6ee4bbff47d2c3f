use serde_json::{Value, json};
use windlass_object::{Event, Meta, Origin};

use super::{keys, meta};
use crate::{Handler, Predicate};

fn object(version: &str, fields: Value) -> Meta {
    let mut metadata =
        json!({"name": "a", "uid": "u", "generation": 1, "resourceVersion": version});
    metadata
        .as_object_mut()
        .unwrap()
        .extend(fields.as_object().unwrap().clone());
    meta(metadata)
}

fn update(fields: Value) -> Event<Meta> {
    Event::update(object("1", json!({})), object("2", fields))
}

fn changes() -> [Predicate<Meta>; 4] {
    [
        Predicate::generation_changed(),
        Predicate::labels_changed(),
        Predicate::annotations_changed(),
        Predicate::changed_beyond_status(),
    ]
}

fn front() -> Predicate<Meta> {
    Predicate::selector("tier=front".parse().unwrap())
}

fn tier(name: &str) -> Meta {
    object("1", json!({"labels": {"tier": name}}))
}

#[test]
fn each_change_predicate_sees_its_own_fields() {
    for (fields, expected) in [
        (json!({}), [false, false, false, false]),
        (json!({"generation": 2}), [true, false, false, true]),
        (
            json!({"deletionTimestamp": "2026-01-02T03:04:05Z"}),
            [true, false, false, true],
        ),
        (json!({"labels": {"a": "b"}}), [false, true, false, true]),
        (
            json!({"annotations": {"a": "b"}}),
            [false, false, true, true],
        ),
        (json!({"finalizers": ["a"]}), [false, false, false, true]),
        (
            json!({"ownerReferences": [{"name": "a"}]}),
            [false, false, false, true],
        ),
    ] {
        let event = update(fields.clone());
        assert_eq!(
            changes().map(|predicate| predicate.allows(&event)),
            expected,
            "{fields}"
        );
    }
}

#[test]
fn content_stands_in_for_a_missing_generation() {
    let state = |version| object(version, json!({"generation": null}));
    let digests = |old, new| {
        Event::update(
            state("1").with_content_digest(old),
            state("2").with_content_digest(new),
        )
    };
    for predicate in [
        Predicate::generation_changed(),
        Predicate::changed_beyond_status(),
    ] {
        assert!(predicate.allows(&digests(7, 8)));
        assert!(!predicate.allows(&digests(7, 7)));
        assert!(
            predicate.allows(&Event::update(state("1"), state("2"))),
            "the change is unknown"
        );
    }
}

#[test]
fn an_object_made_again_passes_although_its_generation_is_the_same() {
    let predicate = Predicate::generation_changed();
    let (first, second) = (object("1", json!({})), object("3", json!({"uid": "v"})));
    assert!(predicate.allows(&Event::create(first.clone())));
    assert!(predicate.allows(&Event::create(second.clone())));
    assert!(predicate.allows(&Event::update(first, second)));
}

#[test]
fn change_predicates_and_their_negations_pass_all_but_updates() {
    let resync = Event::update(tier("back"), tier("back")).with_origin(Origin::Resync);
    for event in [
        Event::create(tier("back")),
        Event::delete(tier("back")),
        Event::generic(tier("back")),
        resync,
    ] {
        for predicate in changes() {
            assert!(
                predicate.allows(&event) && (!predicate).allows(&event),
                "{event:?}"
            );
        }
    }
}

#[test]
fn a_selector_sees_an_object_come_and_leave() {
    assert!(front().allows(&Event::create(tier("front"))));
    assert!(!front().allows(&Event::create(tier("back"))));
    assert!(front().allows(&Event::update(tier("back"), tier("front"))));
    assert!(front().allows(&Event::update(tier("front"), tier("back"))));
    assert!(!front().allows(&Event::update(tier("back"), tier("back"))));
}

#[test]
fn deletes_pass_unless_asked_otherwise() {
    let never = || Predicate::new(|_| false);
    for predicate in [
        front(),
        !front(),
        never(),
        never().and(front()),
        never().or(never()),
        !Predicate::always(),
    ] {
        assert!(predicate.allows(&Event::delete(tier("back"))));
    }
    assert!(
        front()
            .judging_deletes()
            .allows(&Event::delete(tier("front")))
    );
    assert!(
        !front()
            .and(Predicate::labels_changed())
            .judging_deletes()
            .allows(&Event::delete(tier("back")))
    );
    assert!(
        !front()
            .without_deletes()
            .allows(&Event::delete(tier("front")))
    );
    assert!(
        front()
            .without_deletes()
            .allows(&Event::create(tier("front")))
    );
}

#[test]
fn and_or_and_not_are_boolean_on_updates() {
    let event = update(json!({}));
    let fixed = |verdict| Predicate::new(move |_| verdict);
    for (left, right) in [(false, false), (false, true), (true, false), (true, true)] {
        assert_eq!(fixed(left).and(fixed(right)).allows(&event), left && right);
        assert_eq!(fixed(left).or(fixed(right)).allows(&event), left || right);
        assert_eq!((!fixed(left)).allows(&event), !left);
    }
}

#[test]
fn a_selector_still_gates_creates_beside_a_change_predicate() {
    let handler = Handler::object().filter(Predicate::generation_changed().and(front()));
    assert_eq!(keys(&handler, Event::create(tier("front"))), ["a"]);
    assert!(keys(&handler, Event::create(tier("back"))).is_empty());
}
