//! The running informers, by kind and namespace, so that no lookup visits the others.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
};

use windlass_object::GroupKind;

use crate::informer::{Informer, Reach, Source};

#[derive(Default)]
pub(crate) struct Registry {
    informers: BTreeMap<(GroupKind, Reach), Vec<Weak<Informer>>>,
    /// Stopped informers are swept out after this many more starts. Waiting for as many starts as
    /// there are entries keeps the cost of each constant.
    starts_until_sweep: usize,
}

impl Registry {
    pub(crate) fn get(&self, source: &Source) -> Option<Arc<Informer>> {
        let mut found = self.at(source.filter.gvk.group_kind(), source.reach.clone());
        found.find(|informer| informer.feed.source == *source)
    }

    pub(crate) fn insert(&mut self, informer: &Arc<Informer>) {
        self.starts_until_sweep =
            (self.starts_until_sweep.checked_sub(1)).unwrap_or_else(|| self.sweep());
        let Source { filter, reach } = &informer.feed.source;
        let place = (filter.gvk.group_kind().clone(), reach.clone());
        (self.informers.entry(place).or_default()).push(Arc::downgrade(informer));
    }

    /// Those that could see an object of this kind in this namespace.
    pub(crate) fn covering(&self, kind: &GroupKind, namespace: Option<&str>) -> Vec<Arc<Informer>> {
        let reaches = match namespace {
            Some(name) => vec![Reach::AllNamespaces, Reach::Namespace(name.to_owned())],
            None => vec![Reach::Cluster],
        };
        (reaches.into_iter().flat_map(|reach| self.at(kind, reach))).collect()
    }

    pub(crate) fn all(&self) -> Vec<Arc<Informer>> {
        let all = self.informers.values().flatten();
        all.filter_map(Weak::upgrade).collect()
    }

    fn at(&self, kind: &GroupKind, reach: Reach) -> impl Iterator<Item = Arc<Informer>> {
        let found = self.informers.get(&(kind.clone(), reach));
        found.into_iter().flatten().filter_map(Weak::upgrade)
    }

    /// Returns how many entries are left.
    fn sweep(&mut self) -> usize {
        self.informers.retain(|_, informers| {
            informers.retain(|informer| informer.strong_count() > 0);
            !informers.is_empty()
        });
        self.informers.len()
    }
}
