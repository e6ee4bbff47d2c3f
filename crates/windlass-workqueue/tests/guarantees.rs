//! The guarantees of the front page, through the public API, on tokio's paused clock.

#![expect(clippy::unwrap_used, reason = "tests")]

use std::sync::Arc;
use std::time::Duration;

use tokio::task::{JoinHandle, yield_now};
use tokio::time::{Instant, sleep, timeout};
use windlass_workqueue::{Cause, FastSlow, Item, Priority, Queue, TokenBucket};

const HOUR: Duration = Duration::from_secs(3600);

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn queue_of(keys: impl IntoIterator<Item = u32>, priority: Priority) -> Queue<u32> {
    let queue = Queue::new();
    for key in keys {
        queue.add_with(key, priority).unwrap();
    }
    queue
}

fn finish_ready(queue: &Queue<u32>) -> Vec<u32> {
    std::iter::from_fn(|| queue.try_get()).map(done).collect()
}

fn done(item: Item<u32>) -> u32 {
    let key = *item.key();
    item.done();
    key
}

/// The next item, and how long it took to come.
async fn next(queue: &Queue<u32>) -> (Item<u32>, Duration) {
    let start = Instant::now();
    let item = timeout(HOUR, queue.get()).await.unwrap().unwrap();
    (item, start.elapsed())
}

async fn waiter(queue: &Queue<u32>) -> JoinHandle<Option<u32>> {
    let queue = queue.clone();
    let task = tokio::spawn(async move { timeout(HOUR, queue.get()).await.unwrap().map(done) });
    yield_now().await;
    task
}

#[test]
fn a_queued_key_is_queued_once() {
    let queue = queue_of([1, 2, 1, 1], Priority::Normal);
    queue.add_with(1, Priority::Low).unwrap();
    assert_eq!((queue.len(), queue.is_empty()), (2, false));
    assert_eq!(finish_ready(&queue), [1, 2]);
    assert!(queue.is_empty());
}

#[test]
fn no_key_is_with_two_workers() {
    let queue = queue_of([1], Priority::Normal);
    let held = queue.try_get().unwrap();
    queue.add(1).unwrap();
    queue.add(2).unwrap();
    assert_eq!(finish_ready(&queue), [2]);
    assert!(queue.inspect(held.key()).unwrap().in_progress);
}

#[test]
fn a_key_added_in_progress_runs_once_more() {
    let queue = queue_of([1], Priority::Normal);
    let held = queue.try_get().unwrap();
    (0..3).for_each(|_| queue.add(1).unwrap());
    held.done();
    assert_eq!(finish_ready(&queue), [1]);
}

#[tokio::test(start_paused = true)]
async fn keys_of_one_priority_leave_in_order() {
    let queue = queue_of([3], Priority::Normal);
    queue.add_after(9, ms(20)).unwrap();
    queue.add_after(8, ms(10)).unwrap();
    queue.add(1).unwrap();
    sleep(ms(30)).await;
    queue.add(2).unwrap();
    assert_eq!(finish_ready(&queue), [3, 1, 8, 9, 2]);
}

#[test]
fn low_priority_yields_to_normal() {
    let queue = queue_of(0..5000, Priority::Low);
    assert_eq!(queue.try_get().map(done), Some(0));
    queue.add(5000).unwrap();
    queue.add(4000).unwrap();
    assert_eq!(finish_ready(&queue)[..3], [5000, 4000, 1]);
}

#[test]
fn every_wait_is_bounded() {
    let queue = queue_of(1..=1000, Priority::Low);
    let hot = [2001, 2002, 2003];
    hot.iter().for_each(|&key| queue.add(key).unwrap());
    for turn in 1..=8000 {
        let key = done(queue.try_get().unwrap());
        if turn % 8 == 0 {
            assert_eq!(key, turn / 8);
        } else {
            assert!(hot.contains(&key));
            queue.add(key).unwrap();
        }
    }
}

