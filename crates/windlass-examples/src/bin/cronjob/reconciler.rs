//! Starts the run that is due, and says which earlier Jobs stay. The others are pruned.

use chrono::{DateTime, SubsecRound, Utc};
use k8s_openapi::{api::batch::v1::Job, apimachinery::pkg::apis::meta::v1::Time};
use kube::ResourceExt;
use windlass::prelude::*;

use crate::{
    api::{Concurrency, v1::CronJob},
    rules,
};

const OWNER: &str = "example.com/cronjob";
const SCHEDULED_AT: &str = "example.com/scheduled-at";

pub(crate) struct CronJobs;

struct Run {
    due: DateTime<Utc>,
    name: String,
    /// `Complete` or `Failed`.
    end: Option<String>,
}

#[async_trait]
impl Reconciler for CronJobs {
    type Object = CronJob;

    async fn reconcile(&self, cron: Arc<CronJob>, cx: &Context) -> Result<Outcome, Error> {
        let (spec, now) = (
            &cron.spec.runs,
            DateTime::<Utc>::from(cx.cache().clock().now()),
        );
        let schedule = rules::parse(&cron.spec.schedule).map_err(Error::terminal)?;
        let selector = format!("{OWNER}={}", cx.key().name()).parse()?;
        let jobs = cx.list::<Job>(&selector).await?;
        let mut runs = Vec::from_iter(jobs.iter().filter_map(run));
        runs.sort_by_key(|run| std::cmp::Reverse(run.due));

        let recorded = cron
            .status
            .as_ref()
            .and_then(|it| utc(&it.last_schedule_time));
        let due = schedule.find_previous_occurrence(&now.trunc_subsecs(0), true)?;
        // A listed Job is no proof of a run: the list may be from before a restore of etcd.
        let is_listed = runs.iter().any(|run| run.due == due);
        let is_new = Some(due) > recorded.or(utc(&cron.metadata.creation_timestamp));
        let deadline = spec.starting_deadline_seconds.map_or(i64::MAX, i64::from);
        let missed = is_new && !is_listed && (now - due).num_seconds() > deadline;
        let is_busy = runs.iter().any(|run| run.end.is_none() && run.due != due);
        let must_wait = is_busy && spec.concurrency_policy == Some(Concurrency::Forbid);
        let suspended = spec.suspend == Some(true);
        let started = (is_new && !missed && !must_wait && !suspended).then(|| job(&cron, due));
        runs.splice(..0, started.iter().filter(|_| !is_listed).filter_map(run));
        let last = started.as_ref().map(|_| due).or(recorded);

        let newest = |end, limit: Option<u16>| {
            let alike = runs.iter().filter(|run| run.end.as_deref() == end);
            Vec::from_iter(
                alike
                    .take(limit.map_or(usize::MAX, usize::from))
                    .map(|run| run.name.clone()),
            )
        };
        let replaces = spec.concurrency_policy == Some(Concurrency::Replace);
        let active = newest(None, replaces.then_some(1));
        let failed = newest(Some("Failed"), spec.failed_jobs_history_limit);
        let complete = newest(Some("Complete"), spec.successful_jobs_history_limit);
        let mut stay = [&active[..], &failed, &complete].concat();
        // Until the status has recorded a run, only its Job keeps it from being started again.
        stay.extend(
            runs.first()
                .filter(|run| Some(run.due) > recorded)
                .map(|run| run.name.clone()),
        );
        // Only a Job that was seen may go: one that the list lacks may be newer than the list.
        let mut surplus = Vec::from_iter(runs.iter().map(|run| run.name.clone()));
        surplus.retain(|name| !stay.contains(name));
        let children = started
            .into_iter()
            .fold(cx.children(), |it, job| it.once(job));
        let children =
            children.leave_if(move |job| surplus.iter().all(|it| it != job.key().name()));
        children.apply().await?;

        cx.status().set_field("lastScheduleTime", last.map(rfc3339));
        cx.status().set_field("active", &active);
        let reason = match () {
            () if suspended => "Suspended",
            () if missed => "MissedSchedule",
            () if !failed.is_empty() => "JobsFailed",
            () if !active.is_empty() => "JobsActive",
            () => "AllJobsCompleted",
        };
        let degraded = matches!(reason, "MissedSchedule" | "JobsFailed");
        let message = format!("{} active, {} failed", active.len(), failed.len());
        let show = |kind, holds| {
            cx.status()
                .set_condition(Condition::new(kind, holds, reason, &message))
        };
        show("Available", !suspended && !degraded);
        show("Progressing", !active.is_empty());
        show("Degraded", degraded);

        let next = schedule.find_next_occurrence(&now.trunc_subsecs(0), false)?;
        Ok(Outcome::resync_after((next - now).to_std()?))
    }
}

/// Its name comes from its time, so that no run starts twice.
fn job(cron: &CronJob, due: DateTime<Utc>) -> Job {
    let template = cron.spec.runs.job_template.clone();
    let (from, mut job) = (template.metadata.unwrap_or_default(), Job::default());
    (job.metadata.labels, job.metadata.annotations) = (from.labels, from.annotations);
    job.metadata.name = Some(format!("{}-{}", cron.name_any(), due.timestamp()));
    job.labels_mut().insert(OWNER.into(), cron.name_any());
    job.annotations_mut()
        .insert(SCHEDULED_AT.into(), rfc3339(due));
    job.spec = template.spec;
    job
}

fn run(job: &Job) -> Option<Run> {
    let conditions = job
        .status
        .iter()
        .flat_map(|it| it.conditions.iter().flatten());
    let mut held = conditions
        .filter(|it| it.status == "True")
        .map(|it| it.type_.clone());
    Some(Run {
        due: job.annotations().get(SCHEDULED_AT)?.parse().ok()?,
        name: job.name_any(),
        end: held.find(|it| it == "Complete" || it == "Failed"),
    })
}

fn utc(time: &Option<Time>) -> Option<DateTime<Utc>> {
    DateTime::from_timestamp(time.as_ref()?.0.as_second(), 0)
}

fn rfc3339(time: DateTime<Utc>) -> String {
    time.to_rfc3339_opts(chrono::SecondsFormat::Secs, true)
}
