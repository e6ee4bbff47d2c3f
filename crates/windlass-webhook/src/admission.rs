//! What an async step of a hook gets, and how it refuses.

use std::error::Error as StdError;
use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use windlass_object::{Gvk, Scope};
use windlass_strategy::{CustomResource, FieldError, Reason, Rejection, Strategy};

use crate::review::{Answer, Question};

/// A write that waits to be admitted.
pub struct Admission<T> {
    /// The object as it would be stored, or the one that would be deleted.
    pub object: T,
    /// The stored object of an update, if it is a `T`.
    pub old: Option<T>,
    turn: Turn,
}

impl<T> Admission<T> {
    /// The request's namespace. The object of a create may not have it yet.
    pub fn namespace(&self) -> Option<&str> {
        Some(&*self.turn.question.namespace).filter(|it| !it.is_empty())
    }

    /// Who asks.
    pub fn username(&self) -> &str {
        &self.turn.question.user_info.username
    }

    /// The groups of who asks.
    pub fn groups(&self) -> &[String] {
        &self.turn.question.user_info.groups
    }

    /// Whether nothing will be stored.
    pub fn is_dry_run(&self) -> bool {
        self.turn.question.dry_run
    }

    /// Shows the client a warning, if the write is admitted.
    pub fn warn(&self, warning: impl Into<String>) {
        locked(&self.turn.warnings).push(warning.into());
    }
}

/// Never the object, which may be a Secret.
impl<T> fmt::Debug for Admission<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let question = &self.turn.question;
        write!(f, "Admission({} {})", question.operation, question.name)
    }
}

/// Why a write is refused. `?` makes one of any error: the client then gets a 500 with its message.
#[derive(Debug)]
pub struct Denial(Ground);

#[derive(Debug)]
enum Ground {
    Forbidden(String),
    Invalid(Vec<FieldError>),
    Failed(Box<dyn StdError + Send + Sync>),
}

impl Denial {
    /// The write is not allowed (403).
    pub fn forbidden(message: impl Into<String>) -> Self {
        Self(Ground::Forbidden(message.into()))
    }

    /// These fields are at fault (422).
    pub fn invalid(errors: impl IntoIterator<Item = FieldError>) -> Self {
        Self(Ground::Invalid(errors.into_iter().collect()))
    }

    pub(crate) fn into_answer(self, gvk: &Gvk, name: &str) -> Answer {
        let status = match self.0 {
            Ground::Forbidden(message) => {
                json!({"code": 403, "reason": "Forbidden", "message": message})
            }
            Ground::Invalid(errors) => Rejection::invalid(gvk, name, errors).to_status(),
            Ground::Failed(error) => {
                let error: &dyn StdError = &*error;
                tracing::warn!(%gvk, name, error, "a hook failed");
                return Answer::failure(error.to_string());
            }
        };
        Answer::Denied { status }
    }
}

impl<E: Into<Box<dyn StdError + Send + Sync>>> From<E> for Denial {
    fn from(error: E) -> Self {
        Self(Ground::Failed(error.into()))
    }
}

/// What the steps of one review share.
#[derive(Clone)]
pub(crate) struct Turn {
    question: Arc<Question>,
    warnings: Arc<Mutex<Vec<String>>>,
}

impl Turn {
    pub(crate) fn new(question: Arc<Question>) -> Self {
        let warnings = Arc::default();
        Self { question, warnings }
    }

    pub(crate) fn warnings(&self) -> Vec<String> {
        locked(&self.warnings).clone()
    }

    fn decode<T: DeserializeOwned>(self, object: &Value) -> Result<Admission<T>, Denial> {
        let object = serde_path_to_error::deserialize(object).map_err(|error| {
            let (path, detail) = (error.path().to_string(), error.inner().to_string());
            Denial::invalid([FieldError::new(Reason::TypeInvalid, path, detail)])
        })?;
        let old = (self.question.operation == "UPDATE").then_some(&self.question.old_object);
        Ok(Admission {
            object,
            old: old.and_then(|old| T::deserialize(old).ok()),
            turn: self,
        })
    }
}

/// A step without its types. It gives back the object, changed or not.
pub(crate) type Step = Arc<dyn Fn(Turn, Value) -> Pending + Send + Sync>;
type Pending = Pin<Box<dyn Future<Output = Result<Value, Denial>> + Send>>;

pub(crate) fn check<T, F>(step: impl Fn(Admission<T>) -> F + Send + Sync + 'static) -> Step
where
    T: DeserializeOwned,
    F: Future<Output = Result<(), Denial>> + Send + 'static,
{
    Arc::new(move |turn, object| {
        let verdict = turn.decode(&object).map(&step);
        Box::pin(async { verdict?.await.map(|()| object) })
    })
}

pub(crate) fn mutation<T, F>(
    gvk: Gvk,
    step: impl Fn(Admission<T>) -> F + Send + Sync + 'static,
) -> Step
where
    T: Serialize + DeserializeOwned + Send + 'static,
    F: Future<Output = Result<T, Denial>> + Send + 'static,
{
    Arc::new(move |turn, mut object| {
        let (changed, gvk) = (turn.decode(&object).map(&step), gvk.clone());
        Box::pin(async move {
            let changed = Mutex::new(changed?.await?);
            // A strategy's defaulting writes back only the difference, so unknown fields stay.
            CustomResource::new(gvk, Scope::Cluster)
                .with_defaults(move |typed: &mut T| std::mem::swap(typed, &mut locked(&changed)))
                .normalize(&mut object)
                .map_err(Denial::invalid)?;
            Ok(object)
        })
    })
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
