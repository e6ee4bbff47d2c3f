//! The namespaces that a label selector chooses, and the views whose watches follow them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Weak},
};

use futures::StreamExt;
use parking_lot::{Mutex, RwLock};
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    Detail, Notice, Query, Subscription, View,
    cache::Upstream,
    informer::{Extract, IndexId, Informer, Reach},
    query::Filter,
    subscription::Inbox,
    view::Informers,
};

/// Namespaces that are labelled together cost one pass over the views.
const CHANGES_AT_ONCE: usize = 1024;

pub(crate) struct Choice {
    upstream: Arc<Upstream>,
    /// The Namespaces that the selector matches.
    pub(crate) matching: View,
    /// None until they have been listed. It is locked while the views change, so that a reader
    /// never finds a namespace in one view and then misses it in another.
    names: RwLock<Option<BTreeSet<String>>>,
    followers: Mutex<Vec<Weak<Follower>>>,
    pub(crate) changed: Notify,
    _task: AbortOnDropHandle<()>,
}

/// The watches of one view: the cluster's, and one for each chosen namespace.
pub(crate) struct Follower {
    pub(crate) choice: Arc<Choice>,
    filter: Filter,
    detail: Detail,
    members: Mutex<Members>,
}

/// The watches, and what each new one must be given.
#[derive(Default)]
struct Members {
    informers: Informers,
    indexes: BTreeMap<IndexId, Extract>,
    inboxes: Vec<Weak<Inbox>>,
}

impl Choice {
    /// Chooses the namespaces of `query` that are among `allowed`, or all of them if that is empty.
    pub(crate) fn start(
        upstream: &Arc<Upstream>,
        query: &Query,
        allowed: BTreeSet<String>,
    ) -> Arc<Self> {
        let matching = View::of(upstream, query, [Reach::Cluster]);
        let (notices, (started, choice)) = (matching.subscribe(), tokio::sync::oneshot::channel());
        let task = tokio::spawn(async move {
            if let Ok(choice) = choice.await {
                follow(choice, notices, allowed).await;
            }
        });
        let choice = Arc::new(Self {
            upstream: Arc::clone(upstream),
            matching,
            names: RwLock::default(),
            followers: Mutex::default(),
            changed: Notify::new(),
            _task: AbortOnDropHandle::new(task),
        });
        let _ = started.send(Arc::downgrade(&choice));
        choice
    }

    pub(crate) fn is_made(&self) -> bool {
        self.names.read().is_some()
    }

    pub(crate) fn follower(self: &Arc<Self>, query: &Query) -> Arc<Follower> {
        let follower = Arc::new(Follower {
            choice: Arc::clone(self),
            filter: query.filter.clone(),
            detail: query.detail,
            members: Mutex::default(),
        });
        let names = self.names.read();
        follower.cover(names.iter().flatten(), false);
        push_weak(&mut self.followers.lock(), &follower);
        follower
    }

    fn choose(&self, chosen: BTreeSet<String>) {
        let mut names = self.names.write();
        if names.as_ref() == Some(&chosen) {
            return;
        }
        let (is_news, before) = (names.is_some(), names.take().unwrap_or_default());
        for namespace in chosen.difference(&before) {
            tracing::info!(namespace, "a namespace is chosen, and will be watched");
        }
        for namespace in before.difference(&chosen) {
            tracing::info!(namespace, "a namespace is no longer chosen or watched");
            // Work in progress may find objects gone that still exist.
            self.upstream.unsynced_reads.count_one();
        }
        for follower in self.followers.lock().iter().filter_map(Weak::upgrade) {
            follower.cover(&chosen, is_news);
        }
        *names = Some(chosen);
        drop(names);
        self.changed.notify_waiters();
    }
}

async fn follow(choice: Weak<Choice>, notices: Subscription, allowed: BTreeSet<String>) {
    let mut changes = notices
        .skip_while(|notice| std::future::ready(!matches!(notice, Notice::Synced)))
        .ready_chunks(CHANGES_AT_ONCE);
    while changes.next().await.is_some()
        && let Some(choice) = choice.upgrade()
    {
        let matching = choice.matching.cached();
        let names = matching.iter().map(|it| it.key().name().to_owned());
        let is_allowed = |name: &String| allowed.is_empty() || allowed.contains(name);
        choice.choose(names.filter(is_allowed).collect());
    }
}

impl Follower {
    pub(crate) fn informers(&self) -> Informers {
        let _no_change_under_way = self.choice.names.read();
        Arc::clone(&self.members.lock().informers)
    }

    /// Has the watches of namespaces that are chosen later keep this index too.
    pub(crate) fn keep_index(&self, id: &IndexId, extract: &Extract) {
        let indexes = &mut self.members.lock().indexes;
        (indexes.entry(id.clone())).or_insert_with(|| Arc::clone(extract));
    }

    pub(crate) fn subscribe(&self, inbox: &Arc<Inbox>) {
        let mut members = self.members.lock();
        for informer in members.informers.iter() {
            informer.feed.state.write().subscribe(inbox, self.detail);
        }
        push_weak(&mut members.inboxes, inbox);
    }

    /// Watches these namespaces, which are in order, and no others.
    fn cover<'a>(&self, names: impl IntoIterator<Item = &'a String>, is_news: bool) {
        let mut members = self.members.lock();
        let inboxes = Vec::from_iter(members.inboxes.iter().filter_map(Weak::upgrade));
        if is_news {
            inboxes.iter().for_each(|inbox| inbox.end_initial_events());
        }
        let by_reach = |it: &Arc<Informer>| (it.feed.source.reach.clone(), Arc::clone(it));
        let mut former: BTreeMap<_, _> = members.informers.iter().map(by_reach).collect();
        let join = |reach| {
            let informer = (self.choice.upstream).join(&self.filter, reach, self.detail);
            let mut state = informer.feed.state.write();
            for (id, extract) in &members.indexes {
                state.store.add_index(id, extract);
            }
            for inbox in &inboxes {
                state.subscribe(inbox, self.detail);
            }
            drop(state);
            informer
        };
        let informers = (std::iter::once(Reach::Cluster))
            .chain(names.into_iter().cloned().map(Reach::Namespace))
            .map(|reach| former.remove(&reach).unwrap_or_else(|| join(reach)))
            .collect();
        members.informers = informers;
        for informer in former.values() {
            let mut state = informer.feed.state.write();
            inboxes.iter().for_each(|inbox| state.unsubscribe(inbox));
        }
    }
}

/// Sweeping only before the list grows keeps the cost of each entry constant.
fn push_weak<T>(list: &mut Vec<Weak<T>>, entry: &Arc<T>) {
    if list.len() == list.capacity() {
        list.retain(|it| it.strong_count() > 0);
    }
    list.push(Arc::downgrade(entry));
}
