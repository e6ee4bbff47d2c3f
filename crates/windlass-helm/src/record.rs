//! One revision as the labels of its Secret tell it, and the writes that change them.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use jiff::Timestamp;
use serde_json::{Value, json};
use windlass_object::{Gvk, Key, Meta, ObjectId};
use windlass_ownership::Owner;

use crate::{Error, Inputs, Operation, Progress, Release, inputs::digest};

const OWNER: &str = "windlass.dev/release-owner";
const OWNER_KIND: &str = "windlass.dev/release-owner-kind";
const DIGEST: &str = "windlass.dev/digest";
const REQUEST: &str = "windlass.dev/upgrade-request";
const ACTION: &str = "windlass.dev/action";
const REPLACES: &str = "windlass.dev/replaces";
const PROGRESS: &str = "windlass.dev/progress";
/// Helm copies labels to the next revision, whoever makes it. This says which one they were for.
const REVISION: &str = "windlass.dev/revision";
const CONFIDENTIAL: &str = "windlass.dev/confidential";
const NONE: &str = "none";

/// A new record leaves room for the longest description, so that its end can always be stored.
const HEADROOM: usize = 4 << 10;

/// The metadata of the Secret that holds one revision.
///
/// Its edits are JSON merge patches. Send them under the record's resource version.
#[derive(Clone, Debug)]
pub struct Record {
    meta: Meta,
    revision: u32,
}

/// Helm's status of a revision.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "these are Helm's own words")]
pub enum State {
    Deployed,
    Superseded,
    Failed,
    PendingInstall,
    PendingUpgrade,
    PendingRollback,
    Uninstalling,
    Uninstalled,
    Unknown,
}

const STATES: [(State, &str); 8] = [
    (State::Deployed, "deployed"),
    (State::Superseded, "superseded"),
    (State::Failed, "failed"),
    (State::PendingInstall, "pending-install"),
    (State::PendingUpgrade, "pending-upgrade"),
    (State::PendingRollback, "pending-rollback"),
    (State::Uninstalling, "uninstalling"),
    (State::Uninstalled, "uninstalled"),
];

impl State {
    pub(crate) fn name(self) -> &'static str {
        STATES
            .iter()
            .find(|(state, _)| *state == self)
            .map_or("unknown", |(_, name)| name)
    }
}

impl Record {
    /// The label with the release's name.
    pub const NAME_LABEL: &str = "name";
    /// The label with the chart's name. It is not the [one on the objects](crate::CHART_LABEL), or a
    /// watch on a chart's Secrets would cache whole records.
    pub const CHART_LABEL: &str = "windlass.dev/release-chart";

    /// None if the Secret has no revision number.
    pub fn new(meta: Meta) -> Option<Self> {
        let revision = meta.labels().get("version")?.parse().ok()?;
        Some(Self { meta, revision })
    }

    /// Its Secret.
    pub fn id(&self) -> ObjectId {
        ObjectId::new(Gvk::new("", "v1", "Secret"), self.meta.key().clone())
    }

    /// Its Secret's metadata.
    pub fn meta(&self) -> &Meta {
        &self.meta
    }

    /// Its number.
    pub fn revision(&self) -> u32 {
        self.revision
    }

    /// Its status.
    pub fn state(&self) -> State {
        let found = STATES
            .iter()
            .find(|(_, name)| self.label("status") == Some(name));
        found.map_or(State::Unknown, |(state, _)| *state)
    }

    /// Whether Windlass made it or took it as it stood. Otherwise its labels may be inherited.
    pub fn is_stamped(&self) -> bool {
        self.label(REVISION) == self.label("version")
    }

    /// The chart's name, if the record is stamped.
    pub fn chart(&self) -> Option<&str> {
        self.stamp(Self::CHART_LABEL)
    }

    /// The [digest](Inputs::digest) of what it was made from, if it is stamped.
    pub fn digest(&self) -> Option<&str> {
        self.stamp(DIGEST)
    }

    /// Whether it, or a revision that plain Helm made it from, has [confidential](Inputs::over) values.
    pub fn is_confidential(&self) -> bool {
        self.label(CONFIDENTIAL).is_some()
    }

    /// The revision whose objects go unless this one has them too.
    pub fn replaces(&self) -> Option<u32> {
        self.stamp(REPLACES)?.parse().ok()
    }

