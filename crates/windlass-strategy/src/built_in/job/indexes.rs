//! Lists of a Job's completion indexes, such as `1,3-5`.

use crate::field::Field;

/// The first and last index of each run, in order.
#[derive(Default)]
pub(super) struct Indexes(Vec<(i64, i64)>);

impl Indexes {
    /// Reads a field. One that is malformed is reported, and has no indexes.
    pub(super) fn validate(field: &Field<'_>, completions: i64) -> Self {
        Self::parse(field.text(), completions).unwrap_or_else(|| {
            field.invalid(format!(
                "must list rising indexes below {completions}, as in \"1,3-5\""
            ));
            Self::default()
        })
    }

    pub(super) fn parse(text: &str, completions: i64) -> Option<Self> {
        let mut runs = Vec::new();
        for run in text.split(',').filter(|_| !text.is_empty()) {
            let (first, last) = parse_run(run, completions)?;
            if runs.last().is_some_and(|(_, before)| *before >= first) {
                return None;
            }
            runs.push((first, last));
        }
        Some(Self(runs))
    }

    pub(super) fn count(&self) -> i64 {
        self.0.iter().map(|(first, last)| last - first + 1).sum()
    }

    pub(super) fn overlaps(&self, other: &Self) -> bool {
        self.0.iter().any(|(first, last)| {
            let next = other.0.partition_point(|(_, end)| end < first);
            other.0.get(next).is_some_and(|(start, _)| start <= last)
        })
    }
}

fn parse_run(run: &str, completions: i64) -> Option<(i64, i64)> {
    let index = |text: &str| {
        text.parse()
            .ok()
            .filter(|index| (0..completions).contains(index))
    };
    match run.split_once('-') {
        Some((first, last)) => {
            Some((index(first)?, index(last)?)).filter(|(first, last)| first < last)
        }
        None => index(run).map(|only| (only, only)),
    }
}
