//! One revision, as far as the labels of its Secret tell.

use std::time::Duration;

use jiff::Timestamp;
use windlass::object::{Gvk, Meta, ObjectId};

use crate::helm::Action;

pub(crate) const NAME_LABEL: &str = "name";
/// Not the label of the chart's objects, or their watch on Secrets would cache whole records.
pub(crate) const CHART_LABEL: &str = "windlass.dev/release-chart";
pub(crate) const OWNER_LABEL: &str = "windlass.dev/release-owner";
const DIGEST_LABEL: &str = "windlass.dev/digest";
const REQUEST_LABEL: &str = "windlass.dev/upgrade-request";
const ACTION_LABEL: &str = "windlass.dev/action";
/// The revision that was deployed when this one began.
const REPLACES_LABEL: &str = "windlass.dev/replaces";
/// Helm copies labels to the next revision, whoever makes it. This says which one they were for.
const REVISION_LABEL: &str = "windlass.dev/revision";

#[derive(Clone, Debug)]
pub(crate) struct Record {
    meta: Meta,
    revision: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    Deployed,
    Superseded,
    Failed,
    /// Being installed or upgraded.
    Pending,
    RollingBack,
    Uninstalling,
    Uninstalled,
    Unknown,
}

/// What a revision was made from. It is kept in the record's labels.
#[derive(Clone, Debug, Hash)]
pub(crate) struct Stamp {
    pub(crate) chart: String,
    pub(crate) owner_uid: String,
    /// Of the chart, the values and the owner.
    pub(crate) digest: String,
    /// The digest of the annotation that asks for an upgrade.
    pub(crate) request: Option<String>,
}

impl Stamp {
    pub(crate) fn labels(
        &self,
        action: Action,
        revision: u32,
        replaces: Option<u32>,
    ) -> Vec<(&'static str, String)> {
        let action = match action {
            Action::Install => "install",
            Action::Upgrade => "upgrade",
        };
        vec![
            (CHART_LABEL, self.chart.clone()),
            (OWNER_LABEL, self.owner_uid.clone()),
            (DIGEST_LABEL, self.digest.clone()),
            (
                REQUEST_LABEL,
                self.request.as_deref().unwrap_or("none").into(),
            ),
            (ACTION_LABEL, action.into()),
            (REVISION_LABEL, revision.to_string()),
            (
                REPLACES_LABEL,
                replaces.map_or("none".into(), |it| it.to_string()),
            ),
        ]
    }
}

impl Record {
    pub(super) fn new(meta: Meta) -> Option<Self> {
        let revision = meta.labels().get("version")?.parse().ok()?;
        Some(Self { meta, revision })
    }

    pub(crate) fn id(&self) -> ObjectId {
        ObjectId::new(Gvk::new("", "v1", "Secret"), self.meta.key().clone())
    }

    pub(crate) fn meta(&self) -> &Meta {
        &self.meta
    }

    pub(crate) fn revision(&self) -> u32 {
        self.revision
    }

    pub(crate) fn state(&self) -> State {
        match self.label("status").unwrap_or_default() {
            "deployed" => State::Deployed,
            "superseded" => State::Superseded,
            "failed" => State::Failed,
            "pending-install" | "pending-upgrade" => State::Pending,
            "pending-rollback" => State::RollingBack,
            "uninstalling" => State::Uninstalling,
            "uninstalled" => State::Uninstalled,
            _ => State::Unknown,
        }
    }

    /// By our label, or by the reference that is all that operator-sdk leaves.
    pub(crate) fn owner(&self) -> Option<&str> {
        self.label(OWNER_LABEL).or(self.controller())
    }

    pub(crate) fn controller(&self) -> Option<&str> {
        let reference = self.meta.owners().find(|reference| reference.controller);
        reference.map(|reference| reference.uid)
    }

    pub(crate) fn digest(&self) -> Option<&str> {
        self.label(DIGEST_LABEL)
    }

    /// Whether this operator's install or upgrade made it.
    pub(crate) fn is_ours(&self) -> bool {
        self.label(REVISION_LABEL) == self.label("version")
    }

    pub(super) fn replaces(&self) -> Option<u32> {
        self.label(REPLACES_LABEL)
            .filter(|_| self.is_ours())?
            .parse()
            .ok()
    }

    pub(crate) fn is_install(&self) -> bool {
        self.revision == 1 || (self.is_ours() && self.label(ACTION_LABEL) == Some("install"))
    }

    /// Taking the request away asks for nothing.
    pub(crate) fn bears(&self, stamp: &Stamp) -> bool {
        let is_answered = |request| self.label(REQUEST_LABEL) == Some(request);
        self.is_ours()
            && self.label(OWNER_LABEL) == Some(&stamp.owner_uid)
            && self.digest() == Some(&stamp.digest)
            && stamp.request.as_deref().is_none_or(is_answered)
    }

    /// The time since Helm last wrote it.
    pub(crate) fn idle_time(&self, now: Timestamp) -> Duration {
        let written = ["createdAt", "modifiedAt"]
            .into_iter()
            .filter_map(|label| Timestamp::from_second(self.label(label)?.parse().ok()?).ok())
            .max()
            .or_else(|| self.meta.creation_timestamp().parse().ok());
        let idle = written.and_then(|written| now.duration_since(written).try_into().ok());
        idle.unwrap_or_default()
    }

    fn label(&self, key: &str) -> Option<&str> {
        self.meta.labels().get(key)
    }
}