#[tokio::test(start_paused = true)]
async fn low_priority_does_not_stick() {
    let queue = queue_of([1], Priority::Low);
    let mut seen = Vec::new();
    let endings: [fn(Item<u32>); 5] = [
        Item::retry,
        |item| item.next_priority(Priority::Low).again_after(ms(1)),
        |item| item.again_after(ms(1)),
        |item| item.next_priority(Priority::Low).retry(),
        Item::done,
    ];
    for end in endings {
        let (item, _) = next(&queue).await;
        seen.push((item.priority(), item.cause()));
        end(item);
    }
    let expected = [
        (Priority::Low, Cause::Added),
        (Priority::Normal, Cause::Retry),
        (Priority::Low, Cause::Delay),
        (Priority::Normal, Cause::Delay),
        (Priority::Low, Cause::Retry),
    ];
    assert_eq!(seen, expected);
}

#[tokio::test(start_paused = true)]
async fn the_earliest_deadline_wins() {
    let queue = Queue::new();
    let start = Instant::now();
    queue.add_after(1, ms(300)).unwrap();
    let sleeper = waiter(&queue).await;
    queue.add_after(1, ms(100)).unwrap();
    queue.add_after(1, ms(200)).unwrap();
    assert_eq!(sleeper.await.unwrap(), Some(1));
    assert_eq!(start.elapsed(), ms(100));

    queue.add_after(1, ms(100)).unwrap();
    queue.add(1).unwrap();
    assert_eq!(finish_ready(&queue), [1]);
    timeout(HOUR, queue.get()).await.unwrap_err();
}

#[tokio::test(start_paused = true)]
async fn a_delayed_key_is_never_early() {
    let queue = Queue::new();
    sleep(HOUR).await;
    queue.add_after(1, ms(100)).unwrap();
    queue.add_after(2, Duration::MAX).unwrap();
    let (item, waited) = next(&queue).await;
    assert_eq!((*item.key(), waited), (1, ms(100)));
    item.again_after(Duration::MAX);
    timeout(10_000 * HOUR, queue.get()).await.unwrap_err();
    let drained = queue.drain(Duration::MAX).await.unwrap();
    assert_eq!(drained.delayed_dropped, 2);
}

#[test]
fn a_forgotten_key_leaves_no_state() {
    let hourly = FastSlow::new(HOUR, 0, HOUR).unwrap();
    let queue = Queue::builder().rate_limiter(hourly).build();
    let [failed, held, ready] = [1, 2, 3].map(Arc::new);
    for key in [&failed, &held, &ready] {
        queue.add(key.clone()).unwrap();
    }
    queue.try_get().unwrap().retry();
    let item = queue.try_get().unwrap();
    for key in [&failed, &held, &ready] {
        queue.forget(key);
    }
    item.retry();
    for key in [&failed, &held, &ready] {
        assert_eq!((queue.inspect(key), Arc::strong_count(key)), (None, 1));
    }
    queue.add(failed).unwrap();
    assert_eq!(queue.try_get().unwrap().attempt(), 1);
}

#[tokio::test(start_paused = true)]
async fn backoff_grows_and_resets() {
    let queue = queue_of([1], Priority::Normal);
    for _ in 0..2 {
        for attempt in 1..=22 {
            let (item, waited) = next(&queue).await;
            let expected = match attempt {
                1 => 0,
                _ => (5 << (attempt - 2)).min(1_000_000),
            };
            assert_eq!((item.attempt(), waited), (attempt, ms(expected)));
            item.retry();
        }
        // The rerun keeps the key in the queue, so only a reset can clear its count.
        let (item, _) = next(&queue).await;
        queue.add(1).unwrap();
        item.done();
    }
}

