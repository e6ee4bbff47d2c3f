use std::{fmt, sync::Arc, time::Duration};

use dashmap::DashMap;
use kube::Client;
use tokio::time::{Instant, sleep};
use windlass_object::{GroupKind, Gvk};

use crate::{
    Error, Mapping,
    documents::Documents,
    invalidations::Invalidations,
    search::{Answer, Search, Wanted},
};

const MISS_MEMORY: Duration = Duration::from_secs(1);
/// Discovery trails a CustomResourceDefinition's `Established` condition, usually by milliseconds.
const DISCOVERY_LAG: Duration = Duration::from_secs(2);
const LAG_POLL: Duration = Duration::from_millis(250);

/// Finds and caches [`Mapping`]s. Clones share one cache.
///
/// A lookup can be cancelled at any point: if others were waiting for its request, one of them
/// makes it again.
#[derive(Clone)]
pub struct Mapper(Arc<Shared>);

struct Shared {
    documents: Documents,
    invalidations: Invalidations,
    misses: DashMap<Wanted, Miss>,
}

struct Miss {
    asked: Instant,
    expires: Instant,
}

impl Mapper {
    /// Makes an empty mapper. No request is made until the first lookup.
    pub fn new(client: Client) -> Self {
        Self(Arc::new(Shared {
            documents: Documents::new(client),
            invalidations: Invalidations::default(),
            misses: DashMap::new(),
        }))
    }

    /// Maps a kind at exactly this version.
    pub async fn mapping(&self, gvk: &Gvk) -> Result<Mapping, Error> {
        self.find(Wanted::Exact(gvk.clone())).await
    }

    /// Maps a kind at the first version that has it, in the server's order of preference.
    pub async fn preferred(&self, kind: &GroupKind) -> Result<Mapping, Error> {
        self.find(Wanted::Preferred(kind.clone())).await
    }

    /// Maps a resource name as kubectl takes it: plural, singular or short, in any case, and
    /// alone (`ds`), with a group (`daemonsets.apps`) or with both version and group
    /// (`daemonsets.v1.apps`, `pods.v1.`).
    ///
    /// Where several resources match, a full name wins over a short one, and then the server's
    /// order decides.
    pub async fn resource(&self, name: &str) -> Result<Mapping, Error> {
        self.find(Wanted::Resource(name.to_lowercase())).await
    }

    /// Reads discovery afresh, and gives every served kind once, at its preferred version, ordered
    /// by group and kind. A group that is unavailable, as behind a dead APIService, is left out.
    pub async fn all(&self) -> Result<Vec<Mapping>, Error> {
        (crate::listing::all(&self.0.documents).await).map_err(Error::listing)
    }

    /// Forgets what is known of this kind's group version, misses included. The group's other
    /// versions stay cached.
    ///
    /// Call it when a request for the kind gets a 404, or once its CustomResourceDefinition is
    /// established. Discovery can trail such a change, so for the next two seconds a lookup that
    /// misses keeps trying.
    pub fn invalidate(&self, gvk: &Gvk) {
        self.0
            .invalidations
            .record(gvk.group(), Some(gvk.version()));
    }

    /// Like [`invalidate`](Self::invalidate), for every version of a group: for a
    /// CustomResourceDefinition that changed or is gone.
    pub fn invalidate_group(&self, group: &str) {
        self.0.invalidations.record(group, None);
    }

    async fn find(&self, wanted: Wanted) -> Result<Mapping, Error> {
        let invalidated = self.0.invalidations.latest_for(&wanted);
        let mut asked = Instant::now();
        loop {
            match Search::new(&self.0.documents, invalidated, asked).run(&wanted) {
                Answer::Found(mapping) => return Ok(mapping),
                _ if self.has_just_missed(&wanted, invalidated) => {
                    return Err(Error::new(wanted, None));
                }
                Answer::Fetch(location, seen) => self.0.documents.replace(location, seen).await,
                Answer::Missing(_)
                    if invalidated.is_some_and(|time| Instant::now() < time + DISCOVERY_LAG) =>
                {
                    sleep(LAG_POLL).await;
                    asked = Instant::now();
                }
                Answer::Missing(failure) => {
                    if failure.is_none() {
                        self.remember_miss(wanted.clone(), asked);
                    }
                    return Err(Error::new(wanted, failure));
                }
            }
        }
    }

    fn has_just_missed(&self, wanted: &Wanted, invalidated: Option<Instant>) -> bool {
        let miss = self.0.misses.get(wanted);
        miss.is_some_and(|miss| Some(miss.asked) > invalidated && Instant::now() < miss.expires)
    }

    fn remember_miss(&self, wanted: Wanted, asked: Instant) {
        let now = Instant::now();
        self.0.misses.retain(|_, miss| now < miss.expires);
        self.0.misses.insert(
            wanted,
            Miss {
                asked,
                expires: now + MISS_MEMORY,
            },
        );
    }
}

impl fmt::Debug for Mapper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mapper").finish_non_exhaustive()
    }
}
