//! One custom resource, as one reconcile sees it.

use std::{
    sync::{
        LazyLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::SystemTime,
};

use anyhow::{Context as _, Result, bail};
use serde::Deserialize;
use serde_json::Value;
use windlass::{
    cache::{Object, Query, Writer},
    controller::Context,
    object::Key,
    ownership::Owner,
};
use windlass_helm::{Inputs, Record, Redactor, Values, check_name};

use super::{Operator, blocking, options::Options, sources, status::Halt, tenant};

/// Where a read is answered.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Freshness {
    /// By a watch, which also wakes the resource.
    Cached,
    Live,
}

pub(super) struct Resource<'a> {
    pub(super) operator: &'a Operator,
    pub(super) cx: &'a Context,
    pub(super) owner: Owner,
    /// The namespace and name of its release.
    pub(super) release: Key,
    pub(super) options: Options,
    /// The user that the watch has it written as.
    tenant: Option<String>,
    has_lost_tenant: AtomicBool,
    pub(super) has_run_hooks: AtomicBool,
}

impl<'a> Resource<'a> {
    pub(super) fn new(operator: &'a Operator, cx: &'a Context) -> Result<Self> {
        let namespace = cx
            .key()
            .namespace()
            .unwrap_or(&operator.settings.release_namespace);
        let tenant = operator
            .watch
            .service_account
            .as_ref()
            .map(|account| tenant::user(namespace, account));
        cx.subject().act_as(tenant.as_deref());
        Ok(Self {
            tenant,
            has_lost_tenant: AtomicBool::new(false),
            has_run_hooks: AtomicBool::new(false),
            operator,
            cx,
            owner: Owner::of(&operator.watch.gvk, cx.object().meta())?,
            release: Key::namespaced(namespace, cx.key().name()),
            options: Options::read(cx.object().meta(), &operator.watch),
        })
    }

    pub(super) fn namespace(&self) -> &str {
        self.release.namespace().unwrap_or_default()
    }

    pub(super) fn now(&self) -> SystemTime {
        self.cx.cache().clock().now()
    }

    /// Whether its objects are read from a watch, and wake it. A deletion starts no new watch.
    pub(super) fn is_watched(&self) -> bool {
        self.operator.watch.watch_dependent_resources && !self.cx.object().meta().is_deleting()
    }

    /// The user whose rights its writes have, if not the operator's.
    pub(super) fn user(&self) -> Option<&str> {
        self.tenant.as_deref().filter(|_| !self.has_lost_tenant())
    }

    pub(super) fn writer(&self) -> Writer {
        self.user()
            .into_iter()
            .fold(self.cx.writer().clone(), Writer::acting_as)
    }

    /// From here on the operator's own rights apply, so nothing that the tenant wrote is trusted.
    pub(super) fn lose_tenant(&self) {
        self.has_lost_tenant.store(true, Relaxed);
        self.cx.subject().act_as(None);
    }

    pub(super) fn has_lost_tenant(&self) -> bool {
        self.has_lost_tenant.load(Relaxed)
    }

    /// What `query` selects in the release's namespace.
    pub(super) async fn read_beside(
        &self,
        query: Query,
        freshness: Freshness,
    ) -> Result<Vec<Object>> {
        let query = query.namespaces([self.namespace()]);
        Ok(match freshness {
            Freshness::Cached => self.cx.read(&query).await?,
            Freshness::Live => self.cx.cache().list_live(&query).await?,
        })
    }

    /// The `spec` with the overrides.
    pub(super) fn public_values(&self) -> Result<Values> {
        let mut values = spec(self.cx.object())?;
        self.operator.watch.overrides.apply(&mut values);
        Ok(values)
    }

    pub(super) async fn inputs(&self, freshness: Freshness) -> Result<Inputs, Halt> {
        let inputs = self.public_inputs().map_err(Halt::invalid)?;
        Ok(match self.options.sources() {
            [] => inputs,
            sources => inputs.over(sources::read(self, sources, freshness).await?),
        })
    }

    fn public_inputs(&self) -> Result<Inputs> {
        let watch = &self.operator.watch;
        check_name(self.release.name())?;
        self.options.check()?;
        let inputs = Inputs::new(
            self.owner.clone(),
            blocking(|| watch.chart.current())?,
            self.public_values()?,
        );
        Ok(inputs
            .upgrades_crds(watch.upgrade_crds)
            .request(self.options.upgrade_request.as_deref()))
    }

    /// Whether a revision may hold values from a source.
    pub(super) fn is_confidential(&self, record: &Record) -> bool {
        record.is_confidential() || !self.options.sources().is_empty()
    }

    /// Its status as the reconcile found it.
    pub(super) fn stored_status(&self) -> Value {
        self.cx.object().decode_status().unwrap_or_default()
    }

    /// Hides `values`, but for the names that the resource shows anyway.
    pub(super) fn redactor(&self, values: &Values) -> Redactor {
        let mut redactor = Redactor::default();
        redactor.hide_values(values);
        for name in [
            self.release.name(),
            self.namespace(),
            self.operator.watch.chart.name(),
        ] {
            redactor.show(name);
        }
        if !self.operator.settings.suppress_override_values {
            self.operator
                .watch
                .overrides
                .iter()
                .for_each(|(_, value)| redactor.show(value));
        }
        redactor
    }

    /// Has the server's warnings, which become Events, show no value.
    pub(super) fn mask_warnings(&self) {
        // A source may be gone, or have changed since the revision was made.
        if !self.options.sources().is_empty() {
            return self
                .cx
                .subject()
                .mask_warnings(|_| "(withheld: it may quote a value from a source)".into());
        }
        let (object, overrides) = (
            self.cx.object().clone(),
            self.operator.watch.overrides.clone(),
        );
        let mut redactor = self.redactor(&Values::new());
        let redactor = LazyLock::new(move || {
            let mut values = spec(&object).unwrap_or_default();
            overrides.apply(&mut values);
            redactor.hide_values(&values);
            redactor
        });
        self.cx
            .subject()
            .mask_warnings(move |warning| redactor.clean(warning));
    }
}

fn spec(resource: &Object) -> Result<Values> {
    #[derive(Deserialize)]
    struct Fields {
        #[serde(default)]
        spec: Value,
    }
    let fields: Fields = resource.decode().context("spec cannot be read")?;
    match fields.spec {
        Value::Null => Ok(Values::new()),
        Value::Object(spec) => Ok(spec),
        _ => bail!("spec is not an object, so it cannot be the chart's values"),
    }
}
