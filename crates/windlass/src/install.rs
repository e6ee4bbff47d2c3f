use serde::Serialize;
use serde_json::Value;
use windlass_cache::{Error, Object, Write};

use crate::Manager;

const FIELD_MANAGER: &str = "windlass-install";

impl Manager {
    /// Applies an object that the program itself needs, such as its CustomResourceDefinition. The
    /// object gets no owner, and nothing is written if it is already so.
    ///
    /// Every replica that starts does this, an older one too. Where that matters, or the program
    /// should not have the permission, install the object with the program's other manifests.
    pub async fn install(&self, object: impl Serialize) -> Result<(), Error> {
        let (write, writer) = (Write::apply(object), self.cache.writer(FIELD_MANAGER));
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
