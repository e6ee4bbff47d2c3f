//! The release's records: reading them, deciding whose they are, and keeping them in order.

use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Value, json};
use windlass::{
    cache::{Delete, Object, Write},
    controller::Source,
    handler::Handler,
    object::{Key, ObjectId},
    ownership::{KEEP_ANNOTATION, manifest},
};

use super::{Pass, crds, status::Halt};
use crate::{
    names::ADOPT_RELEASE,
    release::{self, CHART_LABEL, History, NAME_LABEL, OWNER_LABEL, Record, Stamp, State},
};

impl Pass<'_> {
    /// From the cache if that shows the revision last seen, and nothing to do. Every decision to
    /// act is made on a live read.
    pub(super) async fn history(&self, stamp: &Stamp) -> Result<History> {
        let cached = self.cached_history()?;
        let known = self.operator.memory.manifest(self.cx.key());
        let is_known = known
            .zip(cached.latest())
            .is_some_and(|(known, latest)| known.is_of(latest));
        if is_known
            && cached.is_current(stamp)
            && !cached
                .records()
                .iter()
                .any(|record| self.is_untidy(record, &cached))
        {
            return Ok(cached);
        }
        self.live_history().await
    }

    pub(super) async fn live_history(&self) -> Result<History> {
        History::read(self.cx.cache(), &self.release).await
    }

    /// Also has changes of the records wake their resource. Only this chart's records are cached.
    fn cached_history(&self) -> Result<History> {
        let mut query = release::records(CHART_LABEL, self.operator.watch.chart.name())?;
        let is_namespaced = self.cx.key().namespace().is_some();
        if !is_namespaced {
            query = query.namespaces([self.namespace()]);
        }
        let resource_of = move |secret: &Object| {
            let namespace = secret.key().namespace().filter(|_| is_namespaced);
            Some(Key::new(namespace, secret.meta().labels().get(NAME_LABEL)?))
        };
        self.cx.watch(Source::new(
            "release records",
            query.clone(),
            Handler::map(resource_of),
        ));
        let release_of = |secret: &Object| {
            let name = secret.meta().labels().get(NAME_LABEL);
            Vec::from_iter(name.map(|name| Key::new(secret.key().namespace(), name).to_string()))
        };
        let by_release = self.cx.cache().watch(query).index("release", release_of);
        Ok(History::of(by_release.get(&self.release.to_string())))
    }

    pub(super) fn owns(&self, history: &History) -> bool {
        match history.owner() {
            Some(uid) => uid == self.owner.uid(),
            // Only operator-sdk writes a manifest there, and only of a release that it manages.
            None => self.resource["status"]["deployedRelease"]["manifest"].is_string(),
        }
    }

    /// Refuses a release of the same name that is someone else's, or of another chart.
    pub(super) async fn check_claim(&self, history: &History) -> Result<(), Halt> {
        let Some(base) = history.base() else {
            return Ok(());
        };
        let refuse = |message| Halt::Refused {
            reason: "ManagementConflict",
            message,
            retry: None,
        };
        let (release, chart) = (&self.release, self.operator.watch.chart.name());
        if !base.is_ours() || base.meta().labels().get(CHART_LABEL) != Some(chart) {
            let found = base.content(self.cx.cache()).await?.chart;
            if found != chart {
                return Err(refuse(format!(
                    "the release {release} exists, and is of the chart {found:?}, not {chart:?}"
                )));
            }
        }
        if self.owns(history) || self.options.adopt_release {
            return Ok(());
        }
        Err(refuse(format!(
            "the release {release} exists, and was not made for this resource; to take it over, set the annotation {ADOPT_RELEASE} to \"true\""
        )))
    }

    /// Waits for someone else's operation, until it is too old to be running still. One of our own
    /// is dead: Helm runs only within a key's reconcile, and dies with it.
    pub(super) fn check_idle(&self, history: &History) -> Result<(), Halt> {
        let Some(record) = history.foreign_operation() else {
            return Ok(());
        };
        let limit = self.operator.helm.deadline();
        match limit.checked_sub(record.idle_time(Timestamp::now())) {
            None => Ok(()),
            retry => Err(Halt::Refused {
                reason: "OperationInProgress",
                message: format!(
                    "another Helm client is working on revision {}; it counts as failed after {} s without progress",
                    record.revision(),
                    limit.as_secs()
                ),
                retry,
            }),
        }
    }

    /// Clears what would make Helm refuse to go on, and makes room for one more revision.
    pub(super) async fn clear_the_way(&self, history: &History) -> Result<()> {
        let writer = self.cx.writer();
        let Some((latest, earlier)) = history.records().split_last() else {
            return Ok(());
        };
        if !matches!(
            latest.state(),
            State::Deployed | State::Superseded | State::Failed | State::Uninstalled
        ) {
            tracing::warn!(
                revision = latest.revision(),
                "marking an interrupted revision as failed"
            );
            latest.mark(writer, "failed", "Interrupted").await?;
        }
        // Helm trims the history on upgrades, but not on installs.
        let excess =
            (earlier.len() + 2).saturating_sub(self.operator.settings.max_history as usize);
        let spare = earlier
            .iter()
            .filter(|record| record.state() != State::Deployed);
        for record in spare.take(excess) {
            writer
                .delete(Delete::new(record.id()).if_uid(record.meta().uid()))
                .await?;
        }
        Ok(())
    }

    /// Readies the revision that Helm is about to upgrade or uninstall. Helm would fail on a kind
    /// that is no longer served, and delete a CRD from before a takeover.
    pub(super) async fn prepare_base(&self, record: &Record) -> Result<()> {
        let listed = record.content(self.cx.cache()).await?.objects().await?;
        let mut served = Vec::new();
        for mut object in listed.clone() {
            if crds::keep_by_default(&mut object) {
                self.keep_live_crd(&object).await?;
            }
            if self.scope_of(&manifest::gvk(&object)?).await?.is_some() {
                served.push(object);
            }
        }
        if served != listed {
            tracing::info!(
                revision = record.revision(),
                unserved = listed.len() - served.len(),
                "mending the stored manifest"
            );
            record.set_objects(self.cx.writer(), served).await?;
        }
        Ok(())
    }

    /// An upgrade asks the live object, where an uninstall asks the manifest.
    async fn keep_live_crd(&self, crd: &Value) -> Result<()> {
        let name = crd["metadata"]["name"].as_str().unwrap_or_default();
        let id = ObjectId::new(manifest::gvk(crd)?, Key::cluster(name));
        if let Some(live) = self.find(&id).await? {
            let patch = json!({"metadata": {"annotations": {KEEP_ANNOTATION: "keep"}}});
            self.cx
                .writer()
                .write(Write::merge_patch(live.id(), patch))
                .await?;
        }
        Ok(())
    }

    /// Leaves one deployed revision, and a controller reference on each record. Helm erases the
    /// reference whenever it writes one.
    pub(super) async fn tidy(&self, history: &History) -> Result<()> {
        // Whatever the drift policy. The records lose their references last, and so mark it as done.
        if self.options.will_abandon
            && history
                .records()
                .iter()
                .any(|record| record.controller().is_some())
        {
            for id in self.listed_objects()?.concat() {
                if let Some(live) = self.find(&id).await? {
                    self.subject().shield_from_collection(&live).await?;
                }
            }
        }
        for record in history
            .records()
            .iter()
            .filter(|record| self.is_untidy(record, history))
        {
            if is_overtaken(record, history) {
                record
                    .mark(self.cx.writer(), "superseded", "Superseded")
                    .await?;
            }
            let references = (!self.options.will_abandon).then(|| [self.owner.reference()]);
            let mut patch = json!({"metadata": {"ownerReferences": references}});
            // The reference may be all that says whose it is.
            if record.meta().labels().get(OWNER_LABEL).is_none() {
                patch["metadata"]["labels"][OWNER_LABEL] = self.owner.uid().into();
            }
            self.cx
                .writer()
                .write(Write::merge_patch(record.id(), patch))
                .await?;
        }
        Ok(())
    }

    fn is_untidy(&self, record: &Record, history: &History) -> bool {
        let controller = (!self.options.will_abandon).then(|| self.owner.uid());
        record.controller() != controller || is_overtaken(record, history)
    }
}

/// Helm ignores a failure to mark the old revision as superseded.
fn is_overtaken(record: &Record, history: &History) -> bool {
    record.state() == State::Deployed
        && history
            .deployed()
            .is_some_and(|newest| newest.revision() > record.revision())
}
