//! The driver's lock, wake-ups and clock, with `shuttle` choosing who runs before each use.
//!
//! `shuttle` runs all of a test's threads on one real thread, so they share one `CLOCK`.

use std::cell::RefCell;
use std::future::poll_fn;
use std::pin::pin;
use std::task::{Poll, Waker};
use std::time::Duration;

thread_local! {
    static CLOCK: RefCell<(std::time::Instant, Vec<Waker>)> =
        RefCell::new((std::time::Instant::now(), Vec::new()));
}

fn switch() {
    // A failed test drops its items while it unwinds, when there is nobody to switch to.
    if !std::thread::panicking() {
        shuttle::thread::sleep(Duration::ZERO);
    }
}

pub(super) struct Mutex<T>(parking_lot::Mutex<T>);

impl<T> Mutex<T> {
    pub(super) fn new(value: T) -> Self {
        Self(parking_lot::Mutex::new(value))
    }

    pub(super) fn lock(&self) -> parking_lot::MutexGuard<'_, T> {
        switch();
        self.0.lock()
    }
}

pub(super) struct Notify(tokio::sync::Notify);

impl Notify {
    pub(super) fn new() -> Self {
        Self(tokio::sync::Notify::new())
    }

    pub(super) fn notified(&self) -> tokio::sync::futures::Notified<'_> {
        switch();
        self.0.notified()
    }

    pub(super) fn notify_one(&self) {
        switch();
        self.0.notify_one();
    }

    pub(super) fn notify_waiters(&self) {
        switch();
        self.0.notify_waiters();
    }
}

#[derive(Clone, Copy)]
pub(super) struct Instant(std::time::Instant);

impl Instant {
    pub(super) fn now() -> Self {
        Self(CLOCK.with_borrow(|(now, _)| *now))
    }

    pub(super) fn into_std(self) -> std::time::Instant {
        self.0
    }
}

impl From<std::time::Instant> for Instant {
    fn from(instant: std::time::Instant) -> Self {
        Self(instant)
    }
}

/// Forgets the sleepers of an earlier execution, whose tasks no longer exist.
pub(super) fn reset() {
    CLOCK.with_borrow_mut(|(_, sleepers)| sleepers.clear());
}

pub(super) fn pass(time: Duration) {
    switch();
    let sleepers = CLOCK.with_borrow_mut(|(now, sleepers)| {
        *now += time;
        std::mem::take(sleepers)
    });
    sleepers.into_iter().for_each(Waker::wake);
}

pub(super) async fn timeout<F: Future>(limit: Duration, future: F) -> Result<F::Output, ()> {
    timeout_at(Instant(Instant::now().0 + limit), future).await
}

pub(super) async fn timeout_at<F: Future>(deadline: Instant, future: F) -> Result<F::Output, ()> {
    switch();
    let mut future = pin!(future);
    poll_fn(|cx| match future.as_mut().poll(cx) {
        Poll::Ready(output) => Poll::Ready(Ok(output)),
        Poll::Pending if Instant::now().0 >= deadline.0 => Poll::Ready(Err(())),
        Poll::Pending => {
            CLOCK.with_borrow_mut(|(_, sleepers)| sleepers.push(cx.waker().clone()));
            Poll::Pending
        }
    })
    .await
}
