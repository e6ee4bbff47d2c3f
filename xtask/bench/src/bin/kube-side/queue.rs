//! The scheduler has no `done`: keeping a key from two workers is another layer's job.

use std::{pin::pin, sync::Arc};

use anyhow::{Result, ensure};
use futures::{FutureExt, StreamExt, channel::mpsc, stream};
use kube::runtime::{scheduler, scheduler::ScheduleRequest};
use tokio::time::Instant;
use windlass_bench::{
    Figures, figure, key_parts,
    meter::{cpu, heap},
    rounds,
};

/// Cheaper than the `ObjectRef` that kube's own controller queues.
fn key(number: usize) -> Arc<str> {
    let (namespace, name) = key_parts(number);
    format!("{namespace}/{name}").into()
}

pub(crate) async fn cycle(count: usize) -> Result<Figures> {
    let keys = Vec::from_iter((0..count).map(key));
    let (requests, input) = mpsc::unbounded();
    let mut queue = pin!(scheduler(input));
    let (run_at, start) = (Instant::now(), cpu());
    for _ in 0..rounds(count) {
        for message in keys.iter().cloned() {
            requests.unbounded_send(ScheduleRequest { message, run_at })?;
        }
        let served = queue.as_mut().take(count).count().await;
        ensure!(served == count, "served {served} keys");
    }
    Ok(figure(
        "cpu",
        (cpu() - start) / (rounds(count) * count) as f64,
    ))
}

pub(crate) async fn bytes(count: usize) -> Result<Figures> {
    let (run_at, before) = (Instant::now(), heap()?);
    let requests = ((0..count).map(key)).map(|message| ScheduleRequest { message, run_at });
    let mut queue = pin!(scheduler(stream::iter(requests).chain(stream::pending())));
    // One poll takes in every request.
    let first = queue.next().now_or_never().iter().count();
    let used = heap()? - before;
    let served = first + queue.take(count - first).count().await;
    ensure!(served == count, "held {served} keys");
    Ok(figure("heap", used / count as f64))
}
