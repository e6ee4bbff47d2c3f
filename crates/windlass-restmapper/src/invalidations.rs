#![expect(
    clippy::disallowed_methods,
    reason = "the latest of some times is the same in any order"
)]

use std::collections::HashMap;

use dashmap::DashMap;
use tokio::time::Instant;

use crate::search::Wanted;

/// When each group and version was last invalidated.
///
/// Nothing is evicted. A lookup disregards documents requested before the invalidation that
/// concerns it, so a reply that was already on its way cannot bring an old mapping back, and other
/// lookups go on hitting the same document.
#[derive(Default)]
pub(crate) struct Invalidations(DashMap<String, GroupTimes>);

#[derive(Default)]
struct GroupTimes {
    whole: Option<Instant>,
    versions: HashMap<String, Instant>,
}

impl Invalidations {
    pub(crate) fn record(&self, group: &str, version: Option<&str>) {
        let mut times = self.0.entry(group.to_owned()).or_default();
        let now = Instant::now();
        match version {
            Some(version) => {
                times.versions.insert(version.to_owned(), now);
            }
            None => times.whole = Some(now),
        }
    }

    pub(crate) fn latest_for(&self, wanted: &Wanted) -> Option<Instant> {
        match wanted {
            Wanted::Exact(gvk) => {
                let times = self.0.get(gvk.group())?;
                times.whole.max(times.versions.get(gvk.version()).copied())
            }
            Wanted::Preferred(kind) => self.0.get(kind.group())?.latest(),
            Wanted::Resource(name) => {
                let may_be_in = |group: &str| !name.contains('.') || name.ends_with(group);
                let groups = self.0.iter().filter(|entry| may_be_in(entry.key()));
                groups.filter_map(|entry| entry.latest()).max()
            }
        }
    }
}

impl GroupTimes {
    fn latest(&self) -> Option<Instant> {
        self.whole.max(self.versions.values().max().copied())
    }
}
