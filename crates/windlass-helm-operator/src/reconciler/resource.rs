//! One custom resource, as one reconcile sees it.

use std::{sync::LazyLock, time::SystemTime};

use anyhow::{Context as _, Result, bail};
use serde::Deserialize;
use serde_json::Value;
use windlass::{cache::Object, controller::Context, object::Key, ownership::Owner};
use windlass_helm::{Inputs, Redactor, Values, check_name};

use super::{Operator, blocking, options::Options};

pub(super) struct Resource<'a> {
    pub(super) operator: &'a Operator,
    pub(super) cx: &'a Context,
    pub(super) owner: Owner,
    /// The namespace and name of its release.
    pub(super) release: Key,
    pub(super) options: Options,
}

impl<'a> Resource<'a> {
    pub(super) fn new(operator: &'a Operator, cx: &'a Context) -> Result<Self> {
        let namespace = cx
            .key()
            .namespace()
            .unwrap_or(&operator.settings.release_namespace);
        Ok(Self {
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

    pub(super) fn inputs(&self) -> Result<Inputs> {
        let watch = &self.operator.watch;
        check_name(self.release.name())?;
        self.options.check()?;
        let mut values = spec(self.cx.object())?;
        watch.overrides.apply(&mut values);
        let inputs = Inputs::new(
            self.owner.clone(),
            blocking(|| watch.chart.current())?,
            values,
        );
        Ok(inputs
            .upgrades_crds(watch.upgrade_crds)
            .request(self.options.upgrade_request.as_deref()))
    }

    /// Its status as the reconcile found it.
    pub(super) fn stored_status(&self) -> Value {
        #[derive(Deserialize)]
        struct Fields {
            #[serde(default)]
            status: Value,
        }
        self.cx
            .object()
            .decode()
            .map_or(Value::Null, |it: Fields| it.status)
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
