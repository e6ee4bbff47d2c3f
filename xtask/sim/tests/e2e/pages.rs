//! Tests of the smallest example, as its author would write them.

#![allow(dead_code, reason = "the example's own `main` is not called")]

include!(concat!(env!("OUT_DIR"), "/smallest.rs"));
// The testing doc shows this file.
include!("pages/repair.rs");

#[test]
fn a_seed_gives_the_same_requests_every_time() {
    let logs = std::cell::RefCell::new(Vec::new());
    for seed in [1, 1, 1, 2] {
        windlass_sim::test_seeds(seed..seed + 1, async |cluster| {
            cluster.apply(&Page::crd())?;
            for name in ["a", "b", "c"] {
                cluster.apply(&Page::new(name, PageSpec { text: name.into() }))?;
            }
            cluster.start(pages);
            cluster.settle().await?;
            cluster.delete("ConfigMap", "b")?;
            cluster.expire_watches();
            cluster.settle().await?;
            assert_eq!(cluster.all("ConfigMap").len(), 3);
            logs.borrow_mut().push(cluster.take_requests());
            Ok(())
        });
    }
    let logs = logs.into_inner();
    assert_eq!(logs[1], logs[0]);
    assert_eq!(logs[2], logs[0]);
    assert_ne!(logs[3], logs[0]);
}
