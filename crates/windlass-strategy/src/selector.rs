//! Label selectors as objects hold them, which may be invalid.

use serde_json::Value;

use crate::field::{self, Field, Ratchet};
use crate::{FieldPath, json, metadata, syntax};

/// Checks a selector. Bad values in its expressions are errors of the sort `values`, if given.
pub(crate) fn validate(selector: &Field<'_>, values: Option<Ratchet>) {
    metadata::validate_labels(&selector.get("matchLabels"));
    for expression in selector.each("matchExpressions") {
        validate_expression(&expression);
        let list = expression.get("values");
        validate_values(&values.map_or(list.clone(), |ratchet| list.ratcheted(ratchet)));
    }
}

/// Checks the key, the operator and whether it has the values that it needs.
pub(crate) fn validate_expression(expression: &Field<'_>) {
    let (operator, values) = (expression.get("operator"), expression.get("values"));
    match operator.text() {
        "In" | "NotIn" if !values.is_set() => values.required("In and NotIn need values"),
        "Exists" | "DoesNotExist" if values.is_set() => {
            values.forbidden("Exists and DoesNotExist take no values")
        }
        "In" | "NotIn" | "Exists" | "DoesNotExist" => {}
        _ => operator.invalid("is not an operator of this selector"),
    }
    expression.get("key").matches(syntax::QUALIFIED_NAME);
}

pub(crate) fn validate_values(values: &Field<'_>) {
    values
        .items()
        .for_each(|value| value.matches(syntax::LABEL_VALUE));
}

/// Whether `selector` selects `labels`, or `None` if it is invalid. An absent one selects nothing.
pub(crate) fn selects(selector: &Value, labels: &Value) -> Option<bool> {
    let holds = |expression: &Value| {
        let label = labels.get(json::text(&expression["key"]));
        let listed = label.is_some_and(|label| json::items(&expression["values"]).contains(label));
        match json::text(&expression["operator"]) {
            "In" => listed,
            "NotIn" => !listed,
            "Exists" => label.is_some(),
            _ => label.is_none(),
        }
    };
    let errors = field::validate(selector, FieldPath::root(), |field| validate(field, None));
    errors.is_empty().then(|| {
        !selector.is_null()
            && json::entries(&selector["matchLabels"]).all(|(key, value)| labels[key] == *value)
            && json::items(&selector["matchExpressions"]).iter().all(holds)
    })
}
