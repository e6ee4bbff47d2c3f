//! An update that the server calls invalid: a field is immutable, or someone else's is in the way.

use serde_json::{Value, json};
use windlass_cache::{Delete, Deleted, Object, Write};
use windlass_strategy::FieldPath;

use super::{
    Action, Step, clash::Merged, converge::Update, diff::written_changes, managed::drop_abandoned,
    run::Run,
};
use crate::Error;

/// How the server words it. There is no reason code for an immutable field.
const IMMUTABLE: [&str; 6] = [
    "immutable",
    "may not change",
    "may not be changed",
    "cannot change",
    "updates to statefulset spec for fields other than",
    "are forbidden",
];

/// How many times the search for a clash widens.
const ROUNDS: usize = 6;
/// How many dry runs may go into making the removal smaller.
const REFINEMENTS: usize = 24;

const REPAIR_MANAGER: &str = "windlass-repair";

impl Run<'_> {
    pub(super) async fn overcome(&self, update: &Update<'_>, error: Error) -> Result<Step, Error> {
        let complaints = complaints(&error);
        let says = |words| complaints.iter().any(|(_, text)| text.contains(words));
        if IMMUTABLE.into_iter().any(says) {
            let is_kept = windlass_ownership::is_kept(update.live.meta());
            let allows = self.options.recreates.as_ref().filter(|_| !is_kept);
            return match allows.is_some_and(|allows| allows(&update.child.id)) {
                true => self.recreate(update).await,
                false => Err(error),
            };
        }
        // The cached object may be stripped, and a replace would store it so.
        let whole = self.read_live(update.child).await?;
        let Some(whole) = whole else {
            return Err(error);
        };
        let mut before: Value = whole.decode()?;
        before["metadata"]["resourceVersion"] = update.live.meta().resource_version().into();
        drop_abandoned(&mut before, update.form, self.field_manager());
        let merged = Merged::new(&before, &without_metadata(update.form));
        let Some(clashing) = self.find_clash(&merged, &error).await? else {
            return Err(error);
        };
        let replace = Write::replace(merged.without(&clashing)).field_manager(REPAIR_MANAGER);
        if self.is_dry {
            return self.updated(update, self.subject.writer.write(replace.dry_run()).await?);
        }
        let cleared = self.subject.writer.write(replace).await?;
        let applied = self.send(update.form, cleared.meta().resource_version(), false);
        self.updated(update, self.disown_repair(applied.await?).await?)
    }

    async fn recreate(&self, update: &Update<'_>) -> Result<Step, Error> {
        let Update { child, live, .. } = update;
        // A create is validated before it meets the object that has its name, or its address.
        let trial = Write::create(&child.form).dry_run();
        if let Err(error) = self.subject.writer.write(trial).await
            && !error.is_already_exists()
        {
            let error = Error::from(error);
            let complaints = complaints(&error);
            let is_taken = |(_, text): &(_, String)| text.contains("already allocated");
            if complaints.is_empty() || !complaints.iter().all(is_taken) {
                return Err(error);
            }
        }
        let before: Value = live.decode()?;
        let after = Merged::new(&before, &child.form).without(&[]);
        let writes_status = child.writes_status();
        let step = Step::new(&child.id, Action::Recreate, "an immutable field changed")
            .changing(move || written_changes(before, after, writes_status));
        if !self.is_dry {
            let delete = Delete::new(child.id.clone())
                .if_uid(live.meta().uid())
                .if_version(live.meta().resource_version());
            if let Deleted::Terminating(_) = self.subject.writer.delete(delete).await? {
                return Ok(Step::new(&child.id, Action::Wait, "it is being deleted"));
            }
        }
        self.create(child, step).await
    }

    /// The least of other people's fields without which the server accepts the desired form.
    async fn find_clash(
        &self,
        merged: &Merged,
        error: &Error,
    ) -> Result<Option<Vec<FieldPath>>, Error> {
        let mut rejected = rejected_fields(error);
        let mut removed = Vec::new();
        for _ in 0..ROUNDS {
            let suspects = merged.suspects(&rejected, &removed);
            if suspects.is_empty() {
                break;
            }
            removed.extend(suspects);
            match self.try_without(merged, &removed).await? {
                None => return self.refine(merged, removed).await.map(Some),
                Some(still) => rejected = still,
            }
        }
        Ok(None)
    }

    /// Puts back each field, or all but one part of it, where the server allows.
    async fn refine(
        &self,
        merged: &Merged,
        mut removed: Vec<FieldPath>,
    ) -> Result<Vec<FieldPath>, Error> {
        let mut budget = 0..REFINEMENTS;
        for path in removed.clone() {
            let parts = merged.parts_of(&path).into_iter().map(Some);
            for (part, _) in [None].into_iter().chain(parts).zip(&mut budget) {
                let others = removed.iter().filter(|it| **it != path).cloned();
                let fewer: Vec<_> = others.chain(part).collect();
                if self.try_without(merged, &fewer).await?.is_none() {
                    removed = fewer;
                    break;
                }
            }
        }
        Ok(removed)
    }

    /// The fields that the server still rejects, if it does.
    async fn try_without(
        &self,
        merged: &Merged,
        paths: &[FieldPath],
    ) -> Result<Option<Vec<String>>, Error> {
        let trial = Write::replace(merged.without(paths)).dry_run();
        match self.subject.writer.write(trial).await {
            Ok(_) => Ok(None),
            Err(error) if error.is_invalid() => Ok(Some(rejected_fields(&error.into()))),
            Err(error) => Err(error.into()),
        }
    }

    /// While the replace shares the fields that it set, no apply could remove them.
    async fn disown_repair(&self, object: Object) -> Result<Object, Error> {
        let value: Value = object.decode()?;
        let managers = value["metadata"]["managedFields"].as_array();
        let is_ours = |entry: &Value| entry["manager"] == REPAIR_MANAGER;
        let Some(at) = managers.and_then(|all| all.iter().position(is_ours)) else {
            return Ok(object);
        };
        let path = format!("/metadata/managedFields/{at}");
        let patch = json!([
            {"op": "test", "path": format!("{path}/manager"), "value": REPAIR_MANAGER},
            {"op": "remove", "path": path},
        ]);
        let write = Write::json_patch(object.id(), patch);
        Ok(self.subject.writer.write(write).await?)
    }
}

/// Metadata is left to the apply that follows, which knows how its lists merge.
fn without_metadata(form: &Value) -> Value {
    let fields = form.as_object().into_iter().flatten();
    let rest = fields.filter(|(name, _)| *name != "metadata");
    rest.map(|(name, value)| (name, value.clone())).collect()
}

/// Each field that the server rejected, and what it said.
fn complaints(error: &Error) -> Vec<(String, String)> {
    let status = error.request().and_then(|error| error.status());
    let causes = status
        .iter()
        .flat_map(|it| &it.details)
        .flat_map(|it| &it.causes);
    (causes.map(|cause| (cause.field.clone(), cause.message.clone()))).collect()
}

fn rejected_fields(error: &Error) -> Vec<String> {
    (complaints(error).into_iter().map(|(field, _)| field)).collect()
}
