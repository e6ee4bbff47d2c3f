//! Durations as Go writes them: `90s`, `1h30m`, `0`.

use std::time::Duration;

use jiff::SignedDuration;

/// Go's own limit, about 292 years. It also keeps sums with an `Instant` from overflowing.
const LONGEST: Duration = Duration::from_nanos(i64::MAX as u64);

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a duration such as 30s, 1h30m or 0")]
pub(crate) struct Error(String);

pub(crate) fn parse(text: &str) -> Result<Duration, Error> {
    if text == "0" {
        return Ok(Duration::ZERO);
    }
    text.parse::<SignedDuration>()
        .ok()
        .and_then(|signed| Duration::try_from(signed).ok())
        .filter(|duration| *duration <= LONGEST)
        .ok_or_else(|| Error(text.chars().take(64).collect()))
}

pub(crate) fn parse_positive(text: &str) -> anyhow::Result<Duration> {
    let duration = parse(text)?;
    anyhow::ensure!(!duration.is_zero(), "it must be above 0");
    Ok(duration)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_go_durations() {
        for (text, millis) in [
            ("0", 0),
            ("0s", 0),
            ("300ms", 300),
            ("1.5s", 1500),
            ("1m0s", 60_000),
            ("1h30m", 5_400_000),
        ] {
            assert_eq!(
                parse(text).unwrap(),
                Duration::from_millis(millis),
                "{text}"
            );
        }
    }

    #[test]
    fn refuses_bare_numbers_negatives_and_overflow() {
        for text in ["", "5", "-1s", "1d", "soon", "9999999999h"] {
            assert!(
                parse(text)
                    .unwrap_err()
                    .to_string()
                    .starts_with(&format!("{text:?}"))
            );
        }
    }
}
