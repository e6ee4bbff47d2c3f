//! A strategy's hooks, split between the two phases of admission.

use serde_json::Value;
use windlass_object::{Clock, Random};
use windlass_strategy::{CustomResource, FieldError, Rejection, Request, StatusStrategy, Strategy};

use crate::review::{Answer, Phase, Question};

/// Preparing may set these, as it does inside the API server. A patch must not: restoring a
/// resource version, for one, would let a stale write through.
const SERVER_METADATA: [&str; 7] = [
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "managedFields",
];

pub(crate) fn admit(strategy: &dyn Strategy, phase: Phase, question: &Question) -> Answer {
    let Some(write) = Write::of(strategy, question) else {
        return Answer::Allowed { warnings: vec![] };
    };
    let mut object = question.object.clone();
    let answer = strategy.normalize(&mut object).and_then(|()| match phase {
        Phase::Mutate => Ok(write.mutate(object, &question.object)),
        Phase::Validate => write.validate(&object),
    });
    answer.unwrap_or_else(|errors| Answer::Denied {
        status: Rejection::invalid(&strategy.gvk(), &question.name, errors).to_status(),
    })
}

/// The patch from `sent` to `object`, but for what is the server's to set.
pub(crate) fn patch(sent: &Value, mut object: Value) -> Answer {
    restore(&mut object, sent, SERVER_METADATA);
    Answer::Patched {
        patch: json_patch::diff(sent, &object),
        warnings: vec![],
    }
}

fn restore<const N: usize>(object: &mut Value, sent: &Value, fields: [&str; N]) {
    if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
        for field in fields {
            match sent["metadata"].get(field) {
                Some(value) => metadata.insert(field.to_owned(), value.clone()),
                None => metadata.remove(field),
            };
        }
    }
}

struct Write<'a> {
    strategy: &'a dyn Strategy,
    /// What the API server does for a custom resource by itself.
    plain: CustomResource,
    request: Request,
    operation: Operation<'a>,
}

enum Operation<'a> {
    Create,
    Update(Value),
    Status(&'a dyn StatusStrategy, Value),
}

impl<'a> Write<'a> {
    /// `None` if the strategy has no hooks for this sort of request.
    fn of(strategy: &'a dyn Strategy, question: &Question) -> Option<Self> {
        let old = || {
            // An object that was stored before these rules must still be open to repair.
            let mut old = question.old_object.clone();
            match strategy.normalize(&mut old) {
                Ok(()) => old,
                Err(_) => question.old_object.clone(),
            }
        };
        let operation = match (&*question.operation, &*question.sub_resource) {
            ("CREATE", "") => Operation::Create,
            ("UPDATE", "") => Operation::Update(old()),
            ("UPDATE", "status") => Operation::Status(strategy.status()?, old()),
            _ => return None,
        };
        let mut request = Request::new()
            .with_api_version(strategy.gvk().api_version())
            .with_time(Clock::system().now());
        if !question.namespace.is_empty() {
            request = request.with_namespace(&question.namespace);
        }
        if !question.name.is_empty() {
            request = request.with_name(&question.name);
        }
        Some(Self {
            strategy,
            plain: CustomResource::new(strategy.gvk(), strategy.scope()),
            request,
            operation,
        })
    }

    fn mutate(&self, mut object: Value, sent: &Value) -> Answer {
        let Self {
            strategy, request, ..
        } = self;
        let name_is_the_servers = self.generate_name(&mut object);
        match &self.operation {
            Operation::Create => strategy.prepare_for_create(request, &mut object),
            Operation::Update(old) => strategy.prepare_for_update(request, &mut object, old),
            Operation::Status(status, old) => status.prepare_for_update(request, &mut object, old),
        }
        // Errors wait for the second phase, as a later webhook may yet mend them.
        if self.errors(&object).is_empty() {
            strategy.canonicalize(&mut object);
        }
        if name_is_the_servers {
            restore(&mut object, sent, ["name"]);
        }
        patch(sent, object)
    }

    /// Names an object that asks for it, and says whether the API server would make a name of the
    /// same form. It should then do so itself, since it tries again when a name is taken.
    fn generate_name(&self, object: &mut Value) -> bool {
        let metadata = &mut object["metadata"];
        let unnamed = metadata["name"].as_str().is_none_or(str::is_empty);
        let Some(prefix) = metadata["generateName"].as_str().filter(|_| unnamed) else {
            return false;
        };
        let seed = Random::from_entropy().u64();
        let name = self.strategy.generate_name(prefix, seed);
        let usual = name == self.plain.generate_name(prefix, seed);
        metadata["name"] = name.into();
        usual
    }

    fn validate(&self, object: &Value) -> Result<Answer, Vec<FieldError>> {
        let errors = self.errors(object);
        if !errors.is_empty() {
            return Err(errors);
        }
        let warnings_of = |strategy: &dyn Strategy| match &self.operation {
            Operation::Create => strategy.warnings_on_create(&self.request, object),
            Operation::Update(old) => strategy.warnings_on_update(&self.request, object, old),
            Operation::Status(_, old) => strategy.status().map_or_else(Vec::new, |status| {
                status.warnings_on_update(&self.request, object, old)
            }),
        };
        let (mut warnings, given) = (warnings_of(self.strategy), warnings_of(&self.plain));
        warnings.retain(|warning| !given.contains(warning));
        Ok(Answer::Allowed { warnings })
    }

    fn errors(&self, object: &Value) -> Vec<FieldError> {
        match &self.operation {
            Operation::Create => self.strategy.validate(&self.request, object),
            Operation::Update(old) => self.strategy.validate_update(&self.request, object, old),
            Operation::Status(status, old) => status.validate_update(&self.request, object, old),
        }
    }
}
