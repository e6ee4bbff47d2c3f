//! The values that a resource takes from Secrets and ConfigMaps.

use std::{collections::BTreeMap, fmt, str::FromStr};

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use windlass::{
    cache::{Object, Query},
    object::{Gvk, Operator, Selector},
};
use windlass_helm::{Values, merge, read_values};

use super::{
    blocking,
    resource::{Freshness, Resource},
    status::Halt,
};
use crate::{names::VALUES_CONSENT, watches::check_name};

/// The reason of `Ready` while a source cannot be used.
pub(super) const UNAVAILABLE: &str = "ValuesUnavailable";

const KEY: &str = "values.yaml";
const KINDS: [&str; 2] = ["Secret", "ConfigMap"];
const MOST_SOURCES: usize = 64;

/// `Secret/NAME` or `ConfigMap/NAME`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Source {
    kind: &'static str,
    name: String,
}

/// Reads a list that commas or white space separate.
pub(super) fn parse_list(text: &str) -> Result<Vec<Source>> {
    let words = text
        .split(|it: char| it == ',' || it.is_whitespace())
        .filter(|it| !it.is_empty());
    let sources = words.map(str::parse).collect::<Result<Vec<_>>>()?;
    ensure!(
        sources.len() <= MOST_SOURCES,
        "it may name at most {MOST_SOURCES} sources"
    );
    Ok(sources)
}

/// The sources' values, with the later ones on top.
pub(super) async fn read(
    resource: &Resource<'_>,
    sources: &[Source],
    freshness: Freshness,
) -> Result<Values, Halt> {
    // Only what consents is ever fetched, so a refusal does not even tell whether the object exists.
    let consent = Selector::everything().require(VALUES_CONSENT, Operator::In, ["true"])?;
    let mut values = Values::new();
    for source in sources {
        let mut query = Query::new(Gvk::new("", "v1", source.kind)).labels(consent.clone());
        // The namespace's sources share one watch.
        if freshness == Freshness::Live {
            query = query.named(&source.name);
        }
        let consenting = resource.read_beside(query, freshness).await?;
        let found = consenting.iter().find(|it| it.key().name() == source.name);
        let layer = found
            .with_context(|| {
                format!("it does not exist, or lacks the label {VALUES_CONSENT}: \"true\"")
            })
            .and_then(|object| blocking(|| values_in(object)));
        let layer = layer.map_err(|error| Halt::Refused {
            reason: UNAVAILABLE,
            message: format!("cannot take values from {source}: {error:#}"),
            retry: None,
        })?;
        merge(&mut values, &layer);
    }
    Ok(values)
}

/// Its errors quote nothing.
fn values_in(object: &Object) -> Result<Values> {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Fields {
        data: BTreeMap<String, String>,
        binary_data: BTreeMap<String, String>,
    }
    let Fields {
        mut data,
        mut binary_data,
    } = object
        .decode()
        .map_err(|_| anyhow!("its data cannot be read"))?;
    if object.gvk().kind() == "Secret" {
        binary_data = std::mem::take(&mut data);
    }
    let bytes = match (data.remove(KEY), binary_data.remove(KEY)) {
        (Some(text), _) => text.into_bytes(),
        (None, Some(encoded)) => BASE64_STANDARD
            .decode(encoded)
            .map_err(|_| anyhow!("{KEY} is not base64"))?,
        (None, None) => bail!("it has no key {KEY}"),
    };
    // A failed export leaves an empty file, which must not bring back the defaults.
    ensure!(
        !bytes.trim_ascii().is_empty(),
        "{KEY} is empty; write {{}} for no values"
    );
    read_values(&bytes).context(KEY)
}

impl FromStr for Source {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let parts = text.split_once('/').and_then(|(kind, name)| {
            Some((
                KINDS.into_iter().find(|it| it.eq_ignore_ascii_case(kind))?,
                name,
            ))
        });
        let (kind, name) = parts
            .with_context(|| format!("expected Secret/NAME or ConfigMap/NAME, not {text:?}"))?;
        check_name(name, "-.").with_context(|| format!("the name in {text:?}"))?;
        Ok(Self {
            kind,
            name: name.to_owned(),
        })
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_keeps_its_order_and_cannot_reach_into_another_namespace() {
        let sources = parse_list(" secret/b,\n ConfigMap/a.x, ").unwrap();
        assert_eq!(
            Vec::from_iter(sources.iter().map(Source::to_string)),
            ["Secret/b", "ConfigMap/a.x"]
        );
        for bad in [
            "login",
            "Pod/a",
            "Secret/",
            "Secret/other/login",
            &"Secret/a,".repeat(65),
        ] {
            assert!(parse_list(bad).is_err(), "{bad}");
        }
    }
}
