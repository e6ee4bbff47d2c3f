use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;

fn stored(fields: Value) -> Release {
    let mut release = json!({"chart": {"metadata": {"name": "web", "version": "1.0.0"}}});
    patch(&mut release, fields);
    Release::from_json(release.to_string().as_bytes()).unwrap()
}

#[test]
fn a_body_is_read_without_gzip_too_and_a_broken_one_is_not_quoted() {
    let read = |body: &str| {
        let twice = BASE64_STANDARD.encode(BASE64_STANDARD.encode(body));
        Release::from_secret(&json!({"data": {"release": twice}}))
    };
    let plain = read(r#"{"chart": {"metadata": {"name": "web", "version": "1"}}}"#);
    assert_eq!(plain.unwrap().chart_name(), "web");
    assert_eq!(
        read("\"hunter2\"").unwrap_err().to_string(),
        "it is not a Helm release"
    );
}

#[test]
fn a_release_that_is_too_large_is_refused_before_it_begins() {
    let random = windlass_object::Random::with_seed(1);
    let noise: Vec<u8> = (0..100_000)
        .flat_map(|_| random.u64().to_le_bytes())
        .collect();
    let mut release = stored(json!({"config": {"noise": BASE64_STANDARD.encode(noise)}}));
    let (name, inputs) = (name(), inputs("uid", "a"));
    let request = Request::new(
        &name,
        inputs.chart(),
        inputs.values(),
        Operation::Install,
        1,
    );
    let error = Record::begin(
        request,
        &mut release,
        &inputs,
        None,
        Progress::default(),
        now(),
    );
    assert!(
        error
            .unwrap_err()
            .to_string()
            .contains("too large to store")
    );
}

#[test]
fn an_owner_in_a_stored_manifest_is_recognised_and_never_applied() {
    let mut marked = object("v1", "PersistentVolumeClaim", "data");
    marked["metadata"]["labels"] = json!({CHART_LABEL: "web"});
    let clean = marked.clone();
    marked["metadata"]["ownerReferences"] = json!([owner("App", "old").reference()]);
    let mut charts_own = object("v1", "ConfigMap", "own");
    charts_own["metadata"]["ownerReferences"] = json!([owner("Parent", "parent").reference()]);
    let hooks = json!([{"manifest": marked.to_string(), "path": "stays"}]);
    let mut release =
        stored(json!({"manifest": format!("{marked}\n---\n{charts_own}"), "hooks": hooks}));

    assert_eq!(release.objects().unwrap(), [clean.clone(), charts_own]);
    assert_eq!(release.hook_objects().unwrap(), [clean]);
    assert!(release.names_owner(&owner("App", "restored")).unwrap());
    assert!(!release.names_owner(&owner("Other", "old")).unwrap());
    assert!(release.strip_owner().unwrap());
    assert!(!release.strip_owner().unwrap() && !release.names_owner(&owner("App", "old")).unwrap());
}

#[test]
fn a_revision_is_compared_by_its_files_defaults_and_values() {
    let file = |name, text| json!([{"name": name, "data": BASE64_STANDARD.encode(text)}]);
    let chart_fields = json!({"templates": file("templates/a", "text"), "files": file("README", "read"), "values": {"n": 1}});
    let release = stored(json!({"chart": chart_fields, "config": values("a")}));
    let same = [
        ("templates/a", "\u{feff}text"),
        ("README", "read"),
        ("values.yaml", "'n': 1 # one"),
    ];
    for (changed, word, expected) in [
        (("Chart.lock", ""), "a", Likeness::Same),
        (("Chart.lock", ""), "b", Likeness::Different),
        (("templates/a", "other"), "a", Likeness::Different),
        (("templates/b", ""), "a", Likeness::Different),
        (("values.yaml", "'n': 2"), "a", Likeness::Different),
        (
            ("Chart.yaml", "name: web\nversion: 1.0.0\nappVersion: 2"),
            "a",
            Likeness::Different,
        ),
        (
            ("charts/db/Chart.yaml", "name: db\nversion: 1.0.0"),
            "a",
            Likeness::Unsure,
        ),
    ] {
        let (_folder, chart) = chart(&[&same[..], &[changed]].concat());
        assert_eq!(
            release.likeness(&chart, &values(word)).unwrap(),
            expected,
            "{changed:?}"
        );
    }
}

#[test]
fn helms_marks_are_added_and_malformed_metadata_causes_no_panic() {
    let mut marked = object("v1", "ConfigMap", "a");
    mark_as_member(&mut marked, &name());
    let meta = serde_json::from_value(marked["metadata"].clone()).unwrap();
    assert!(is_member(&meta, &name()) && !is_member(&meta, &Key::namespaced("other", "web")));
    for malformed in [
        json!({"metadata": 1}),
        json!({"metadata": {"labels": [], "annotations": "a"}}),
    ] {
        let mut after = malformed.clone();
        mark_as_member(&mut after, &name());
        assert_eq!(after, malformed);
    }
}
