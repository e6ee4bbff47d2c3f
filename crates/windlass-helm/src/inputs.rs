use std::{fmt, sync::Arc};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use windlass_ownership::Owner;

use crate::{Chart, Values, merge};

/// Everything that decides what a release should be. A record keeps a digest of it.
#[derive(Clone)]
pub struct Inputs {
    pub(crate) owner: Owner,
    chart: Arc<Chart>,
    values: Values,
    /// Those that may be shown, if there are others.
    public: Option<Values>,
    upgrades_crds: bool,
    pub(crate) request: Option<String>,
}

impl Inputs {
    /// The release of `chart` with `values`, made for `owner`.
    pub fn new(owner: Owner, chart: Arc<Chart>, values: Values) -> Self {
        Self {
            owner,
            chart,
            values,
            public: None,
            upgrades_crds: false,
            request: None,
        }
    }

    /// Lays the values over `confidential` ones, which stay off Helm's command line.
    pub fn over(mut self, mut confidential: Values) -> Self {
        merge(&mut confidential, &self.values);
        let upper = std::mem::replace(&mut self.values, confidential);
        self.public.get_or_insert(upper);
        self
    }

    /// Whether any values are [confidential](Self::over).
    pub fn is_confidential(&self) -> bool {
        self.public.is_some()
    }

    /// The values without the confidential ones.
    pub fn public_values(&self) -> &Values {
        self.public.as_ref().unwrap_or(&self.values)
    }

    /// Says whether an upgrade updates the objects under `crds/`.
    pub fn upgrades_crds(mut self, upgrades: bool) -> Self {
        self.upgrades_crds = upgrades;
        self
    }

    /// Asks for one upgrade for each new text. Taking the request away asks for nothing.
    pub fn request(mut self, text: Option<&str>) -> Self {
        self.request = text.map(|text| digest(text.into()));
        self
    }

    /// The chart.
    pub fn chart(&self) -> &Chart {
        &self.chart
    }

    /// The values that win over the chart's own.
    pub fn values(&self) -> &Values {
        &self.values
    }

    /// A digest of all but the request.
    pub fn digest(&self) -> String {
        self.digest_with(self.owner.uid())
    }

    /// The digest that an owner with this UID gave them, as before a restore from a backup.
    pub(crate) fn digest_with(&self, uid: &str) -> String {
        let api_version = self.owner.gvk().api_version();
        digest(json!([
            self.chart.digest(),
            self.values,
            api_version,
            uid,
            self.upgrades_crds
        ]))
    }
}

/// Shows no value.
impl fmt::Debug for Inputs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Inputs({})", self.digest())
    }
}

/// Short enough for a label. A change to this upgrades every release.
pub(crate) fn digest(mut inputs: Value) -> String {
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
