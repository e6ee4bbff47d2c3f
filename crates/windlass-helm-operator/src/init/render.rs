//! Finds the objects that a chart can make, with `helm template` and no cluster.

use std::{
    io::{Seek, Write},
    path::Path,
    process::Command,
};

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value};
use windlass::ownership::manifest;
use windlass_helm::{Chart, merge};

/// The keys with which charts switch features on.
const SWITCHES: [&str; 4] = ["enabled", "enable", "create", "install"];

type Values = Map<String, Value>;

pub(super) struct Renderer<'a> {
    pub(super) helm: &'a Path,
    pub(super) chart: &'a Chart,
    pub(super) api_versions: &'a [String],
}

pub(super) struct Rendered {
    /// From every render, so with repeats.
    pub(super) objects: Vec<Value>,
    /// Switches that the chart refused, usually for want of another value.
    pub(super) untried: Vec<String>,
}

impl Renderer<'_> {
    pub(super) fn with_values(&self, values: &Values) -> Result<Rendered> {
        let mut objects = self.template(values, false)?;
        // Some charts refuse an upgrade for which `lookup` finds nothing.
        objects.extend(self.template(values, true).into_iter().flatten());
        Ok(Rendered {
            objects,
            untried: Vec::new(),
        })
    }

    /// Adds what the chart makes with its switches on, as many at once as it accepts.
    pub(super) fn add_optional_features(
        &self,
        given: &Values,
        rendered: &mut Rendered,
    ) -> Result<()> {
        let mut values = self.chart.all_default_values()?;
        merge(&mut values, given);
        let switches = switches_left_off(&values);
        let mut accepted = given.clone();
        let mut batches = vec![switches.as_slice()];
        while let Some(batch) = batches.pop().filter(|batch| !batch.is_empty()) {
            let mut trial = accepted.clone();
            batch.iter().for_each(|path| switch_on(&mut trial, path));
            match (self.template(&trial, false), batch) {
                (Ok(objects), _) => {
                    rendered.objects.extend(objects);
                    accepted = trial;
                }
                (Err(_), [path]) => rendered.untried.push(path.join(".")),
                (Err(_), _) => {
                    let (first, second) = batch.split_at(batch.len() / 2);
                    batches.extend([second, first]);
                }
            }
        }
        Ok(())
    }

    fn template(&self, values: &Values, is_upgrade: bool) -> Result<Vec<Value>> {
        let mut input = tempfile::tempfile()?;
        input.write_all(&serde_json::to_vec(values)?)?;
        input.rewind()?;
        let output = Command::new(self.helm)
            .args(["template", "sample"])
            .arg(self.chart.path())
            .args([
                "--namespace=sample",
                "--include-crds",
                "--skip-tests",
                "--values=-",
            ])
            .arg(format!("--is-upgrade={is_upgrade}"))
            .args(
                self.api_versions
                    .iter()
                    .map(|api| format!("--api-versions={api}")),
            )
            .stdin(input)
            .output()
            .with_context(|| {
                format!(
                    "cannot run {}; install Helm, or name it with --helm",
                    self.helm.display()
                )
            })?;
        ensure!(
            output.status.success(),
            "the chart does not render; if it needs values, give them with --values: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        );
        manifest::parse(&output.stdout).context("cannot read what the chart renders")
    }
}

fn switches_left_off(values: &Values) -> Vec<Vec<&str>> {
    let mut paths = Vec::new();
    for (key, value) in values {
        match value {
            Value::Bool(false) if SWITCHES.contains(&key.as_str()) => {
                paths.push(vec![key.as_str()])
            }
            Value::Object(inner) => {
                paths.extend(
                    switches_left_off(inner)
                        .into_iter()
                        .map(|path| [vec![key.as_str()], path].concat()),
                );
            }
            _ => {}
        }
    }
    paths
}

fn switch_on(values: &mut Values, path: &[&str]) {
    let nest =
        |inner: Value, key: &&str| Value::Object(Values::from_iter([(key.to_string(), inner)]));
    if let Value::Object(switch) = path.iter().rev().fold(Value::Bool(true), nest) {
        merge(values, &switch);
    }
}
