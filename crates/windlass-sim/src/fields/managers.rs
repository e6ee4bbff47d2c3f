//! `metadata.managedFields`, and how each write changes it.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde_json::{Value, json};

use super::FieldSet;
use super::merge::{merge, prune};
use super::set::is_well_formed;
use super::walk::{Comparison, compare, fields_of, misfit};
use crate::error::{Error, Result};
use crate::json::{items, text};
use crate::types::Type;

/// Past this many, the oldest entries that are not applies become one.
const MOST_UPDATERS: usize = 10;

/// Fields that nobody owns.
static UNOWNED: LazyLock<FieldSet> = LazyLock::new(|| {
    FieldSet::of([
        "apiVersion",
        "kind",
        "metadata",
        "metadata.creationTimestamp",
        "metadata.generation",
        "metadata.managedFields",
        "metadata.name",
        "metadata.namespace",
        "metadata.resourceVersion",
        "metadata.selfLink",
        "metadata.uid",
    ])
});

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Managers(BTreeMap<Manager, Entry>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Manager {
    name: String,
    /// The API version of an update. An applier is the same manager in every version.
    updated_in: Option<String>,
    subresource: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Entry {
    fields: FieldSet,
    api_version: String,
    time: Option<String>,
}

/// What the bookkeeping needs to know of a request.
pub(crate) struct Writer<'a> {
    pub(crate) name: &'a str,
    pub(crate) api_version: &'a str,
    pub(crate) subresource: &'a str,
    pub(crate) time: String,
    pub(crate) ty: &'a Type,
    /// The fields that this endpoint cannot set, and that the writer therefore does not own.
    pub(crate) ignored: FieldSet,
}

impl Managers {
    /// None if an entry is malformed.
    pub(crate) fn parse(wire: &Value) -> Option<Self> {
        let parse = |entry: &Value| {
            let api_version = text(&entry["apiVersion"]).to_owned();
            let manager = Manager {
                name: text(&entry["manager"]).to_owned(),
                updated_in: (entry["operation"] == "Update").then(|| api_version.clone()),
                subresource: text(&entry["subresource"]).to_owned(),
            };
            let mut fields = FieldSet::parse(&entry["fieldsV1"]);
            fields.member = false;
            let time = entry["time"].as_str().map(str::to_owned);
            let parsed = Entry {
                fields,
                api_version,
                time,
            };
            is_well_formed(entry).then_some((manager, parsed))
        };
        let entries: Option<_> = items(wire).iter().map(parse).collect();
        entries.map(Self)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn has_applied(&self, name: &str, subresource: &str) -> bool {
        let mut appliers = self.0.keys().filter(|it| it.updated_in.is_none());
        appliers.any(|it| it.name == name && it.subresource == subresource)
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn write_into(&self, object: &mut Value) {
        if !self.is_empty() {
            crate::json::set(object, "metadata.managedFields", self.to_wire());
        }
    }

    pub(crate) fn to_wire(&self) -> Value {
        let mut entries: Vec<_> = self.0.iter().collect();
        entries.sort_by_key(|(manager, entry)| {
            let is_update = manager.updated_in.is_some();
            let names = (&manager.name, &entry.api_version, &manager.subresource);
            (is_update, &entry.time, names)
        });
        let wire = entries.into_iter().map(|(manager, entry)| {
            let operation = manager.updated_in.as_ref().map_or("Apply", |_| "Update");
            let mut wire = json!({
                "manager": manager.name, "operation": operation,
                "apiVersion": entry.api_version, "fieldsType": "FieldsV1",
            });
            wire["fieldsV1"] = entry.fields.to_wire();
            if let Some(time) = &entry.time {
                wire["time"] = time.as_str().into();
            }
            if !manager.subresource.is_empty() {
                wire["subresource"] = manager.subresource.as_str().into();
            }
            wire
        });
        wire.collect()
    }

    /// Gives the writer what it changed. Others lose those fields.
    pub(crate) fn update(&mut self, writer: &Writer<'_>, old: &Value, new: &Value) {
        let changes = writer.compare(old, new);
        self.yield_to(None, &changes);
        let mut written = changes.settable.written;
        written.subtract(&UNOWNED);
        if written.is_empty() {
            return;
        }
        let entry = self.0.entry(writer.manager(false)).or_default();
        entry.fields.add(&written);
        writer.api_version.clone_into(&mut entry.api_version);
        entry.time = Some(writer.time.clone());
        self.merge_oldest_updaters();
    }

    /// The object that results from applying `applied` to `live`.
    pub(crate) fn apply(
        &mut self,
        writer: &Writer<'_>,
        live: &Value,
        applied: &Value,
        force: bool,
    ) -> Result<Value> {
        let (ty, manager) = (writer.ty, writer.manager(true));
        if let Some(problem) = misfit(ty, applied, false) {
            let message = format!("failed to create typed patch object: {problem}");
            return Err(Error::unclassified(message));
        }
        let mut claimed = fields_of(ty, applied);
        claimed.subtract_trees(&writer.ignored);
        let before = self.0.remove(&manager).unwrap_or_default();
        let mut object = merge(ty, live, applied);
        if !before.fields.is_empty() {
            let mut owned = claimed.clone();
            self.0.values().for_each(|entry| owned.add(&entry.fields));
            object = prune(ty, object, before.fields, owned);
        }
        let changes = writer.compare(live, &object);
        if !force {
            self.require_no_conflict(&changes)?;
        }
        claimed.subtract(&UNOWNED);
        let entry = Entry {
            fields: claimed,
            api_version: writer.api_version.to_owned(),
            time: match object == *live {
                true => before.time,
                false => Some(writer.time.clone()),
            },
        };
        self.0.insert(manager.clone(), entry);
        self.yield_to(Some(&manager), &changes);
        Ok(object)
    }

    fn yield_to(&mut self, applier: Option<&Manager>, changes: &Changes<'_>) {
        self.0.retain(|manager, entry| {
            if Some(manager) != applier {
                let changes = changes.as_seen_by(entry);
                entry.fields.subtract(&changes.written);
                entry.fields.subtract(&changes.removed);
            }
            !entry.fields.is_empty()
        });
    }

    fn require_no_conflict(&self, changes: &Changes<'_>) -> Result<()> {
        let (mut causes, mut lines) = (Vec::new(), Vec::new());
        for (manager, entry) in &self.0 {
            let mut message = format!("conflict with {:?}", manager.name);
            if !manager.subresource.is_empty() {
                message = format!("{message} with subresource {:?}", manager.subresource);
            }
            if let Some(api_version) = &manager.updated_in {
                message = format!("{message} using {api_version}");
            }
            for field in (entry
                .fields
                .intersection(&changes.as_seen_by(entry).written))
            .paths()
            {
                lines.push(format!("{message}: {field}"));
                let reason = "FieldManagerConflict";
                causes.push(json!({"reason": reason, "message": message, "field": field}));
            }
        }
        let count = match lines.len() {
            0 => return Ok(()),
            1 => "1 conflict".to_owned(),
            count => format!("{count} conflicts"),
        };
        let message = format!("Apply failed with {count}: {}", lines.join("\n"));
        Err(Error::new(409, "Conflict", message).with_details(json!({"causes": causes})))
    }

    fn merge_oldest_updaters(&mut self) {
        let updaters = |all: &Self| -> Vec<_> {
            let updaters = all.0.iter().filter(|(it, _)| it.updated_in.is_some());
            (updaters.map(|(manager, entry)| (entry.time.clone(), manager.clone()))).collect()
        };
        let mut oldest_first = updaters(self);
        oldest_first.sort();
        let mut first_in_version = BTreeMap::new();
        for (_, manager) in oldest_first {
            if updaters(self).len() <= MOST_UPDATERS {
                return;
            }
            let bucket = Manager {
                name: "ancient-changes".to_owned(),
                updated_in: manager.updated_in.clone(),
                subresource: String::new(),
            };
            let first = first_in_version.entry(bucket.clone());
            let first = first.or_insert_with(|| manager.clone()).clone();
            if first == manager {
                continue;
            }
            let mut merged = self.0.remove(&manager).unwrap_or_default();
            if let Some(earlier) = (self.0.remove(&bucket)).or_else(|| self.0.remove(&first)) {
                merged.fields.add(&earlier.fields);
            }
            self.0.insert(bucket, merged);
        }
    }

    pub(crate) fn differs_only_in_times(&self, other: &Self) -> bool {
        self.0.len() == other.0.len()
            && self.0.iter().zip(&other.0).all(|(ours, theirs)| {
                ours.0 == theirs.0
                    && ours.1.fields == theirs.1.fields
                    && ours.1.api_version == theirs.1.api_version
            })
    }

    /// The owners of `field`, as owners of `renamed` in an object of another API version.
    pub(crate) fn project(&self, field: &FieldSet, renamed: &FieldSet, api_version: &str) -> Self {
        let owners = (self.0.iter()).filter(|(_, it)| !it.fields.intersection(field).is_empty());
        let projected = owners.map(|(manager, entry)| {
            let manager = Manager {
                updated_in: manager.updated_in.as_ref().map(|_| api_version.to_owned()),
                ..manager.clone()
            };
            let entry = Entry {
                fields: renamed.clone(),
                api_version: api_version.to_owned(),
                time: entry.time.clone(),
            };
            (manager, entry)
        });
        Self(projected.collect())
    }

    /// Makes the managers of `owners` the only owners of `field`, as the server does after a write
    /// to `/scale`. An updater is not recognized across API versions, so it gets a second entry with
    /// no time, which the next write drops.
    pub(crate) fn reassign(&mut self, field: &FieldSet, owners: &Self, api_version: &str) {
        self.0.retain(|manager, entry| {
            if !owners.0.contains_key(manager) {
                entry.fields.subtract(field);
            }
            !entry.fields.is_empty()
        });
        for manager in owners.0.keys() {
            let entry = self.0.entry(manager.clone()).or_default();
            if entry.fields.intersection(field).is_empty() {
                (entry.fields, entry.api_version) = (field.clone(), api_version.to_owned());
            }
        }
    }
}

impl Writer<'_> {
    /// Why the fields of an object cannot be told apart, if they cannot.
    pub(crate) fn cannot_track(&self, object: &Value) -> Option<String> {
        misfit(self.ty, object, true)
    }

    fn manager(&self, applies: bool) -> Manager {
        Manager {
            name: self.name.to_owned(),
            updated_in: (!applies).then(|| self.api_version.to_owned()),
            subresource: self.subresource.to_owned(),
        }
    }

    fn compare(&self, old: &Value, new: &Value) -> Changes<'_> {
        let all = compare(self.ty, Some(old), Some(new));
        let (mut written, mut removed) = (all.written.clone(), all.removed.clone());
        written.subtract_trees(&self.ignored);
        removed.subtract_trees(&self.ignored);
        Changes {
            api_version: self.api_version,
            settable: Comparison { written, removed },
            all,
        }
    }
}

/// What one request changes.
struct Changes<'a> {
    api_version: &'a str,
    /// Without the fields that its endpoint cannot set.
    settable: Comparison,
    all: Comparison,
}

impl Changes<'_> {
    /// The server knows what an endpoint cannot set only in the request's own version.
    fn as_seen_by(&self, entry: &Entry) -> &Comparison {
        match entry.api_version == self.api_version {
            true => &self.settable,
            false => &self.all,
        }
    }
}
