//! The types of `batch/v1`.

use serde_json::Value;

use super::Type::{Bool, Int32, Int64, List, Struct, Text, Time};
use super::meta::{ANY_OBJECT, LABEL_SELECTOR, OBJECT_META, PROBED_CONDITION};
use super::pod::POD_TEMPLATE;
use super::{Shape, always, omit_zero, optional};
use crate::json;

pub(crate) static JOB: Shape = Shape::new(&[
    always("spec", Struct(&JOB_SPEC)),
    always("status", Struct(&JOB_STATUS)),
])
.extending(&ANY_OBJECT);

static JOB_SPEC: Shape = Shape::new(&[])
    .extending(&TEMPLATE_SPEC)
    .finished_by(default_job);

/// A Job's spec without the defaults, which a CronJob's template does not get.
static TEMPLATE_SPEC: Shape = Shape::new(&[
    optional("parallelism", Int32),
    optional("completions", Int32),
    optional("activeDeadlineSeconds", Int64),
    optional("podFailurePolicy", Struct(&FAILURE_POLICY)),
    optional("successPolicy", Struct(&SUCCESS_POLICY)),
    optional("backoffLimit", Int32),
    optional("backoffLimitPerIndex", Int32),
    optional("maxFailedIndexes", Int32),
    optional("selector", Struct(&LABEL_SELECTOR)),
    optional("manualSelector", Bool),
    always("template", Struct(&POD_TEMPLATE)),
    optional("ttlSecondsAfterFinished", Int32),
    optional("completionMode", Text),
    optional("suspend", Bool),
    optional("podReplacementPolicy", Text),
    optional("managedBy", Text),
]);

static FAILURE_POLICY: Shape = Shape::new(&[omit_zero("rules", List(&Struct(&FAILURE_RULE)))]);

pub(crate) static FAILURE_RULE: Shape = Shape::new(&[
    always("action", Text),
    optional("onExitCodes", Struct(&EXIT_CODES)),
    omit_zero("onPodConditions", List(&Struct(&CONDITION_PATTERN))),
]);

static EXIT_CODES: Shape = Shape::new(&[
    optional("containerName", Text),
    always("operator", Text),
    omit_zero("values", List(&Int32)),
]);

static CONDITION_PATTERN: Shape = Shape::new(&[
    always("type", Text),
    omit_zero("status", Text).or_text("True"),
]);

static SUCCESS_POLICY: Shape = Shape::new(&[omit_zero("rules", List(&Struct(&SUCCESS_RULE)))]);

static SUCCESS_RULE: Shape = Shape::new(&[
    optional("succeededIndexes", Text),
    optional("succeededCount", Int32),
]);

static JOB_STATUS: Shape = Shape::new(&[
    omit_zero("conditions", List(&Struct(&PROBED_CONDITION))),
    optional("startTime", Time),
    optional("completionTime", Time),
    omit_zero("active", Int32),
    omit_zero("succeeded", Int32),
    omit_zero("failed", Int32),
    optional("terminating", Int32),
    omit_zero("completedIndexes", Text),
    optional("failedIndexes", Text),
    optional("uncountedTerminatedPods", Struct(&UNCOUNTED)),
    optional("ready", Int32),
]);

static UNCOUNTED: Shape = Shape::new(&[
    omit_zero("succeeded", List(&Text)),
    omit_zero("failed", List(&Text)),
]);

pub(crate) static CRON_JOB: Shape = Shape::new(&[
    always("spec", Struct(&CRON_JOB_SPEC)),
    always("status", Struct(&CRON_JOB_STATUS)),
])
.extending(&ANY_OBJECT);

static CRON_JOB_SPEC: Shape = Shape::new(&[
    always("schedule", Text),
    optional("timeZone", Text),
    optional("startingDeadlineSeconds", Int64),
    omit_zero("concurrencyPolicy", Text).or_text("Allow"),
    optional("suspend", Bool).or_bool(false),
    always("jobTemplate", Struct(&JOB_TEMPLATE)),
    optional("successfulJobsHistoryLimit", Int32).or_int(3),
    optional("failedJobsHistoryLimit", Int32).or_int(1),
]);

static JOB_TEMPLATE: Shape = Shape::new(&[
    always("metadata", Struct(&OBJECT_META)),
    always("spec", Struct(&TEMPLATE_SPEC)),
]);

static CRON_JOB_STATUS: Shape = Shape::new(&[
    omit_zero("active", List(&Struct(&OBJECT_REFERENCE))),
    optional("lastScheduleTime", Time),
    optional("lastSuccessfulTime", Time),
]);

static OBJECT_REFERENCE: Shape = Shape::new(&[
    omit_zero("apiVersion", Text),
    omit_zero("kind", Text),
    omit_zero("namespace", Text),
    omit_zero("name", Text),
    omit_zero("uid", Text),
    omit_zero("resourceVersion", Text),
    omit_zero("fieldPath", Text),
]);

fn default_job(spec: &mut Value) {
    if spec["parallelism"].is_null() {
        json::fill(spec, &["completions"], 1);
        json::set(spec, &["parallelism"], 1);
    }
    let retries = if spec["backoffLimitPerIndex"].is_null() {
        6
    } else {
        i32::MAX
    };
    let replaced_when = if spec["podFailurePolicy"].is_null() {
        "TerminatingOrFailed"
    } else {
        "Failed"
    };
    json::fill(spec, &["backoffLimit"], retries);
    json::fill(spec, &["podReplacementPolicy"], replaced_when);
    json::fill(spec, &["completionMode"], "NonIndexed");
    json::fill(spec, &["suspend"], false);
    json::fill(spec, &["manualSelector"], false);
}
