//! Does on the client what a server-side apply would, for a form that the server will not apply.
//!
//! The three ways are the form, the live object, and its `managedFields`. Those say what earlier
//! forms set, and also which lists have keys and which maps are atomic, so neither an
//! earlier manifest nor a schema is needed. In a field set, `f:NAME` is a field, `k:JSON` the list
//! item with those keys, `v:JSON` the item with that value, and `.` the parent itself.

use std::collections::{HashMap, VecDeque};

use serde_json::{Map, Value};

use crate::managed::{entries, is_written_for};

/// `live` with all that `form` sets, and without what `form` does not and only earlier forms did.
/// Those were applied by `manager`, or written by [`PATCH_MANAGER`](crate::PATCH_MANAGER).
///
/// A list has the form's items in the form's order, repeated keys included. Items that others added
/// keep their places.
pub fn three_way(live: &Value, form: &Value, manager: &str) -> Value {
    let mut owners = Owners::default();
    for entry in entries(live) {
        match is_written_for(manager, entry) {
            true => owners.ours.push(&entry["fieldsV1"]),
            false => owners.others.push(&entry["fieldsV1"]),
        }
    }
    merge(live, form, &owners)
}

/// The field sets of those who own some part of one value.
#[derive(Clone, Default)]
struct Owners<'a> {
    ours: Vec<&'a Value>,
    others: Vec<&'a Value>,
}

impl<'a> Owners<'a> {
    fn of_field(&self, name: &str) -> Self {
        let member = format!("f:{name}");
        let inside = |sets: &[&'a Value]| sets.iter().filter_map(|set| set.get(&member)).collect();
        Self {
            ours: inside(&self.ours),
            others: inside(&self.others),
        }
    }

    fn members(&self) -> impl Iterator<Item = &'a str> {
        let sets = self.ours.iter().chain(&self.others);
        sets.flat_map(|set| members(set))
            .map(|(member, _)| member.as_str())
    }

    /// Whether it is owned, and only as a whole.
    fn is_atomic(&self) -> bool {
        self.ours.len() + self.others.len() > 0 && self.members().next().is_none()
    }

    fn of_items(&self, keys: &Keys) -> HashMap<Value, Self> {
        let mut items = HashMap::<_, Self>::new();
        for (sets, are_ours) in [(&self.ours, true), (&self.others, false)] {
            for (member, set) in sets.iter().flat_map(|set| members(set)) {
                if let Some(item) = named_item(member) {
                    let owners = items.entry(keys.of(&item)).or_default();
                    if are_ours {
                        &mut owners.ours
                    } else {
                        &mut owners.others
                    }
                    .push(set);
                }
            }
        }
        items
    }
}

fn members(set: &Value) -> impl Iterator<Item = (&String, &Value)> {
    set.as_object().into_iter().flatten()
}

fn named_item(member: &str) -> Option<Value> {
    let json = member.strip_prefix("k:").or(member.strip_prefix("v:"))?;
    serde_json::from_str(json).ok()
}

/// The fields that tell a list's items apart. A set has none: there the whole item does.
struct Keys(Vec<String>);

impl Keys {
    /// None for a list that is atomic.
    fn of_list(owners: &Owners<'_>) -> Option<Self> {
        let item = owners.members().find_map(named_item)?;
        Some(Self(members(&item).map(|(name, _)| name.clone()).collect()))
    }

    fn of(&self, item: &Value) -> Value {
        let field = |name: &String| match &item[name] {
            // The only key of a built-in kind that forms often leave to its default.
            Value::Null if name == "protocol" => "TCP".into(),
            value => value.clone(),
        };
        match self.0.is_empty() {
            true => item.clone(),
            false => self.0.iter().map(field).collect(),
        }
    }
}

fn merge(live: &Value, form: &Value, owners: &Owners<'_>) -> Value {
    match (live, form) {
        (Value::Object(live), Value::Object(form)) if !owners.is_atomic() => {
            merge_fields(live, form, owners).into()
        }
        (Value::Array(live), Value::Array(form)) if let Some(keys) = Keys::of_list(owners) => {
            merge_items(live, form, &keys, owners).into()
        }
        _ => form.clone(),
    }
}

fn merge_fields(
    live: &Map<String, Value>,
    form: &Map<String, Value>,
    owners: &Owners<'_>,
) -> Map<String, Value> {
    let new = form.iter().filter(|(name, _)| !live.contains_key(*name));
    let new = new.map(|(name, value)| (name.clone(), value.clone()));
    let merged = live.iter().filter_map(|(name, value)| {
        let owners = owners.of_field(name);
        let value = match form.get(name) {
            Some(wanted) => merge(value, wanted, &owners),
            None if !owners.ours.is_empty() && owners.others.is_empty() => return None,
            None => without_ours(value, &owners),
        };
        Some((name.clone(), value))
    });
    merged.chain(new).collect()
}

