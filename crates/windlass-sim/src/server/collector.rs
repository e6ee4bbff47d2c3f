//! The garbage collector.

use std::sync::Arc;
use std::time::SystemTime;

use http::Method;
use serde_json::{Value, json};

use super::{JSON, MERGE, Server};
use crate::json::{self, items, text};

const ORPHAN: &str = "orphan";
const FOREGROUND: &str = "foregroundDeletion";

type Found = (Arc<str>, Arc<Value>);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Owner {
    Present,
    /// It is being deleted in the foreground.
    Waiting,
    Gone,
    /// The collector cannot look it up, and so leaves the dependent alone.
    Unknown,
}

impl Server {
    pub(super) fn collect_garbage(&mut self, now: SystemTime) {
        for (collection, owner) in self.find(|it| awaits(it, ORPHAN)) {
            for (collection, dependent) in self.dependents_of(&owner) {
                let mut kept = references(&dependent).to_vec();
                kept.retain(|it| it["uid"] != json::uid(&owner));
                self.set_references(now, &collection, &dependent, kept);
            }
            self.drop_finalizer(now, &collection, &owner, ORPHAN);
        }
        // Those that this pass marks must wait for the next, which reaches their dependents.
        let waiting = self.find(|it| awaits(it, FOREGROUND));
        let is_open = |it: &Value| !json::is_terminating(it) && !references(it).is_empty();
        for (collection, dependent) in self.find(is_open) {
            self.collect(now, &collection, &dependent);
        }
        for (collection, owner) in waiting {
            let blocks =
                |it: &Value| it["uid"] == json::uid(&owner) && it["blockOwnerDeletion"] == true;
            if self.find(|it| references(it).iter().any(blocks)).is_empty() {
                self.drop_finalizer(now, &collection, &owner, FOREGROUND);
            }
        }
    }

    fn collect(&mut self, now: SystemTime, collection: &str, dependent: &Value) {
        let all = references(dependent);
        let owners: Vec<_> = all.iter().map(|it| self.look_up(it, dependent)).collect();
        if owners.contains(&Owner::Unknown) {
            return;
        }
        let standing = all.iter().zip(&owners).filter(|it| *it.1 == Owner::Present);
        let standing: Vec<_> = standing.map(|it| it.0.clone()).collect();
        if standing.len() == all.len() {
            return;
        }
        if !standing.is_empty() {
            return self.set_references(now, collection, dependent, standing);
        }
        let own = self.dependents_of(dependent);
        let passes_it_on = owners.contains(&Owner::Waiting) && !own.is_empty();
        if passes_it_on && own.iter().any(|(_, it)| awaits(it, FOREGROUND)) {
            // In a cycle, each would wait for the other.
            let mut unblocked = all.to_vec();
            let blocking = unblocked.iter_mut();
            (blocking.filter(|it| it["blockOwnerDeletion"] == true))
                .for_each(|it| json::set(it, "blockOwnerDeletion", false));
            self.set_references(now, collection, dependent, unblocked);
        }
        let policy = match [ORPHAN, FOREGROUND].map(|it| json::has_finalizer(dependent, it)) {
            [true, _] if !passes_it_on => "Orphan",
            [_, false] if !passes_it_on => "Background",
            _ => "Foreground",
        };
        if let Some(path) = self.path_of(collection, dependent) {
            let options = json!({"propagationPolicy": policy});
            self.act(now, Method::DELETE, &path, JSON, &options);
        }
    }

    fn look_up(&self, reference: &Value, dependent: &Value) -> Owner {
        let kind = (self.catalog).of_kind(text(&reference["apiVersion"]), text(&reference["kind"]));
        let Some(resource) = kind else {
            // The collector still knows an owner that it saw go before its definition did.
            let mut commits = self.store.since(0).filter(|it| it.new.is_none());
            let was_seen = commits.any(|it| {
                it.old
                    .as_ref()
                    .is_some_and(|it| reference["uid"] == json::uid(it))
            });
            return if was_seen {
                Owner::Gone
            } else {
                Owner::Unknown
            };
        };
        let namespace = match (resource.namespaced, json::namespace(dependent)) {
            (true, "") => return Owner::Unknown,
            (true, namespace) => namespace,
            (false, _) => "",
        };
        let owner = (self.store).get(&resource.collection, namespace, text(&reference["name"]));
        match owner.filter(|it| reference["uid"] == json::uid(it)) {
            None => Owner::Gone,
            Some(owner) if awaits(owner, FOREGROUND) => Owner::Waiting,
            Some(_) => Owner::Present,
        }
    }

    fn find(&self, selects: impl Fn(&Value) -> bool) -> Vec<Found> {
        let watched = self.store.all().filter(|(it, _)| &***it != "events");
        let found = watched.filter(|(_, object)| selects(object));
        found.map(|it| (it.0.clone(), it.1.clone())).collect()
    }

    fn dependents_of(&self, owner: &Value) -> Vec<Found> {
        self.find(|it| {
            references(it)
                .iter()
                .any(|it| it["uid"] == json::uid(owner))
        })
    }

    fn set_references(
        &mut self,
        now: SystemTime,
        collection: &str,
        object: &Value,
        to: Vec<Value>,
    ) {
        self.patch_metadata(now, collection, object, json!({"ownerReferences": to}));
    }

    pub(super) fn drop_finalizer(
        &mut self,
        now: SystemTime,
        collection: &str,
        object: &Value,
        name: &str,
    ) {
        let mut finalizers = items(&object["metadata"]["finalizers"]).to_vec();
        finalizers.retain(|it| it != name);
        self.patch_metadata(now, collection, object, json!({"finalizers": finalizers}));
    }

    fn patch_metadata(
        &mut self,
        now: SystemTime,
        collection: &str,
        object: &Value,
        metadata: Value,
    ) {
        if let Some(path) = self.path_of(collection, object) {
            let patch = json!({"metadata": metadata});
            self.act(now, Method::PATCH, &path, MERGE, &patch);
        }
    }
}

fn references(object: &Value) -> &[Value] {
    items(&object["metadata"]["ownerReferences"])
}

fn awaits(object: &Value, finalizer: &str) -> bool {
    json::is_terminating(object) && json::has_finalizer(object, finalizer)
}
