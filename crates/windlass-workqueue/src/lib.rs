//! An async work queue over any key: deduplication, priorities, delays and rate-limited retries.
//!
//! A key names something that needs attention: an object, a file, an account. Producers
//! [`add`](Queue::add) keys as often as they like. Workers [`get`](Queue::get) them, look at the
//! current state of the thing named, and say how it went. The queue spawns no task, stores
//! nothing on disk and knows nothing of Kubernetes.
//!
//! ```
//! use windlass_workqueue::Queue;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let queue = Queue::new();
//! queue.add("index.html")?;
//! queue.add("index.html")?;
//! assert_eq!(queue.len(), 1);
//!
//! while let Some(item) = queue.get().await {
//!     if item.attempt() < 3 {
//!         item.retry(); // back in 5 ms, then in 10 ms
//!     } else {
//!         item.done();
//!         queue.shutdown();
//!     }
//! }
//! # Ok(())
//! # }
//! ```
//!
//! # Guarantees
//!
//! Each is proved by a test of the same name, and random histories are checked against a model.
//!
//! | Guarantee | In detail |
//! |---|---|
//! | A queued key is queued once | A second add keeps its place, or raises its priority. |
//! | No key is with two workers | It is held back until its [`Item`] is finished. |
//! | A key added in progress runs once more | However often it was added meanwhile. |
//! | Keys of one priority leave in order | A delayed key joins the line at its deadline. |
//! | Low priority yields to normal | A raised key goes to the back of the normal line. |
//! | Every wait is bounded | While both lines hold keys, every eighth `get` serves the low one. The `n`th key of the low line leaves within `8n` gets, and that of the normal line within `n + ⌈n/7⌉`. |
//! | Low priority does not stick | A retry or a repeat is normal unless its item says otherwise. |
//! | The earliest deadline wins | A key has one next run. A plain add is a deadline of now. |
//! | A delayed key is never early | Huge delays saturate. |
//! | Timers leak nothing | A key has at most one timer, and a finished key has no state. |
//! | A forgotten key leaves no state | See [`Queue::forget`]. |
//! | Backoff grows and resets | By default from 5 ms to 1000 s, doubling. Success resets it. |
//! | Early attempts do not raise the backoff | An add during a backoff runs at once. If that fails too, the retry keeps its time. |
//! | A dropped item is retried | So a panic or a cancellation neither strands nor loses its key. |
//! | A dropped get loses no key | It is safe in `select!`. |
//! | Shutdown is idempotent and wakes every waiter | See [`Queue::shutdown`]. |
//! | An add after shutdown says so | It returns [`Closed`]. |
//! | Drain finishes every due key | Or says how many it could not, at its deadline. See [`Queue::drain`]. |

#![cfg_attr(
    test,
    expect(
        clippy::disallowed_methods,
        reason = "tests need some instant to count from"
    )
)]

mod error;
mod item;
mod limiter;
mod observer;
mod queue;
mod state;
mod table;
mod timers;

pub use error::{Closed, DrainError, InvalidLimit};
pub use item::{Cause, Item, Priority};
pub use limiter::{Capped, Exponential, FastSlow, MaxOf, RateLimiter, TokenBucket};
pub use observer::{Observer, WorkInProgress};
pub use queue::{Drained, Queue, QueueBuilder};
pub use state::KeyStatus;
