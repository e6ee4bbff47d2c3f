use std::{
    fmt,
    hash::{BuildHasher, RandomState},
    sync::{Arc, Mutex, PoisonError},
};

/// Random numbers for jitter and names, not for secrets. Clones share one generator.
#[derive(Clone)]
pub struct Random(Arc<Mutex<fastrand::Rng>>);

impl Random {
    /// A generator that the operating system seeds.
    pub fn from_entropy() -> Self {
        // fastrand's own seed is only the time and the thread's number, which replicas can share.
        Self::with_seed(RandomState::new().hash_one(0))
    }

    /// A generator that gives the same numbers for the same seed.
    pub fn with_seed(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(fastrand::Rng::with_seed(seed))))
    }

    /// A number from 0, included, to 1, excluded.
    pub fn f64(&self) -> f64 {
        self.draw(fastrand::Rng::f64)
    }

    /// Any 64-bit number.
    pub fn u64(&self) -> u64 {
        self.draw(|generator| generator.u64(..))
    }

    fn draw<T>(&self, number: impl FnOnce(&mut fastrand::Rng) -> T) -> T {
        number(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl fmt::Debug for Random {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Random")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clones_continue_the_sequence_of_the_seed() {
        let (alone, shared) = (Random::with_seed(7), Random::with_seed(7));
        let expected = [alone.u64(), alone.u64()];
        assert_eq!([shared.clone().u64(), shared.u64()], expected);
        assert_ne!(expected[0], expected[1]);
        assert!((0..1000).all(|_| (0.0..1.0).contains(&shared.f64())));
        assert_ne!(Random::from_entropy().u64(), Random::from_entropy().u64());
    }
}
