//! Connects `windlass-actuation` to the queue and the reconciler.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use windlass_actuation::{Actuator, Affected, Progress};
use windlass_workqueue::Priority;

use crate::{
    Context, Ending, Error, Outcome, Wake, builder::Settings, handle::Shared,
    reconciler::AnyReconciler,
};

pub(crate) fn actuator(settings: &Settings, shared: Weak<Shared>) -> Actuator {
    Actuator::in_program(
        &settings.cache,
        settings.program.as_deref(),
        &settings.name,
        &settings.query,
        settings.policy.clone(),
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
    if reconciler.has_cleanup(cx) {
        subject.expect_cleanup();
    }
    let course = subject.begin().await?;
    let result = reconciler.call(course, cx).await;
    let message = result.as_ref().err().map(Error::to_string);
    let progress = match (&message, result.as_ref().ok().and_then(|it| it.again)) {
        (Some(message), _) => Progress::Failed(message),
        (None, Some((_, Priority::Normal))) => Progress::Unfinished,
        (None, Some(_)) => Progress::Scheduled,
        (None, None) => Progress::Done,
    };
    match (result, subject.finish(progress).await) {
        (_, Ok(Some(delay))) if subject.is_outdated() => {
            tracing::debug!(error = message, "the reconcile read what is no longer so");
            Ok(Outcome::again_after(delay))
        }
        (Ok(outcome), timer) => {
            let timer = timer?.map(|it| (it, Priority::Low));
            let again = outcome.again.into_iter().chain(timer).min_by_key(|it| it.0);
            Ok(Outcome { again })
        }
        (Err(error), Ok(_)) => Err(error),
        // If the failure cannot be shown, even a terminal one is tried again.
        (Err(error), Err(also)) => Err(format!("{error}; {also}").into()),
    }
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
