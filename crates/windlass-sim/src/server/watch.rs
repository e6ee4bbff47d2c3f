//! Watches, which are positions in the store's history.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use super::call::Call;
use super::read::{Filter, metadata_of};
use super::{Origin, Server};
use crate::error::{Error, Result};
use crate::json;
use crate::kinds::Resource;
use crate::store::{Author, Commit};

const BOOKMARK_PERIOD: Duration = Duration::from_secs(60);
/// The real server picks between this and twice as much.
const DEFAULT_SECONDS: u64 = 1800;
const LONGEST_SECONDS: u64 = 1 << 32;

/// An open watch.
pub struct Watch {
    resource: Arc<Resource>,
    filter: Filter,
    only_metadata: bool,
    /// The last revision that has been looked at.
    position: u64,
    unsent: Vec<u8>,
    next_bookmark: Option<SystemTime>,
    ends: SystemTime,
    is_over: bool,
}

impl Server {
    pub(super) fn watch(&self, call: &Call<'_>) -> Result<Watch> {
        let (version, now) = (call.number("resourceVersion")?, call.origin.now);
        let seconds = call.number("timeoutSeconds")?.filter(|it| *it > 0);
        let seconds = seconds.unwrap_or(DEFAULT_SECONDS).min(LONGEST_SECONDS);
        let says_how_to_begin = !call.parameter("sendInitialEvents").is_empty();
        let matching = if says_how_to_begin {
            "NotOlderThan"
        } else {
            ""
        };
        if call.parameter("resourceVersionMatch") != matching {
            let rule = "a watch has resourceVersionMatch=NotOlderThan only with sendInitialEvents";
            return Err(Error::invalid(rule));
        }
        let lists_first = match says_how_to_begin {
            true => call.flag("sendInitialEvents"),
            false => version.unwrap_or_default() == 0,
        };
        let has_bookmarks = call.flag("allowWatchBookmarks");
        let mut watch = Watch {
            resource: call.resource.clone(),
            filter: Filter::of(call)?,
            only_metadata: call.wants_metadata,
            position: match version {
                None => self.store.revision(),
                Some(version @ 1..) if !lists_first => version,
                Some(least) => self.not_older_than(least, call.origin)?,
            },
            unsent: Vec::new(),
            next_bookmark: has_bookmarks.then(|| now + BOOKMARK_PERIOD),
            ends: now + Duration::from_secs(seconds),
            is_over: false,
        };
        if lists_first {
            for object in (self.store.at(&call.resource.collection, watch.position)).values() {
                if let Some(object) = watch.select(Some(object)) {
                    watch.send("ADDED", &object);
                }
            }
            if says_how_to_begin && has_bookmarks {
                watch.bookmark(json!({"annotations": {"k8s.io/initial-events-end": "true"}}));
            }
        }
        Ok(watch)
    }

    /// The lines that a watch has to send by now, which may be none.
    pub fn poll(&self, watch: &mut Watch, now: SystemTime) -> Vec<u8> {
        self.poll_from(watch, Origin::of(Author::Client, now))
    }

    pub(crate) fn poll_from(&self, watch: &mut Watch, origin: Origin) -> Vec<u8> {
        if watch.is_over {
            return Vec::new();
        }
        if watch.position < self.store.compacted() {
            watch.fail(&self.expired(watch.position));
            return std::mem::take(&mut watch.unsent);
        }
        let cached = self.cached_revision(origin);
        let due = (self.store.since(watch.position)).take_while(|it| it.revision <= cached);
        due.for_each(|commit| watch.observe(commit));
        watch.is_over = origin.now >= watch.ends
            || (!self.catalog.is_current(&watch.resource) && cached == self.store.revision());
        if (watch.next_bookmark).is_some_and(|due| due <= origin.now) {
            watch.next_bookmark = Some(origin.now + BOOKMARK_PERIOD);
            // A watch from the future, as after a restore, hears nothing at all.
            if watch.position <= cached {
                watch.bookmark(json!({}));
            }
        }
        std::mem::take(&mut watch.unsent)
    }

    /// When a watch may next have something to send, if nothing more is written.
    pub(crate) fn next_poll(&self, watch: &Watch, lag: Duration) -> SystemTime {
        let event = self.store.since(watch.position).next();
        let others = [event.map(|it| it.time + lag), watch.next_bookmark];
        others.into_iter().flatten().fold(watch.ends, Ord::min)
    }
}

impl Watch {
    /// Whether the server has ended it.
    pub fn is_over(&self) -> bool {
        self.is_over
    }

    pub(crate) fn plural(&self) -> &str {
        &self.resource.plural
    }

    /// Ends it with an error, and gives the line that says so.
    pub(crate) fn abort(&mut self, error: &Error) -> Vec<u8> {
        self.fail(error);
        std::mem::take(&mut self.unsent)
    }

    fn fail(&mut self, error: &Error) {
        self.write("ERROR", error.status());
        self.is_over = true;
    }

    fn select(&self, object: Option<&Arc<Value>>) -> Option<Arc<Value>> {
        Some(self.resource.show(object?)).filter(|it| self.filter.selects(it))
    }

    fn observe(&mut self, commit: &Commit) {
        self.position = commit.revision;
        if commit.collection != self.resource.collection {
            return;
        }
        match [&commit.old, &commit.new].map(|it| self.select(it.as_ref())) {
            [None, Some(new)] => self.send("ADDED", &new),
            [Some(_), Some(new)] => self.send("MODIFIED", &new),
            [Some(old), None] => {
                let (mut last, version) = (Value::clone(&old), commit.revision.to_string());
                json::set(&mut last, "metadata.resourceVersion", version);
                self.send("DELETED", &last);
            }
            [None, None] => {}
        }
    }

    fn bookmark(&mut self, mut metadata: Value) {
        metadata["resourceVersion"] = self.position.to_string().into();
        let mut object = self.resource.blank();
        object["metadata"] = metadata;
        self.send("BOOKMARK", &object);
    }

    fn send(&mut self, change: &str, object: &Value) {
        match self.only_metadata {
            true => self.write(change, &metadata_of(object)),
            false => self.write(change, object),
        }
    }

    fn write(&mut self, change: &str, object: &Value) {
        (self.unsent).extend(format!("{{\"type\":\"{change}\",\"object\":").as_bytes());
        (self.unsent).extend(serde_json::to_vec(object).unwrap_or_default());
        self.unsent.extend(b"}\n");
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Watch({} at {})", self.plural(), self.position)
    }
}
