use serde_json::{Map, Value};
use windlass_manifest::yaml;

use crate::Error;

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

/// Reads a file of values, in which later documents win. An error quotes nothing of it.
pub fn read_values(file: &[u8]) -> Result<Values, Error> {
    let mut values = Values::new();
    for document in yaml::documents(file).map_err(|error| Error::new(error.to_string()))? {
        merge(
            &mut values,
            document
                .as_object()
                .ok_or_else(|| Error::new("it is not a map"))?,
        );
    }
    Ok(values)
}
