//! The text form, as in a `labelSelector` query parameter.

use std::fmt;
use std::str::FromStr;

use super::{Operator, Problem, Selector, SelectorError};

impl FromStr for Selector {
    type Err = SelectorError;

    fn from_str(text: &str) -> Result<Self, SelectorError> {
        if text.trim().is_empty() {
            return Ok(Self::everything());
        }
        let mut in_set = false;
        let ends_requirement = |c| {
            in_set = c == '(' || (in_set && c != ')');
            c == ',' && !in_set
        };
        text.split(ends_requirement).map(str::trim).try_fold(
            Self::everything(),
            |selector, text| {
                let (key, operator, values) =
                    requirement(text).ok_or_else(|| Problem::Syntax(text.to_owned()))?;
                selector.require(key.trim(), operator, values.into_iter().map(str::trim))
            },
        )
    }
}

fn requirement(text: &str) -> Option<(&str, Operator, Vec<&str>)> {
    if let Some((head, set)) = text.split_once('(') {
        let (key, word) = head.split_once(char::is_whitespace)?;
        let operator = match word.trim() {
            "in" => Operator::In,
            "notin" => Operator::NotIn,
            _ => return None,
        };
        return Some((key, operator, set.strip_suffix(')')?.split(',').collect()));
    }
    for (sign, operator) in [
        ("!=", Operator::NotIn),
        ("==", Operator::In),
        ("=", Operator::In),
    ] {
        if let Some((key, value)) = text.split_once(sign) {
            return Some((key, operator, vec![value]));
        }
    }
    Some(match text.strip_prefix('!') {
        Some(key) => (key, Operator::DoesNotExist, Vec::new()),
        None => (text, Operator::Exists, Vec::new()),
    })
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, requirement) in self.0.iter().enumerate() {
            if position > 0 {
                f.write_str(",")?;
            }
            let key = &requirement.key;
            let values = requirement
                .values
                .iter()
                .map(String::as_str)
                .collect::<Vec<_>>()
                .join(",");
            match (requirement.operator, requirement.values.len()) {
                (Operator::In, 1) => write!(f, "{key}={values}"),
                (Operator::NotIn, 1) => write!(f, "{key}!={values}"),
                (Operator::In, _) => write!(f, "{key} in ({values})"),
                (Operator::NotIn, _) => write!(f, "{key} notin ({values})"),
                (Operator::Exists, _) => f.write_str(key),
                (Operator::DoesNotExist, _) => write!(f, "!{key}"),
            }?;
        }
        Ok(())
    }
}
