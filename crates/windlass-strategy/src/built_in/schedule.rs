//! The schedules and time zones that a CronJob may have. The dialect is the server's own.

use std::ops::RangeInclusive;

use crate::syntax::Syntax;

pub(super) const SCHEDULE: Syntax = Syntax::new(
    is_schedule,
    "must be five cron fields, a name such as @daily, or @every and a duration",
);

/// Only the form. Which zones exist depends on the server's database.
pub(super) const TIME_ZONE: Syntax = Syntax::new(
    |text| {
        let is_part = |part: &str| {
            (1..=14).contains(&part.len())
                && !matches!(part, "." | "..")
                && !part.starts_with('-')
                && part
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || ".-_+".contains(c))
        };
        text.split('/').all(is_part) && !text.eq_ignore_ascii_case("local")
    },
    "must name a zone of the IANA database, such as Europe/Paris",
);

const NAMED: &[&str] = &[
    "@yearly",
    "@annually",
    "@monthly",
    "@weekly",
    "@daily",
    "@midnight",
    "@hourly",
];
const MONTHS: &[&str] = &[
    "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec",
];
const WEEKDAYS: &[&str] = &["sun", "mon", "tue", "wed", "thu", "fri", "sat"];
/// The numbers of each field, and names for them.
const FIELDS: [(RangeInclusive<i64>, &[&str]); 5] = [
    (0..=59, &[]),
    (0..=23, &[]),
    (1..=31, &[]),
    (1..=12, MONTHS),
    (0..=6, WEEKDAYS),
];

fn is_schedule(mut text: &str) -> bool {
    if text.starts_with("TZ=") || text.starts_with("CRON_TZ=") {
        text = text.split_once(' ').map_or("", |(_, rest)| rest.trim());
    }
    if let Some(duration) = text.strip_prefix("@every ") {
        return is_duration(duration);
    }
    let fields: Vec<_> = text.split_whitespace().collect();
    NAMED.contains(&text)
        || fields.len() == FIELDS.len()
            && fields.iter().zip(&FIELDS).all(|(field, (numbers, names))| {
                field
                    .split(',')
                    .all(|term| term.is_empty() || is_term(term, numbers, names))
            })
}

/// One of `*`, `1` and `1-5`, with an optional step such as `/2`.
fn is_term(term: &str, numbers: &RangeInclusive<i64>, names: &[&str]) -> bool {
    let number = |text: &str| {
        let named = numbers
            .clone()
            .zip(names)
            .find(|(_, name)| name.eq_ignore_ascii_case(text));
        named
            .map(|(number, _)| number)
            .or(text.parse().ok())
            .filter(|number| numbers.contains(number))
    };
    let (range, step) = term.split_once('/').unwrap_or((term, "1"));
    let (first, last) = range.split_once('-').unwrap_or((range, range));
    let in_order = || {
        number(first)
            .zip(number(last))
            .is_some_and(|(first, last)| first <= last)
    };
    step.parse().is_ok_and(|step: i64| step > 0) && (matches!(first, "*" | "?") || in_order())
}

/// jiff reads Go's durations, and more units and spellings besides.
fn is_duration(text: &str) -> bool {
    let mut units = text.split(|c: char| c.is_ascii_digit() || "+-.".contains(c));
    text == "0"
        || text.parse::<jiff::SignedDuration>().is_ok()
            && units.all(|unit| matches!(unit, "" | "h" | "m" | "s" | "ms" | "us" | "µs" | "ns"))
}
