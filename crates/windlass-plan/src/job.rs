//! Children that run once, and the record that outlasts them.

use serde_json::Value;
use windlass_object::{Gvk, Meta};
use windlass_ownership::{Claimant, marks};
use windlass_status::Readiness;

use crate::{
    Identity, Inventory, Live,
    kinds::{is_job, is_kind},
    observed::Facts,
};

/// 48 bits tell thousands of children apart, and thousands of such entries fit an annotation.
const TOKEN_LENGTH: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    Completed,
    Failed,
}

/// One child's run for one digest.
#[derive(Clone, Debug)]
pub(crate) struct Run {
    child: String,
    digest: String,
    ending: Ending,
}

impl Run {
    pub(crate) fn new(claimant: &Claimant, child: &Identity, digest: &str, ending: Ending) -> Self {
        Self {
            child: token_of(claimant, child),
            digest: shortened(digest).to_owned(),
            ending,
        }
    }

    pub(crate) fn enter(&self, inventory: &mut Inventory) {
        let (this, other) = match self.ending {
            Ending::Completed => (&mut inventory.completed, &mut inventory.failed),
            Ending::Failed => (&mut inventory.failed, &mut inventory.completed),
        };
        other.remove(&self.child);
        this.insert(self.child.clone(), self.digest.clone());
    }
}

pub(crate) fn token_of(claimant: &Claimant, Identity(kind, key): &Identity) -> String {
    shortened(&claimant.identity(kind, key)).to_owned()
}

fn shortened(digest: &str) -> &str {
    digest.get(..TOKEN_LENGTH).unwrap_or(digest)
}

/// How the child's run for this digest is recorded to have ended.
pub(crate) fn recorded(
    inventory: &Inventory,
    claimant: &Claimant,
    child: &Identity,
    digest: &str,
) -> Option<Ending> {
    let token = token_of(claimant, child);
    let records = [
        (&inventory.completed, Ending::Completed),
        (&inventory.failed, Ending::Failed),
    ];
    let has_it = |(record, _): &(&std::collections::BTreeMap<_, String>, _)| {
        record.get(&token).is_some_and(|it| it == shortened(digest))
    };
    records.into_iter().find(has_it).map(|(_, ending)| ending)
}

/// Whether objects of this kind run to an end. Any other has done its part once it exists.
pub(crate) fn runs(kind: &Gvk) -> bool {
    is_job(kind) || is_kind(kind, "", "Pod")
}

/// How a live object has ended, if it has.
pub(crate) fn ending<O: Live>(live: &O) -> Option<Ending> {
    if !runs(live.gvk()) {
        return Some(Ending::Completed);
    }
    let status = live.body().ok()?["status"].take();
    let holds = |kind: &str| {
        let mut conditions = status["conditions"].as_array().into_iter().flatten();
        conditions.any(|it| it["type"] == kind && it["status"] == "True")
    };
    if holds("Failed") || status["phase"] == "Failed" {
        return Some(Ending::Failed);
    }
    (holds("Complete") || status["phase"] == "Succeeded").then_some(Ending::Completed)
}

pub(crate) fn readiness(ending: Option<Ending>, facts: &Facts<impl Live>) -> Readiness {
    match (ending, facts.readiness()) {
        (Some(Ending::Completed), _) => Readiness::Ready,
        (Some(Ending::Failed), failed @ Readiness::Failed(_)) => failed.clone(),
        (Some(Ending::Failed), _) => {
            Readiness::Failed("it failed, and runs again when it changes".into())
        }
        (None, _) => Readiness::Waiting("it has not completed".into()),
    }
}

/// Whether an unfinished Job or Pod has begun its work, or none if only its Pods can tell.
pub(crate) fn is_under_way(live: &impl Live) -> Option<bool> {
    if ending(live).is_some() {
        return Some(false);
    }
    let Ok(object) = live.body() else {
        return Some(true);
    };
    if !is_job(live.gvk()) {
        return Some(has_run(&object));
    }
    let some = |field: &str| object["status"][field].as_i64() > Some(0);
    match ["ready", "succeeded", "failed", "terminating"]
        .into_iter()
        .any(some)
    {
        true => Some(true),
        false => (!some("active")).then_some(false),
    }
}

/// Whether any container of a Pod has started.
pub fn has_run(pod: &Value) -> bool {
    let lists =
        ["initContainerStatuses", "containerStatuses"].map(|it| pod["status"][it].as_array());
    let has_started =
        |it: &Value| it["state"]["waiting"].is_null() || it["restartCount"].as_i64() > Some(0);
    pod["status"]["phase"] == "Running" || lists.into_iter().flatten().flatten().any(has_started)
}

pub(crate) fn is_held(job: &Meta) -> bool {
    job.finalizers().any(|it| it == marks::JOB_FINALIZER)
}
