//! The structured form, as in a workload's `spec.selector`.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, de::Error as _};

use super::{Operator, Selector};

#[derive(Deserialize)]
#[serde(
    rename_all = "camelCase",
    expecting = "a selector with matchLabels or matchExpressions"
)]
struct LabelSelector {
    match_labels: Option<BTreeMap<String, String>>,
    match_expressions: Option<Vec<Expression>>,
}

#[derive(Deserialize)]
struct Expression {
    key: String,
    operator: Operator,
    values: Option<Vec<String>>,
}

impl<'de> Deserialize<'de> for Selector {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let wire = LabelSelector::deserialize(deserializer)?;
        let labels = wire
            .match_labels
            .into_iter()
            .flatten()
            .map(|(key, value)| Expression {
                key,
                operator: Operator::In,
                values: Some(vec![value]),
            });
        labels
            .chain(wire.match_expressions.into_iter().flatten())
            .try_fold(
                Self::everything(),
                |selector,
                 Expression {
                     key,
                     operator,
                     values,
                 }| {
                    selector.require(&key, operator, values.unwrap_or_default())
                },
            )
            .map_err(D::Error::custom)
    }
}
