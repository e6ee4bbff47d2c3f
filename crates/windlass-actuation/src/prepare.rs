//! From what the reconciler declared to the plan's desired set.

use std::collections::HashSet;

use serde_json::Value;
use windlass_cache::{Object, Query};
use windlass_gate::GateError;
use windlass_object::{Gvk, Key, Meta, ObjectId};
use windlass_ownership::{
    is_kept,
    marks::{CONTROLLER_LABEL, OWNER_LABEL},
};
use windlass_plan::{
    AUTOSCALER, Child, Desired, Drift, Ignore, Kind, Unusable, Wish, address_of, served_kinds,
    target_of,
};

use crate::{error::Error, owner::OwnerHandle, shared::Shared, watches::Watch};

/// On an owner: `repair`, `report` or `off`.
pub(crate) const DRIFT_POLICY: &str = "windlass.dev/drift-policy";
/// On an owner: [`Ignore`] rules.
pub(crate) const IGNORE_FIELDS: &str = "windlass.dev/ignore-fields";

/// What the reconciler said of the children's forms.
#[derive(Default)]
pub(crate) struct Declared {
    /// Each with its stage.
    pub(crate) wishes: Vec<(Result<Wish, String>, usize)>,
    pub(crate) ignored: Vec<Ignore>,
    pub(crate) respects_autoscalers: bool,
    pub(crate) is_verbatim: bool,
    pub(crate) is_partial: bool,
}

/// The drift policy that the owner's annotation asks for.
pub(crate) fn drift_policy(owner: &Meta) -> Result<Option<Drift>, GateError> {
    match owner.annotations().get(DRIFT_POLICY) {
        None => Ok(None),
        Some("repair") => Ok(Some(Drift::Repair)),
        Some("report") => Ok(Some(Drift::Report)),
        Some("off") => Ok(Some(Drift::Off)),
        // A mistake in it must not hold up a clean-up.
        Some(_) if owner.is_deleting() => Ok(None),
        Some(other) => Err(GateError::annotation(
            DRIFT_POLICY,
            other,
            "repair, report or off",
        )),
    }
}

pub(crate) async fn desired(handle: &OwnerHandle, declared: Declared) -> Result<Desired, Error> {
    let (shared, owner, object) = (&*handle.shared, handle.as_owner()?, handle.object());
    let annotated = Ignore::parse_list(
        object
            .meta()
            .annotations()
            .get(IGNORE_FIELDS)
            .unwrap_or_default(),
    );
    let annotated = match annotated {
        Err(_) if object.meta().is_deleting() => Vec::new(),
        rules => rules.map_err(|error| GateError::in_annotation(IGNORE_FIELDS, error))?,
    };
    let objects = declared
        .wishes
        .iter()
        .filter_map(|(wish, _)| Some(&wish.as_ref().ok()?.object));
    let defined: Vec<_> = objects.flat_map(served_kinds).collect();
    let (mut children, mut unusable) = (Vec::new(), Vec::new());
    for (position, (wish, stage)) in declared.wishes.into_iter().enumerate() {
        let id = describe(
            wish.as_ref().map_or(&Value::Null, |it| &it.object),
            position,
        );
        let child = async {
            let wish = Wish {
                stage,
                is_verbatim: declared.is_verbatim,
                ..wish?
            };
            let stated = ObjectId::of_manifest(&wish.object).map_err(|error| error.to_string())?;
            let kind = kind_of(shared, stated.gvk(), &defined)
                .await
                .map_err(|error| error.to_string())?;
            Child::new(wish, &kind, &owner, &declared.ignored)
        };
        match child.await {
            Ok(mut child) => {
                annotated.iter().for_each(|rule| child.ignore(rule));
                children.push(child);
            }
            Err(problem) => unusable.push(Unusable { id, stage, problem }),
        }
    }
    if declared.respects_autoscalers {
        let prunes = !declared.is_partial && !declared.is_verbatim;
        leave_replicas(shared, &mut children, prunes.then(|| owner.uid())).await?;
    }
    let mut desired =
        Desired::new(children).map_err(|twin| Error::other(format!("{twin} is desired twice")))?;
    desired.unusable = unusable;
    Ok(desired)
}

/// Something to call a child by, however little it says about itself.
fn describe(object: &Value, position: usize) -> ObjectId {
    let named = ObjectId::of_manifest(object)
        .ok()
        .filter(|id| !id.key().name().is_empty());
    named.unwrap_or_else(|| {
        let kind = Gvk::new("", "", object["kind"].as_str().unwrap_or("child"));
        ObjectId::new(kind, Key::cluster(&format!("number {}", position + 1)))
    })
}

async fn kind_of<'a>(
    shared: &'a Shared,
    gvk: &Gvk,
    defined: &[(Gvk, Kind<'static>)],
) -> Result<Kind<'a>, Error> {
    let strategy = shared.policy.strategy_of(gvk);
    if let Some((_, kind)) = defined.iter().find(|(it, _)| it == gvk) {
        return Ok(Kind { strategy, ..*kind });
    }
    let mapping = shared.cache.mapper().mapping(gvk).await?;
    Ok(Kind {
        scope: mapping.scope(),
        has_status_subresource: mapping.has_subresource("status"),
        strategy,
    })
}

/// Ignores the replica count of each child that an autoscaler scales. One that the owner with the
/// UID `pruner` no longer wants does not count, so the count returns in the step that prunes it.
async fn leave_replicas(
    shared: &Shared,
    children: &mut [Child],
    pruner: Option<&str>,
) -> Result<(), Error> {
    let sets_replicas = |child: &Child| !child.form()["spec"]["replicas"].is_null();
    if !children.iter().any(sets_replicas) {
        return Ok(());
    }
    let is_autoscaler =
        |child: &&Child| (child.id().gvk().group(), child.id().gvk().kind()) == AUTOSCALER;
    let declared: HashSet<_> = children
        .iter()
        .filter(is_autoscaler)
        .filter_map(|it| target_of(it.form()))
        .collect();
    let query = Query::new(Gvk::new(AUTOSCALER.0, "v2", AUTOSCALER.1));
    let start = || Watch::silent(shared.cache.watch(query.clone()));
    let targets = |it: &Object| Vec::from_iter(it.decode().ok().as_ref().and_then(target_of));
    let stays = |autoscaler: &Object| {
        let meta = autoscaler.meta();
        let is_pruned = pruner.is_some()
            && meta.labels().get(OWNER_LABEL) == pruner
            && meta.labels().get(CONTROLLER_LABEL) == Some(shared.signature.controller());
        !is_pruned || is_kept(meta)
    };
    for child in children.iter_mut() {
        if !sets_replicas(child) {
            continue;
        }
        let view = (shared.autoscalers.view(child.id().key().namespace(), start)).await?;
        let live = view.map(|view| view.index("target", targets));
        let address = address_of(child.id());
        if declared.contains(&address) || live.iter().any(|it| it.get(&address).iter().any(stays)) {
            child.ignore(&Ignore::replicas());
        }
    }
    Ok(())
}
