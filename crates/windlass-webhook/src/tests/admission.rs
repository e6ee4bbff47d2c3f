use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use windlass_object::{Gvk, Scope};
use windlass_strategy::{FieldError, Request, Strategy};

use super::{question, quorums};
use crate::review::Phase;
use crate::{Configuration, Hook};

fn ask(strategy: impl Strategy + 'static, phase: Phase, question: &Value) -> Value {
    let question = serde_json::from_value(question.clone()).unwrap();
    let hook = Hook::new(strategy, "quorums");
    let runtime = tokio::runtime::Builder::new_current_thread().build();
    let answer = runtime.unwrap().block_on(hook.answer(phase, question));
    answer.unwrap().into_review("u1")["response"].take()
}

fn mutated(strategy: impl Strategy + 'static, question: &Value) -> Value {
    let response = ask(strategy, Phase::Mutate, question);
    assert_eq!(response["allowed"], true, "{response}");
    let mut object = question["object"].clone();
    if let Some(patch) = response["patch"].as_str() {
        let patch: json_patch::Patch =
            serde_json::from_slice(&BASE64_STANDARD.decode(patch).unwrap()).unwrap();
        json_patch::patch(&mut object, &patch).unwrap();
    }
    object
}

fn creating(object: Value) -> Value {
    question("CREATE", object, Value::Null)
}

/// Members are sorted when stored, and generated names are plain.
struct Sorted;

impl Strategy for Sorted {
    fn gvk(&self) -> Gvk {
        quorums().gvk()
    }

    fn scope(&self) -> Scope {
        Scope::Cluster
    }

    fn generate_name(&self, prefix: &str, _seed: u64) -> String {
        format!("{prefix}one")
    }

    fn validate(&self, _request: &Request, object: &Value) -> Vec<FieldError> {
        let missing = || FieldError::required("members", "");
        Vec::from_iter((!object["members"].is_array()).then(missing))
    }

    fn canonicalize(&self, object: &mut Value) {
        let members = object["members"].as_array_mut().unwrap();
        members.sort_by_key(Value::as_u64);
    }
}

#[test]
fn an_object_that_needs_nothing_gets_no_patch() {
    let question = creating(json!({"metadata": {"name": "a"}, "spec": {}}));
    let response = ask(quorums(), Phase::Mutate, &question);
    assert_eq!(response, json!({"uid": "u1", "allowed": true}));
}

#[test]
fn keys_with_slashes_and_tildes_are_escaped_in_a_patch() {
    let strategy = quorums().with_defaults(|it: &mut Value| it["spec"]["a/b~c"] = 1.into());
    let question = creating(json!({"metadata": {"name": "a"}, "spec": {}}));
    assert_eq!(mutated(strategy, &question)["spec"], json!({"a/b~c": 1}));
}

#[test]
fn only_a_valid_object_is_canonicalized() {
    let valid = creating(json!({"metadata": {"name": "a"}, "members": [2, 1]}));
    assert_eq!(mutated(Sorted, &valid)["members"], json!([1, 2]));

    let invalid = creating(json!({"metadata": {"name": "a"}}));
    assert_eq!(mutated(Sorted, &invalid), invalid["object"]);
    let status = &ask(Sorted, Phase::Validate, &invalid)["status"];
    assert_eq!(status["code"], 422);
    assert_eq!(status["details"]["causes"][0]["field"], "members");
}

#[test]
fn the_server_generates_names_unless_the_strategy_has_its_own_form() {
    let question = creating(json!({"metadata": {"generateName": "q-"}, "members": []}));
    assert_eq!(mutated(quorums(), &question), question["object"]);
    assert_eq!(mutated(Sorted, &question)["metadata"]["name"], "q-one");
}

#[test]
fn a_stale_status_write_keeps_its_stale_version() {
    let at = |version| json!({"metadata": {"name": "a", "resourceVersion": version}, "status": {}});
    let mut question = question("UPDATE", at("1"), at("2"));
    question["subResource"] = "status".into();
    assert_eq!(mutated(quorums().with_status(), &question), at("1"));
}

#[test]
fn a_warning_that_the_server_gives_itself_is_not_repeated() {
    let strategy = quorums().with_warnings(|_: &Value| vec!["spec: mine".to_owned()]);
    let question = creating(json!({"metadata": {"name": "a", "finalizers": ["bare"]}}));
    let response = ask(strategy, Phase::Validate, &question);
    assert_eq!(response["warnings"], json!(["spec: mine"]));
}

#[test]
fn requests_with_no_hook_pass_and_misdirected_ones_do_not() {
    let object = json!({"metadata": {"name": "a"}});
    let delete = question("DELETE", Value::Null, object.clone());
    assert_eq!(ask(Sorted, Phase::Validate, &delete)["allowed"], true);

    let mut other_kind = creating(object);
    other_kind["kind"]["kind"] = "Other".into();
    for question in [other_kind, creating(json!([]))] {
        let response = ask(quorums(), Phase::Mutate, &question);
        assert_eq!(response["allowed"], false);
        assert_eq!(response["status"]["code"], 500);
    }
}

#[test]
fn a_service_configuration_names_each_hooks_path_and_resources() {
    let hook = Hook::new(quorums().with_status(), "quorums");
    let objects = Configuration::at_service("q", "system", "hooks", 443).objects([&hook]);
    let [mutating, validating] = [0, 1].map(|index| &objects[index]["webhooks"][0]);
    let path = "/mutate/quorums.v1.example.com";
    let service = json!({"namespace": "system", "name": "hooks", "port": 443, "path": path});
    assert_eq!(mutating["clientConfig"], json!({"service": service}));
    let resources = &validating["rules"][0]["resources"];
    assert_eq!(*resources, json!(["quorums", "quorums/status"]));
}
