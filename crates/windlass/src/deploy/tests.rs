use std::fs;

use clap::CommandFactory;
use serde_json::{Value, json};

use super::{Manifests, RoleCheck, command::with_subcommand, role::Role};
use crate::Flags;

const PAGE: &str = "/apis/example.com/v1/namespaces/a/pages/home";

fn recorded(role: &str, file: &std::path::Path, requests: &[(&str, Value)]) -> RoleCheck {
    let check = RoleCheck::new(Manifests::new("pages").role(role).objects().unwrap(), file);
    for (line, body) in requests {
        let (method, uri) = line.split_once(' ').unwrap();
        let (method, uri) = (method.parse().unwrap(), uri.parse().unwrap());
        check.record(&method, &uri, body.to_string().as_bytes());
    }
    check
}

/// Each rule is written `group resource [name]: verbs`.
#[track_caller]
fn check(requests: &[(&str, Value)], expected: &[&str]) {
    let words = |list: &Value| {
        let words = list.as_array().into_iter().flatten();
        Vec::from_iter(words.filter_map(Value::as_str)).join(" ")
    };
    let show = |rule: &Value| {
        let keys = ["apiGroups", "resources", "resourceNames", "nonResourceURLs"];
        let target = keys.map(|key| words(&rule[key])).join(" ");
        format!("{}: {}", target.trim(), words(&rule["verbs"]))
    };
    let needs = recorded("", "".as_ref(), requests).needs().unwrap();
    assert_eq!(Vec::from_iter(needs.rules().iter().map(show)), expected);
}

fn child() -> Value {
    json!({"kind": "Any", "metadata": {"labels": {"windlass.dev/owner-uid": "1"}}})
}

#[test]
fn a_plain_request_needs_only_its_own_verb() {
    let requests = [
        "GET /version",
        "GET /apis/apps/v1",
        "GET /metrics",
        "GET /api/v1/namespaces/a",
        "GET /api/v1/namespaces/a/pods/b/log",
        "GET /api/v1/nodes?watch=false",
        "PUT /api/v1/namespaces/a/finalize",
        "DELETE /api/v1/namespaces/a/secrets",
    ];
    let expected = [
        "namespaces: get",
        "namespaces/finalize: update",
        "nodes: list",
        "pods/log: get",
        "secrets: deletecollection",
        "/metrics: get",
    ];
    check(&requests.map(|it| (it, Value::Null)), &expected);
}

#[test]
fn a_watch_needs_what_follows_a_fault() {
    check(
        &[("GET /api/v1/nodes?watch=true", Value::Null)],
        &["events: create patch", "nodes: get list watch"],
    );
}

#[test]
fn one_write_of_a_child_needs_its_whole_life() {
    let inventory = json!({"metadata": {"annotations": {"inventory.windlass.dev/page": ""}}});
    check(
        &[
            ("PATCH /apis/apps/v1/namespaces/a/statefulsets/b", child()),
            ("PATCH /apis/batch/v1/namespaces/a/jobs/b", child()),
            (&format!("PATCH {PAGE}"), inventory),
        ],
        &[
            "persistentvolumeclaims: list",
            "pods: list",
            "apps statefulsets: get list watch create update patch delete",
            "batch jobs: get list watch create update patch delete",
            "example.com pages: patch",
            "example.com pages/finalizers: update",
        ],
    );
}

#[test]
fn a_child_definition_and_a_custom_child_need_lists_of_what_they_hold() {
    let definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
    check(
        &[
            (&format!("PATCH {definitions}/carts.shop.io"), child()),
            (&format!("PATCH {PAGE}"), child()),
        ],
        &[
            "persistentvolumeclaims: list",
            "apiextensions.k8s.io customresourcedefinitions: get list watch create update patch delete",
            "example.com pages: get list watch create update patch delete",
            "shop.io carts: list",
        ],
    );
}

#[test]
fn an_apply_with_an_owner_needs_what_the_server_and_admission_ask() {
    let owner = json!({"apiVersion": "example.com/v1", "kind": "Page", "blockOwnerDeletion": true});
    let map = json!({"kind": "ConfigMap", "metadata": {"ownerReferences": [owner]}});
    check(
        &[
            ("PATCH /api/v1/namespaces/a/configmaps/b", map),
            (&format!("GET {PAGE}"), Value::Null),
        ],
        &[
            "configmaps: create patch delete",
            "example.com pages: get",
            "example.com pages/finalizers: update",
        ],
    );
}

