//! One synchronous pass over the cached documents.

use std::{fmt, ops::ControlFlow, sync::Arc};

use tokio::time::Instant;
use windlass_object::{GroupKind, Gvk};

use crate::{
    document::{Document, Version},
    documents::{Documents, Location, Snapshot},
    error::Failure,
    mapping::Mapping,
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Wanted {
    Exact(Gvk),
    Preferred(GroupKind),
    /// In lower case.
    Resource(String),
}

impl fmt::Display for Wanted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exact(gvk) => write!(f, "kind {} in {}", gvk.kind(), gvk.api_version()),
            Self::Preferred(kind) => write!(f, "kind {kind}"),
            Self::Resource(name) => write!(f, "resource {name:?}"),
        }
    }
}

pub(crate) enum Answer {
    Found(Mapping),
    /// There is no answer until this snapshot of this document is replaced.
    Fetch(Location, Option<Arc<Snapshot>>),
    /// Not in any document, all of which were requested after the lookup began.
    Missing(Option<Failure>),
}

pub(crate) struct Search<'a> {
    documents: &'a Documents,
    invalidated: Option<Instant>,
    asked: Instant,
    /// The first document consulted that is too old to prove a miss.
    outdated: Option<(Location, Arc<Snapshot>)>,
    failure: Option<Failure>,
}

#[derive(Clone, Copy)]
enum Among<'a> {
    Group(&'a str),
    Version(&'a str, &'a str),
}

impl<'a> Search<'a> {
    pub(crate) fn new(
        documents: &'a Documents,
        invalidated: Option<Instant>,
        asked: Instant,
    ) -> Self {
        Self {
            documents,
            invalidated,
            asked,
            outdated: None,
            failure: None,
        }
    }

    pub(crate) fn run(mut self, wanted: &Wanted) -> Answer {
        let flow = match wanted {
            Wanted::Exact(gvk) => self.scan(
                Some(Among::Version(gvk.group(), gvk.version())),
                &|mapping| mapping.gvk() == gvk,
            ),
            Wanted::Preferred(kind) => self.scan(Some(Among::Group(kind.group())), &|mapping| {
                mapping.gvk().kind() == kind.kind()
            }),
            Wanted::Resource(name) => self.scan_for_resource(name),
        };
        match (flow, self.outdated) {
            (ControlFlow::Break(answer), _) => answer,
            (_, Some((location, snapshot))) => Answer::Fetch(location, Some(snapshot)),
            (_, None) => Answer::Missing(self.failure),
        }
    }

    fn scan_for_resource(&mut self, text: &str) -> ControlFlow<Answer> {
        let Some((name, qualifier)) = text.split_once('.') else {
            return self.scan_for_name(None, text);
        };
        // As in kubectl, `a.b.c` is first tried as version `b` of group `c`, then as group `b.c`.
        if let Some((version, group)) = qualifier.split_once('.') {
            self.scan_for_name(Some(Among::Version(group, version)), name)?;
        }
        self.scan_for_name(Some(Among::Group(qualifier)), name)
    }

    /// No abbreviation can hide another resource's full name.
    fn scan_for_name(&mut self, among: Option<Among<'_>>, name: &str) -> ControlFlow<Answer> {
        self.scan(among, &|mapping| {
            mapping.plural() == name || mapping.singular() == name
        })?;
        self.scan(among, &|mapping| {
            mapping.short_names().iter().any(|short| short == name)
        })
    }

    /// Visits versions in the server's order of preference, the core group's first.
    fn scan(
        &mut self,
        among: Option<Among<'_>>,
        is_wanted: &dyn Fn(&Mapping) -> bool,
    ) -> ControlFlow<Answer> {
        let (only_group, only_version) = match among {
            None => (None, None),
            Some(Among::Group(group)) => (Some(group), None),
            Some(Among::Version(group, version)) => (Some(group), Some(version)),
        };
        let indexes: &[Location] = match only_group {
            Some(group) => &[Location::index_of(group)],
            None => &[Location::Index("/api"), Location::Index("/apis")],
        };
        for location in indexes {
            let Some(index) = self.consult(location)? else {
                continue;
            };
            let groups = index.groups.iter();
            for group in groups.filter(|group| only_group.is_none_or(|only| only == group.name)) {
                for version in &group.versions {
                    if only_version.is_none_or(|only| only == version.name) {
                        self.scan_version(&group.name, version, is_wanted)?;
                    }
                }
            }
        }
        ControlFlow::Continue(())
    }

    fn scan_version(
        &mut self,
        group: &str,
        version: &Version,
        is_wanted: &dyn Fn(&Mapping) -> bool,
    ) -> ControlFlow<Answer> {
        let find_in =
            |resources: &[Mapping]| resources.iter().find(|mapping| is_wanted(mapping)).cloned();
        let found = match &version.resources {
            Some(resources) => find_in(resources),
            None => {
                let location = Location::Version {
                    group: group.to_owned(),
                    version: version.name.clone(),
                };
                self.consult(&location)?
                    .and_then(|document| find_in(&document.resources))
            }
        };
        if let Some(mapping) = found {
            return ControlFlow::Break(Answer::Found(mapping));
        }
        if version.is_stale {
            self.failure
                .get_or_insert_with(|| Failure::Stale(format!("{group}/{}", version.name)));
        }
        ControlFlow::Continue(())
    }

    /// Stops the search at a document that has not been tried, since it may hold a better match
    /// than any later one. Gives `None` for a document that could not be read.
    fn consult(&mut self, location: &Location) -> ControlFlow<Answer, Option<Arc<Document>>> {
        let invalidated = self.invalidated;
        let is_valid = |time: Instant| Some(time) > invalidated;
        let snapshot = match self.documents.get(location) {
            Some(snapshot) if is_valid(snapshot.answers_until) => snapshot,
            seen => return ControlFlow::Break(Answer::Fetch(location.clone(), seen)),
        };
        if self.failure.is_none() {
            self.failure.clone_from(&snapshot.failure);
        }
        let read = snapshot
            .last_read
            .as_ref()
            .filter(|read| is_valid(read.began));
        let document = read.map(|read| read.document.clone());
        if snapshot.answers_until < self.asked {
            self.outdated
                .get_or_insert_with(|| (location.clone(), snapshot));
        }
        ControlFlow::Continue(document)
    }
}
