mod definition;

use serde::Serialize;
use serde_json::Value;
use windlass_cache::{Error, Object, Write};
use windlass_object::ObjectId;

use crate::Manager;

pub(crate) const FIELD_MANAGER: &str = "windlass-install";
/// Replicas that start together race to install, and so does the server with its status.
const CONFLICT_RETRIES: u32 = 10;

impl Manager {
    /// Applies an object that the program itself needs, such as its CustomResourceDefinition. The
    /// object gets no owner, and nothing is written if it is already so.
    ///
    /// Every replica that starts does this, an older one too, and the server erases what a schema does
    /// not name. So a definition keeps the fields and the newer versions that it has, and its storage
    /// version never goes back. To remove a field for good, apply the definition yourself.
    pub async fn install(&self, object: impl Serialize) -> Result<(), Error> {
        let manifest = serde_json::to_value(&object).unwrap_or_default();
        let id = ObjectId::of_manifest(&manifest).ok();
        let Some(id) = id.filter(definition::is_definition) else {
            return self.apply_if_different(Write::apply(object)).await;
        };
        let mut retries = 0..CONFLICT_RETRIES;
        loop {
            match self.install_definition(&id, manifest.clone()).await {
                Err(error)
                    if (error.is_conflict() || error.is_already_exists())
                        && retries.next().is_some() => {}
                result => return result,
            }
        }
    }

    async fn install_definition(&self, id: &ObjectId, mut ours: Value) -> Result<(), Error> {
        let Some(live) = self.cache.read_live(id).await? else {
            // An apply could overwrite what a newer replica has just made.
            let writer = self.cache.writer(FIELD_MANAGER);
            return writer.write(Write::create(ours)).await.map(drop);
        };
        definition::keep_what_holds_data(&mut ours, &live.decode()?);
        let write = Write::apply(ours).if_version(live.meta().resource_version());
        self.apply_if_different(write).await
    }

    async fn apply_if_different(&self, write: Write) -> Result<(), Error> {
        let writer = self.cache.writer(FIELD_MANAGER);
        let foreseen = writer.write(write.clone().dry_run()).await?;
        match self.cache.read_live(&foreseen.id()).await? {
            Some(live) if content(&live)? == content(&foreseen)? => Ok(()),
            _ => writer.write(write).await.map(drop),
        }
    }
}

/// A dry run may give the field managers new times.
fn content(object: &Object) -> Result<Value, Error> {
    let mut value: Value = object.decode()?;
    if let Some(Value::Object(metadata)) = value.get_mut("metadata") {
        metadata.remove("managedFields");
    }
    Ok(value)
}