#[test]
fn granting_needs_the_permission_or_leave_to_bind() {
    let post = |it| format!("POST /apis/rbac.authorization.k8s.io/v1/{it}");
    let rule = json!({"apiGroups": [""], "resources": ["nodes"], "resourceNames": ["n"], "verbs": ["get"]});
    let role = json!({"metadata": {"name": "ours"}, "rules": [rule]});
    let binding = |name| json!({"metadata": {}, "roleRef": {"kind": "ClusterRole", "name": name}});
    check(
        &[
            (&post("clusterroles"), role),
            (&post("clusterrolebindings"), binding("ours")),
            (&post("clusterrolebindings"), binding("view")),
        ],
        &[
            "nodes: get",
            "rbac.authorization.k8s.io clusterrolebindings: create",
            "rbac.authorization.k8s.io clusterroles: create",
            "rbac.authorization.k8s.io clusterroles view: bind",
        ],
    );
}

#[test]
fn an_installed_object_is_named_and_the_election_stays_at_home() {
    let definition = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/pages.example.com";
    let leases = "/apis/coordination.k8s.io/v1/namespaces/a/leases";
    let requests = [
        format!("GET {definition}"),
        format!("PATCH {definition}?fieldManager=windlass-install"),
        format!("GET {leases}"),
        format!("PUT {leases}/pages"),
        format!("GET {leases}/another"),
    ];
    check(
        &requests.each_ref().map(|it| (it.as_str(), Value::Null)),
        &[
            "apiextensions.k8s.io customresourcedefinitions: create",
            "apiextensions.k8s.io customresourcedefinitions pages.example.com: get patch",
            "coordination.k8s.io leases: get",
        ],
    );
}

#[test]
fn a_short_role_fails_until_the_rules_are_added_and_nothing_written_by_hand_is_lost() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let by_hand = "# Ours.\r\n- apiGroups: ['*']\r\n  resources: ['*/scale']\r\n  verbs: ['*']";
    fs::write(&file, by_hand).unwrap();
    let requests = [
        ("GET /api/v1/nodes/n", Value::Null),
        (
            "PUT /apis/apps/v1/namespaces/a/deployments/b/scale",
            Value::Null,
        ),
    ];
    let missing = "- {apiGroups: [\"\"], resources: [\"nodes\"], verbs: [\"get\"]}\n";
    let check = recorded(by_hand, file.path(), &requests);
    let error = check.compare(false).unwrap_err().to_string();
    assert!(error.contains(&format!("lacks:\n{missing}Run")), "{error}");

    for _ in 0..2 {
        check.compare(true).unwrap();
    }
    let text = fs::read_to_string(&file).unwrap();
    assert_eq!(text, format!("{by_hand}\n{missing}"));
    let error = recorded(&text, file.path(), &requests).finish_exactly();
    assert!(error.unwrap_err().to_string().contains("*/scale"));
    assert!(recorded(&text, file.path(), &[]).compare(false).is_err());
}

#[test]
fn a_bad_role_is_refused_with_the_cause() {
    assert!(Role::parse("\u{feff}# Nothing yet.\n").unwrap().is_empty());
    for (text, cause) in [
        ("verbs: [get]", "start each rule"),
        ("- {verbs: [get], resources: [pods]}", "rule 1: it needs"),
        ("- {resourceName: [a]}", "unknown field `resourceName`"),
    ] {
        let error = Role::parse(text).unwrap_err().to_string();
        assert!(error.contains(cause), "{text}: {error}");
    }
}

fn printed(line: &str) -> Result<Vec<Value>, String> {
    let words = ["pages", "manifests"].into_iter().chain(line.split(' '));
    let matches = with_subcommand(Flags::command()).get_matches_from(words);
    let manifests = Manifests::new("pages").definition(json!({"apiVersion": "v1", "kind": "Ours"}));
    let yaml = manifests.yaml(matches.subcommand().unwrap().1);
    Ok(windlass_manifest::parse(yaml.map_err(|it| it.to_string())?.as_bytes()).unwrap())
}

#[test]
fn the_options_reach_the_objects() {
    let objects = printed("--image=a/b:1 --namespace=123 --replicas=2 -- --x=$(Y)").unwrap();
    let kinds = Vec::from_iter(objects.iter().filter_map(|it| it["kind"].as_str())).join(" ");
    let all =
        "Namespace Ours ServiceAccount ClusterRole ClusterRoleBinding Role RoleBinding Deployment";
    assert_eq!(kinds, all);
    assert_eq!(objects[4]["subjects"][0]["namespace"], "123");
    let spec = &objects[7]["spec"];
    let container = &spec["template"]["spec"]["containers"][0];
    assert_eq!(spec["replicas"], 2);
    assert_eq!(container["image"], "a/b:1");
    assert_eq!(container["args"], json!(["--leader-elect", "--x=$$(Y)"]));

    assert_eq!(printed("--namespace=default").unwrap()[0]["kind"], "Ours");
    assert!(printed("--namespace=a.b").unwrap_err().contains("\"a.b\""));
}
