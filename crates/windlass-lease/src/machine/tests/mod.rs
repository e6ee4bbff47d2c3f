//! Every test also checks, after each event, that no key has two workers. The timings are the
//! defaults: a duration of 15 s, a deadline of 10 s and a retry period of 2 s.

mod world;

use proptest::prelude::*;

use self::world::{LATENCY, SECOND, World};
use super::protocol::{Rival, Slot};

const LOCK: Slot = Slot::Shard(0);
const NOTHING: [u32; 0] = [];

/// Replicas that joined one after the other, and have had time to settle.
fn settled(replicas: usize, shards: u32) -> World {
    let mut world = World::new(0);
    for _ in 0..replicas {
        world.join(shards, 100);
        world.run_for(5 * SECOND);
    }
    world
}

fn shares(world: &World) -> Vec<usize> {
    let running = world.replicas.iter().filter(|replica| replica.running);
    running
        .map(|replica| replica.working(world.now).len())
        .collect()
}

#[derive(Clone, Debug)]
enum Mishap {
    Join {
        other_count: bool,
        rate: u32,
        drain_seconds: u32,
    },
    Kill,
    Leave,
    Pause {
        seconds: u32,
    },
    ToggleNetwork,
}

fn mishaps() -> impl Strategy<Value = Vec<(Mishap, prop::sample::Index, u32)>> {
    // Clocks that differ by up to 120:82 stay within the 15:10 that the timings allow.
    let join = (prop::bool::weighted(0.3), 82..=120_u32, 0..20_u32).prop_map(
        |(other_count, rate, drain_seconds)| Mishap::Join {
            other_count,
            rate,
            drain_seconds,
        },
    );
    let mishap = prop_oneof![
        3 => join,
        1 => Just(Mishap::Kill),
        1 => Just(Mishap::Leave),
        2 => (0..40_u32).prop_map(|seconds| Mishap::Pause { seconds }),
        2 => Just(Mishap::ToggleNetwork),
    ];
    let gap_millis = prop_oneof![0..30_u32, 0..25_000_u32];
    prop::collection::vec((mishap, any::<prop::sample::Index>(), gap_millis), 1..16)
}

proptest! {
    #[test]
    fn never_two_at_work_and_always_one_in_the_end(
        seed: u64,
        shards in prop_oneof![Just(1), 2..7_u32],
        trouble in 0.0..0.25,
        mishaps in mishaps(),
    ) {
        let mut world = World::new(seed);
        world.trouble = trouble;
        world.join(shards, 100);
        for (mishap, victim, gap_millis) in mishaps {
            world.run_for(gap_millis * SECOND / 1000);
            let victim = victim.index(world.replicas.len());
            match mishap {
                Mishap::Join { other_count, rate, drain_seconds } => {
                    let index = world.join(shards + u32::from(other_count), rate);
                    world.replicas[index].drain_time = drain_seconds * SECOND;
                }
                Mishap::Kill => world.replicas[victim].running = false,
                Mishap::Leave => world.leave(victim),
                Mishap::Pause { seconds } => world.replicas[victim].paused_until = world.now + seconds * SECOND,
                Mishap::ToggleNetwork => world.replicas[victim].cut_off ^= true,
            }
        }
        world.run_for(30 * SECOND);

        world.trouble = 0.0;
        for replica in &mut world.replicas {
            replica.cut_off = false;
            replica.running &= replica.machine.count() == shards;
        }
        world.run_for(40 * SECOND);
        world.join(shards, 100);
        world.run_for(70 * SECOND);
        let shares = shares(&world);
        prop_assert_eq!(shares.iter().sum::<usize>(), shards as usize);
        prop_assert!(shares.iter().max().unwrap() - shares.iter().min().unwrap() <= 1, "{shares:?}");

        let starts = world.starts;
        world.run_for(20 * SECOND);
        prop_assert_eq!(world.starts, starts, "shards still move");
        let members = if shards > 1 { shares.len() } else { 0 };
        prop_assert_eq!(world.leases.keys().filter(|slot| matches!(slot, Slot::Member(_))).count(), members);
    }

    #[test]
    fn a_standby_follows_a_dead_leader_within_a_duration_and_a_retry(phase in 0..2000_u32) {
        let mut world = settled(2, 1);
        world.run_for(phase * SECOND / 1000);
        world.replicas[0].running = false;
        world.run_for(17 * SECOND);
        prop_assert_eq!(world.working(1), [0]);
    }

    #[test]
    fn a_standby_follows_a_leader_that_left_within_a_retry(phase in 0..2000_u32) {
        let mut world = settled(2, 1);
        world.run_for(phase * SECOND / 1000);
        world.leave(0);
        world.run_for(2 * SECOND);
        prop_assert_eq!(world.working(1), [0]);
        prop_assert!(!world.replicas[0].running);
    }
}

