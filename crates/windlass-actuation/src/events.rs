//! Writes Events about an owner.

use futures::future::BoxFuture;
use serde_json::{Value, json};
use windlass_cache::{Object, Write};
use windlass_object::text::shorten;
use windlass_status::timestamp;

use crate::{
    event_history::{Series, Severity},
    memory::fingerprint,
    owner::OwnerHandle,
};

/// Takes from a text what must not be shown.
pub(crate) type Mask = Box<dyn Fn(&str) -> String + Send + Sync>;

// The limits of events.k8s.io/v1, through which these Events can be read too.
const NOTE_BYTES: usize = 1024;
const REASON_BYTES: usize = 128;
const NAME_BYTES: usize = 253;

pub(crate) async fn record(owner: &OwnerHandle, severity: Severity, reason: &str, note: &str) {
    let (reason, note) = (shorten(reason, REASON_BYTES), shorten(note, NOTE_BYTES));
    let content = fingerprint((severity, &reason, &note));
    let memory = owner.memory();
    let admitted = (memory.lock().events.get_or_insert_default()).admit(severity, content);
    let Some(series) = admitted else {
        return;
    };
    match write(owner, &series, severity, &reason, &note).await {
        Ok(event) => {
            (memory.lock().events.get_or_insert_default()).note_stored(content, event.id())
        }
        Err(error) => tracing::warn!(%reason, error = format!("{error:#}"), "Event dropped"),
    }
}

/// Tells the owner's readers what the server said of this reconcile's writes.
pub(crate) async fn record_warnings(owner: &OwnerHandle, mask: Option<Mask>) {
    for (id, warning) in owner.writer.take_warnings() {
        let warning = mask.iter().fold(warning, |text, mask| mask(&text));
        record(
            owner,
            Severity::Warning,
            "ServerWarning",
            &format!("{id}: {warning}"),
        )
        .await;
    }
}

fn write<'a>(
    owner: &'a OwnerHandle,
    series: &'a Series,
    severity: Severity,
    reason: &'a str,
    note: &'a str,
) -> BoxFuture<'a, Result<Object, windlass_cache::Error>> {
    Box::pin(async move {
        if let Some(id) = series.stored.clone() {
            let repeat = json!({"count": series.count, "lastTimestamp": now(owner)});
            match owner.writer.write(Write::merge_patch(id, repeat)).await {
                // Events expire.
                Err(error) if error.is_not_found() => {}
                result => return result,
            }
        }
        let event = new_event(owner, series.count, severity, reason, note);
        owner.writer.write(Write::create(event)).await
    })
}

fn now(owner: &OwnerHandle) -> String {
    timestamp(owner.shared.cache.clock().now())
}

fn new_event(
    owner: &OwnerHandle,
    count: u32,
    severity: Severity,
    reason: &str,
    note: &str,
) -> Value {
    let object = owner.object();
    let (key, controller, now) = (
        object.key(),
        owner.shared.signature.controller(),
        now(owner),
    );
    json!({
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {
            "name": event_name(key.name(), owner.shared.cache.random().u64()),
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

/// A DNS subdomain, which the names of some kinds are not.
fn event_name(object: &str, random: u64) -> String {
    let suffix = format!("{random:016x}");
    let fit = |c: char| if c.is_ascii_alphanumeric() { c } else { '-' };
    let stem = object.chars().map(fit).take(NAME_BYTES - suffix.len() - 1);
    let stem = stem.collect::<String>().to_ascii_lowercase();
    match stem.trim_matches('-') {
        "" => suffix,
        stem => format!("{stem}.{suffix}"),
    }
}
