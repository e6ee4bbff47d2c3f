//! What is done with the writes to one resource.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::task::{JoinError, spawn_blocking};
use windlass_object::Gvk;
use windlass_strategy::Strategy;

use crate::admission::{self, Admission, Denial, Step, Turn};
use crate::review::{Answer, Phase, Question};
use crate::strategy;

/// Admits the writes to one resource: by a strategy, by async steps, or by both in that order.
///
/// A step must have no side effects, since the write may be a dry run or fail later. It is cancelled
/// if the API server stops waiting.
#[derive(Clone)]
pub struct Hook {
    pub(crate) gvk: Gvk,
    pub(crate) plural: String,
    pub(crate) strategy: Option<Arc<dyn Strategy>>,
    steps: Vec<(When, Step)>,
    pub(crate) object_selector: Option<Value>,
    pub(crate) namespace_selector: Option<Value>,
    pub(crate) timeout_seconds: Option<u8>,
    pub(crate) fails_open: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum When {
    Write(Phase),
    Delete,
}

impl Hook {
    /// Admits writes to the resource `plural`, such as `quorums`, in the strategy's group and
    /// version. The API server converts writes to other versions.
    pub fn new(strategy: impl Strategy + 'static, plural: impl Into<String>) -> Self {
        let hook = Self::for_resource(strategy.gvk(), plural);
        Self {
            strategy: Some(Arc::new(strategy)),
            ..hook
        }
    }

    /// A hook with no strategy, for a kind whose rules are another's, such as Pod.
    ///
    /// Unless it has a [`namespace_selector`](Self::namespace_selector), it leaves out the namespace
    /// of its own Service, so that its server can always start.
    pub fn for_resource(gvk: Gvk, plural: impl Into<String>) -> Self {
        Self {
            gvk,
            plural: plural.into(),
            strategy: None,
            steps: Vec::new(),
            object_selector: None,
            namespace_selector: None,
            timeout_seconds: None,
            fails_open: false,
        }
    }

