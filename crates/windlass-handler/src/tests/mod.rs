mod annotations;
mod predicates;
mod references;
mod round_trip;

use std::io::{Read, Seek};

use serde_json::Value;
use windlass_object::{Event, Key, Meta, Origin};
use windlass_workqueue::Priority;

use crate::{Handler, priority};

fn meta(metadata: Value) -> Meta {
    serde_json::from_value(metadata).unwrap()
}

fn keys(handler: &Handler<Meta>, event: Event<Meta>) -> Vec<String> {
    handler.keys(&event).iter().map(Key::to_string).collect()
}

fn logs_of(action: impl FnOnce()) -> String {
    let mut file = tempfile::tempfile().unwrap();
    let subscriber = tracing_subscriber::fmt()
        .with_writer(file.try_clone().unwrap())
        .finish();
    tracing::subscriber::with_default(subscriber, action);
    let mut logs = String::new();
    file.rewind()
        .and_then(|()| file.read_to_string(&mut logs))
        .unwrap();
    logs
}

#[test]
fn every_sort_of_event_gives_the_objects_key_once() {
    let object = || meta(serde_json::json!({"namespace": "n", "name": "a"}));
    for event in [
        Event::create(object()),
        Event::update(object(), object()),
        Event::delete(object()),
        Event::generic(object()),
    ] {
        assert_eq!(keys(&Handler::object(), event), ["n/a"]);
    }
}

#[test]
fn a_function_maps_both_states_and_each_key_comes_once() {
    let handler =
        Handler::map(|names: &&str| names.split(' ').map(Key::cluster).collect::<Vec<_>>());
    assert_eq!(
        handler.keys(&Event::update("a b a", "c b")),
        ["a", "b", "c"].map(Key::cluster)
    );
}

#[test]
fn only_the_first_list_and_resyncs_have_low_priority() {
    let origins = [
        Origin::Initial,
        Origin::Resync,
        Origin::Watch,
        Origin::Relist,
    ];
    assert_eq!(
        origins.map(priority),
        [
            Priority::Low,
            Priority::Low,
            Priority::Normal,
            Priority::Normal
        ]
    );
}