fn merge_items(live: &[Value], form: &[Value], keys: &Keys, owners: &Owners<'_>) -> Vec<Value> {
    let (owners, nobody) = (owners.of_items(keys), Owners::default());
    let mut places = HashMap::<_, VecDeque<_>>::new();
    for (place, item) in form.iter().enumerate() {
        places.entry(keys.of(item)).or_default().push_back(place);
    }
    // Each of the form's items, with the items of others that follow it.
    let mut groups: Vec<_> = form.iter().map(|item| vec![item.clone()]).collect();
    let (mut leading, mut last_place) = (Vec::new(), None);
    for item in live {
        let key = keys.of(item);
        let owners = owners.get(&key).unwrap_or(&nobody);
        // To own one field of an item is not to want the item.
        let wants_item = |set: &&Value| set.get(".").is_some() || members(set).next().is_none();
        match places.get_mut(&key).map(VecDeque::pop_front) {
            Some(Some(place)) => {
                groups[place][0] = merge(item, &form[place], owners);
                last_place = Some(place);
            }
            None if owners.ours.is_empty() || owners.others.iter().any(wants_item) => {
                let group = last_place.map_or(&mut leading, |place| &mut groups[place]);
                group.push(without_ours(item, owners));
            }
            // It is no longer wanted, or it repeats a key more often than the form does.
            _ => {}
        }
    }
    leading
        .into_iter()
        .chain(groups.into_iter().flatten())
        .collect()
}

/// What is left of a value that the form does not have, and that is not ours alone.
fn without_ours(live: &Value, owners: &Owners<'_>) -> Value {
    match live {
        _ if owners.ours.is_empty() => live.clone(),
        Value::Object(live) => merge_fields(live, &Map::new(), owners).into(),
        Value::Array(live) if let Some(keys) = Keys::of_list(owners) => {
            merge_items(live, &[], &keys, owners).into()
        }
        _ => live.clone(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// All five are of the field `spec`.
    #[track_caller]
    fn check(live: Value, [ours, theirs]: [Value; 2], form: Value, expected: Value) {
        let entry = |manager, set| json!({"manager": manager, "fieldsV1": {"f:spec": set}});
        let metadata =
            json!({"managedFields": [entry(crate::PATCH_MANAGER, ours), entry("them", theirs)]});
        let merged = three_way(
            &json!({"metadata": metadata, "spec": live}),
            &json!({"spec": form}),
            "us",
        );
        assert_eq!(merged, json!({"metadata": metadata, "spec": expected}));
    }

    fn named(name: &str) -> String {
        format!(r#"k:{{"name":"{name}"}}"#)
    }

    fn variables(pairs: &[(&str, u8)]) -> Value {
        pairs
            .iter()
            .map(|(name, value)| json!({"name": name, "value": value}))
            .collect()
    }

    #[test]
    fn a_field_goes_only_if_it_was_ours_alone() {
        check(
            json!({"dropped": {"default": 1}, "shared": 1, "filled": 1, "edited": 2, "probe": {"get": 1, "period": 1}}),
            [
                json!({"f:dropped": {".": {}}, "f:shared": {}, "f:probe": {"f:get": {}}}),
                json!({"f:shared": {}, "f:edited": {}, "f:probe": {"f:period": {}}}),
            ],
            json!({"edited": 1, "new": 1}),
            json!({"shared": 1, "filled": 1, "edited": 1, "new": 1, "probe": {"period": 1}}),
        );
    }

    #[test]
    fn what_is_atomic_is_replaced_and_an_emptied_map_stays() {
        check(
            json!({"selector": {"a": 1, "b": 1}, "args": ["a", "b"], "parts": {"a": 1}}),
            [
                json!({"f:parts": {"f:a": {}}}),
                json!({"f:selector": {}, "f:args": {}}),
            ],
            json!({"selector": {"a": 1}, "args": [], "parts": {}}),
            json!({"selector": {"a": 1}, "args": [], "parts": {}}),
        );
    }

    #[test]
    fn repeated_keys_are_as_in_the_form_and_the_items_of_others_keep_their_places() {
        let whole = json!({".": {}, "f:name": {}, "f:value": {}});
        let owners = [
            json!({named("A"): {}, named("B"): whole}),
            json!({named("X"): whole, named("Y"): whole}),
        ];
        let live = [("X", 0), ("A", 1), ("B", 1), ("Y", 0), ("A", 2)];
        for (form, expected) in [
            (&[("A", 1), ("B", 1), ("A", 2)][..], &live[..]),
            (
                &[("A", 1), ("B", 1), ("A", 3)],
                &[("X", 0), ("A", 1), ("B", 1), ("Y", 0), ("A", 3)],
            ),
            (&[("A", 2)], &[("X", 0), ("A", 2), ("Y", 0)]),
            (
                &[("B", 1), ("B", 2)],
                &[("X", 0), ("B", 1), ("Y", 0), ("B", 2)],
            ),
        ] {
            check(
                variables(&live),
                owners.clone(),
                variables(form),
                variables(expected),
            );
        }
    }

    #[test]
    fn an_item_goes_although_another_edited_it() {
        let owners = [
            json!({named("A"): {".": {}, "f:name": {}}}),
            json!({named("A"): {"f:value": {}}}),
        ];
        check(variables(&[("A", 1)]), owners, json!([]), json!([]));
    }

    #[test]
    fn a_port_with_no_protocol_is_the_one_for_tcp() {
        let port = |protocol| format!(r#"k:{{"port":53,"protocol":"{protocol}"}}"#);
        let live = json!([{"port": 53, "protocol": "UDP"}, {"port": 53, "protocol": "TCP", "nodePort": 1}]);
        let owners = [
            json!({port("TCP"): {"f:port": {}}}),
            json!({port("UDP"): {".": {}}}),
        ];
        check(live.clone(), owners, json!([{"port": 53}]), live);
    }

    #[test]
    fn a_set_keeps_the_values_of_others() {
        let owners = [json!({r#"v:"old""#: {}}), json!({r#"v:"theirs""#: {}})];
        check(
            json!(["old", "theirs"]),
            owners,
            json!(["new"]),
            json!(["theirs", "new"]),
        );
    }
}
