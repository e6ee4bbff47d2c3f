//! The rules of a CronJob.

use super::kind::{self, Kind, Status, Write};
use super::{job, schedule};
use crate::field::Field;
use crate::{json, metadata, schema};

/// The name of each Job is 11 characters longer, and must fit a label.
const MAX_NAME_BYTES: usize = 52;

pub(super) static CRON_JOB: Kind = Kind {
    pod_spec: Some("spec.jobTemplate.spec.template.spec"),
    validate,
    warn,
    status: Some(Status::UNCHECKED),
    ..Kind::workload("batch", "CronJob", &schema::batch::CRON_JOB)
};

fn validate(object: &Field<'_>, write: &Write<'_>) {
    if write.is_create() {
        kind::validate_name(object, metadata::DNS_NAME);
        let name = object.get("metadata").get("name");
        if name.text().len() > MAX_NAME_BYTES {
            name.invalid(format!("must be at most {MAX_NAME_BYTES} characters"));
        }
    }
    let (spec, old) = (object.get("spec"), &write.stored()["spec"]);
    let (times, zone) = (spec.get("schedule"), spec.get("timeZone"));
    times.require_matching(schedule::SCHEDULE);
    if times.text().contains("TZ")
        && (zone.is_set() || !json::text(&old["schedule"]).contains("TZ"))
    {
        times.invalid("must leave the time zone to the field timeZone");
    }
    if *zone.value() != old["timeZone"] {
        zone.matches(schedule::TIME_ZONE);
    }
    spec.get("concurrencyPolicy")
        .one_of(&["Allow", "Forbid", "Replace"]);
    for count in spec.find_all(&[
        "startingDeadlineSeconds",
        "successfulJobsHistoryLimit",
        "failedJobsHistoryLimit",
    ]) {
        count.not_negative();
    }

    let job = spec.get("jobTemplate").get("spec");
    job::spec::validate(&job, write.gates);
    if let Some(selector) = job.find("selector") {
        selector.invalid("the server makes one for each Job");
    }
    if job.get("manualSelector").is_true() {
        job.get("manualSelector").not_supported(&["false"]);
    }
}

fn warn(object: &Field<'_>, write: &Write<'_>) {
    kind::warn_of_name(object, write);
    let spec = object.get("spec");
    if write.starts_generation(object) {
        job::spec::warn(&spec.get("jobTemplate").get("spec"));
    }
    if spec.text_of("schedule").contains("TZ") {
        spec.get("schedule")
            .warn("should leave the time zone to the field timeZone");
    }
}
