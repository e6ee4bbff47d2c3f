//! Waits for a CustomResourceDefinition to take effect.

use std::time::Duration;

use serde_json::Value;
use windlass_cache::{Cache, Object};
use windlass_plan::served_kinds;
use windlass_status::Readiness;

use crate::error::Error;

const PATIENCE: Duration = Duration::from_secs(30);
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// Waits until a definition is established and discovery lists its kinds.
pub(crate) async fn await_served(cache: &Cache, mut definition: Object) -> Result<Object, Error> {
    let deadline = tokio::time::Instant::now() + PATIENCE;
    let mut pause = FIRST_PAUSE;
    loop {
        let Some(lack) = lack(cache, &definition.decode()?).await else {
            return Ok(definition);
        };
        if tokio::time::Instant::now() >= deadline {
            return Err(Error::other(format!(
                "not served after {PATIENCE:?}: {lack}"
            )));
        }
        tokio::time::sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
        let live = cache.read_live(&definition.id()).await?;
        definition = live.ok_or_else(|| Error::other("it was deleted before it was served"))?;
    }
}

async fn lack(cache: &Cache, definition: &Value) -> Option<String> {
    if let Readiness::Waiting(why) | Readiness::Failed(why) = Readiness::of(definition) {
        return Some(why);
    }
    for (gvk, _) in served_kinds(definition) {
        if let Err(error) = cache.mapper().mapping(&gvk).await {
            cache.mapper().invalidate(&gvk);
            return Some(error.to_string());
        }
    }
    None
}
