//! The task behind an informer: find the kind, list it, watch it, and recover.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep};
use windlass_restmapper::Mapping;

use super::{
    Feed, Moment, Role,
    backoff::Backoff,
    watch::{Line, Watch, is_rewound, needs_a_list},
};
use crate::{
    Detail, Error, Object,
    cache::Upstream,
    error::Cause,
    list::{FIRST_PAGE, List},
    object::{Packer, Raw, ordinal},
};

/// A watch is cheap for the server, and changes go unseen until it is back.
const LONGEST_WATCH_WAIT: Duration = Duration::from_secs(4);
const LONGEST_LIST_WAIT: Duration = Duration::from_secs(15);
/// How often to ask the mapper whether a kind was made again with the other scope.
const IDLE_CHECK: Duration = Duration::from_secs(30);
/// A watch that lasts this long, or brings a line, shows that the trouble is over.
const HEALTHY_AFTER: Duration = Duration::from_secs(5);

pub(super) async fn run(upstream: Arc<Upstream>, feed: Arc<Feed>) {
    let mut driver = Driver {
        upstream: &upstream,
        feed: &feed,
        lists: Backoff::up_to(LONGEST_LIST_WAIT, upstream.random.clone()),
        watches: Backoff::up_to(LONGEST_WATCH_WAIT, upstream.random.clone()),
    };
    let follow = async {
        loop {
            let detail = feed.state.read().wanted;
            tokio::select! {
                biased;
                () = feed.until(|state| (state.wanted > detail).then_some(())) => {}
                () = driver.follow(detail) => {}
            }
        }
    };
    let resync = async {
        while !upstream.resync.is_zero() {
            let jitter = (upstream.resync / 10).mul_f64(upstream.random.f64());
            sleep(upstream.resync.saturating_add(jitter)).await;
            feed.state.write().resync();
        }
    };
    tokio::join!(follow, resync);
}

struct Driver<'a> {
    upstream: &'a Upstream,
    feed: &'a Feed,
    lists: Backoff,
    watches: Backoff,
}

