//! Runs a test once for each seed.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use futures::FutureExt;
use tokio::runtime::{Builder, Runtime};

use crate::Cluster;

const VARIABLE: &str = "WINDLASS_SEEDS";
const DEFAULT: Range<u64> = 0..4;

type Outcome = Result<(), Box<dyn std::error::Error>>;

/// Runs `body` on a new cluster for each of four seeds, in virtual time.
///
/// `WINDLASS_SEEDS=7` or `WINDLASS_SEEDS=0..1000` chooses others.
///
/// # Panics
/// If `body` panics or fails. The message has the seed and the last requests.
pub fn test(body: impl AsyncFn(Cluster) -> Outcome) {
    test_seeds(DEFAULT, body);
}

/// [`test()`], with these seeds unless `WINDLASS_SEEDS` is set.
#[expect(clippy::panic, reason = "that is how a test fails")]
pub fn test_seeds(seeds: Range<u64>, body: impl AsyncFn(Cluster) -> Outcome) {
    for seed in chosen(seeds).unwrap_or_else(|problem| panic!("{problem}")) {
        let runtime = runtime().unwrap_or_else(|problem| panic!("{problem}"));
        let cluster = runtime.block_on(async { Cluster::new(seed) });
        let run =
            || runtime.block_on(body(cluster.clone()).map(|it| it.map_err(|it| it.to_string())));
        let problem = match catch_unwind(AssertUnwindSafe(run)) {
            Ok(Ok(())) => continue,
            Ok(Err(error)) => error,
            Err(_) => "it panicked, as printed above".to_owned(),
        };
        let requests = cluster.network.lock().last_requests();
        panic!(
            "seed {seed} failed: {problem}\n\nlast requests:{requests}\n\n{}",
            replay(seed)
        );
    }
}

pub(crate) fn chosen(default: Range<u64>) -> Result<Range<u64>, String> {
    let Some(words) = std::env::var_os(VARIABLE) else {
        return Ok(default);
    };
    let words = words.to_string_lossy();
    parse(&words).ok_or_else(|| format!("{VARIABLE} is {words:?}, and must be like 7 or 0..100"))
}

fn parse(words: &str) -> Option<Range<u64>> {
    let number = |text: &str| text.trim().parse::<u64>().ok();
    let seeds = match words.split_once("..") {
        Some((start, end)) => number(start)?..number(end)?,
        None => number(words)?..number(words)?.checked_add(1)?,
    };
    (!seeds.is_empty()).then_some(seeds)
}

pub(crate) fn replay(seed: u64) -> String {
    format!("replay it with {VARIABLE}={seed}")
}

/// One thread and paused time. It has no I/O driver, so nothing on it can open a socket.
pub(crate) fn runtime() -> Result<Runtime, String> {
    let runtime = Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build();
    runtime.map_err(|error| format!("cannot start a runtime: {error}"))
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn seeds_are_one_number_or_a_range_that_is_not_empty() {
        assert_eq!([parse("7"), parse("2..5")], [Some(7..8), Some(2..5)]);
        assert_eq!(
            ["", "5..5", "a", "1..", "-1"].map(parse),
            [const { None }; 5]
        );
    }
}
