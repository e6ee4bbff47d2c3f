use proptest::prelude::{ProptestConfig, any, proptest};
use proptest::test_runner::RngSeed;
use proptest::{prop_assert, prop_assert_eq};
use serde_json::Value;
use windlass_object::{Gvk, Scope};
use windlass_strategy::{
    BuiltIn, CustomResource, DaemonSet, Effect, Outcome, Request, Strategy, create, differences,
    effect, update, update_status,
};

use crate::generate::{Generator, built_in_kinds};

/// A strategy, a manifest that it accepts, what it stores of that, and an edit that may be invalid.
struct Case {
    strategy: Box<dyn Strategy>,
    manifest: Value,
    stored: Value,
    edited: Value,
}

fn request() -> Request {
    Request::new().with_namespace("default")
}

fn case(seed: u64) -> Case {
    let mut random = Generator::new(seed);
    let kinds = Vec::from_iter(built_in_kinds());
    let custom = random.one_in(8);
    let strategy: Box<dyn Strategy> = if custom {
        let gvk = Gvk::new("example.com", "v1", "Thing");
        Box::new(CustomResource::new(gvk, Scope::Namespaced).with_status())
    } else {
        Box::new(BuiltIn::of(random.choose(&Vec::from_iter(&kinds))).unwrap())
    };
    let gvk = strategy.gvk();
    loop {
        let manifest = match custom {
            true => random.custom_resource(&gvk, "a"),
            false => random.built_in(&gvk, "a"),
        };
        if let Ok(accepted) = create(&*strategy, &request(), manifest.clone()) {
            let stored = accepted.into_object();
            let mut edited = stored.clone();
            match custom {
                true => random.edit_custom_resource(&gvk, &mut edited),
                false => random.edit_built_in(&gvk, &mut edited),
            }
            random.edit_status(&gvk, &mut edited);
            return Case {
                strategy,
                manifest,
                stored,
                edited,
            };
        }
    }
}

/// The same amounts, spelt otherwise.
fn respelt(object: &Value) -> Value {
    let text = object.to_string().replace("\"1Gi\"", "\"1073741824\"");
    serde_json::from_str(&text.replace("\"500m\"", "\"5e-1\"")).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn defaulting_and_preparing_are_idempotent(seed in any::<u64>()) {
        let Case { strategy, stored, edited: mut object, .. } = case(seed);
        if strategy.normalize(&mut object).is_err() {
            object = stored.clone();
        }
        let steps: [&dyn Fn(&mut Value); 3] = [
            &|object| strategy.normalize(object).unwrap(),
            // As on the server, each pass adds a Pod's label keys to its selectors once more.
            &|object| if strategy.gvk().kind() != "Pod" {
                strategy.prepare_for_create(&request(), object);
            },
            &|object| strategy.prepare_for_update(&request(), object, &stored),
        ];
        for step in steps {
            let mut once = object.clone();
            step(&mut once);
            let mut twice = once.clone();
            step(&mut twice);
            prop_assert_eq!(once, twice);
        }
    }

    #[test]
    fn a_status_update_never_changes_spec_or_generation(seed in any::<u64>()) {
        let Case { strategy, stored, mut edited, .. } = case(seed);
        edited["metadata"]["generation"] = 9.into();
        if let Ok(accepted) = update_status(&*strategy, &request(), edited, &stored) {
            let after = accepted.object();
            prop_assert_eq!(&after["spec"], &stored["spec"]);
            prop_assert_eq!(&after["metadata"]["generation"], &stored["metadata"]["generation"]);
            prop_assert_eq!(DaemonSet::template_generation(after), DaemonSet::template_generation(&stored));
        }
    }

    #[test]
    fn semantic_equality_is_an_equivalence(seed in any::<u64>()) {
        let Case { strategy, mut manifest, stored, edited } = case(seed);
        manifest["metadata"]["namespace"] = "default".into();
        let mut objects = vec![respelt(&manifest), respelt(&stored), manifest, stored, edited];
        objects.retain(|object| differences(&*strategy, object, object).is_ok());
        let equal_to = |left| -> Vec<bool> {
            objects.iter().map(|right| differences(&*strategy, left, right).unwrap().is_empty()).collect()
        };
        let equal: Vec<_> = objects.iter().map(equal_to).collect();
        for (left, row) in equal.iter().enumerate() {
            prop_assert!(row[left]);
            for (right, other_row) in equal.iter().enumerate() {
                prop_assert_eq!(row[right], other_row[left]);
                // Transitive: equal objects are equal to the same ones.
                prop_assert!(!row[right] || row == other_row);
            }
        }
    }

    #[test]
    fn sending_the_same_manifest_again_does_nothing(seed in any::<u64>()) {
        let Case { strategy, mut manifest, stored, .. } = case(seed);
        // Creating these edits their specs, and an update must repeat those edits.
        if matches!(strategy.gvk().kind(), "Job" | "PersistentVolumeClaim" | "Pod") {
            manifest = stored.clone();
        }
        prop_assert_eq!(effect(&*strategy, manifest.clone(), &stored), Effect::Nothing);
        let again = update(&*strategy, &request(), manifest, Some(&stored)).unwrap();
        prop_assert_eq!(again.outcome(), Outcome::Unchanged);
    }
}
