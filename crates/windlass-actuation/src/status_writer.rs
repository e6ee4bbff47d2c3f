//! Writes a reconcile's status edits, if they change what the server has.

use futures::future::BoxFuture;
use serde_json::{Map, Value};
use windlass_cache::{Object, Write};
use windlass_plan::status_fields_of;
use windlass_status::{Edits, Status};

use crate::{error::Error, memory::fingerprint, owner::OwnerHandle, shared::Schema};

/// Says whether the status changed. An object that is gone is no error.
pub(crate) fn write<'a>(
    owner: &'a OwnerHandle,
    status: &'a Status,
) -> BoxFuture<'a, Result<bool, Error>> {
    Box::pin(async move {
        let edits = &status
            .edits()
            .map_err(|why| Error::unwritable_status(&why))?;
        if edits.is_empty() {
            return Ok(false);
        }
        let has_subresource = owner.shared.has_status_subresource().await?;
        let attempt = |object: Object| async move {
            // Without the subresource, each write of the generation would advance it.
            let generation = owner.generation().filter(|_| has_subresource);
            try_write(owner, object, edits, generation).await
        };
        Ok(owner.update(attempt).await? == Some(true))
    })
}

pub(crate) fn status_of(object: &Object) -> Result<Value, Error> {
    Ok(object.decode_status()?)
}

/// The status fields that the writer's field manager wrote in `whole`, and whether it alone did.
pub(crate) fn own_fields(
    owner: &OwnerHandle,
    whole: &Object,
) -> Result<Vec<(String, bool)>, Error> {
    #[derive(serde::Deserialize, serde::Serialize)]
    struct Part {
        metadata: Value,
    }
    let part = serde_json::to_value(whole.decode::<Part>()?).map_err(Error::other)?;
    let fields = status_fields_of(owner.writer.field_manager(), &part);
    Ok(fields
        .into_iter()
        .map(|(name, is_alone)| (name.to_owned(), is_alone))
        .collect())
}

async fn try_write(
    owner: &OwnerHandle,
    mut object: Object,
    edits: &Edits,
    generation: Option<i64>,
) -> Result<bool, Error> {
    let memory = owner.memory();
    let is_lean = !owner.began_with_body();
    // With no body, only the version tells whether the status has changed.
    let state = |object: &Object, stored: &Value| match is_lean {
        true => Some(fingerprint((
            edits,
            generation,
            object.meta().resource_version(),
        ))),
        false => Some(fingerprint((edits, generation, stored))),
    };
    let mut stored = if object.has_body() {
        status_of(&object)?
    } else {
        Value::Null
    };
    if is_lean && edits.only_withdraw() && !memory.lock().has_written_status {
        return Ok(false);
    }
    if memory.lock().settled_status == state(&object, &stored) {
        return Ok(false);
    }
    let mut all_edits = edits.clone();
    if !object.has_body() || !edits.possibly_skipped(&stored).is_empty() {
        let Some(whole) = owner.refresh().await? else {
            return Ok(false);
        };
        (stored, object) = (status_of(&whole)?, whole);
        let skipped = edits.possibly_skipped(&stored);
        let is_skipped =
            |(name, is_alone): &(String, bool)| *is_alone && skipped.contains(&name.as_str());
        (own_fields(owner, &object)?.into_iter().filter(is_skipped))
            .for_each(|(name, _)| all_edits.remove_field(&name));
    }
    let basis = owner.basis();
    if !is_lean
        && basis.meta().resource_version() != object.meta().resource_version()
        && edits.would_revert(&status_of(basis)?, &stored)
    {
        return Err(Error::outdated(format_args!(
            "the status of {} has changed since it was read",
            basis.id()
        )));
    }
    let wanted = all_edits.applied_to(&stored, generation, owner.shared.cache.clock().now());
    let write = Write::status(&object, &wanted);
    let is_trusted = *owner.shared.schema.lock() == Schema::Keeps;
    if wanted == stored
        || (!is_trusted
            && status_of(&owner.writer.write(write.clone().dry_run()).await?)? == stored)
    {
        memory.lock().settled_status = state(&object, &stored);
        return Ok(false);
    }
    let written = owner.writer.write(write).await?;
    owner.follow(&object, &written);
    let kept = status_of(&written)?;
    learn_schema(owner, &wanted, &kept);
    let mut memory = memory.lock();
    (memory.settled_status, memory.has_written_status) = (state(&written, &kept), true);
    Ok(true)
}

fn learn_schema(owner: &OwnerHandle, wanted: &Value, kept: &Value) {
    let mut schema = owner.shared.schema.lock();
    let mut fields = wanted.as_object().into_iter().flat_map(Map::keys);
    if *schema != Schema::Alters
        && let Some(field) = fields.find(|field| kept[field].is_null())
    {
        tracing::warn!(kind = %owner.shared.kind, "the schema drops status.{field}");
    }
    *schema = match kept == wanted && *schema != Schema::Alters {
        true => Schema::Keeps,
        false => Schema::Alters,
    };
}
