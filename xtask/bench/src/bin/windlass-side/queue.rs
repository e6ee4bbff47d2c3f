use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use tokio::sync::Notify;
use windlass::{object::Key, workqueue::Queue};
use windlass_bench::{
    Figures, figure, key_parts,
    meter::{cpu, heap},
    rounds,
};

fn key(number: usize) -> Key {
    let (namespace, name) = key_parts(number);
    Key::namespaced(&namespace, &name)
}

pub(crate) async fn cycle(count: usize) -> Result<Figures> {
    let (queue, keys) = (Queue::new(), Vec::from_iter((0..count).map(key)));
    let start = cpu();
    for _ in 0..rounds(count) {
        for key in &keys {
            queue.add(key.clone())?;
        }
        for expected in &keys {
            let item = queue.get().await.context("the queue closed")?;
            ensure!(item.key() == expected, "{item:?} came before {expected}");
            item.done();
        }
    }
    Ok(figure(
        "cpu",
        (cpu() - start) / (rounds(count) * count) as f64,
    ))
}

pub(crate) async fn contended(count: usize) -> Result<Figures> {
    let (queue, keys) = (Queue::new(), Arc::<[Key]>::from_iter((0..count).map(key)));
    let (served, round_over) = (Arc::new(AtomicUsize::new(0)), Arc::new(Notify::new()));
    for _ in 0..16 {
        let (queue, served, round_over) = (queue.clone(), served.clone(), round_over.clone());
        tokio::spawn(async move {
            while let Some(item) = queue.get().await {
                item.done();
                if (served.fetch_add(1, Relaxed) + 1).is_multiple_of(count) {
                    round_over.notify_one();
                }
            }
        });
    }
    let start = cpu();
    for _ in 0..rounds(count) {
        let producers = (0..4).map(|producer| {
            let (queue, keys) = (queue.clone(), keys.clone());
            tokio::spawn(async move {
                let share = &keys[producer * count / 4..(producer + 1) * count / 4];
                share.iter().try_for_each(|key| queue.add(key.clone()))
            })
        });
        for added in try_join_all(producers).await? {
            added?;
        }
        round_over.notified().await;
    }
    let (spent, served) = (cpu() - start, served.load(Relaxed));
    let complete = served == rounds(count) * count && queue.is_empty();
    ensure!(complete, "served {served} keys");
    Ok(figure("cpu", spent / served as f64))
}

pub(crate) fn bytes(count: usize) -> Result<Figures> {
    let (queue, before) = (Queue::new(), heap()?);
    for number in 0..count {
        queue.add(key(number))?;
    }
    let used = heap()? - before;
    ensure!(queue.len() == count, "holds {} keys", queue.len());
    Ok(figure("heap", used / count as f64))
}
