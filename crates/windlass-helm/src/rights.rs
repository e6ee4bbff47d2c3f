//! Turns the API server's refusals into the RBAC rules that would have allowed the requests.

use std::collections::BTreeSet;

const LEAD: &str = ". Missing RBAC rule: ";
const MOST_RULES: usize = 8;

/// `message`, and after it each rule that it shows to be missing.
pub fn with_missing_rules(message: &str) -> String {
    match message.contains(LEAD) {
        true => message.to_owned(),
        false => format!("{message}{}", missing_rules(message)),
    }
}

/// What follows a message. It is empty if that tells of no refusal.
pub(crate) fn missing_rules(message: &str) -> String {
    let rules: BTreeSet<_> = message
        .split("\" cannot ")
        .skip(1)
        .filter_map(rule)
        .collect();
    rules
        .iter()
        .take(MOST_RULES)
        .flat_map(|rule| [LEAD, rule])
        .collect()
}

/// From `get resource "pods" in API group "" in the namespace "web"`, as the authorizer words it.
fn rule(refusal: &str) -> Option<String> {
    let (verb, rest) = refusal.split_once(" resource \"")?;
    let (resource, rest) = rest.split_once("\" in API group \"")?;
    let (group, rest) = rest.split_once('"')?;
    let namespace = rest
        .strip_prefix(" in the namespace \"")
        .and_then(|it| it.split_once('"'));
    let place = namespace.map_or("a ClusterRole".into(), |(name, _)| {
        format!("namespace {name}")
    });
    let is_name = |text: &str| {
        text.len() <= 253
            && text
                .chars()
                .all(|it| it.is_ascii_alphanumeric() || "./-".contains(it))
    };
    [verb, resource, group, namespace.map_or("", |it| it.0)].into_iter().all(is_name).then(|| {
        format!(r#"{{apiGroups: ["{group}"], resources: ["{resource}"], verbs: ["{verb}"]}} in {place}"#)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_refusal_gives_its_rule_once() {
        let refusal = r#"roles "a" is forbidden: User "u" cannot get resource "deployments" in API group "apps" in the namespace "web""#;
        let message = with_missing_rules(&format!("{refusal}; {refusal}"));
        let rule = r#". Missing RBAC rule: {apiGroups: ["apps"], resources: ["deployments"], verbs: ["get"]} in namespace web"#;
        assert_eq!(message, format!("{refusal}; {refusal}{rule}"));
        assert_eq!(with_missing_rules(&message), message);
        assert_eq!(
            with_missing_rules("\"a\" cannot be read"),
            "\"a\" cannot be read"
        );
    }
}
