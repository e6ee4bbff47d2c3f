//! Generated sequences of writes. `WINDLASS_SEEDS=0..5000` runs others.

use std::collections::BTreeMap;

use futures::StreamExt;
use windlass_testenv::ControlPlane;

use crate::generate::{Generator, definitions};
use crate::twins::{Step, Twins};

/// A range, and those that have shown a difference which is now mended.
const USUAL_SEEDS: &str =
    "0..120,421,491,853,888,903,999,1087,1264,1325,10041,10144,10475,10599,10764,20663";
const AT_ONCE: usize = 4;
/// A sequence that differs is run again if the clock may be the cause.
const ATTEMPTS: usize = 5;

#[tokio::test]
async fn generated_writes_fare_as_on_the_real_server() {
    // Another release has other rules for the built-in kinds.
    let plane = &ControlPlane::builder()
        .kubernetes("1.34.3")
        .start()
        .await
        .unwrap();
    plane.install_crds(definitions()).await.unwrap();
    // The server answers 429 until it has cached a new kind. This client tries again.
    for path in ["v1/widgets", "v1/blobs", "v2/blobs", "v1/globes"] {
        let path = format!("/apis/sim.example.com/{path}");
        assert!(plane.get(&path).await.unwrap().is_some());
    }
    let chosen = std::env::var("WINDLASS_SEEDS").ok();
    let seeds = chosen
        .as_deref()
        .unwrap_or(USUAL_SEEDS)
        .split(',')
        .flat_map(|word| {
            let number = |text: &str| text.parse::<u64>().unwrap();
            match word.split_once("..") {
                Some((start, end)) => number(start)..number(end),
                None => number(word)..number(word) + 1,
            }
        });
    let runs = futures::stream::iter(seeds).map(|seed| run(plane, seed));
    let mut runs = runs.buffer_unordered(AT_ONCE);

    let (mut sequences, mut differing, mut codes) = (0, 0, BTreeMap::<u64, usize>::new());
    while let Some(outcome) = runs.next().await {
        sequences += 1;
        match outcome {
            Ok(seen) => (seen.iter()).for_each(|code| *codes.entry(*code).or_default() += 1),
            Err(report) => {
                differing += 1;
                println!("{report}\n");
            }
        }
    }
    println!("{differing} of {sequences} sequences differ. The others' answers: {codes:?}");
    // Among many, a few meet a difference that docs/simulator.md lists.
    let allowed = chosen.as_ref().map_or(0, |_| sequences / 100);
    assert!(differing <= allowed);
    for code in [200, 201, 400, 404, 409, 422] {
        assert!(chosen.is_some() || codes.contains_key(&code), "no {code}");
    }
}

/// Gives the status codes.
async fn run(plane: &ControlPlane, seed: u64) -> Result<Vec<u64>, String> {
    let mut attempt = 1;
    loop {
        let mut twins = Twins::new(plane, &format!("generated-{seed}-{attempt}")).await;
        twins.waits_for_the_second = attempt > 1;
        let mut generator = Generator::new(seed);
        let kind = generator.kind();
        let definition = definitions()
            .into_iter()
            .find(|it| it["spec"]["names"]["kind"] == kind);
        definition.into_iter().for_each(|it| twins.define(it));
        match play(&mut twins, &mut generator).await {
            Ok(codes) => return Ok(codes),
            Err(_) if twins.straddled && attempt < ATTEMPTS => attempt += 1,
            Err(difference) => {
                let steps = twins.transcript[1..].join("\n  ");
                return Err(format!(
                    "seed {seed} ({kind}):\n  {steps}\n  differs: {difference}"
                ));
            }
        }
    }
}

async fn play(twins: &mut Twins, generator: &mut Generator) -> Result<Vec<u64>, String> {
    let selected = format!(
        "{}&labelSelector={}",
        generator.everything(),
        generator.selector()
    );
    twins.watch(&selected).await;
    let mut codes = Vec::new();
    for step in generator.steps() {
        codes.extend(twins.send(&step).await?["code"].as_u64());
    }
    twins.send(&Step::get(generator.everything())).await?;
    twins.compare_events().await?;
    Ok(codes)
}
