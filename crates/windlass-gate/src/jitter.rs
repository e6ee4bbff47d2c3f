use std::time::Duration;

use windlass_object::Random;

/// A delay that is uniform on `[mean / 2, mean * 3 / 2)`, so that objects made together do not
/// run together for ever. A mean of zero gives none.
pub fn jitter(mean: Duration, random: &Random) -> Option<Duration> {
    jitter_by(mean, random.f64())
}

fn jitter_by(mean: Duration, unit: f64) -> Option<Duration> {
    let seconds = mean.as_secs_f64() * (0.5 + unit);
    (!mean.is_zero()).then(|| Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_spans_half_to_one_and_a_half_means() {
        let seconds = Duration::from_secs;
        assert_eq!(jitter_by(seconds(600), 0.0), Some(seconds(300)));
        assert_eq!(jitter_by(seconds(600), 1.0), Some(seconds(900)));
        assert_eq!(jitter_by(Duration::ZERO, 0.5), None);
        assert_eq!(jitter_by(Duration::MAX, 0.9), Some(Duration::MAX));
    }
}
