//! Defaults and validation. The API server converts a `v2` for them.

use kube::ResourceExt;
use windlass::{prelude::*, strategy::CustomResource};

use crate::api::{self, Concurrency, v1::CronJob};

/// A Job's name has at most 63 characters, and ours end in a hyphen and ten digits.
const LONGEST_NAME: usize = 52;

pub(crate) fn strategy() -> CustomResource {
    CronJob::strategy()
        .with_defaults(|cron: &mut CronJob| {
            let runs = &mut cron.spec.runs;
            runs.concurrency_policy.get_or_insert(Concurrency::Allow);
            runs.suspend.get_or_insert(false);
            runs.successful_jobs_history_limit.get_or_insert(3);
            runs.failed_jobs_history_limit.get_or_insert(1);
        })
        .with_validation(|cron: &CronJob, _old| {
            let (name, text) = (cron.name_any(), &*cron.spec.schedule);
            let mut errors = Vec::new();
            if name.len() > LONGEST_NAME {
                errors.push(FieldError::invalid(
                    "metadata.name",
                    name,
                    "must have at most 52 characters",
                ));
            }
            if let Err(error) = parse(text) {
                errors.push(FieldError::invalid(
                    "spec.schedule",
                    text,
                    error.to_string(),
                ));
            }
            errors
        })
}

pub(crate) fn parse(schedule: &str) -> Result<croner::Cron, Error> {
    api::fields(schedule)?;
    Ok(schedule.parse()?)
}
