//! The driver under many thread schedules. A lost wake-up shows as a deadlock.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use parking_lot::Mutex;
use shuttle::future::block_on;
use shuttle::scheduler::{PctScheduler, RandomScheduler};
use shuttle::thread::{self, JoinHandle};
use shuttle::{Config, FailurePersistence, Runner};

use super::simulated;
use crate::{Item, Priority, Queue};

const SCHEDULES: usize = 500;
const SECOND: Duration = Duration::from_secs(1);

fn explore(scenario: fn(Queue<u8>)) {
    let mut config = Config::new();
    config.failure_persistence = FailurePersistence::Print;
    config.stack_size = 256 << 10;
    let run = move || {
        simulated::reset();
        scenario(Queue::new());
    };
    Runner::new(RandomScheduler::new_from_seed(1, SCHEDULES), config.clone()).run(run);
    Runner::new(PctScheduler::new_from_seed(1, 3, SCHEDULES), config).run(run);
}

fn spawn<T: Send + 'static>(
    queue: &Queue<u8>,
    work: impl FnOnce(Queue<u8>) -> T + Send + 'static,
) -> JoinHandle<T> {
    let queue = queue.clone();
    thread::spawn(move || work(queue))
}

/// Takes one key and holds it, so that finishing it wakes nobody.
fn take_one(queue: &Queue<u8>) -> JoinHandle<Item<u8>> {
    spawn(queue, |queue| block_on(queue.get()).unwrap())
}

fn serve(queue: &Queue<u8>) -> JoinHandle<Vec<u8>> {
    spawn(queue, |queue| {
        let mut served = Vec::new();
        while let Some(item) = block_on(queue.get()) {
            served.push(*item.key());
            item.done();
        }
        served
    })
}

fn join<T>(threads: impl IntoIterator<Item = JoinHandle<T>>) -> Vec<T> {
    let results = threads.into_iter().map(|thread| thread.join().unwrap());
    results.collect()
}

fn sorted_keys(items: &[Item<u8>]) -> Vec<u8> {
    let mut keys: Vec<_> = items.iter().map(|item| *item.key()).collect();
    keys.sort_unstable();
    keys
}

/// Starts a `get`, lets others run, and drops it. A key that it took at once is put back.
fn abandon_get(queue: Queue<u8>) {
    let mut get = pin!(queue.get());
    let polled = get.as_mut().poll(&mut Context::from_waker(Waker::noop()));
    if let Poll::Ready(Some(item)) = polled {
        item.again_after(Duration::ZERO);
    }
    thread::sleep(Duration::ZERO);
}

#[test]
fn each_add_wakes_a_waiter() {
    explore(|queue| {
        let workers = [(); 3].map(|()| take_one(&queue));
        join([1, 2, 3].map(|key| spawn(&queue, move |queue| queue.add(key).unwrap())));
        assert_eq!(sorted_keys(&join(workers)), [1, 2, 3]);
    });
}

#[test]
fn a_cancelled_get_passes_its_wake_up_on() {
    explore(|queue| {
        let quitters = [(); 2].map(|()| spawn(&queue, abandon_get));
        let worker = take_one(&queue);
        queue.add(1).unwrap();
        join(quitters);
        assert_eq!(sorted_keys(&join([worker])), [1]);
    });
}

#[test]
fn a_deadline_is_kept_whoever_cancels() {
    explore(|queue| {
        let quitter = spawn(&queue, abandon_get);
        let workers = [(); 2].map(|()| take_one(&queue));
        queue.add_after(9, 100 * SECOND).unwrap();
        queue.add_after(1, SECOND).unwrap();
        queue.add_after(2, SECOND).unwrap();
        simulated::pass(SECOND);
        join([quitter]);
        assert_eq!(sorted_keys(&join(workers)), [1, 2]);
    });
}

#[test]
fn a_dropped_item_wakes_a_waiter_after_its_backoff() {
    explore(|queue| {
        queue.add(1).unwrap();
        let item = queue.try_get().unwrap();
        let worker = take_one(&queue);
        drop(item);
        simulated::pass(SECOND);
        assert_eq!(worker.join().unwrap().attempt(), 2);
    });
}

#[test]
fn the_last_add_is_seen_by_one_worker_at_a_time() {
    #[derive(Default)]
    struct Subject {
        version: u8,
        seen: u8,
        held: bool,
    }
    explore(|queue| {
        let subject = Arc::new(Mutex::new(Subject::default()));
        let workers = [(); 2].map(|()| {
            let subject = subject.clone();
            spawn(&queue, move |queue| {
                while let Some(item) = block_on(queue.get()) {
                    assert!(!std::mem::replace(&mut subject.lock().held, true));
                    let version = subject.lock().version;
                    thread::sleep(Duration::ZERO);
                    subject.lock().seen = version;
                    subject.lock().held = false;
                    item.done();
                }
            })
        });
        for version in 1..=3 {
            subject.lock().version = version;
            queue.add(1).unwrap();
        }
        block_on(queue.drain(SECOND)).unwrap();
        join(workers);
        assert_eq!(subject.lock().seen, 3);
    });
}

#[test]
fn a_get_after_two_adds_never_takes_the_lower_first() {
    explore(|queue| {
        let rival = spawn(&queue, |queue| {
            queue.add_with(3, Priority::Low).unwrap();
            queue.try_get()
        });
        queue.add_with(1, Priority::Low).unwrap();
        queue.add(2).unwrap();
        let mine = queue.try_get().unwrap();
        let theirs = rival.join().unwrap().unwrap();
        assert!(*mine.key() == 2 || *theirs.key() == 2);
    });
}

#[test]
fn every_waiter_returns_when_shutdown_races_with_hand_offs() {
    explore(|queue| {
        let workers = [(); 20].map(|()| {
            spawn(&queue, |queue| {
                while let Some(item) = block_on(queue.get()) {
                    if *item.key() < 5 {
                        let _ = queue.add(item.key() + 1);
                    }
                    item.done();
                }
            })
        });
        let stoppers = [(); 2].map(|()| spawn(&queue, |queue| queue.shutdown()));
        let _ = queue.add(0);
        join(stoppers);
        join(workers);
        assert!((0..=5).all(|key| queue.inspect(&key).is_none()));
    });
}

#[test]
fn a_drain_serves_exactly_the_adds_that_were_accepted() {
    explore(|queue| {
        let workers = [(); 2].map(|()| serve(&queue));
        let producer = spawn(&queue, |queue| {
            Vec::from_iter((1..=3).filter(|&key| queue.add(key).is_ok()))
        });
        block_on(queue.drain(SECOND)).unwrap();
        let mut served = join(workers).concat();
        served.sort_unstable();
        assert_eq!(served, producer.join().unwrap());
    });
}

#[test]
fn a_drain_cut_short_counts_the_keys_that_nobody_got() {
    explore(|queue| {
        (1..=3).for_each(|key| queue.add(key).unwrap());
        let worker = serve(&queue);
        let stopper = spawn(&queue, |queue| queue.shutdown());
        let abandoned = block_on(queue.drain(SECOND)).map_or_else(|error| error.abandoned, |_| 0);
        join([stopper]);
        assert_eq!(worker.join().unwrap().len() + abandoned, 3);
    });
}