#[test]
#[should_panic(expected = "two at work")]
fn clock_drift_beyond_the_allowance_is_what_breaks_exclusion() {
    let mut world = World::new(0);
    world.join(1, 50);
    world.run_for(SECOND);
    world.join(1, 150);
    world.replicas[0].cut_off = true;
    world.run_for(30 * SECOND);
}

#[test]
fn a_leader_at_rest_sends_one_request_a_period() {
    let mut world = settled(1, 1);
    world.requests = 0;
    world.run_for(20 * SECOND);
    assert_eq!(world.requests, 10);
}

#[test]
fn expiry_goes_by_the_holders_duration() {
    let mut world = World::new(0);
    world.put(LOCK, Some("go"), 60 * SECOND, 1);
    world.join(1, 100);
    world.run_for(60 * SECOND);
    assert_eq!(world.working(0), NOTHING);
    world.run_for(SECOND);
    assert_eq!(world.working(0), [0]);
}

#[test]
fn a_leader_whose_lease_is_taken_stops_at_that_renewal() {
    let mut world = settled(1, 1);
    world.put(LOCK, Some("thief"), 15 * SECOND, 1);
    world.run_for(2 * SECOND + 4 * LATENCY);
    assert_eq!(world.working(0), NOTHING);
}

#[test]
fn after_a_held_lease_is_deleted_everyone_waits_one_duration() {
    let mut world = settled(2, 1);
    world.leases.clear();
    world.run_for(2 * SECOND + 4 * LATENCY);
    assert_eq!(shares(&world), [0, 0]);
    world.run_for(12 * SECOND);
    assert!(world.leases.is_empty());
    world.run_for(3 * SECOND);
    assert_eq!(shares(&world).iter().sum::<usize>(), 1);
}

#[test]
fn an_edit_that_keeps_the_holder_does_not_interrupt_it() {
    let mut world = settled(2, 1);
    world.put(LOCK, Some("replica-0"), 15 * SECOND, 1);
    world.run_for(30 * SECOND);
    assert_eq!((world.working(0), world.starts), (vec![0], 1));
}

#[test]
fn a_leader_renews_while_it_drains_and_releases_after() {
    let mut world = settled(2, 1);
    world.replicas[0].drain_time = 40 * SECOND;
    world.leave(0);
    world.run_for(39 * SECOND);
    assert_eq!(shares(&world), [1, 0]);
    world.run_for(3 * SECOND);
    assert_eq!(world.working(1), [0]);
}

#[test]
fn a_standby_that_leaves_while_it_acquires_starts_no_work() {
    let mut world = World::new(0);
    world.join(1, 100);
    world.run_for(2 * LATENCY + LATENCY / 2);
    world.leave(0);
    world.run_for(SECOND);
    assert_eq!((world.starts, world.replicas[0].running), (0, false));
    assert_eq!(world.leases[&LOCK].holder, None);
}

#[test]
fn only_the_shards_of_who_joins_or_dies_move() {
    let mut world = settled(3, 16);
    assert_eq!(shares(&world), [6, 5, 5]);

    world.starts = 0;
    world.join(16, 100);
    world.run_for(5 * SECOND);
    assert_eq!((shares(&world), world.starts), (vec![4; 4], 4));

    world.replicas[1].running = false;
    world.run_for(17 * SECOND);
    assert_eq!((shares(&world), world.starts), (vec![6, 5, 5], 8));
}

#[test]
fn a_replica_with_another_shard_count_gives_way_and_writes_nothing() {
    for (theirs, ours) in [(4, 8), (8, 4), (1, 4), (4, 1)] {
        let mut world = settled(1, theirs);
        let (starts, leases) = (world.starts, world.leases.len());
        world.join(ours, 100);
        world.run_for(5 * SECOND);
        let rival = Rival {
            holder: "replica-0".into(),
            shards: theirs,
        };
        assert_eq!(world.replicas[1].gave_way_to, Some(rival));
        assert_eq!(shares(&world), [theirs as usize]);
        assert_eq!((world.starts, world.leases.len()), (starts, leases));
    }
}

#[test]
fn the_shard_count_can_change_once_the_old_replicas_are_gone() {
    let mut world = settled(1, 8);
    world.replicas[0].running = false;
    world.run_for(SECOND);
    world.join(2, 100);
    world.run_for(15 * SECOND);
    assert_eq!(world.working(1), NOTHING);
    world.run_for(2 * SECOND);
    assert_eq!(world.working(1), [0, 1]);
}
