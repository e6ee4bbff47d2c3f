//! The release's records on the server.

use anyhow::{Context, Result};
use serde_json::Value;
use windlass::{
    cache::{Delete, Detail, Object, Query, View, Write},
    controller::Source,
    handler::Handler,
    object::{Gvk, Key, Operator, Selector},
    ownership::Owner,
};
use windlass_helm::{History, Progress, Record, Release, State};

use super::{blocking, resource::Resource};

/// A history that follows the writes made through it.
pub(super) struct Store<'a> {
    resource: &'a Resource<'a>,
    history: History,
    /// The content that was last read or written, by its record's UID.
    recent: Option<(String, Release)>,
}

impl<'a> Store<'a> {
    /// Asks the server. A failed read is an error, never an empty history.
    pub(super) async fn read(resource: &'a Resource<'a>) -> Result<Self> {
        let query = records(Record::NAME_LABEL, resource.release.name())?;
        let query = query.namespaces([resource.namespace()]);
        let secrets = resource.cx.cache().list_live(&query).await;
        Ok(Self::of(
            resource,
            secrets.context("cannot read the release's history")?,
        ))
    }

    /// From the cache, which has only this chart's records. It has their changes wake the resource.
    pub(super) fn cached(resource: &'a Resource<'a>) -> Result<Self> {
        let cx = resource.cx;
        let mut query = records(Record::CHART_LABEL, resource.operator.watch.chart.name())?;
        let is_namespaced = cx.key().namespace().is_some();
        if !is_namespaced {
            query = query.namespaces([resource.namespace()]);
        }
        let resource_of = move |secret: &Object| {
            let namespace = secret.key().namespace().filter(|_| is_namespaced);
            Some(Key::new(
                namespace,
                secret.meta().labels().get(Record::NAME_LABEL)?,
            ))
        };
        cx.watch(Source::new(
            "release records",
            query.clone(),
            Handler::map(resource_of),
        ));
        // An operation works from the server's records, so no deletion rests on these.
        let view = (cx.cache().watch(query).unrecorded()).part_for(Some(resource.namespace()));
        let release_of = |secret: &Object| {
            let name = secret.meta().labels().get(Record::NAME_LABEL);
            Vec::from_iter(name.map(|name| Key::new(secret.key().namespace(), name).to_string()))
        };
        let secrets = (view.filter(View::has_synced)).map(|view| {
            view.index("release", release_of)
                .get(&resource.release.to_string())
        });
        Ok(Self::of(resource, secrets.unwrap_or_default()))
    }

    pub(super) fn of(resource: &'a Resource<'a>, secrets: Vec<Object>) -> Self {
        let records = secrets
            .iter()
            .filter_map(|secret| Record::new(secret.meta().clone()));
        Self {
            resource,
            history: records.collect(),
            recent: None,
        }
    }

    pub(super) fn history(&self) -> &History {
        &self.history
    }

    pub(super) async fn content(&mut self, record: &Record) -> Result<Release> {
        if let Some((_, release)) = self
            .recent
            .as_ref()
            .filter(|(uid, _)| uid == record.meta().uid())
        {
            return Ok(release.clone());
        }
        let secret = self.resource.cx.cache().read_live(&record.id()).await?;
        let secret = secret
            .with_context(|| format!("{} has vanished", record.id()))?
            .decode()?;
        let release = blocking(|| Release::from_secret(&secret));
        let release = release.with_context(|| format!("cannot read {}", record.id()))?;
        self.recent = Some((record.meta().uid().to_owned(), release.clone()));
        Ok(release)
    }

    /// Fails if another client has begun this revision first.
    pub(super) async fn create(&mut self, secret: Value, release: Release) -> Result<()> {
        let written = self.resource.writer().write(Write::create(secret)).await;
        let record = self.note(&written.context("cannot store the release")?)?;
        self.recent = Some((record.meta().uid().to_owned(), release));
        Ok(())
    }

    /// Fails if the record has changed since this store saw it.
    pub(super) async fn edit(&mut self, record: &Record, patch: Value) -> Result<Record> {
        let mut known = self.history.records().iter();
        let known = known
            .find(|it| it.revision() == record.revision())
            .unwrap_or(record);
        let write =
            Write::merge_patch(record.id(), patch).if_version(known.meta().resource_version());
        let written = self.resource.writer().write(write).await;
        self.note(
            &written.with_context(|| format!("cannot update revision {}", record.revision()))?,
        )
    }

    /// Changes the content, and sends the patch that `change` gives for that.
    pub(super) async fn rewrite(
        &mut self,
        record: &Record,
        change: impl FnOnce(&mut Release) -> Result<Value, windlass_helm::Error>,
    ) -> Result<Record> {
        let mut release = self.content(record).await?;
        let patch = blocking(|| change(&mut release))?;
        let record = self.edit(record, patch).await?;
        self.recent = Some((record.meta().uid().to_owned(), release));
        Ok(record)
    }

    pub(super) async fn set_state(
        &mut self,
        record: &Record,
        state: State,
        why: &str,
        progress: Option<Progress>,
    ) -> Result<Record> {
        let now = self.resource.now();
        self.rewrite(record, |release| {
            Record::set_state(release, state, why, progress, now)
        })
        .await
    }

    pub(super) async fn delete(&mut self, records: &[Record]) -> Result<()> {
        for record in records {
            let delete = Delete::new(record.id()).if_uid(record.meta().uid());
            self.resource.writer().delete(delete).await?;
            self.history.remove(record.revision());
        }
        Ok(())
    }

    /// Has each record name `owner`, or with none, leaves them all to plain Helm.
    pub(super) async fn link(&mut self, owner: Option<&Owner>) -> Result<()> {
        let mut records = self.history.records().to_vec();
        records.retain(|record| owner.is_none() || !record.is_linked());
        for record in records {
            self.rewrite(&record, |release| record.link(release, owner))
                .await?;
        }
        Ok(())
    }

    /// Leaves one deployed revision.
    pub(super) async fn supersede(&mut self) -> Result<()> {
        let recent = self.recent.clone();
        for record in self.history.overtaken() {
            self.set_state(&record, State::Superseded, "Superseded", None)
                .await?;
        }
        self.recent = recent;
        Ok(())
    }

    fn note(&mut self, secret: &Object) -> Result<Record> {
        let record = Record::new(secret.meta().clone());
        let record = record.with_context(|| format!("{} has lost its labels", secret.id()))?;
        self.history.insert(record.clone());
        Ok(record)
    }
}

/// The metadata of the records that have `label` with this value.
fn records(label: &str, value: &str) -> Result<Query> {
    let selector = Selector::everything()
        .require("owner", Operator::In, ["helm"])?
        .require(label, Operator::In, [value])?;
    Ok(Query::new(Gvk::new("", "v1", "Secret"))
        .labels(selector)
        .detail(Detail::Metadata))
}
