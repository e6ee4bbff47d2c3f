use serde_json::{Map, Value};

/// A chart's values.
pub type Values = Map<String, Value>;

/// Lays `upper` over `lower`. Maps merge; anything else, a list too, is replaced.
pub fn merge(lower: &mut Values, upper: &Values) {
    for (key, value) in upper {
        match (lower.get_mut(key), value) {
            (Some(Value::Object(lower)), Value::Object(upper)) => merge(lower, upper),
            _ => drop(lower.insert(key.clone(), value.clone())),
        }
    }
}
