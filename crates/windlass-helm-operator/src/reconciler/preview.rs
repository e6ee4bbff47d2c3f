//! What a reconcile would do, found with the operator's own sets of children, in dry runs.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, anyhow, bail};
use serde_json::Value;
use windlass::{
    actuation::{Action, Plan, Verdict},
    object::ObjectId,
};
use windlass_helm::{
    Hook, Inputs, Likeness, Next, Operation, Progress, Record, Redactor, Release, Step,
};

use super::{
    begin, blocking, claim, crds,
    objects::{self, Members, prepare},
    rehearse::lacks_a_sibling,
    repair,
    resource::{Freshness, Resource},
    status::{self, Halt},
    store::Store,
    tenant,
};
use crate::plan::{Change, Course, Field, Forecast};

pub(super) async fn preview(resource: &Resource<'_>) -> Forecast {
    let mut forecast = Forecast::new(resource.cx.object().id());
    if let Err(halt) = look(resource, &mut forecast).await {
        forecast.fail(match halt {
            Halt::Refused { message, .. } | Halt::Waiting(message, _) => message,
            Halt::Failed(failure) | Halt::BackingOff(failure) => failure.cause,
            Halt::Stopping => "it was interrupted".into(),
            Halt::Error(error) => windlass_helm::with_missing_rules(&format!("{error:#}")),
        });
    }
    forecast
}

async fn look(resource: &Resource<'_>, forecast: &mut Forecast) -> Result<(), Halt> {
    match resource.cx.subject().verdict().await? {
        Verdict::Invalid(error) => return Err(error.into()),
        Verdict::Paused(_) => return forecast.end(Course::None, "it is paused"),
        Verdict::Skip => {
            return forecast.end(
                Course::None,
                "its interval is 0, so only a change of its spec counts",
            );
        }
        Verdict::Delete(_) => return forecast.end(Course::Uninstall, "it is being deleted"),
        _ => {}
    }
    let inputs = resource.inputs(Freshness::Live).await?;
    tenant::require(resource, Freshness::Live).await?;
    let mut store = Store::read(resource).await?;
    claim::check(resource, &mut store).await?;
    let history = store.history().clone();
    let is_confidential =
        inputs.is_confidential() || history.records().iter().any(Record::is_confidential);
    let mut preview = Preview {
        resource,
        inputs: &inputs,
        store,
        forecast,
        is_confidential,
    };
    Ok(match history.next(
        &inputs,
        resource.now(),
        resource.operator.settings.patience(),
    ) {
        Next::Keep => preview.repair().await,
        Next::Compare(record) => preview.takeover(record).await,
        Next::Deploy(operation) => preview.deployment(operation, None).await,
        Next::Resume(record) | Next::Wait(record, _) | Next::Interrupt(record) => {
            preview.forecast.end(
                Course::Unknown,
                format!("revision {} is unfinished", record.revision()),
            )
        }
        Next::RollBack(record) => preview.forecast.end(
            Course::Unknown,
            format!("a rollback to revision {} comes first", record.revision()),
        ),
    }?)
}

struct Preview<'a> {
    resource: &'a Resource<'a>,
    inputs: &'a Inputs,
    store: Store<'a>,
    forecast: &'a mut Forecast,
    /// Whether any field may hold, or have held, a value from a source.
    is_confidential: bool,
}