    /// What made it, as far as is known.
    pub fn operation(&self) -> Operation {
        match self.stamp(ACTION) {
            Some("install") => Operation::Install,
            Some("rollback") => Operation::Rollback,
            _ if self.revision == 1 => Operation::Install,
            _ => Operation::Upgrade,
        }
    }

    /// How far its operation has got, or after a failure, where the next try starts.
    pub fn progress(&self) -> Option<Progress> {
        self.label(PROGRESS)?.parse().ok()
    }

    /// Whether it was made from these inputs, for their owner or for the one that it was restored from.
    pub fn bears(&self, inputs: &Inputs) -> bool {
        let made_for = self.label(OWNER).zip(self.digest());
        made_for.is_some_and(|(uid, digest)| inputs.digest_with(uid) == digest)
            && self.answers(inputs)
    }

    /// The time since it was last written.
    pub fn idle_time(&self, now: SystemTime) -> Duration {
        let written = ["createdAt", "modifiedAt"]
            .into_iter()
            .filter_map(|label| Timestamp::from_second(self.label(label)?.parse().ok()?).ok())
            .max()
            .or_else(|| self.meta.creation_timestamp().parse().ok());
        written
            .and_then(|written| now.duration_since(written.into()).ok())
            .unwrap_or_default()
    }

    /// Whether it names an owner by kind and has no reference, as every record of ours comes to.
    pub fn is_linked(&self) -> bool {
        self.label(OWNER_KIND).is_some() && self.controller().is_none()
    }

    /// The UID of the resource that it was made for. operator-sdk leaves only a reference.
    pub(crate) fn owner_uid(&self) -> Option<&str> {
        self.label(OWNER).or(self.controller())
    }

    /// The release's name is the owner's, so the kind is all that is left to check.
    pub(crate) fn is_for(&self, owner: &Owner) -> bool {
        self.owner_uid() == Some(owner.uid()) || self.label(OWNER_KIND) == Some(&kind_of(owner))
    }

    /// Whether its digest can be checked.
    pub(crate) fn has_digest(&self) -> bool {
        self.label(OWNER).and(self.digest()).is_some()
    }

    /// Whether it has answered the inputs' [request](Inputs::request), if they have one.
    pub fn answers(&self, inputs: &Inputs) -> bool {
        inputs
            .request
            .as_deref()
            .is_none_or(|request| self.label(REQUEST) == Some(request))
    }

    fn controller(&self) -> Option<&str> {
        let reference = self.meta.owners().find(|reference| reference.controller);
        reference.map(|reference| reference.uid)
    }

    fn stamp(&self, key: &str) -> Option<&str> {
        self.label(key).filter(|_| self.is_stamped())
    }

    fn label(&self, key: &str) -> Option<&str> {
        self.meta.labels().get(key)
    }
}

/// The writes.
impl Record {
    /// The Secret that begins an install or upgrade. Creating it is the lock on the release.
    ///
    /// # Errors
    /// If it would be too large to store.
    pub fn begin(
        request: crate::Request<'_>,
        release: &mut Release,
        inputs: &Inputs,
        replaces: Option<u32>,
        progress: Progress,
        now: SystemTime,
    ) -> Result<Value, Error> {
        let mut labels = stamp_of(inputs, request.operation, request.revision);
        labels[REPLACES] = replaces.map_or(NONE.into(), |it| it.to_string()).into();
        labels[PROGRESS] = progress.to_string().into();
        let description = format!("The {} is under way", request.operation.name());
        release.set_state(request.operation.state(), &description)?;
        secret(
            request.release,
            request.revision,
            request.operation,
            release,
            labels,
            now,
        )
    }

    /// The Secret that begins a rollback to this record, whose content is `release`.
    pub fn begin_rollback(
        &self,
        name: &Key,
        release: &mut Release,
        revision: u32,
        owner: &Owner,
        progress: Progress,
        now: SystemTime,
    ) -> Result<Value, Error> {
        let mut labels = json!({
            Self::CHART_LABEL: release.chart_name(),
            OWNER: self.owner_uid().unwrap_or(owner.uid()),
            OWNER_KIND: kind_of(owner),
            ACTION: Operation::Rollback.name(),
            REVISION: revision.to_string(),
            REPLACES: NONE,
            PROGRESS: progress.to_string(),
        });
        for key in [DIGEST, REQUEST, CONFIDENTIAL] {
            if let Some(value) = self.stamp(key) {
                labels[key] = value.into();
            }
        }
        release.strip_owner()?;
        release.set_state(
            State::PendingRollback,
            &format!("Rollback to {}", self.revision),
        )?;
        secret(name, revision, Operation::Rollback, release, labels, now)
    }

