//! One entry of `statusFields`.

use anyhow::{Context, Result, ensure};
use windlass::object::ObjectId;

use crate::names::OWN_STATUS_FIELDS;

/// A field of the resource's status, and the field of an object that it copies.
#[derive(Clone, Debug)]
pub(crate) struct StatusField {
    pub(crate) name: String,
    kind: String,
    /// One `*` stands for any text.
    object: String,
    pub(crate) pointer: String,
}

impl StatusField {
    /// `rule` is `Kind[/name]:/json/pointer`.
    pub(crate) fn new(name: &str, rule: &str) -> Result<Self> {
        ensure!(!name.is_empty(), "the field needs a name");
        ensure!(
            !OWN_STATUS_FIELDS.contains(&name),
            "the operator writes that field itself"
        );
        let parts = rule
            .split_once(":/")
            .filter(|(target, _)| target.starts_with(char::is_alphabetic));
        let (target, path) =
            parts.with_context(|| format!("expected Kind[/name]:/json/pointer, not {rule:?}"))?;
        let (kind, object) = target.split_once('/').unwrap_or((target, "*"));
        ensure!(
            !kind.eq_ignore_ascii_case("Secret"),
            "a Secret's fields are never copied into status"
        );
        Ok(Self {
            name: name.into(),
            kind: kind.into(),
            object: object.into(),
            pointer: format!("/{path}"),
        })
    }

    pub(crate) fn picks(&self, id: &ObjectId) -> bool {
        let name = id.key().name();
        let has_name = match self.object.split_once('*') {
            Some((start, end)) => name
                .strip_prefix(start)
                .is_some_and(|rest| rest.ends_with(end)),
            None => name == self.object,
        };
        has_name && id.gvk().kind() == self.kind
    }
}

#[cfg(test)]
mod tests {
    use windlass::object::{Gvk, Key};

    use super::*;

    #[test]
    fn a_rule_picks_by_kind_and_name() {
        let id = ObjectId::new(
            Gvk::new("", "v1", "Service"),
            Key::namespaced("a", "web-headless"),
        );
        let targets = [
            "Service",
            "Service/*-headless",
            "Service/web-headless",
            "Service/web",
            "Pod",
        ];
        let picks = |target| {
            StatusField::new("x", &format!("{target}:/spec"))
                .unwrap()
                .picks(&id)
        };
        assert_eq!(targets.map(picks), [true, true, true, false, false]);
    }

    #[test]
    fn secrets_and_the_operators_own_fields_are_refused() {
        for (name, rule, cause) in [
            ("x", "Secret/login:/data/password", "never copied"),
            ("conditions", "Service:/status/conditions", "itself"),
            ("x", "Service:spec.clusterIP", "expected"),
            ("x", ":/spec", "expected"),
        ] {
            let error = StatusField::new(name, rule).unwrap_err().to_string();
            assert!(error.contains(cause), "{rule}: {error}");
        }
    }
}