impl Preview<'_> {
    async fn repair(&mut self) -> Result<()> {
        let Some(record) = self.store.history().deployed().cloned() else {
            return Ok(());
        };
        let members = Members::of(self.resource, &self.store.content(&record).await?).await?;
        let dropped = repair::dropped_by(self.resource, &mut self.store, &record, &members).await?;
        let plan = objects::whole(self.resource, &members, dropped)?
            .only_repair()
            .plan()
            .await?;
        self.add_steps(&plan, &[&members], &BTreeSet::new())?;
        if plan.changes_anything() {
            self.forecast.course = Course::Repair;
        }
        Ok(())
    }

    async fn takeover(&mut self, record: &Record) -> Result<()> {
        let found = self.store.content(record).await?;
        match blocking(|| found.likeness(self.inputs.chart(), self.inputs.values()))? {
            Likeness::Same => self.repair().await,
            Likeness::Unsure => self.deployment(Operation::Upgrade, Some(&found)).await,
            Likeness::Different => self.deployment(Operation::Upgrade, None).await,
        }
    }

    /// A revision `in_doubt` is taken as it stands if it renders alike, and loses no object if not.
    async fn deployment(&mut self, operation: Operation, in_doubt: Option<&Release>) -> Result<()> {
        let (resource, inputs) = (self.resource, self.inputs);
        let course = if operation == Operation::Install {
            Course::Install
        } else {
            Course::Upgrade
        };
        let definitions = crds::preview(resource, inputs).await?;
        let lacks_a_kind = definitions
            .iter()
            .any(|(action, _)| *action == Action::Create);
        let definitions = definitions
            .iter()
            .map(|(action, id)| Change::new(action, id));
        let request = begin::request(resource, &self.store, inputs, operation);
        let render = async || {
            let rendered = resource.operator.renderer.render(request).await;
            rendered.map_err(|error| resource.redactor(inputs.values()).clean(&error.to_string()))
        };
        let release = match render().await {
            Ok(release) => release,
            Err(cause) if lacks_a_kind => {
                self.forecast.changes.extend(definitions);
                return self.forecast.end(
                    course,
                    format!("cannot tell the rest until crds/ is installed: {cause}"),
                );
            }
            Err(cause) => bail!(cause),
        };
        if let Some(found) = in_doubt
            && blocking(|| release.renders_as(found))?
        {
            return self.repair().await;
        }
        self.forecast.course = course;
        self.forecast.chart_version = Some(release.chart_version().to_owned());
        self.forecast.changes.extend(definitions);

        let members = Members::of(resource, &release).await?;
        let again = Members::of(resource, &render().await.map_err(|cause| anyhow!(cause))?).await?;
        let random = differing(&members, &again)?;
        let former = match self.store.history().base().cloned() {
            Some(base) => Some(Members::of(resource, &self.store.content(&base).await?).await?),
            None => None,
        };
        let replaced = former
            .iter()
            .filter(|_| in_doubt.is_none())
            .flat_map(|it| it.removable.clone());
        let dropped = repair::lacking(
            &members,
            status::listed_objects(&resource.stored_status())
                .into_iter()
                .chain(replaced),
        );
        let plan = objects::whole(resource, &members, dropped)?.plan().await?;
        for step in blocking(|| operation.steps(&release, Progress::default()))? {
            match step {
                Step::Hook(hook) => self.add_hook(&release, &hook).await?,
                Step::Objects => self.add_steps(
                    &plan,
                    &Vec::from_iter(former.iter().chain([&members])),
                    &random,
                )?,
                Step::Discard(_) => {}
            }
        }
        // Pruning follows the last hook.
        self.forecast
            .changes
            .sort_by_key(|change| change.action == "prune");
        Ok(())
    }

    async fn add_hook(&mut self, release: &Release, hook: &Hook) -> Result<()> {
        let (object, id) = prepare(self.resource, release, hook.object().clone()).await?;
        let id = id.map_or_else(|| ObjectId::of_manifest(&object), Ok)?;
        let mut change = Change::new("run", &id);
        change.hook = Some(hook.event());
        if let Some(prefix) = object["metadata"]["generateName"]
            .as_str()
            .filter(|it| id.key().name().starts_with(it))
        {
            change.name = format!("{prefix}*");
        }
        self.forecast.changes.push(change);
        Ok(())
    }

    /// `revisions` are those whose values the plan may quote.
    fn add_steps(
        &mut self,
        plan: &Plan,
        revisions: &[&Members],
        random: &BTreeSet<ObjectId>,
    ) -> Result<()> {
        let all = |of: &dyn Fn(&Members) -> Result<Redactor>| {
            revisions
                .iter()
                .map(|it| of(it))
                .collect::<Result<Vec<_>>>()
        };
        let (redactors, secrets) = (
            all(&|it| it.redactor(self.resource))?,
            all(&|it| it.secrets(self.resource, false))?,
        );
        let has_hooks_before = self
            .forecast
            .changes
            .iter()
            .any(|change| change.hook.is_some());
        for step in plan.steps() {
            let is_random = random.contains(step.id());
            let reason = || {
                redactors
                    .iter()
                    .fold(step.reason().to_owned(), |text, it| it.clean(&text))
            };
            let mut change = Change::new(step.action(), step.id());
            match step.action() {
                Action::Keep if !is_random => continue,
                Action::Refuse if lacks_a_sibling(step.reason()) || has_hooks_before => {
                    change.action = "apply".into();
                    change.doubt = Some(format!(
                        "it is refused now, but what comes before it may mend that: {}",
                        reason()
                    ));
                }
                Action::Refuse => {
                    self.forecast
                        .fail(format!("{} is refused: {}", step.id(), reason()))
                }
                Action::Drifted | Action::Wait => change.reason = Some(reason()),
                _ => {}
            }
            if is_random {
                change
                    .doubt
                    .get_or_insert("it differs from one render to the next".into());
            }
            for field in step.changes() {
                let sides = [field.before(), field.after()];
                let is_secret = |text: &&str| secrets.iter().any(|it| it.is_in(&(*text).into()));
                let is_hidden =
                    self.is_confidential || is_random || sides.iter().flatten().any(is_secret);
                change
                    .fields
                    .push(Field::new(field.path(), (!is_hidden).then_some(sides)));
            }
            self.forecast.changes.push(change);
        }
        Ok(())
    }
}

/// The objects that two renders of the same inputs disagree on.
fn differing(one: &Members, other: &Members) -> Result<BTreeSet<ObjectId>> {
    let by_id = |members: &Members| -> Result<BTreeMap<ObjectId, Value>> {
        let objects = members.objects()?.into_iter();
        Ok(objects
            .filter_map(|it| Some((ObjectId::of_manifest(&it).ok()?, it)))
            .collect())
    };
    let (mut one, other) = (by_id(one)?, by_id(other)?);
    one.retain(|id, object| other.get(id) != Some(object));
    Ok(one.into_keys().collect())
}
