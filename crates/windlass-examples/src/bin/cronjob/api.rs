//! The custom resource. Its versions differ in how they write the schedule.

use k8s_openapi::{api::batch::v1::JobTemplateSpec, apimachinery::pkg::apis::meta::v1::Time};
use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use windlass::prelude::StandardStatus;

pub(crate) mod v1 {
    use super::*;

    #[derive(Clone, Debug, CustomResource, Deserialize, Serialize, JsonSchema)]
    #[kube(group = "example.com", version = "v1", kind = "CronJob")]
    #[kube(namespaced, status = "Status")]
    pub(crate) struct Spec {
        /// Five cron fields, in UTC.
        pub(crate) schedule: String,
        #[serde(flatten)]
        pub(crate) runs: Runs,
    }
}

pub(crate) mod v2 {
    use super::*;

    #[derive(Clone, Debug, CustomResource, Deserialize, Serialize, JsonSchema)]
    #[kube(group = "example.com", version = "v2", kind = "CronJob")]
    #[kube(namespaced, status = "Status")]
    pub(crate) struct Spec {
        /// Cron fields, in UTC. Each is `*` by default.
        pub(crate) schedule: Schedule,
        #[serde(flatten)]
        pub(crate) runs: Runs,
    }
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Schedule {
    minute: String,
    hour: String,
    day_of_month: String,
    month: String,
    day_of_week: String,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Runs {
    /// The Job of each run.
    #[schemars(schema_with = "any_object")]
    pub(crate) job_template: JobTemplateSpec,
    /// A run that is later than this is skipped.
    pub(crate) starting_deadline_seconds: Option<u32>,
    /// What a run does while the last one is active.
    pub(crate) concurrency_policy: Option<Concurrency>,
    /// Starts no new run.
    pub(crate) suspend: Option<bool>,
    /// How many completed Jobs to keep.
    pub(crate) successful_jobs_history_limit: Option<u16>,
    /// How many failed Jobs to keep.
    pub(crate) failed_jobs_history_limit: Option<u16>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub(crate) enum Concurrency {
    Allow,
    Forbid,
    Replace,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Status {
    #[serde(flatten)]
    standard: StandardStatus,
    /// The names of the Jobs that have not finished.
    active: Option<Vec<String>>,
    /// When the last run was due.
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub(crate) last_schedule_time: Option<Time>,
}

fn any_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

impl From<[&str; 5]> for Schedule {
    fn from(fields: [&str; 5]) -> Self {
        let [minute, hour, day_of_month, month, day_of_week] = fields.map(str::to_owned);
        Self {
            minute,
            hour,
            day_of_month,
            month,
            day_of_week,
        }
    }
}

impl Default for Schedule {
    fn default() -> Self {
        ["*"; 5].into()
    }
}

impl From<v2::CronJob> for v1::CronJob {
    fn from(new: v2::CronJob) -> Self {
        let v2::Spec { schedule: at, runs } = new.spec;
        let schedule = [
            at.minute,
            at.hour,
            at.day_of_month,
            at.month,
            at.day_of_week,
        ]
        .join(" ");
        Self {
            metadata: new.metadata,
            spec: v1::Spec { schedule, runs },
            status: new.status,
        }
    }
}

impl TryFrom<v1::CronJob> for v2::CronJob {
    type Error = &'static str;

    fn try_from(old: v1::CronJob) -> Result<Self, Self::Error> {
        let v1::Spec { schedule, runs } = old.spec;
        let schedule = fields(&schedule)?.into();
        Ok(Self {
            metadata: old.metadata,
            spec: v2::Spec { schedule, runs },
            status: old.status,
        })
    }
}

pub(crate) fn fields(schedule: &str) -> Result<[&str; 5], &'static str> {
    let fields = Vec::from_iter(schedule.split(' ')).try_into();
    fields.map_err(|_| "a schedule has five fields, with one space between them")
}
