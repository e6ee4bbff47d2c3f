//! The kinds that a chart's templates name, whichever values they need.

use anyhow::Result;
use regex::Regex;
use serde_json::{Value, json};

/// Kinds whose `apiVersion` charts like to compute.
const COMPUTED: [(&str, &[&str]); 6] = [
    ("apps/v1", &["DaemonSet", "Deployment", "StatefulSet"]),
    ("autoscaling/v2", &["HorizontalPodAutoscaler"]),
    ("batch/v1", &["CronJob", "Job"]),
    (
        "networking.k8s.io/v1",
        &["Ingress", "IngressClass", "NetworkPolicy"],
    ),
    ("policy/v1", &["PodDisruptionBudget"]),
    (
        "rbac.authorization.k8s.io/v1",
        &["ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding"],
    ),
];

/// A bare object for each document that states its kind. Tests are plain Helm's to run.
pub(super) fn objects_in(templates: &[String]) -> Result<Vec<Value>> {
    let kind = Regex::new(r#"(?m)^kind:[ \t]*["']?(\w+)["']?[ \t]*\r?$"#)?;
    let api_version =
        Regex::new(r#"(?m)^apiVersion:[ \t]*["']?((?:[\w.-]+/)?\w+)["']?[ \t]*\r?$"#)?;
    let test = Regex::new(r#"helm\.sh/hook["']?:[ \t]*["']?test"#)?;
    let mut objects = Vec::new();
    for document in templates
        .iter()
        .flat_map(|it| it.split("\n---"))
        .filter(|it| !test.is_match(it))
    {
        let Some((_, [kind])) = kind.captures(document).map(|it| it.extract()) else {
            continue;
        };
        let usual = COMPUTED
            .iter()
            .find(|(_, kinds)| kinds.contains(&kind))
            .map(|(version, _)| *version);
        let stated = api_version
            .captures(document)
            .map(|it| it.extract::<1>().1[0]);
        let version = stated.or(usual).filter(|_| kind != "List");
        objects.extend(version.map(|version| json!({"apiVersion": version, "kind": kind})));
    }
    Ok(objects)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kinds_are_found_behind_conditions_and_computed_versions() {
        let template = "{{ if .Values.hosts }}\napiVersion: {{ include \"api\" . }}\nkind: Ingress\n{{ end }}\n---\n\
            apiVersion: \"example.com/v1\"\r\nkind: Widget\r\nspec:\n  kind: Inner\n---\n\
            apiVersion: v1\nkind: Pod\nmetadata: {annotations: {\"helm.sh/hook\": test}}\n";
        let expected = [
            json!({"apiVersion": "networking.k8s.io/v1", "kind": "Ingress"}),
            json!({"apiVersion": "example.com/v1", "kind": "Widget"}),
        ];
        assert_eq!(objects_in(&[template.into()]).unwrap(), expected);
    }
}
