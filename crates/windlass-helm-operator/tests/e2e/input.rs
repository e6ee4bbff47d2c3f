//! Values on their way to the chart, bad resources, and what must never be shown.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{
    objects::*,
    world::{Operator, World},
};

const ECHO: &str = r#"apiVersion: v1
kind: ConfigMap
metadata:
  name: echo
data:
  json: {{ toJson .Values.given | b64enc }}
  types: {{ range .Values.typed }}{{ typeOf . }}={{ . }},{{ end }}
  odd: {{ range .Values.odd }}{{ typeOf . }},{{ end }}
"#;

#[tokio::test]
async fn values_reach_the_chart_as_written_and_integers_as_integers() {
    let world = World::new().await;
    world.write("chart/templates/echo.yaml", ECHO);
    world.apply("web", json!({})).await;
    let given = json!({
        "texts": ["yes", "0644", "1e3", "~", "", " a\n\n b \n", "a,b=c", "$(id) `id`", "{{ fail }}", "--debug", "\u{85}\u{7f}\u{2028}é😀"],
        "<<": {"merged": false},
        "k".repeat(1500): 1,
        "": 2,
        "nested": [[1, {"a": [2, "x"]}], {}, []],
        "large": i64::MAX,
    });
    let odd = json!({"a.b": 1, "c,image=evil": 2, "d[0]": 3, "e\\": 4, "--set": 5, "f g\né": 6, "{h}": 7});
    // An apply is read as YAML, and so cannot carry every character.
    let spec = json!({"given": given, "odd": odd, "typed": [1_000_000, 0, -1, 0.5, "2", true]});
    world.patch("apps", "web", json!({"spec": spec})).await;
    let _operator = world.start(&[]).await;
    world.ready("web").await;

    let echo = world.get("configmaps", "echo").await["data"].take();
    let json = BASE64_STANDARD
        .decode(echo["json"].as_str().unwrap())
        .unwrap();
    assert_eq!(serde_json::from_slice::<Value>(&json).unwrap(), given);
    assert_eq!(
        echo["types"],
        "int64=1000000,int64=0,int64=-1,float64=0.5,string=2,bool=true,"
    );
    assert_eq!(echo["odd"], "int64,".repeat(7));
    assert_eq!(image(&world.get("deployments", "web").await), "web:1");
}

#[tokio::test]
async fn no_text_is_changed_on_its_way() {
    let world = World::new().await;
    let _operator = world.start(&[]).await;
    let texts = [
        "yes",
        "0644",
        "1e3",
        "1_000",
        "1:30",
        "~",
        "",
        " lead",
        "a\n",
        "a\n\n",
        "\na",
        " a\n b",
        "a \nb ",
        "\ta\r\n",
        "# a",
        "a\n---\nb",
        "2024-01-01",
        "=",
        "<<",
        "é😀",
    ];
    let mut data: Value = texts
        .iter()
        .enumerate()
        .map(|(index, text)| (index.to_string(), *text))
        .collect();
    data["greeting"] = "on".into();
    world.deploy(json!({"data": data})).await;
    assert_eq!(world.get("configmaps", "web").await["data"], data);
    assert_eq!(world.events("DriftRepaired").await, [""; 0]);
}

#[tokio::test]
async fn each_bad_resource_gets_a_condition_disturbs_no_other_and_can_be_deleted() {
    let world = World::new().await;
    let _operator = world.start(&[]).await;
    let annotation = |key: &str, value| json!({"metadata": {"annotations": {key: value}}});
    let noise: Vec<u8> = (0_u32..18_000)
        .flat_map(|seed| Sha256::digest(seed.to_be_bytes()))
        .collect();
    let (noise, long_name) = (BASE64_STANDARD.encode(noise), "n".repeat(70));
    let unknown = object("example.com/v1", "Unheard", "of", json!({}));
    let cases = [
        (
            long_name.as_str(),
            json!({}),
            "Irreconcilable",
            "at most 53",
        ),
        (
            "list",
            json!({"spec": [1]}),
            "Irreconcilable",
            "spec is not an object",
        ),
        (
            "period",
            annotation("helm.sdk.operatorframework.io/reconcile-period", "soon"),
            "Irreconcilable",
            "reconcile-period",
        ),
        (
            "interval",
            annotation("cnrm.cloud.google.com/reconcile-interval-in-seconds", "5s"),
            "Stalled",
            "reconcile-interval",
        ),
        (
            "policy",
            annotation("windlass.dev/drift-policy", "maybe"),
            "Irreconcilable",
            "drift-policy",
        ),
        (
            "switch",
            annotation("helm.sdk.operatorframework.io/upgrade-force", "yes"),
            "AnnotationIgnored",
            "upgrade-force",
        ),
        (
            "rejected",
            json!({"spec": {"image": ""}}),
            "ReleaseFailed",
            "an image is needed",
        ),
        (
            "unserved",
            json!({"spec": {"objects": [unknown]}}),
            "ReleaseFailed",
            "no matches for kind",
        ),
        (
            "large",
            json!({"spec": {"data": {"noise": noise}}}),
            "ReleaseFailed",
            "too large to store",
        ),
    ];
    for (name, fields, ..) in &cases {
        world.apply(name, fields.clone()).await;
    }
    world.deploy(json!({})).await;
    for (name, _, kind, cause) in cases {
        let path = world.path("apps", name);

        world
            .until(&path, |app| message(app, kind).contains(cause))
            .await;
        world.remove(name).await;
    }
}

