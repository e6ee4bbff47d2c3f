use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use tokio::sync::watch;

use crate::{Claim, term::Term};

/// The open term of each shard.
pub(crate) type Terms = Vec<Option<Arc<Term>>>;

/// Which shards this replica holds. Under leader election there is only shard 0.
#[derive(Clone, Debug)]
pub struct Shards {
    pub(crate) count: u32,
    pub(crate) terms: watch::Receiver<Terms>,
    pub(crate) slow_renewals: Arc<AtomicU64>,
}

impl Shards {
    /// The number of shards, held or not.
    pub fn count(&self) -> u32 {
        self.count
    }

    /// The shard of an object. It is the same on every platform and in every version of this crate.
    pub fn shard_of(&self, namespace: Option<&str>, name: &str) -> u32 {
        shard_of(namespace, name, self.count)
    }

    /// Claims a shard, if it is ours and is not being handed over.
    pub fn claim(&self, shard: u32) -> Option<Claim> {
        self.terms.borrow().get(shard as usize)?.as_ref()?.claim()
    }

    /// Claims a shard as soon as it is ours. `None` once the elector has ended. Cancel-safe.
    pub async fn wait_for(&self, shard: u32) -> Option<Claim> {
        let mut terms = self.terms.clone();
        loop {
            if let Some(claim) = self.claim(shard) {
                return Some(claim);
            }
            terms.changed().await.ok()?;
        }
    }

    /// The shards that are ours now.
    pub fn held(&self) -> Vec<u32> {
        (0..self.count)
            .filter(|shard| self.term(*shard).is_some())
            .collect()
    }

    /// A number that is new each time that this replica gains the shard, or `None` if it is not
    /// ours. While the number stays, nobody else has worked on the shard.
    pub fn term(&self, shard: u32) -> Option<u64> {
        Some(self.terms.borrow().get(shard as usize)?.as_ref()?.number)
    }

    /// Gains and losses from now on, starting with a gain for each shard that is ours already.
    pub fn changes(&self) -> Changes {
        Changes {
            terms: self.terms.clone(),
            reported: vec![None; self.count as usize],
        }
    }

    /// How many renewals have failed, so that the Lease had to be read again.
    pub fn slow_renewals(&self) -> u64 {
        self.slow_renewals.load(Ordering::Relaxed)
    }
}

/// FNV-1a over `namespace/name`. Replicas of different versions run together, so it cannot change.
fn shard_of(namespace: Option<&str>, name: &str, count: u32) -> u32 {
    let bytes = namespace
        .unwrap_or_default()
        .bytes()
        .chain([b'/'])
        .chain(name.bytes());
    let hash = bytes.fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
    });
    // The low bits alone depend only on the low bits of each byte.
    (hash ^ (hash >> 32)) as u32 % count
}

/// A shard has become, or has ceased to be, open to new claims.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// Someone else may have worked on it: look at all its keys.
    Gained(u32),
    /// Claims that are still out learn from their tokens whether they may finish.
    Lost(u32),
}

/// A reader of [`Change`]s. A slow one skips terms that began and ended unseen, but never misses
/// that a shard was lost and gained again.
#[derive(Debug)]
pub struct Changes {
    terms: watch::Receiver<Terms>,
    reported: Vec<Option<u64>>,
}

impl Changes {
    /// The next change, or `None` once the elector has ended. Cancel-safe.
    pub async fn next(&mut self) -> Option<Change> {
        loop {
            if let Some(change) = self.unreported() {
                return Some(change);
            }
            self.terms.changed().await.ok()?;
        }
    }

    fn unreported(&mut self) -> Option<Change> {
        let terms = self.terms.borrow_and_update();
        (0..)
            .zip(terms.iter())
            .zip(&mut self.reported)
            .find_map(|((shard, term), reported)| {
                let current = term.as_ref().map(|term| term.number);
                if *reported == current {
                    None
                } else if reported.take().is_some() {
                    Some(Change::Lost(shard))
                } else {
                    *reported = current;
                    Some(Change::Gained(shard))
                }
            })
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::Instant;
    use tokio_util::sync::CancellationToken;

    use super::*;

    #[test]
    fn the_hash_is_fixed() {
        assert_eq!(shard_of(Some("default"), "web", 256), 179);
        assert_eq!(shard_of(None, "node-1", 255), 151);
    }

    #[test]
    fn numbered_names_spread_evenly() {
        for count in [2, 3, 12, 16] {
            let mut sizes = vec![0_u32; count as usize];
            for index in 0..12_000 {
                sizes[shard_of(Some("apps"), &format!("web-{index}"), count) as usize] += 1;
            }
            let even = 12_000 / count;
            assert!(
                sizes.iter().all(|size| size.abs_diff(even) < even / 8),
                "{sizes:?}"
            );
        }
    }

    #[tokio::test]
    async fn a_slow_reader_learns_that_a_shard_was_lost_and_regained() {
        let term = |number| {
            Some(Arc::new(Term::new(
                number,
                Instant::now(),
                CancellationToken::new(),
            )))
        };
        let (publish, terms) = watch::channel(vec![None, term(1)]);
        let mut changes = Shards {
            count: 2,
            terms,
            slow_renewals: Arc::default(),
        }
        .changes();
        assert_eq!(changes.next().await, Some(Change::Gained(1)));

        publish.send_replace(vec![None, term(2)]);
        drop(publish);
        assert_eq!(changes.next().await, Some(Change::Lost(1)));
        assert_eq!(changes.next().await, Some(Change::Gained(1)));
        assert_eq!(changes.next().await, None);
    }
}
