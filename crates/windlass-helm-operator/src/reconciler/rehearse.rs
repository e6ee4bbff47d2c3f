//! The dry run of an upgrade, so that a refusal of one object rolls none of the others.

use anyhow::Result;
use windlass::actuation::{Action, Step};

use super::{
    objects::{self, Members},
    resource::Resource,
};

/// Why the server would refuse an object that the upgrade changes, if it would.
pub(super) async fn rehearse(resource: &Resource<'_>, members: &Members) -> Result<Option<String>> {
    let plan = objects::changes(resource, members)?.plan().await?;
    let counts = |step: &&Step| {
        step.action() == Action::Refuse && !step.is_transient() && !lacks_a_sibling(step.reason())
    };
    let refusals: Vec<_> = plan.steps().iter().filter(counts).collect();
    match refusals.is_empty() {
        true => Ok(None),
        false => Ok(Some(
            members.redactor(resource)?.clean(&describe(&refusals)),
        )),
    }
}

/// A dry run cannot see the Role or PriorityClass that the same upgrade
/// brings, nor the port that it frees. The server tells such refusals apart only in words.
pub(super) fn lacks_a_sibling(refusal: &str) -> bool {
    ["not found", "was found", "already allocated"]
        .iter()
        .any(|words| refusal.contains(words))
}

/// Each refused object with its cause.
pub(super) fn describe(refusals: &[&Step]) -> String {
    let each = refusals
        .iter()
        .map(|step| match step.error().and_then(|error| error.status()) {
            Some(status) => format!("{}: {}", step.id(), status.message),
            None => format!("{}: {}", step.id(), step.reason()),
        });
    each.collect::<Vec<_>>().join("; ")
}
