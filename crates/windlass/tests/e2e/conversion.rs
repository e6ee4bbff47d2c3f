use serde_json::{Value, json};
use windlass::Webhooks;
use windlass_testenv::eventually;

use crate::hooked::{Program, ropes};

ropes!("conversion.windlass.dev");
const DEFINITION: &str =
    "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/ropes.conversion.windlass.dev";

#[test]
fn the_round_trip_check_tries_values_from_the_schema() {
    let error = versions().check_round_trips(|_| {}).unwrap_err();
    assert!(
        error.to_string().ends_with("v2 to v1: not whole metres"),
        "{error}"
    );
    let mend = |rope: &mut Value| {
        if let Some(length) = rope.pointer_mut("/spec/centimetres") {
            *length = 300.into();
        }
    };
    versions().check_round_trips(mend).unwrap();
}

#[tokio::test]
async fn objects_are_converted_and_then_migrated_so_that_the_old_version_can_go() {
    let first = Webhooks::new().versions(versions());
    let program = Program::new(&first).await;
    let (plane, elsewhere) = (program.plane, program.plane.namespace().await.unwrap());
    let path = |version, namespace: &str| {
        format!("/apis/conversion.windlass.dev/{version}/namespaces/{namespace}/ropes/a")
    };
    let rope = |namespace: &str, centimetres| {
        json!({
            "apiVersion": "conversion.windlass.dev/v2", "kind": "Rope",
            "metadata": {"namespace": namespace, "name": "a", "labels": {"k": "v"}},
            "spec": {"centimetres": centimetres},
        })
    };
    let replica = program.start(program.builder(), &first, &[]).await.unwrap();
    for namespace in [&program.name, &elsewhere] {
        eventually("v2 is served", || async {
            plane.apply(&rope(namespace, 200)).await
        })
        .await;
    }
    let before = program.get(&path("v1", &elsewhere)).await;
    assert_eq!(before["spec"], json!({"metres": 2}));
    assert_eq!(before["metadata"]["labels"], json!({"k": "v"}));
    let refusal = plane.apply(&rope(&elsewhere, 250)).await.unwrap_err();
    assert!(
        format!("{refusal:?}").contains("not whole metres"),
        "{refusal:?}"
    );

    drop(replica);
    let second = Webhooks::new().versions(versions().stored_as::<v2::Rope>());
    let builder = program.builder().namespaces([&program.name]);
    let replica = program.start(builder, &second, &[]).await.unwrap();
    eventually("only v2 is stored", || async {
        program.get(DEFINITION).await["status"]["storedVersions"] == json!(["v2"])
    })
    .await;
    drop(replica);

    // With no conversion, a read shows what is stored.
    let none = json!({"spec": {"conversion": {"strategy": "None", "webhook": null}}});
    plane.patch(DEFINITION, none).await.unwrap();
    eventually("nothing converts", || async {
        let read = plane.get(&path("v1", &elsewhere)).await.ok()??;
        (read["spec"] == json!({})).then_some(())
    })
    .await;
    for namespace in [&program.name, &elsewhere] {
        let after = program.get(&path("v2", namespace)).await;
        assert_eq!(after["spec"], json!({"centimetres": 200}));
        assert_eq!(after["metadata"]["generation"], 1);
    }
    let manager = program.builder().build().await.unwrap();
    let only_v2 = <v2::Rope as kube::CustomResourceExt>::crd();
    manager.install(only_v2).await.unwrap();
    let left = &program.get(DEFINITION).await["spec"]["versions"];
    assert_eq!(left.as_array().unwrap().len(), 1);
}
