use std::convert::Infallible;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use windlass_object::Gvk;

use crate::Conversion;

#[derive(Deserialize, Serialize)]
struct Rope<S> {
    metadata: Value,
    spec: S,
}

#[derive(Deserialize, Serialize)]
struct Metres {
    metres: u32,
    colour: Option<String>,
}

#[derive(Deserialize, Serialize)]
struct Centimetres {
    centimetres: u32,
    colour: Option<String>,
}

/// `v1` is in metres. `v2` is in centimetres, and `v3` too but forgets the colour and the metadata.
fn ropes(with_v3: bool) -> Conversion {
    let up = |Rope { metadata, spec }: Rope<Metres>| {
        let (centimetres, colour) = (spec.metres * 100, spec.colour);
        let spec = Centimetres {
            centimetres,
            colour,
        };
        Ok::<_, Infallible>(Rope { metadata, spec })
    };
    let down = |Rope { metadata, spec }: Rope<Centimetres>| {
        let (metres, colour) = (spec.centimetres / 100, spec.colour);
        match metres * 100 == spec.centimetres {
            true => Ok(Rope {
                metadata,
                spec: Metres { metres, colour },
            }),
            false => Err("not whole metres"),
        }
    };
    let forgetful = move |mut rope: Rope<Metres>| {
        (rope.metadata, rope.spec.colour) = (json!({}), None);
        up(rope)
    };
    let conversion = Conversion::new(Gvk::new("example.com", "v1", "Rope")).spoke("v2", down, up);
    match with_v3 {
        true => conversion.spoke("v3", down, forgetful),
        false => conversion,
    }
}

fn rope(version: &str, spec: Value) -> Value {
    let metadata = json!({"namespace": "dock", "name": "a", "labels": {"k": "v"}});
    json!({"apiVersion": format!("example.com/{version}"), "kind": "Rope", "metadata": metadata, "spec": spec})
}

#[test]
fn unknown_fields_and_metadata_survive_and_no_null_appears() {
    let spec = json!({"centimetres": 200, "newer": {"flag": false}});
    let v2 = rope("v2", spec.clone());
    let in_hub = rope("v1", json!({"metres": 2, "newer": {"flag": false}}));
    assert_eq!(ropes(true).convert(&v2, "v1").unwrap(), in_hub);
    assert_eq!(ropes(true).convert(&v2, "v3").unwrap(), rope("v3", spec));
    assert_eq!(ropes(true).convert(&v2, "v2").unwrap(), v2);
}

#[test]
fn a_failure_names_the_object_and_the_cause() {
    let in_v2 = |length: Value| rope("v2", json!({"centimetres": length}));
    for (object, version, expected) in [
        (
            in_v2(150.into()),
            "v1",
            "Rope dock/a from v2 to v1: not whole metres",
        ),
        (in_v2("x".into()), "v1", "spec.centimetres: invalid type"),
        (in_v2(100.into()), "v9", "this program has no version v9"),
        (json!([]), "v1", "it is not a Rope.example.com"),
    ] {
        let desired = format!("example.com/{version}");
        let request = json!({"uid": "u1", "desiredAPIVersion": desired, "objects": [object]});
        let body = json!({"request": request}).to_string();
        let response = &ropes(false).review(body.as_bytes()).unwrap()["response"];
        assert_eq!(
            [&response["uid"], &response["result"]["status"]],
            ["u1", "Failure"]
        );
        let message = response["result"]["message"].as_str().unwrap();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn a_round_trip_of_samples_finds_a_forgotten_field() {
    let fields = json!({"metres": {"type": "integer", "minimum": 0}, "colour": {"type": "string"}});
    let spec = json!({"type": "object", "required": ["metres"], "properties": fields});
    let schema = json!({"type": "object", "required": ["spec"], "properties": {"spec": spec}});
    let definition =
        json!({"spec": {"versions": [{"name": "v1", "schema": {"openAPIV3Schema": schema}}]}});
    let samples = ropes(false).samples(&definition, 20);
    assert!(samples.iter().any(|it| it["spec"]["colour"].is_null()));
    for sample in &samples {
        ropes(false).round_trip(sample).unwrap();
    }
    assert_eq!(
        ropes(true).round_trip(&samples[0]).unwrap_err().to_string(),
        "cannot convert Rope sample-0 from v1 to v3: the way back changes /spec/colour"
    );
}