    /// Adds a step that changes the object of a create or update. Fields that `T` does not know
    /// survive. It must be idempotent, since the server may call it twice.
    #[must_use]
    pub fn mutate<T, F>(mut self, step: impl Fn(Admission<T>) -> F + Send + Sync + 'static) -> Self
    where
        T: Serialize + DeserializeOwned + Send + 'static,
        F: Future<Output = Result<T, Denial>> + Send + 'static,
    {
        let step = admission::mutation(self.gvk.clone(), step);
        self.steps.push((When::Write(Phase::Mutate), step));
        self
    }

    /// Adds a check of creates and updates. Like [`mutate`](Self::mutate), it sees neither a write to
    /// `/status`, nor one that only removes finalizers from an object that is being deleted.
    #[must_use]
    pub fn validate<T, F>(
        mut self,
        step: impl Fn(Admission<T>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        T: DeserializeOwned,
        F: Future<Output = Result<(), Denial>> + Send + 'static,
    {
        (self.steps).push((When::Write(Phase::Validate), admission::check(step)));
        self
    }

    /// Adds a check of deletions, those by the garbage collector included. It gets the stored object.
    #[must_use]
    pub fn validate_delete<T, F>(
        mut self,
        step: impl Fn(Admission<T>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        T: DeserializeOwned,
        F: Future<Output = Result<(), Denial>> + Send + 'static,
    {
        self.steps.push((When::Delete, admission::check(step)));
        self
    }

    /// Only for objects whose labels, before or after the write, match this `LabelSelector`.
    #[must_use]
    pub fn object_selector(mut self, selector: Value) -> Self {
        self.object_selector = Some(selector);
        self
    }

    /// Only in namespaces whose labels match this `LabelSelector`.
    #[must_use]
    pub fn namespace_selector(mut self, selector: Value) -> Self {
        self.namespace_selector = Some(selector);
        self
    }

    /// How long the API server waits for an answer, from 1 to 30. Its default is 10.
    #[must_use]
    pub fn timeout_seconds(mut self, seconds: u8) -> Self {
        self.timeout_seconds = Some(seconds);
        self
    }

    /// Lets a write through when no answer comes. A [`Denial`] of any sort still refuses it.
    #[must_use]
    pub fn fail_open(mut self) -> Self {
        self.fails_open = true;
        self
    }

    /// Such as `quorums.v1.example.com`. The API server wants three parts or more.
    pub(crate) fn name(&self) -> String {
        let group = Some(self.gvk.group()).filter(|group| !group.is_empty());
        let group = group.unwrap_or("core");
        format!("{}.{}.{group}", self.plural, self.gvk.version())
    }

    pub(crate) fn path(&self, phase: Phase) -> String {
        match phase {
            Phase::Mutate => format!("/mutate/{}", self.name()),
            Phase::Validate => format!("/validate/{}", self.name()),
        }
    }

    pub(crate) fn operations(&self, phase: Phase) -> Vec<&'static str> {
        let has = |when| self.steps.iter().any(|it| it.0 == when);
        let mut operations = Vec::new();
        if self.strategy.is_some() || has(When::Write(phase)) {
            operations.extend(["CREATE", "UPDATE"]);
        }
        if phase == Phase::Validate && has(When::Delete) {
            operations.push("DELETE");
        }
        operations
    }

    /// Fails if the strategy panics.
    pub(crate) async fn answer(
        &self,
        phase: Phase,
        question: Question,
    ) -> Result<Answer, JoinError> {
        let allowed = Answer::Allowed { warnings: vec![] };
        if !self.operations(phase).contains(&&*question.operation) {
            return Ok(allowed);
        }
        let (gvk, sent) = (&self.gvk, &question.kind);
        let sent = Gvk::new(&sent.group, &sent.version, &sent.kind);
        if sent != *gvk {
            let message = format!("this webhook admits {gvk}, and was sent {sent}");
            return Ok(Answer::failure(message));
        }
        let (when, object) = match &*question.operation {
            "DELETE" => (When::Delete, &question.old_object),
            _ => (When::Write(phase), &question.object),
        };
        if !object["metadata"].is_object() {
            let message = "the review holds no object with metadata";
            return Ok(Answer::failure(message.to_owned()));
        }
        let question = Arc::new(question);
        let answer = match self.strategy.clone() {
            Some(rules) => {
                let question = Arc::clone(&question);
                // On a thread of its own, a slow strategy holds up no other request.
                spawn_blocking(move || strategy::admit(&*rules, phase, &question)).await?
            }
            None => allowed,
        };
        Ok(self.take_steps(when, question, answer).await)
    }

    async fn take_steps(&self, when: When, question: Arc<Question>, so_far: Answer) -> Answer {
        let steps = Vec::from_iter(self.steps.iter().filter(|it| it.0 == when));
        if steps.is_empty() || !question.sub_resource.is_empty() || only_finalizes(&question) {
            return so_far;
        }
        let mut object = match when {
            When::Delete => question.old_object.clone(),
            When::Write(_) => question.object.clone(),
        };
        match &so_far {
            Answer::Denied { .. } => return so_far,
            Answer::Patched { patch, .. } => {
                if let Err(error) = json_patch::patch(&mut object, patch) {
                    return Answer::failure(format!("the strategy's patch is faulty: {error}"));
                }
            }
            Answer::Allowed { .. } => {}
        }
        let turn = Turn::new(Arc::clone(&question));
        for (_, step) in steps {
            object = match step(turn.clone(), object).await {
                Ok(object) => object,
                Err(denial) => return denial.into_answer(&self.gvk, &question.name),
            };
        }
        let answer = match when {
            When::Write(Phase::Mutate) => strategy::patch(&question.object, object),
            _ => so_far,
        };
        answer.warn(turn.warnings())
    }
}

/// What a step looks up is often gone by now, and its refusal would hold the deletion up for ever.
fn only_finalizes(question: &Question) -> bool {
    if question.operation != "UPDATE" || question.object["metadata"]["deletionTimestamp"].is_null()
    {
        return false;
    }
    let [(new, left), (old, had)] = [&question.object, &question.old_object].map(|object| {
        let mut object = object.clone();
        let metadata = object.get_mut("metadata").and_then(Value::as_object_mut);
        let finalizers = metadata.and_then(|metadata| {
            metadata.remove("managedFields");
            metadata.remove("finalizers")?.as_array().cloned()
        });
        (object, finalizers.unwrap_or_default())
    });
    new == old && left.iter().all(|it| had.contains(it))
}

impl fmt::Debug for Hook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Hook").field(&self.name()).finish()
    }
}