#[tokio::test(start_paused = true)]
async fn early_attempts_do_not_raise_the_backoff() {
    let queue = queue_of([1], Priority::Normal);
    let outage = Duration::from_secs(60);
    let events = queue.clone();
    tokio::spawn(async move {
        for _ in 0..50 {
            sleep(outage / 51).await;
            events.add(1).unwrap();
        }
    });
    let start = Instant::now();
    let attempts = loop {
        let (item, _) = next(&queue).await;
        if start.elapsed() >= outage {
            break item.attempt();
        }
    };
    assert!(attempts > 50, "every event is tried at once");
    // Fourteen doublings from 5 ms, as with no events at all.
    assert_eq!(start.elapsed(), ms(5 * ((1 << 14) - 1)));
}

#[tokio::test(start_paused = true)]
async fn a_token_bucket_spaces_the_retries_of_all_keys() {
    let bucket = TokenBucket::new(10.0, 2).unwrap();
    let queue = Queue::builder().rate_limiter(bucket).build();
    (0..5).for_each(|key| queue.add(key).unwrap());
    (0..5).for_each(|_| queue.try_get().unwrap().retry());
    for expected in [0, 0, 100, 100, 100] {
        let (item, waited) = next(&queue).await;
        assert_eq!(waited, ms(expected));
        item.done();
    }
}

#[tokio::test(start_paused = true)]
async fn a_dropped_item_is_retried() {
    let queue = queue_of([1], Priority::Normal);
    let (item, _) = next(&queue).await;
    let panicked = tokio::spawn(async move { panic!("while holding {item:?}") });
    assert!(panicked.await.unwrap_err().is_panic());

    let (item, _) = next(&queue).await;
    let hung = async move {
        std::future::pending::<()>().await;
        item.done();
    };
    timeout(ms(1), hung).await.unwrap_err();
    assert_eq!(next(&queue).await.0.attempt(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_dropped_get_loses_no_key() {
    let queue = Queue::new();
    let (first, second) = (waiter(&queue).await, waiter(&queue).await);
    queue.add(1).unwrap();
    first.abort();
    assert_eq!(second.await.unwrap(), Some(1));
}

#[tokio::test(start_paused = true)]
async fn shutdown_is_idempotent_and_wakes_every_waiter() {
    let queue = queue_of([1], Priority::Normal);
    let held = queue.try_get().unwrap();
    queue.add_after(2, ms(1)).unwrap();
    let waiters = [waiter(&queue).await, waiter(&queue).await];
    queue.shutdown();
    queue.shutdown();
    for waiter in waiters {
        assert_eq!(waiter.await.unwrap(), None);
    }
    held.retry();
    assert_eq!(queue.inspect(&1), None);
    assert!(queue.get().await.is_none());
}

#[test]
fn an_add_after_shutdown_says_so() {
    let queue = Queue::new();
    queue.shutdown();
    queue.add(1).unwrap_err();
    queue.add_after(1, HOUR).unwrap_err();
    assert_eq!(queue.inspect(&1), None);
}

#[tokio::test(start_paused = true)]
async fn drain_finishes_every_due_key() {
    let queue = queue_of([1, 2, 3], Priority::Normal);
    let held = queue.try_get().unwrap();
    queue.add(1).unwrap();
    queue.add_after(4, HOUR).unwrap();
    let worker = async {
        sleep(ms(10)).await;
        queue.add(5).unwrap_err();
        held.done();
        let mut served = Vec::new();
        while let Some(item) = queue.get().await {
            sleep(ms(10)).await;
            served.push(done(item));
        }
        served
    };
    let start = Instant::now();
    let (drained, served) = tokio::join!(queue.drain(HOUR), worker);
    assert_eq!(drained.unwrap().delayed_dropped, 1);
    assert_eq!((served, start.elapsed()), (vec![2, 3, 1], ms(40)));
}

#[tokio::test(start_paused = true)]
async fn drain_ends_at_its_deadline_and_counts_what_is_left() {
    let queue = queue_of([1, 2, 3], Priority::Normal);
    let _stuck = queue.try_get().unwrap();
    let start = Instant::now();
    let error = queue.drain(ms(500)).await.unwrap_err();
    assert_eq!((error.abandoned, error.in_progress), (2, 1));
    assert_eq!(start.elapsed(), ms(500));
    assert!(queue.get().await.is_none());
}
