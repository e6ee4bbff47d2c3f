//! Keeps the deployed revision's objects as it made them, with no Helm process.

use std::collections::HashSet;

use anyhow::{Result, anyhow, bail};
use serde_json::{Value, json};
use windlass::{
    actuation::{Children, Readiness, Severity},
    object::{Operator, Selector},
    ownership::manifest,
};

use super::{
    Pass,
    inventory::{self, DEPLOYED_RELEASE, PENDING_OBJECTS},
    manifest::Manifest,
    status::Operation,
};
use crate::{
    helm::FIELD_MANAGER,
    names::{CHART_LABEL, UPGRADE_REQUEST},
    release::{History, Record},
};

impl Pass<'_> {
    /// Also starts the watches on the objects' kinds. Gives their readiness, if it is tracked.
    pub(super) async fn repair(&self, history: &History) -> Result<Readiness> {
        if history.deployed().is_none() {
            self.show_not_deployed();
        }
        if !self.owns(history) {
            return Ok(Readiness::Ready);
        }
        self.tidy(history).await?;
        let Some(record) = history.deployed() else {
            return Ok(Readiness::Ready);
        };
        let manifest = self.manifest(record).await?;
        if manifest.unserved.is_none() {
            let listed = self.listed_objects()?.into_iter().flatten();
            self.sweep(inventory::beyond(listed, &manifest.ids)).await?;
            self.show_release(record, &manifest);
        }
        // An apply beside the old client-side manager would only half own each field.
        if record.digest().is_none() {
            for id in &manifest.ids {
                self.migrate_fields(id).await?;
            }
        }

        let objects = manifest.objects()?;
        let mut children = self.children(&objects)?;
        if self.options.track_readiness {
            children = children.await_readiness();
        }
        let plan = children.apply().await.map_err(|error| {
            let mut redactor = self.redactor();
            objects
                .iter()
                .for_each(|object| redactor.hide_secret(object));
            anyhow!(redactor.clean(&format!("cannot repair: {:#}", anyhow!(error))))
        })?;
        self.subject().status().show_drift(plan.drift());
        if plan.changes_anything() {
            tracing::info!(changes = plan.summary(), "repaired drift");
            self.subject()
                .event(Severity::Normal, "DriftRepaired", plan.summary())
                .await;
        }
        if let Some(gvk) = &manifest.unserved {
            bail!(
                "the release has a {gvk}, which the server no longer serves; the annotation {UPGRADE_REQUEST} renders the chart again"
            );
        }
        Ok(if self.options.track_readiness {
            plan.readiness()
        } else {
            Readiness::Ready
        })
    }

    /// The objects, to be sent as Helm sends them, under the watch's rules.
    pub(super) fn children(&self, objects: &[Value]) -> Result<Children<'_>> {
        let watch = &self.operator.watch;
        let labelled =
            Selector::everything().require(CHART_LABEL, Operator::In, [watch.chart.name()])?;
        let children = self
            .subject()
            .children()
            .with_all(without_repeats(objects))
            .verbatim(labelled);
        let children = children.field_manager(FIELD_MANAGER).respect_autoscalers();
        let children = watch
            .ignore_fields
            .iter()
            .cloned()
            .fold(children, Children::ignore);
        Ok(if watch.watch_dependent_resources {
            children
        } else {
            children.unwatched()
        })
    }

    fn show_release(&self, record: &Record, manifest: &Manifest) {
        let (chart, version) = (self.operator.watch.chart.name(), &manifest.chart_version);
        let revision = record.revision();
        let mut release = json!({
            "name": self.release.name(),
            "namespace": self.namespace(),
            "chart": chart,
            "chartVersion": version,
            "revision": revision,
            "objects": inventory::to_json(&manifest.ids),
        });
        if let Some(digest) = record.digest() {
            release["digest"] = digest.into();
        }
        self.subject().status().set_field(DEPLOYED_RELEASE, release);
        self.subject()
            .status()
            .set_field(PENDING_OBJECTS, Value::Null);
        let operation = if record.is_install() {
            Operation::Install
        } else {
            Operation::Upgrade
        };
        self.show_deployed(
            operation,
            &format!("Chart {chart} {version}, revision {revision}"),
        );
    }
}

/// A chart may render an object twice. Helm applies both, so the last one counts.
fn without_repeats(objects: &[Value]) -> Vec<&Value> {
    let mut seen = HashSet::new();
    let is_last = |object: &&Value| {
        let kind = manifest::gvk(object)
            .ok()
            .map(|gvk| gvk.group_kind().clone());
        let key = ["namespace", "name"].map(|field| object["metadata"][field].to_string());
        seen.insert((kind, key))
    };
    let mut last: Vec<_> = objects.iter().rev().filter(is_last).collect();
    last.reverse();
    last
}
