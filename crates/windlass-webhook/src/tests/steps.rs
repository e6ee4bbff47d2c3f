//! A hook's async steps.

use serde_json::{Value, json};
use windlass_object::Gvk;

use super::{question, quorums};
use crate::review::Phase;
use crate::{Admission, Configuration, Denial, Hook};

async fn validate(hook: &Hook, question: Value) -> Value {
    let answer = hook.answer(Phase::Validate, serde_json::from_value(question).unwrap());
    answer.await.unwrap().into_review("u1")["response"].take()
}

#[tokio::test]
async fn a_failing_step_holds_up_everything_but_status_and_the_end_of_a_deletion() {
    let hook = Hook::new(quorums().with_status(), "quorums")
        .validate(async |_: Admission<Value>| Err(std::io::Error::other("no registry"))?);
    let deleted = |finalizers: Value, size: u8| {
        let metadata = json!({"name": "a", "deletionTimestamp": "2030-01-01T00:00:00Z", "finalizers": finalizers});
        json!({"metadata": metadata, "spec": {"size": size}})
    };
    let update = |new| question("UPDATE", new, deleted(json!(["a.b/c"]), 1));
    assert_eq!(
        validate(&hook, update(deleted(json!([]), 1))).await["allowed"],
        true
    );

    let mut resize = update(deleted(json!([]), 3));
    let status = &validate(&hook, resize.clone()).await["status"];
    assert_eq!(
        (&status["code"], &status["message"]),
        (&json!(500), &json!("no registry"))
    );
    resize["subResource"] = "status".into();
    assert_eq!(validate(&hook, resize).await["allowed"], true);
}

#[test]
fn a_hook_with_no_strategy_is_called_only_for_its_steps_and_not_in_its_own_namespace() {
    let hook = Hook::for_resource(Gvk::new("", "v1", "Pod"), "pods")
        .validate_delete(async |_: Admission<Value>| Err(Denial::forbidden("no")));
    let objects = Configuration::at_service("q", "system", "hooks", 443).objects([&hook]);
    assert_eq!(objects[0]["webhooks"], json!([]));
    let webhook = &objects[1]["webhooks"][0];
    assert_eq!(webhook["rules"][0]["operations"], json!(["DELETE"]));
    assert_eq!(
        webhook["namespaceSelector"]["matchExpressions"],
        json!([{"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["system"]}])
    );
}
