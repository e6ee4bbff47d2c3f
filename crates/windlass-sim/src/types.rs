//! The types of fields, from OpenAPI: what they hold, and how they merge.

mod decode;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::json::{entries, items, text};
use crate::kinds::published;

/// What a value may be. Only a field with no declared type may be several things.
#[derive(Debug, Default)]
pub(crate) struct Type {
    pub(crate) scalar: Option<Scalar>,
    pub(crate) list: Option<Box<List>>,
    pub(crate) map: Option<Map>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scalar {
    Text,
    Time,
    MicroTime,
    Integer,
    Number,
    Bool,
    Any,
}

#[derive(Debug)]
pub(crate) struct List {
    pub(crate) item: Type,
    /// The fields that identify an item, sorted. None for an atomic list, and empty for a set.
    pub(crate) keys: Option<Vec<String>>,
}

#[derive(Debug)]
pub(crate) struct Map {
    pub(crate) fields: BTreeMap<String, Field>,
    others: Others,
    pub(crate) atomic: bool,
}

/// The type of the entries that are not named fields.
#[derive(Debug)]
enum Others {
    Forbidden,
    Untyped,
    Typed(Box<Type>),
}

#[derive(Debug)]
pub(crate) struct Field {
    pub(crate) ty: Type,
    pub(crate) default: Option<Value>,
    required: bool,
    pub(crate) patch_strategy: String,
    pub(crate) patch_key: String,
}

/// Its maps merge by key, and its lists are atomic.
pub(crate) static UNTYPED: LazyLock<Type> = LazyLock::new(|| Type::of(&json!({})));
pub(crate) static OBJECT_META: LazyLock<Type> = LazyLock::new(|| Type::of(&object_meta()));

fn object_meta() -> Value {
    json!({"$ref": "io.k8s.apimachinery.pkg.apis.meta.v1.ObjectMeta"})
}

impl Type {
    pub(crate) fn of(schema: &Value) -> Self {
        Self::build(schema, false, false)
    }

    /// The type of a custom resource, whose schema leaves out what every object has.
    pub(crate) fn of_resource(schema: &Value) -> Self {
        Self::build(schema, false, true)
    }

    fn build(field: &Value, open: bool, is_resource: bool) -> Self {
        let reference = field["$ref"].as_str();
        let schema = reference.map_or(field, |name| &published()["types"][name]);
        let open =
            (open && reference.is_none()) || schema["x-kubernetes-preserve-unknown-fields"] == true;
        let is_resource = is_resource || schema["x-kubernetes-embedded-resource"] == true;
        let map = || Some(Map::build(field, schema, open, is_resource));
        let scalar = match text(&schema["type"]) {
            "object" => {
                return Self {
                    map: map(),
                    ..Self::default()
                };
            }
            "array" => {
                return Self {
                    list: Some(Box::new(List::build(schema, open))),
                    ..Self::default()
                };
            }
            "string" => match reference.and_then(|name| name.rsplit('.').next()) {
                Some("Time") => Scalar::Time,
                Some("MicroTime") => Scalar::MicroTime,
                _ => Scalar::Text,
            },
            "integer" => Scalar::Integer,
            "number" => Scalar::Number,
            "boolean" => Scalar::Bool,
            _ => {
                let (item, keys) = (Self::default(), None);
                return Self {
                    scalar: Some(Scalar::Any),
                    list: Some(Box::new(List { item, keys })),
                    map: map(),
                };
            }
        };
        Self {
            scalar: Some(scalar),
            ..Self::default()
        }
    }

    pub(crate) fn field(&self, name: &str) -> Option<&Field> {
        self.map.as_ref()?.fields.get(name)
    }

    /// The type of the entry `name`, if there may be one.
    pub(crate) fn entry(&self, name: &str) -> Option<&Self> {
        let map = self.map.as_ref()?;
        match (map.fields.get(name), &map.others) {
            (Some(field), _) => Some(&field.ty),
            (None, Others::Typed(ty)) => Some(ty),
            (None, Others::Untyped) => Some(&UNTYPED),
            (None, Others::Forbidden) => None,
        }
    }

    pub(crate) fn item(&self) -> &Self {
        match &self.list {
            Some(list) if self.scalar.is_none() => &list.item,
            _ => &UNTYPED,
        }
    }
}

impl List {
    fn build(schema: &Value, open: bool) -> Self {
        let keys = match text(&schema["x-kubernetes-list-type"]) {
            "set" => Some(Vec::new()),
            "map" => {
                let keys = items(&schema["x-kubernetes-list-map-keys"]).iter();
                let mut keys: Vec<_> = keys.map(|key| text(key).to_owned()).collect();
                keys.sort();
                Some(keys)
            }
            _ => None,
        };
        let item = Type::build(&schema["items"], open, false);
        Self { item, keys }
    }
}

impl Map {
    fn build(field: &Value, schema: &Value, open: bool, is_resource: bool) -> Self {
        let build = |(name, property): (&String, &Value)| {
            let field = Field {
                ty: Type::build(property, open, false),
                default: property.get("default").cloned(),
                required: items(&schema["required"]).iter().any(|it| it == name),
                patch_strategy: text(&property["x-kubernetes-patch-strategy"]).to_owned(),
                patch_key: text(&property["x-kubernetes-patch-merge-key"]).to_owned(),
            };
            (name.clone(), field)
        };
        let mut fields: BTreeMap<_, _> = entries(&schema["properties"]).map(build).collect();
        if is_resource {
            let text = json!({"type": "string"});
            let common = json!({"apiVersion": text, "kind": text, "metadata": object_meta()});
            fields.extend(entries(&common).map(build));
        }
        let others = match &schema["additionalProperties"] {
            typed @ Value::Object(_) => Others::Typed(Box::new(Type::build(typed, open, false))),
            Value::Bool(true) => Others::Untyped,
            _ if open || fields.is_empty() => Others::Untyped,
            _ => Others::Forbidden,
        };
        let map_type = [field, schema].map(|it| it["x-kubernetes-map-type"].as_str());
        Self {
            fields,
            others,
            atomic: map_type[0].or(map_type[1]) == Some("atomic"),
        }
    }
}
