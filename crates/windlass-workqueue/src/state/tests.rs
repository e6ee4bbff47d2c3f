//! Random histories, run on the state machine and on the model side by side.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::model::{BASE_MS, CAP_MS, Model, Totals};
use super::{State, Verdict};
use crate::table::{RETAINED_SLOTS, SlotId};
use crate::{Exponential, Observer, Priority, RateLimiter, WorkInProgress};

const KEYS: u8 = 24;

#[derive(Clone, Debug)]
enum Step {
    Add(u8, Priority, u64),
    Take,
    /// Which of the busy workers, wrapped to their number.
    Finish(usize, Verdict, Priority),
    Forget(u8),
    Pass(u64),
    Drain,
    ShutDown,
}

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Keys collide, so that the table has to compare them.
fn hash(key: u8) -> u32 {
    u32::from(key % 5).wrapping_mul(0x9e37_79b9)
}

fn step(keys: u8, closing: u32) -> impl Strategy<Value = Step> {
    let priority = || prop_oneof![1 => Just(Priority::Low), 3 => Just(Priority::Normal)];
    let delay = || prop_oneof![2 => Just(0), 1 => 1..20u64];
    let verdict = prop_oneof![
        2 => Just(Verdict::Done),
        3 => Just(Verdict::Retry),
        1 => delay().prop_map(|delay| Verdict::AgainAfter(ms(delay))),
    ];
    prop_oneof![
        30 => (0..keys, priority(), delay()).prop_map(|(k, p, d)| Step::Add(k, p, d)),
        20 => Just(Step::Take),
        20 => (0..8usize, verdict, priority()).prop_map(|(w, v, p)| Step::Finish(w, v, p)),
        2 => (0..keys).prop_map(Step::Forget),
        12 => (1..12u64).prop_map(Step::Pass),
        2 * closing => Just(Step::Drain),
        closing => Just(Step::ShutDown),
    ]
}

#[derive(Default)]
struct Recorder {
    totals: Mutex<Totals>,
    depths: Mutex<[usize; 2]>,
    work: Mutex<WorkInProgress>,
}

impl Observer for Recorder {
    fn added(&self) {
        self.totals.lock().added += 1;
    }
    fn depth(&self, priority: Priority, keys: usize) {
        self.depths.lock()[priority as usize] = keys;
    }
    fn retried(&self) {
        self.totals.lock().retried += 1;
    }
    fn delayed(&self) {
        self.totals.lock().delayed += 1;
    }
    fn started(&self, waited: Duration) {
        self.totals.lock().waited += waited;
    }
    fn finished(&self, worked: Duration) {
        self.totals.lock().worked += worked;
    }
    fn in_progress(&self, work: WorkInProgress) {
        *self.work.lock() = work;
    }
}

struct Pair {
    state: State<u8>,
    model: Model,
    held: Vec<SlotId>,
    recorder: Option<Arc<Recorder>>,
    epoch: Instant,
}

impl Pair {
    fn new(observed: bool) -> Self {
        let epoch = Instant::now();
        let recorder = observed.then(Arc::<Recorder>::default);
        let limiter = Exponential::new(ms(BASE_MS), ms(CAP_MS)).unwrap();
        let observer = recorder.clone().map(|r| r as Arc<dyn Observer>);
        Self {
            state: State::new(epoch, Box::new(limiter), observer),
            model: Model::default(),
            held: Vec::new(),
            recorder,
            epoch,
        }
    }

    fn now(&self) -> Instant {
        self.epoch + ms(self.model.now)
    }

