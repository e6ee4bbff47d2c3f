//! Paths into an object, and how the items of two lists correspond.

use std::collections::HashSet;

use serde_json::Value;
use windlass_strategy::FieldPath;

/// Fields that name an item of a list, the most telling first.
const ITEM_NAMES: [&str; 8] = [
    "uid",
    "mountPath",
    "devicePath",
    "name",
    "containerPort",
    "port",
    "ip",
    "topologyKey",
];

/// The field that tells the items of `list` apart, if one does.
pub(crate) fn item_name(list: &[Value]) -> Option<&'static str> {
    ITEM_NAMES.into_iter().find(|name| {
        let mut seen = HashSet::new();
        list.iter()
            .all(|item| item.get(name).is_some_and(|value| seen.insert(value)))
    })
}

/// The path to a field of the map at `parent`. A name with a dot prints in brackets.
pub(crate) fn path_to(parent: &FieldPath, name: &str) -> FieldPath {
    match name.contains('.') {
        true => parent.key(name),
        false => parent.child(name.to_owned()),
    }
}
