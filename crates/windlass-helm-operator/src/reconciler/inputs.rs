//! Everything that decides what a release should be, and its digest.

use std::sync::Arc;

use anyhow::{Result, bail};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};
use windlass_helm::Chart;

use super::Pass;
use crate::release::{Stamp, check_name};

pub(super) struct Inputs {
    pub(super) chart: Arc<Chart>,
    pub(super) values: Map<String, Value>,
    pub(super) stamp: Stamp,
}

impl Inputs {
    pub(super) async fn gather(pass: &Pass<'_>) -> Result<Self> {
        let watch = &pass.operator.watch;
        check_name(pass.release.name())?;
        pass.options.check()?;
        let mut values = match &pass.resource["spec"] {
            Value::Null => Map::new(),
            Value::Object(spec) => spec.clone(),
            _ => bail!("spec is not an object, so it cannot be the chart's values"),
        };
        watch.overrides.apply(&mut values);
        let chart = watch.chart.current()?;
        let owner = pass.owner.reference();
        let request = pass.options.upgrade_request.as_deref();
        let stamp = Stamp {
            chart: chart.name().to_owned(),
            owner_uid: pass.owner.uid().to_owned(),
            digest: digest(json!([
                chart.digest(),
                values,
                owner["apiVersion"],
                owner["uid"],
                watch.upgrade_crds
            ])),
            request: request.map(|request| digest(request.into())),
        };
        Ok(Self {
            chart,
            values,
            stamp,
        })
    }
}

/// Short enough for a label. A change to this upgrades every release.
fn digest(mut inputs: Value) -> String {
    inputs.sort_all_objects();
    hex::encode(&Sha256::digest(inputs.to_string())[..20])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_digest_is_that_of_the_sorted_json() {
        // printf '{"a":1,"b":2}' | sha256sum
        let expected = "43258cff783fe7036d8a43033f830adfc60ec037";
        assert_eq!(digest(json!({"b": 2, "a": 1})), expected);
    }
}
