//! Picks out the server's warnings that have not been logged yet.

use std::collections::BTreeSet;

use http::HeaderMap;
use parking_lot::Mutex;
use windlass_cache::warnings_in;

/// Warnings can name objects, so there is no end to them. Past this many, each may be logged again.
const MOST_REMEMBERED: usize = 1024;

#[derive(Default)]
pub(super) struct Warnings(Mutex<BTreeSet<String>>);

impl Warnings {
    pub(super) fn new_in(&self, headers: &HeaderMap) -> Vec<String> {
        let mut warnings = warnings_in(headers);
        warnings.retain(|warning| {
            let mut seen = self.0.lock();
            if seen.len() == MOST_REMEMBERED && !seen.contains(warning) {
                seen.clear();
            }
            seen.insert(warning.clone())
        });
        warnings
    }
}