    fn apply(&mut self, step: &Step) {
        // As in the driver, the state is told the time only where it says that it matters.
        if matches!(
            step,
            Step::Add(_, _, 1..) | Step::Finish(_, Verdict::Retry | Verdict::AgainAfter(_), _)
        ) {
            self.state.advance(self.now());
        }
        let Self { state, model, .. } = self;
        match *step {
            Step::Add(key, priority, delay) => {
                let taken = state.add(key, hash(key), priority, ms(delay)).is_ok();
                assert_eq!(taken, model.add(key, priority, delay));
            }
            Step::Take => {
                let taken = state.take();
                self.held.extend(taken.as_ref().map(|taken| taken.id));
                assert_eq!(taken.map(|t| (t.key, t.run, t.attempt)), model.take());
            }
            Step::Finish(..) if self.held.is_empty() => {}
            Step::Finish(worker, verdict, priority) => {
                let worker = worker % self.held.len();
                state.finish(self.held.remove(worker), verdict, priority);
                model.finish(worker, verdict, priority);
            }
            Step::Forget(key) => {
                state.forget(&key, hash(key));
                model.forget(key);
            }
            Step::Pass(millis) => model.pass(millis),
            Step::Drain => {
                state.drain();
                model.drain();
            }
            Step::ShutDown => {
                state.shut_down();
                model.shut_down();
            }
        }
        if self.state.needs_time() {
            self.state.advance(self.now());
        }
        self.compare();
    }

    fn compare(&self) {
        let Self { state, model, .. } = self;
        let mut known = 0;
        for key in 0..KEYS {
            let status = state.status(&key, hash(key));
            assert_eq!(status, model.status(key), "key {key}");
            known += usize::from(status.is_some());
            let workers = model.working.iter().filter(|work| work.key == key);
            assert!(workers.count() <= 1, "key {key} is with two workers");
        }
        assert!(
            model.ready.iter().all(|ready| ready.patience > 0),
            "a key waited past its bound"
        );
        let (keys, timers, _) = state.footprint();
        assert_eq!((keys, timers), (known, model.timers.len()));
        assert_eq!(state.ready(), model.ready.len());
        assert_eq!(state.in_progress(), model.working.len());
        assert_eq!(state.dropped(), model.dropped);
        let deadline = model.timers.iter().map(|timer| self.epoch + ms(timer.0));
        assert_eq!(state.next_deadline(), deadline.min());
        let settled = model.closed && known == 0;
        assert_eq!(state.is_settled(), settled);
        assert_eq!(state.is_exhausted(), settled || model.stopped);

        let Some(recorder) = &self.recorder else {
            return;
        };
        assert_eq!(*recorder.totals.lock(), model.totals);
        let depths = [Priority::Low, Priority::Normal].map(|priority| model.depth(priority));
        assert_eq!(*recorder.depths.lock(), depths);
        let ages = || model.working.iter().map(|work| ms(model.now - work.since));
        let work = recorder.work.lock();
        assert_eq!(work.keys(), model.working.len());
        assert_eq!(work.oldest(self.now()), ages().max().unwrap_or_default());
        assert_eq!(work.total(self.now()), ages().sum());
    }

    /// Workers that succeed empty the queue, so nothing that was asked for is stranded.
    fn run_out(&mut self) {
        self.apply(&Step::Pass(CAP_MS));
        for _ in 0..2 * KEYS {
            self.apply(&Step::Take);
            self.apply(&Step::Finish(0, Verdict::Done, Priority::Normal));
        }
        let (keys, timers, _) = self.state.footprint();
        assert_eq!((keys, timers), (0, 0));
    }
}

fn check(observed: bool, steps: &[Step]) {
    let mut pair = Pair::new(observed);
    steps.iter().for_each(|step| pair.apply(step));
    pair.run_out();
}

fn history(keys: u8, closing: u32, len: usize) -> impl Strategy<Value = Vec<Step>> {
    prop::collection::vec(step(keys, closing), 0..len)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_few_busy_keys_match_the_model(observed: bool, steps in history(3, 0, 200)) {
        check(observed, &steps);
    }

    #[test]
    fn long_lines_match_the_model(observed: bool, steps in history(KEYS, 0, 300)) {
        check(observed, &steps);
    }

    #[test]
    fn drain_and_shutdown_match_the_model(
        observed: bool,
        open in history(6, 0, 60),
        closing in history(6, 3, 60),
    ) {
        check(observed, &[open, closing].concat());
    }
}

fn plain() -> (State<usize>, Instant) {
    let epoch = Instant::now();
    (
        State::new(epoch, Box::new(Exponential::default()), None),
        epoch,
    )
}

