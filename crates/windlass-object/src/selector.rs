mod structured;
mod syntax;
mod text;

use std::collections::BTreeSet;

use crate::Pairs;

pub use syntax::{is_label_key, is_label_value};

/// A label selector. The default selects everything.
///
/// It parses from and prints as kubectl's `-l` syntax (without `<` and `>`), and deserializes from
/// a `LabelSelector` with `matchLabels` and `matchExpressions`. The order of requirements and of
/// values does not affect equality.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Selector(BTreeSet<Requirement>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Requirement {
    key: String,
    operator: Operator,
    values: BTreeSet<String>,
}

/// How a requirement tests its label.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Deserialize)]
#[non_exhaustive]
pub enum Operator {
    /// The label has one of the values.
    In,
    /// The label is absent, or has none of the values.
    NotIn,
    /// The label is present.
    Exists,
    /// The label is absent.
    DoesNotExist,
}

impl Selector {
    /// The selector with no requirement.
    pub fn everything() -> Self {
        Self::default()
    }

    /// Adds a requirement. `In` and `NotIn` need values, and the other operators take none.
    pub fn require<V: Into<String>>(
        mut self,
        key: &str,
        operator: Operator,
        values: impl IntoIterator<Item = V>,
    ) -> Result<Self, SelectorError> {
        let values: BTreeSet<String> = values.into_iter().map(Into::into).collect();
        let key = key.to_owned();
        if !is_label_key(&key) {
            return Err(Problem::Key(key).into());
        }
        if let Some(value) = values.iter().find(|value| !is_label_value(value)) {
            return Err(Problem::Value {
                key,
                value: value.clone(),
            }
            .into());
        }
        match (
            matches!(operator, Operator::In | Operator::NotIn),
            values.is_empty(),
        ) {
            (true, true) => return Err(Problem::NeedsValues(key, operator).into()),
            (false, false) => return Err(Problem::TakesNoValues(key, operator).into()),
            _ => {}
        }
        self.0.insert(Requirement {
            key,
            operator,
            values,
        });
        Ok(self)
    }

    /// Selects what both selectors select.
    #[must_use]
    pub fn and(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }

    /// Whether there is no requirement.
    pub fn selects_everything(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether an object with these labels is selected.
    pub fn matches(&self, labels: Pairs<'_>) -> bool {
        self.0.iter().all(|requirement| {
            let value = labels.get(&requirement.key);
            let listed = value.is_some_and(|value| requirement.values.contains(value));
            match requirement.operator {
                Operator::In => listed,
                Operator::NotIn => !listed,
                Operator::Exists => value.is_some(),
                Operator::DoesNotExist => value.is_none(),
            }
        })
    }
}

/// A label selector that Kubernetes would refuse.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(transparent)]
pub struct SelectorError(#[from] Problem);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
enum Problem {
    #[error("{0:?} is not a label key: expected an optional DNS name and `/`, then {NAME_RULE}")]
    Key(String),
    #[error("{value:?} is not a value for label {key:?}: expected nothing, or {NAME_RULE}")]
    Value { key: String, value: String },
    #[error("operator {1:?} on label {0:?} needs at least one value")]
    NeedsValues(String, Operator),
    #[error("operator {1:?} on label {0:?} takes no values")]
    TakesNoValues(String, Operator),
    #[error(
        "{0:?} is none of `key`, `!key`, `key=value`, `key!=value`, `key in (..)`, `key notin (..)`"
    )]
    Syntax(String),
}

const NAME_RULE: &str =
    "up to 63 letters, digits, `-`, `_` or `.`, with a letter or digit at each end";

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Meta;
    use proptest::prelude::*;
    use serde_json::{from_value, json};

    #[test]
    fn each_operator_matches_as_in_kubernetes() {
        let meta: Meta = from_value(json!({"labels": {"a": "1", "x.io/empty": ""}})).unwrap();
        for (text, selected) in [
            ("", true),
            ("a", true),
            ("b", false),
            ("!a", false),
            ("! b", true),
            ("a=1", true),
            ("a == 1", true),
            ("a=2", false),
            ("a!=1", false),
            ("b!=1", true),
            ("a in (1, 2)", true),
            ("a in(2)", false),
            ("a notin (1)", false),
            ("b notin (1)", true),
            ("x.io/empty=", true),
            ("b=", false),
            ("x.io/empty in ()", true),
            ("a in (1,2),b", false),
        ] {
            assert_eq!(
                text.parse::<Selector>().unwrap().matches(meta.labels()),
                selected,
                "{text}"
            );
        }
    }

    #[test]
    fn malformed_text_is_refused() {
        for text in [
            "a,", ",", "a b", "a in (1", "a in 1", "a=b=c", "a>1", "-a", "A/b", "a on (1)", "a=(1)",
        ] {
            assert!(text.parse::<Selector>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_value_cannot_become_another_requirement() {
        let error = Selector::everything()
            .require("a", Operator::In, ["1,b=2"])
            .unwrap_err();
        assert!(
            error
                .to_string()
                .contains(r#""1,b=2" is not a value for label "a""#)
        );
    }

    #[test]
    fn the_structured_form_equals_the_text() {
        let structured: Selector = from_value(json!({
            "matchLabels": {"a": "1"},
            "matchExpressions": [
                {"key": "b", "operator": "NotIn", "values": ["y", "x"]},
                {"key": "c", "operator": "Exists"},
            ],
        }))
        .unwrap();
        assert_eq!(structured, "c,b notin (x,y),a=1".parse().unwrap());
        let no_values = json!({"matchExpressions": [{"key": "b", "operator": "In"}]});
        assert!(from_value::<Selector>(no_values).is_err());
    }

    proptest! {
        #[test]
        fn what_parses_prints_as_itself(text in "(a|b|in|notin|x.io/a|[ =!(),é]| in \\(){0,9}") {
            if let Ok(selector) = text.parse::<Selector>() {
                prop_assert_eq!(selector.to_string().parse(), Ok(selector));
            }
        }
    }
}
