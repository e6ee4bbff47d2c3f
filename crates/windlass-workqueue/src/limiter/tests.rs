use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn waits<const N: usize>(limiter: &impl RateLimiter<()>, steps: [u32; N]) -> [Duration; N] {
    let now = Instant::now();
    steps.map(|step| limiter.delay(&(), step, now))
}

#[test]
fn the_default_doubles_from_5_ms_to_1000_s() {
    assert_eq!(
        waits(&Exponential::default(), [0, 1, 2, 17, 18, 200, u32::MAX]),
        [5, 10, 20, 655_360, 1_000_000, 1_000_000, 1_000_000].map(ms)
    );
}

#[test]
fn huge_settings_saturate() {
    let limiter = Exponential::new(Duration::MAX, Duration::MAX).unwrap();
    assert_eq!(waits(&limiter, [0, u32::MAX]), [Duration::MAX; 2]);
    let jittered = waits(&limiter.jitter(1.0).unwrap().seed(1), [u32::MAX]);
    assert!(jittered[0] < Duration::MAX);

    let yearly = TokenBucket::new(1.0 / 31_536_000.0, 1).unwrap();
    let booked = waits(&yearly, [0; 1000]);
    assert!(booked.is_sorted());
    assert_eq!(booked[999], Duration::MAX);
    let unlimited = TokenBucket::new(f64::INFINITY, u32::MAX).unwrap();
    assert_eq!(waits(&unlimited, [0; 3]), [Duration::ZERO; 3]);
}

#[test]
fn jitter_spreads_waits_over_its_whole_range_and_repeats_with_a_seed() {
    let sample = || {
        let limiter = Exponential::new(ms(4000), ms(4000)).unwrap();
        waits(&limiter.jitter(0.25).unwrap().seed(7), [3; 200])
    };
    let mut waits = sample();
    assert_eq!(waits, sample());
    waits.sort();
    assert!((ms(3000)..ms(3100)).contains(&waits[0]));
    assert!((ms(3900)..=ms(4000)).contains(&waits[199]));
}

#[test]
fn limiters_compose() {
    let fast_slow = Arc::new(FastSlow::new(ms(8), 2, ms(30)).unwrap());
    let steps = [0, 1, 2, 3, 4];
    assert_eq!(waits(&fast_slow, steps), [8, 8, 30, 30, 30].map(ms));
    let longer = MaxOf::new(fast_slow, Exponential::default());
    assert_eq!(waits(&longer, steps), [8, 10, 30, 40, 80].map(ms));
    let capped = Capped::new(longer, ms(35)).unwrap();
    assert_eq!(waits(&capped, steps), [8, 10, 30, 35, 35].map(ms));
}

#[test]
fn clones_share_a_bucket() {
    let (bucket, now) = (TokenBucket::new(10.0, 2).unwrap(), Instant::now());
    let waits = [(); 4].map(|()| bucket.clone().delay(&(), 0, now));
    assert_eq!(waits, [0, 0, 100, 200].map(ms));
}

#[test]
fn settings_that_cannot_work_are_refused_with_the_reason() {
    let jitter = |fraction| Exponential::default().jitter(fraction).err();
    for (error, reason) in [
        (Exponential::new(ms(0), ms(1)).err(), "base delay is zero"),
        (Exponential::new(ms(2), ms(1)).err(), "2ms is above the cap"),
        (jitter(-0.1), "jitter -0.1"),
        (jitter(1.1), "jitter 1.1"),
        (jitter(f64::NAN), "jitter NaN"),
        (FastSlow::new(ms(0), 1, ms(0)).err(), "slow delay is zero"),
        (FastSlow::new(ms(2), 1, ms(1)).err(), "above the slow"),
        (Capped::new((), ms(0)).err(), "cap is zero"),
        (TokenBucket::new(0.0, 1).err(), "rate 0 "),
        (TokenBucket::new(-1.0, 1).err(), "rate -1"),
        (TokenBucket::new(f64::NAN, 1).err(), "rate NaN"),
        (TokenBucket::new(1.0, 0).err(), "burst is zero"),
        (TokenBucket::new(1e-300, 1).err(), "100 years"),
        (TokenBucket::new(1.0, u32::MAX).err(), "100 years"),
    ] {
        let message = error.expect(reason).to_string();
        assert!(message.contains(reason), "{message}");
    }
    FastSlow::new(ms(1), 0, ms(1)).unwrap();
    TokenBucket::new(1.0, 100 * 365 * 24 * 3600).unwrap();
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn backoff_doubles_until_the_cap(base in 1..u64::MAX, extra: u64, step in 0..140u32) {
        let base = Duration::from_nanos(base >> (base % 64) | 1);
        let cap = base.saturating_add(Duration::from_secs(extra));
        let [first, this, next] = waits(&Exponential::new(base, cap).unwrap(), [0, step, step + 1]);
        prop_assert_eq!(first, base);
        prop_assert_eq!(next, this.saturating_mul(2).min(cap));
    }

    /// The model: the bucket is full again at `full`, and each booking puts that off by a period.
    #[test]
    fn a_bucket_books_the_earliest_time_that_keeps_its_rate(
        per_second in prop::sample::select(vec![1u64, 2, 10, 50]),
        burst in 1..6u64,
        gaps in prop::collection::vec(prop_oneof![3 => Just(0), 1 => 0..3000u64], 1..60),
    ) {
        let bucket = TokenBucket::new(per_second as f64, burst as u32).unwrap();
        let (epoch, period) = (Instant::now(), 1000 / per_second);
        let (mut now, mut full) = (0, 0u64);
        for gap in gaps {
            now += gap;
            let booking = now.max(full.saturating_sub((burst - 1) * period));
            full = full.max(booking) + period;
            prop_assert_eq!(bucket.delay(&(), 0, epoch + ms(now)), ms(booking - now));
        }
    }
}
