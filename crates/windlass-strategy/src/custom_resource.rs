//! The strategy of custom resources, and the typed hooks that a user adds to it.

use std::fmt;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use windlass_object::{Gvk, Scope};

use crate::{
    FieldError, FieldPath, Reason, Request, StatusStrategy, Strategy, field, json, metadata,
};

/// The rules of a custom resource, with any of your own on top.
///
/// The server prunes, defaults and validates by the CRD's schema and CEL rules; this does not.
/// Objects compare as plain JSON, as they do there: `1000m` differs from `1`, and `{}` from nothing.
///
/// Each hook takes the object as any type that it deserializes to, `serde_json::Value` included.
/// Hooks of one sort add up, and run in the order given.
pub struct CustomResource {
    gvk: Gvk,
    scope: Scope,
    defaults: Vec<Defaulter>,
    checks: Checks,
    warners: Vec<Warner>,
    status: Option<Checks>,
}

type Defaulter = Box<dyn Fn(&mut Value) + Send + Sync>;
type Warner = Box<dyn Fn(&Value) -> Vec<String> + Send + Sync>;
type Check = Box<dyn Fn(&Value, Option<&Value>) -> Vec<FieldError> + Send + Sync>;

impl CustomResource {
    /// A custom resource without the status subresource.
    pub fn new(gvk: Gvk, scope: Scope) -> Self {
        Self {
            gvk,
            scope,
            defaults: Vec::new(),
            checks: Checks::default(),
            warners: Vec::new(),
            status: None,
        }
    }

    /// Turns the status subresource on.
    #[must_use]
    pub fn with_status(mut self) -> Self {
        self.status.get_or_insert_default();
        self
    }

    /// Adds defaults. Only what `set_defaults` changes is written back, so fields that `T` does not
    /// know survive. An object that is not a `T` is left as it is, for validation to report.
    #[must_use]
    pub fn with_defaults<T: Serialize + DeserializeOwned>(
        mut self,
        set_defaults: impl Fn(&mut T) + Send + Sync + 'static,
    ) -> Self {
        self.defaults.push(Box::new(move |object| {
            let Ok(mut typed) = T::deserialize(&*object) else {
                return;
            };
            let before = serde_json::to_value(&typed);
            set_defaults(&mut typed);
            if let (Ok(before), Ok(after)) = (before, serde_json::to_value(&typed)) {
                json::replay_edits(object, &before, &after);
            }
        }));
        self
    }

    /// Adds a check of creates and updates, which gets the new object and any old one. An object
    /// that is not a `T` is refused, with the field at fault.
    ///
    /// As the server does with a schema, an update is forgiven an error that the old object has
    /// too, if that field is unchanged. A stricter rule thus never blocks removing a finalizer.
    #[must_use]
    pub fn with_validation<T: DeserializeOwned>(
        mut self,
        check: impl Fn(&T, Option<&T>) -> Vec<FieldError> + Send + Sync + 'static,
    ) -> Self {
        self.checks.add(check);
        self
    }

    /// Adds a check of status writes, as [`with_validation`](Self::with_validation) does for the
    /// others, and turns the status subresource on.
    #[must_use]
    pub fn with_status_validation<T: DeserializeOwned>(
        mut self,
        check: impl Fn(&T, Option<&T>) -> Vec<FieldError> + Send + Sync + 'static,
    ) -> Self {
        self.status.get_or_insert_default().add(check);
        self
    }

    /// Adds warnings, given on a create and on an update that changes more than metadata.
    #[must_use]
    pub fn with_warnings<T: DeserializeOwned>(
        mut self,
        warn: impl Fn(&T) -> Vec<String> + Send + Sync + 'static,
    ) -> Self {
        self.warners.push(Box::new(move |object| {
            T::deserialize(object)
                .map(|typed| warn(&typed))
                .unwrap_or_default()
        }));
        self
    }

    fn warnings(&self, object: &Value, old: &Value) -> Vec<String> {
        let added = metadata::added_finalizers(&object["metadata"], &old["metadata"]);
        let unqualified = added
            .into_iter()
            .filter(|name| !metadata::is_qualified_finalizer(name));
        let mut warnings: Vec<_> = unqualified
            .map(|name| format!("metadata.finalizers: {name:?}: a name such as example.com/name avoids clashes with other controllers"))
            .collect();
        let metadata = FieldPath::from("metadata");
        if old.is_null()
            || self
                .differences(old, object)
                .iter()
                .any(|path| !path.starts_with(&metadata))
        {
            warnings.extend(self.warners.iter().flat_map(|warn| warn(object)));
        }
        warnings
    }
}

impl Strategy for CustomResource {
    fn gvk(&self) -> Gvk {
        self.gvk.clone()
    }

    fn scope(&self) -> Scope {
        self.scope
    }

    fn normalize(&self, object: &mut Value) -> Result<(), Vec<FieldError>> {
        self.defaults
            .iter()
            .for_each(|set_defaults| set_defaults(object));
        Ok(())
    }

    fn validate(&self, _request: &Request, object: &Value) -> Vec<FieldError> {
        let mut errors = field::validate(&object["metadata"], "metadata".into(), |field| {
            metadata::validate(field, self.scope, metadata::DNS_NAME);
        });
        errors.extend(self.checks.run(object, None));
        errors
    }

    fn validate_update(&self, request: &Request, object: &Value, old: &Value) -> Vec<FieldError> {
        self.checks.validate_update(request, object, old)
    }

    fn warnings_on_create(&self, _request: &Request, object: &Value) -> Vec<String> {
        self.warnings(object, &Value::Null)
    }

    fn warnings_on_update(&self, _request: &Request, object: &Value, old: &Value) -> Vec<String> {
        self.warnings(object, old)
    }

    fn status(&self) -> Option<&dyn StatusStrategy> {
        Some(self.status.as_ref()?)
    }
}

impl fmt::Debug for CustomResource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CustomResource")
            .field("gvk", &self.gvk)
            .field("scope", &self.scope)
            .field("status", &self.status.is_some())
            .finish_non_exhaustive()
    }
}

#[derive(Default)]
struct Checks(Vec<Check>);

impl Checks {
    fn add<T: DeserializeOwned>(
        &mut self,
        check: impl Fn(&T, Option<&T>) -> Vec<FieldError> + Send + Sync + 'static,
    ) {
        self.0.push(Box::new(
            move |object, old| match serde_path_to_error::deserialize(object) {
                Ok(typed) => check(
                    &typed,
                    old.and_then(|old| T::deserialize(old).ok()).as_ref(),
                ),
                Err(error) => vec![undecodable(&error)],
            },
        ));
    }

    fn run(&self, object: &Value, old: Option<&Value>) -> Vec<FieldError> {
        self.0.iter().flat_map(|check| check(object, old)).collect()
    }
}

impl StatusStrategy for Checks {
    fn validate_update(&self, _request: &Request, object: &Value, old: &Value) -> Vec<FieldError> {
        let mut errors = self.run(object, Some(old));
        if !errors.is_empty() {
            let standing = self.run(old, Some(old));
            let unchanged =
                |path: &FieldPath| path.segments().is_empty() || path.get(object) == path.get(old);
            errors.retain(|error| !(standing.contains(error) && unchanged(error.path())));
        }
        errors
    }
}

fn undecodable(error: &serde_path_to_error::Error<serde_json::Error>) -> FieldError {
    FieldError::new(
        Reason::TypeInvalid,
        error.path().to_string(),
        error.inner().to_string(),
    )
}
