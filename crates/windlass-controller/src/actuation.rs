//! Connects `windlass-actuation` to the queue and the reconciler.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use windlass_actuation::{Actuator, Affected, Course, Progress};
use windlass_workqueue::Priority;

use crate::{
    Context, Ending, Error, Outcome, Wake, builder::Settings, handle::Shared,
    reconciler::AnyReconciler,
};

pub(crate) fn actuator(settings: &Settings, shared: Weak<Shared>) -> Actuator {
    let (kind, policy) = (settings.query.gvk().clone(), settings.policy.clone());
    Actuator::new(
        &settings.cache,
        &settings.name,
        kind,
        policy,
        move |affected| {
            shared.upgrade().inspect(|shared| match affected {
                Affected::Owner(key, event) => {
                    shared.wake_by(key, event, Wake::Related(Arc::new(event.object().id())));
                }
                Affected::Pause(namespace) => shared.wake_all(&Wake::Pause, |key| {
                    namespace.is_none() || key.namespace() == namespace
                }),
                _ => shared.wake_all(&Wake::Relisted, |_| true),
            });
        },
    )
}

/// Runs the gate, then the reconciler or its clean-up, then the status and the finalizer.
pub(crate) async fn around(reconciler: &dyn AnyReconciler, cx: &Context) -> Result<Outcome, Error> {
    let subject = cx.subject();
    let course = subject.begin().await?;
    let outcome = match reconciler.call(course, cx).await {
        Ok(outcome) => outcome,
        Err(error) => {
            // If the failure cannot be shown, even a terminal one is tried again.
            let message = error.to_string();
            let shown = subject.finish(Progress::Failed(&message)).await;
            return Err(shown.map_or_else(|also| format!("{message}; {also}").into(), |_| error));
        }
    };
    let progress = match outcome.again {
        Some((_, Priority::Normal)) => Progress::Unfinished,
        Some(_) if course == Course::CleanUp => Progress::Unfinished,
        _ => Progress::Done,
    };
    let timer = subject
        .finish(progress)
        .await?
        .map(|it| (it, Priority::Low));
    let again = outcome.again.into_iter().chain(timer).min_by_key(|it| it.0);
    Ok(Outcome { again })
}

/// Keeps `Ready` from outliving a panic or a timeout. A panic's text could quote a Secret.
pub(crate) async fn show_abrupt_end(cx: &Context, ending: Ending) {
    let shown = cx.subject().finish(Progress::Failed(match ending {
        Ending::Panicked => "the reconcile panicked; see the controller's log",
        _ => "the reconcile timed out",
    }));
    // The key is retried whether or not this works.
    let _ = tokio::time::timeout(Duration::from_secs(10), shown).await;
}