#[tokio::test]
async fn a_broken_chart_shows_in_status_and_blocks_no_deletion() {
    let world = World::new().await;
    let _operator = world.start(&[]).await;
    world.deploy(json!({})).await;
    std::fs::remove_dir_all(world.file("chart")).unwrap();
    world.apply("web", json!({"spec": {"replicas": 2}})).await;
    let app = world.reason("web", "Ready", "InvalidInput").await;
    assert!(message(&app, "Irreconcilable").contains("cannot load the chart"));
    world.remove("web").await;
    assert_eq!(world.get("deployments", "web").await, Value::Null);
}

#[tokio::test]
async fn no_secret_value_reaches_status_events_or_logs() {
    let world = World::new().await;
    let secret = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: web\nstringData:\n  password: {{ if .Values.broken }}[secret-canary]{{ else }}secret-canary{{ end }}\n  token: {{ .Values.token | quote }}\n";
    world.write("chart/templates/secret.yaml", secret);
    world.watch(json!({"overrideValues": {"token": "$TOKEN"}}));
    let operator = Operator::start(
        world
            .command(&world.proxy)
            .arg("--zap-log-level=9")
            .env("TOKEN", "token-canary"),
    )
    .await;
    let mut shown = world.deploy(json!({})).await["status"].to_string();
    let path = world.path("secrets", "web");
    let data = world.at(&path).await["data"].take();
    world
        .patch(
            "secrets",
            "web",
            json!({"stringData": {"password": "edited-canary"}}),
        )
        .await;
    world.until(&path, |secret| secret["data"] == data).await;
    // The server quotes a value of the wrong type.
    world.apply("web", json!({"spec": {"broken": true}})).await;
    shown += &world.reason("web", "ReleaseFailed", "UpgradeError").await["status"].to_string();
    assert!(shown.contains("stringData"), "{shown}");
    // So do a schema, YAML, and the server's warnings.
    let schema = json!({"properties": {"word": {"pattern": "^[a-z]+$"}}});
    world.write("chart/values.schema.json", schema.to_string());
    for (spec, cause) in [
        (json!({"word": "schema-canary"}), "does not match pattern"),
        (json!({"replicas": "*yaml-canary"}), "unknown anchor"),
        (
            json!({"data": {"bad key": "a"}, "objects": [annotated(config_map("a"), "a b", "server-canary")]}),
            "Invalid value",
        ),
    ] {
        world.apply("web", json!({"spec": spec})).await;
        let app = world.reason("web", "ReleaseFailed", "UpgradeError").await;
        assert!(message(&app, "ReleaseFailed").contains(cause), "{app}");
        shown += &app["status"].to_string();
    }
    let finalizer = json!({"metadata": {"finalizers": ["warning-canary"]}});
    let warned = object(
        &format!("{}/v1", crate::world::GROUP),
        "App",
        "warned",
        finalizer,
    );
    world
        .deploy(json!({"objects": [annotated(warned, "windlass.dev/paused", "true")]}))
        .await;
    assert!(
        world
            .get("events", "")
            .await
            .to_string()
            .contains("domain-qualified")
    );

    let notes = world.events("OverrideValuesInUse").await;
    assert_eq!(
        notes[0],
        r#"Chart value "token" overridden to "****" by operator's watches.yaml"#
    );
    shown += &world.get("events", "").await.to_string();
    shown += &operator.process.logs();
    for name in [
        "secret", "token", "edited", "notes", "schema", "yaml", "server", "warning",
    ] {
        let canary = format!("{name}-canary");
        assert!(
            !shown.contains(&canary) && !shown.contains(&BASE64_STANDARD.encode(&canary)),
            "{shown}"
        );
    }
}

#[tokio::test]
async fn overrides_win_as_plain_strings_and_can_be_shown() {
    let world = World::new().await;
    world.watch(json!({"overrideValues": {"data.greeting": "${GREETING}", "image": r#"{{ env "UNSET_IMAGE" | default "web:9" }}"#}}));
    let greeting = "a,b={{ fail }}";
    let mut command = world.command(&world.proxy);
    let _operator = Operator::start(
        command
            .arg("--suppress-override-values=false")
            .env("GREETING", greeting),
    )
    .await;
    world
        .deploy(json!({"image": "web:2", "data": {"greeting": "mine", "other": "stays"}}))
        .await;
    assert_eq!(
        world.get("configmaps", "web").await["data"],
        json!({"greeting": greeting, "other": "stays"})
    );
    assert_eq!(image(&world.get("deployments", "web").await), "web:9");
    let notes = world.events("OverrideValuesInUse").await;
    assert!(
        notes.len() == 2 && notes.concat().contains(r#""image" overridden to "web:9""#),
        "{notes:?}"
    );
}
