//! Events about an object: repeats are counted, and a flood is dropped.

use std::{collections::VecDeque, num::NonZeroU32};

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use serde_json::{Value, json};
use windlass_cache::{Object, Write};
use windlass_object::ObjectId;

use crate::{Subject, condition::now, memory::fingerprint, text::shorten};

// The limits of events.k8s.io/v1, through which these Events can be read too.
const NOTE_BYTES: usize = 1024;
const REASON_BYTES: usize = 128;
const NAME_BYTES: usize = 253;

// client-go's allowance for each object: a burst of 25, then one in five minutes.
const BURST: NonZeroU32 = NonZeroU32::MIN.saturating_add(24);
const PER_HOUR: NonZeroU32 = NonZeroU32::MIN.saturating_add(11);

/// How many different Events of one object are remembered, to count their repeats.
const REMEMBERED: usize = 10;

/// The type of an Event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Severity {
    /// Things went as they should.
    Normal,
    /// Something needs a look.
    Warning,
}

pub(crate) struct History {
    /// One for each severity, so that routine Events cannot crowd out a warning.
    allowances: [DefaultDirectRateLimiter; 2],
    recent: VecDeque<Series>,
}

#[derive(Clone)]
struct Series {
    content: u64,
    count: u32,
    stored: Option<ObjectId>,
}

impl Default for History {
    fn default() -> Self {
        let quota = Quota::per_hour(PER_HOUR).allow_burst(BURST);
        Self {
            allowances: [(); 2].map(|()| RateLimiter::direct(quota)),
            recent: VecDeque::new(),
        }
    }
}

impl History {
    /// Counts an occurrence, and gives its series if the allowance lets it be written.
    fn admit(&mut self, severity: Severity, content: u64) -> Option<Series> {
        let known = self.recent.iter().position(|it| it.content == content);
        let mut series = known
            .and_then(|at| self.recent.remove(at))
            .unwrap_or(Series {
                content,
                count: 0,
                stored: None,
            });
        series.count = series.count.saturating_add(1);
        self.recent.truncate(REMEMBERED - 1);
        self.recent.push_front(series.clone());
        let allowance = &self.allowances[usize::from(severity == Severity::Warning)];
        allowance.check().is_ok().then_some(series)
    }
}

impl Subject {
    /// Records an Event. It is a write, so call it when something happened, not on every reconcile.
    ///
    /// A repeat raises the count of the first. An object gets 25 of each severity at once and then
    /// one in five minutes. The note is cut to 1,024 bytes. A failure is only logged.
    pub async fn event(&self, severity: Severity, reason: &str, note: impl AsRef<str>) {
        let reason = shorten(reason, REASON_BYTES);
        let note = shorten(note.as_ref(), NOTE_BYTES);
        let content = fingerprint((severity, &reason, &note));
        let memory = self.memory();
        let admitted = (memory.lock().events.get_or_insert_default()).admit(severity, content);
        let Some(series) = admitted else {
            return;
        };
        match self.write_event(&series, severity, &reason, &note).await {
            Ok(event) => {
                let mut memory = memory.lock();
                let recent = memory.events.iter_mut().flat_map(|it| &mut it.recent);
                for series in recent.filter(|it| it.content == content) {
                    series.stored = Some(event.id());
                }
            }
            Err(error) => tracing::warn!(%reason, error = format!("{error:#}"), "Event dropped"),
        }
    }

    async fn write_event(
        &self,
        series: &Series,
        severity: Severity,
        reason: &str,
        note: &str,
    ) -> Result<Object, windlass_cache::Error> {
        if let Some(id) = series.stored.clone() {
            let repeat = json!({"count": series.count, "lastTimestamp": now()});
            match self.writer.write(Write::merge_patch(id, repeat)).await {
                // Events expire.
                Err(error) if error.is_not_found() => {}
                result => return result,
            }
        }
        let event = self.new_event(series.count, severity, reason, note);
        self.writer.write(Write::create(event)).await
    }

    fn new_event(&self, count: u32, severity: Severity, reason: &str, note: &str) -> Value {
        let object = self.object();
        let (key, controller, now) = (object.key(), &self.shared.marks.controller, now());
        json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {
                "name": event_name(key.name()),
                "namespace": key.namespace().unwrap_or("default"),
            },
            "involvedObject": {
                "apiVersion": object.gvk().api_version(),
                "kind": object.gvk().kind(),
                "namespace": key.namespace(),
                "name": key.name(),
                "uid": object.meta().uid(),
            },
            "type": if severity == Severity::Warning { "Warning" } else { "Normal" },
            "reason": reason,
            "message": note,
            "count": count,
            "firstTimestamp": now,
            "lastTimestamp": now,
            "source": {"component": controller},
            "reportingComponent": controller,
        })
    }
}

/// A DNS subdomain, which the names of some kinds are not.
fn event_name(object: &str) -> String {
    let suffix = format!("{:016x}", fastrand::u64(..));
    let fit = |c: char| if c.is_ascii_alphanumeric() { c } else { '-' };
    let stem = object.chars().map(fit).take(NAME_BYTES - suffix.len() - 1);
    let stem = stem.collect::<String>().to_ascii_lowercase();
    match stem.trim_matches('-') {
        "" => suffix,
        stem => format!("{stem}.{suffix}"),
    }
}