impl Driver<'_> {
    /// Returns only if a view wants more than `detail`.
    async fn follow(&mut self, detail: Detail) {
        let (upstream, feed) = (self.upstream, self.feed);
        let filter = &feed.source.filter;
        let mut packer = Packer::new(filter.gvk.clone(), detail, upstream.strip.clone());
        // How many rewinds came before the stored objects were listed. `None`, since those packed
        // before this call have too little detail to be kept.
        let mut stored_after = None;
        loop {
            let Some((mapping, path)) = self.locate().await else {
                continue;
            };
            let list = List {
                upstream,
                path: &path,
                filter,
                detail,
            };
            let rewinds = Some(upstream.rewinds());
            let (verb, cause) = match self.list(&list, &mut packer, stored_after == rewinds).await {
                Ok(None) => return,
                Ok(Some(version)) => {
                    stored_after = rewinds;
                    let cause = tokio::select! {
                        biased;
                        () = feed.until(|state| state.is_stale().then_some(())) => continue,
                        cause = self.watch(&list, &mapping, &mut packer, version) => cause,
                    };
                    if is_rewound(&cause) {
                        upstream.note_rewind();
                    }
                    ("watch", cause)
                }
                Err(cause) => ("list", cause),
            };
            let backoff = match cause {
                // A server that cannot be reached is not being loaded, and may be back any moment.
                Cause::Transport(_) => &mut self.watches,
                _ => &mut self.lists,
            };
            let wait = backoff.next().max(cause.retry_after().unwrap_or_default());
            if cause.code() == Some(404) {
                // Only discovery can say that the kind is gone.
                upstream.mapper.invalidate(&filter.gvk);
            }
            match (verb, cause.code()) {
                ("watch", Some(code @ (404 | 410))) => {
                    tracing::debug!(kind = %filter.gvk, code, "a watch cannot resume")
                }
                _ => self.fail(cause.during(feed.source.reach.operation(verb, &mapping))),
            }
            sleep(wait).await;
        }
    }

    /// The collection to list. If there is none now, waits until it is worth asking again.
    async fn locate(&mut self) -> Option<(Mapping, String)> {
        let (gvk, reach) = (&self.feed.source.filter.gvk, &self.feed.source.reach);
        let asked = self.upstream.now();
        match self.upstream.mapper.mapping(gvk).await {
            Ok(mapping) => match (reach.path(&mapping), reach.why_unlistable(&mapping)) {
                (None, _) => self.wait_unwatched(Role::Idle, asked, IDLE_CHECK).await,
                (Some(path), None) => return Some((mapping, path)),
                (Some(_), Some(why)) => {
                    let cause = Cause::BadRequest(why.into());
                    self.fail(cause.during(reach.operation("list", &mapping)));
                    sleep(IDLE_CHECK).await;
                }
            },
            Err(error) if error.is_no_such_kind() => {
                let wait = self.lists.next();
                self.wait_unwatched(Role::Unserved, asked, wait).await;
            }
            Err(error) => {
                self.fail(Cause::from(error).during(format_args!("list {gvk}")));
                sleep(self.watches.next()).await;
            }
        }
        None
    }

    async fn wait_unwatched(&self, role: Role, asked: Moment, wait: Duration) {
        self.feed.heard();
        self.feed.update(|state| {
            state.become_empty(role);
            state.current_as_of = asked;
        });
        let _ = tokio::time::timeout(wait, self.feed.kind_may_be_served.notified()).await;
    }

    /// Fills the store and gives the list's version, or none if the list has too little detail.
    async fn list(
        &self,
        list: &List<'_>,
        packer: &mut Packer,
        reuse: bool,
    ) -> Result<Option<String>, Cause> {
        let (mut previous, mut count): (Option<Object>, _) = (None, 0);
        let keep = |raw: &Raw<'_>| {
            let (meta, json) = packer.split(raw)?;
            if !list.filter.keeps(&meta) {
                return Ok(None);
            }
            let held = self.feed.state.read().store.get(meta.key()).cloned();
            let object = match held {
                Some(held) if reuse && held.is_version_of(&meta) => held,
                held => packer.pack(meta, &json, held.as_ref().or(previous.as_ref())),
            };
            count += 1;
            if count == FIRST_PAGE {
                (self.feed).update(|state| state.sample = Some(object.clone()));
            }
            Ok(Some(previous.insert(object).clone()))
        };
        let began = self.upstream.now();
        let mut listed = list.run_for_share(keep).await?;
        self.feed.heard();
        let versions = self.feed.state.read().version.zip(ordinal(&listed.version));
        if versions.is_some_and(|(ours, theirs)| theirs < ours) {
            self.upstream.note_rewind();
        }
        let taken = self.feed.update(|state| {
            // Asked again under the lock, since a shard may have been let go meanwhile.
            listed.items.retain(|it| list.filter.keeps(it.meta()));
            let taken = state.listed(listed.items, &listed.version, packer.detail());
            if taken {
                state.current_as_of = began;
            }
            taken
        });
        Ok(taken.then_some(listed.version))
    }

    /// Watches and resumes, until that can no longer work.
    async fn watch(
        &mut self,
        list: &List<'_>,
        mapping: &Mapping,
        packer: &mut Packer,
        mut version: String,
    ) -> Cause {
        self.watches.reset();
        let (mut in_doubt, mut broken_at) = (false, None);
        loop {
            let (began, from) = (Instant::now(), version.clone());
            let attempt = async {
                if in_doubt {
                    check_not_rewound(list, &version).await?;
                    in_doubt = false;
                }
                self.watch_once(list, packer, &mut version).await
            };
            let ended = attempt.await;
            // Unless the server itself ended a working watch, it may be another server by now.
            in_doubt |= match &ended {
                Ok(()) => version == from || self.feed.age() >= self.upstream.idle_timeout,
                Err(cause) => cause.code().is_none_or(|code| code >= 500),
            };
            if version != from || began.elapsed() >= HEALTHY_AFTER {
                self.lists.reset();
                self.watches.reset();
                broken_at = None;
            }
            // A restore that moves the revision on shows only as history that is lost after a break.
            match (broken_at, ended.as_ref().err().and_then(Cause::code)) {
                (Some(moment), Some(410)) => self.upstream.suspect_restore(moment),
                _ if in_doubt => broken_at = Some(self.upstream.now()),
                _ => {}
            }
            let mut wait = self.watches.next();
            match ended {
                Ok(()) => {}
                Err(cause) if needs_a_list(&cause) => return cause,
                Err(cause) => {
                    wait = wait.max(cause.retry_after().unwrap_or_default());
                    self.fail(cause.during(self.feed.source.reach.operation("watch", mapping)));
                }
            }
            sleep(wait).await;
        }
    }

    async fn watch_once(
        &self,
        list: &List<'_>,
        packer: &mut Packer,
        version: &mut String,
    ) -> Result<(), Cause> {
        let mut watch = Watch::open(list, version).await?;
        self.feed.heard();
        (self.feed).update(|state| (state.failure, state.watch_tried) = (None, true));
        while let Some(line) = watch.next().await? {
            let line = Line::parse(&line)?;
            let (meta, json) = match &line {
                Line::Put(raw) => packer.split(raw)?,
                Line::Gone(raw) | Line::Bookmark(raw) => (raw.meta()?, String::new()),
            };
            meta.resource_version().clone_into(version);
            let key = meta.key().clone();
            let object = (matches!(line, Line::Put(_)) && list.filter.keeps(&meta)).then(|| {
                let relative = self.feed.state.read().store.nearest(&key).cloned();
                packer.pack(meta, &json, relative.as_ref())
            });
            self.feed.heard();
            self.feed.update(|state| {
                state.version = ordinal(version);
                if !matches!(line, Line::Bookmark(_)) {
                    // Asked again under the lock, as for a list.
                    state.watched(&key, object.filter(|it| list.filter.keeps(it.meta())));
                }
            });
        }
        Ok(())
    }

    fn fail(&self, error: Error) {
        let message = format!("{error:#}");
        let earlier = self.feed.update(|state| {
            state.watch_tried |= state.role == Role::Watching;
            state.failure.replace(error)
        });
        if earlier.is_none_or(|earlier| format!("{earlier:#}") != message) {
            tracing::warn!(error = message, "a watch is failing, and will keep trying");
        }
    }
}

/// A server takes a watch from a version that it has not reached, and stays silent until it has.
async fn check_not_rewound(list: &List<'_>, ours: &str) -> Result<(), Cause> {
    let detail = Detail::Metadata;
    let theirs = List { detail, ..*list }.version().await?;
    match (ordinal(ours), ordinal(&theirs)) {
        (Some(ours), Some(theirs)) if theirs < ours => Err(Cause::Rewound(ours, theirs)),
        _ => Ok(()),
    }
}