    /// Sets the state, in the labels and in `release`, which is the record's content.
    pub fn set_state(
        release: &mut Release,
        state: State,
        description: &str,
        progress: Option<Progress>,
        now: SystemTime,
    ) -> Result<Value, Error> {
        release.set_state(state, description)?;
        let progress = progress.map(|it| it.to_string());
        let labels =
            json!({"status": state.name(), PROGRESS: progress, "modifiedAt": seconds(now)});
        Ok(json!({"metadata": {"labels": labels}, "data": release.to_data(0)?}))
    }

    /// Notes how far the operation has got, and starts its idle time anew.
    pub fn set_progress(progress: Progress, now: SystemTime) -> Value {
        json!({"metadata": {"labels": {PROGRESS: progress.to_string(), "modifiedAt": seconds(now)}}})
    }

    /// Stores `release` as the record's content.
    pub fn set_content(release: &Release) -> Result<Value, Error> {
        Ok(json!({"data": release.to_data(0)?}))
    }

    /// Takes the revision as it stands, as the deployment of `inputs`.
    pub fn take(&self, inputs: &Inputs) -> Value {
        let mut labels = stamp_of(inputs, self.operation(), self.revision);
        labels[REPLACES] = NONE.into();
        labels[PROGRESS] = Value::Null;
        json!({"metadata": {"labels": labels}})
    }

    /// Names `owner` by labels alone, or with none, leaves the record to plain Helm.
    ///
    /// A reference would let a foreground deletion take the record before the uninstall has read it.
    pub fn link(&self, release: &mut Release, owner: Option<&Owner>) -> Result<Value, Error> {
        // The digest was made with the UID that is there.
        let uid = owner.map(|owner| self.label(OWNER).unwrap_or(owner.uid()));
        let labels = json!({OWNER: uid, OWNER_KIND: owner.map(kind_of)});
        let mut patch = json!({"metadata": {"labels": labels, "ownerReferences": null}});
        if release.strip_owner()? {
            patch["data"] = release.to_data(0)?;
        }
        Ok(patch)
    }
}

fn stamp_of(inputs: &Inputs, operation: Operation, revision: u32) -> Value {
    let mut labels = json!({
        Record::CHART_LABEL: inputs.chart().name(),
        OWNER: inputs.owner.uid(),
        OWNER_KIND: kind_of(&inputs.owner),
        DIGEST: inputs.digest(),
        REQUEST: inputs.request.as_deref().unwrap_or(NONE),
        ACTION: operation.name(),
        REVISION: revision.to_string(),
    });
    if inputs.is_confidential() {
        labels[CONFIDENTIAL] = "true".into();
    }
    labels
}

fn secret(
    name: &Key,
    revision: u32,
    operation: Operation,
    release: &mut Release,
    mut labels: Value,
    now: SystemTime,
) -> Result<Value, Error> {
    release.renew(revision, now)?;
    labels[Record::NAME_LABEL] = name.name().into();
    labels["owner"] = "helm".into();
    labels["status"] = operation.state().name().into();
    labels["version"] = revision.to_string().into();
    labels["createdAt"] = seconds(now).into();
    Ok(json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "type": "helm.sh/release.v1",
        "metadata": {
            "name": format!("sh.helm.release.v1.{}.v{revision}", name.name()),
            "namespace": name.namespace(),
            "labels": labels,
        },
        "data": release.to_data(HEADROOM)?,
    }))
}

/// A digest, since a kind with its group can be too long for a label.
fn kind_of(owner: &Owner) -> String {
    digest(json!([owner.gvk().group(), owner.gvk().kind()]))
}

fn seconds(time: SystemTime) -> String {
    time.duration_since(UNIX_EPOCH)
        .unwrap_or_default()
        .as_secs()
        .to_string()
}