fn add(state: &mut State<usize>, key: usize, delay: Duration) {
    let hash = (key as u32).wrapping_mul(0x9e37_79b9);
    state.add(key, hash, Priority::Normal, delay).unwrap();
}

fn finish_all(state: &mut State<usize>) {
    while let Some(taken) = state.take() {
        state.finish(taken.id, Verdict::Done, Priority::Normal);
    }
}

#[test]
fn timers_leak_nothing() {
    let (mut state, _) = plain();
    add(&mut state, 1, Duration::MAX);
    for hours in (1..1000).rev() {
        add(&mut state, 1, Duration::from_secs(hours * 3600));
    }
    assert!(matches!(state.footprint(), (1, 1, ..=16)));
    add(&mut state, 1, Duration::ZERO);
    finish_all(&mut state);
    assert!(matches!(state.footprint(), (0, 0, ..=16)));
}

#[test]
fn slots_are_reused_and_a_large_burst_is_given_back() {
    let (mut state, _) = plain();
    for (keys, kept) in [(RETAINED_SLOTS, true), (RETAINED_SLOTS + 1, false)] {
        (0..keys).for_each(|key| add(&mut state, key, Duration::ZERO));
        let slots = state.footprint().2;
        assert!((keys..=keys + keys / 8).contains(&slots), "{slots} slots");
        finish_all(&mut state);
        assert_eq!(state.footprint(), (0, 0, if kept { slots } else { 0 }));
    }
}

#[test]
fn large_bursts_in_a_row_keep_their_slots_until_a_small_one() {
    let (mut state, _) = plain();
    let mut is_kept_after = |keys| {
        (0..keys).for_each(|key| add(&mut state, key, Duration::ZERO));
        finish_all(&mut state);
        state.footprint().2 > RETAINED_SLOTS
    };
    let large = 2 * RETAINED_SLOTS;
    let kept = [large, large, large, 1, large].map(&mut is_kept_after);
    assert_eq!(kept, [false, true, true, false, false]);
}

#[test]
fn a_clock_that_steps_back_is_ignored() {
    let (mut state, epoch) = plain();
    state.advance(epoch + ms(10));
    state.advance(epoch);
    add(&mut state, 1, ms(5));
    assert_eq!(state.next_deadline(), Some(epoch + ms(15)));
}

#[test]
fn a_plain_queue_does_not_ask_for_the_time() {
    let (mut state, _) = plain();
    add(&mut state, 1, Duration::ZERO);
    assert!(!state.needs_time());
}

#[test]
fn the_limiter_is_told_the_time_of_the_failure() {
    struct Echo(Instant);
    impl RateLimiter<usize> for Echo {
        fn delay(&self, _: &usize, _: u32, now: Instant) -> Duration {
            now - self.0
        }
    }
    let epoch = Instant::now();
    let mut state = State::new(epoch, Box::new(Echo(epoch)), None);
    add(&mut state, 1, Duration::ZERO);
    let taken = state.take().unwrap();
    state.advance(epoch + ms(7));
    state.finish(taken.id, Verdict::Retry, Priority::Normal);
    assert_eq!(state.next_deadline(), Some(epoch + ms(14)));
}

#[test]
fn a_long_queue_neither_searches_nor_grows_at_each_add() {
    thread_local!(static COMPARISONS: Cell<u32> = const { Cell::new(0) });
    #[derive(Clone, Eq)]
    struct Counted(u32);
    impl PartialEq for Counted {
        fn eq(&self, other: &Self) -> bool {
            COMPARISONS.set(COMPARISONS.get() + 1);
            self.0 == other.0
        }
    }
    let mut state = State::new(Instant::now(), Box::new(Exponential::default()), None);
    let mut capacities = BTreeSet::new();
    for key in 0..10_000u32 {
        let hash = key.wrapping_mul(0x9e37_79b9);
        (state.add(Counted(key), hash, Priority::Normal, Duration::ZERO)).unwrap();
        capacities.insert(state.footprint().2);
        assert!(COMPARISONS.get() <= key);
    }
    assert!(capacities.len() < 50, "{capacities:?}");
}
