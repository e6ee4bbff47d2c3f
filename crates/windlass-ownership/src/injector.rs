use std::collections::BTreeMap;

use windlass_object::{Gvk, Operator, Scope, Selector};

use crate::{
    Dependent, Error, KEEP_ANNOTATION, Link, Owner, annotation, error::Reason, keep::KEEP,
    manifest, reference,
};

/// Marks dependents as one owner's.
#[derive(Clone, Debug)]
pub struct Injector {
    owner: Owner,
    default_namespace: Option<String>,
    labels: BTreeMap<String, String>,
    annotations_only: bool,
}

impl Injector {
    /// An injector with no labels, whose default namespace is the owner's.
    pub fn new(owner: Owner) -> Self {
        Self {
            default_namespace: owner.key().namespace().map(str::to_owned),
            owner,
            labels: BTreeMap::new(),
            annotations_only: false,
        }
    }

    /// Sets the namespace that a namespaced dependent gets if it names none.
    #[must_use]
    pub fn default_namespace(mut self, namespace: impl Into<String>) -> Self {
        self.default_namespace = Some(namespace.into()).filter(|namespace| !namespace.is_empty());
        self
    }

    /// Adds a label for every dependent. It replaces a manifest's own value for that key.
    pub fn label(mut self, key: &str, value: &str) -> Result<Self, Error> {
        Selector::everything()
            .require(key, Operator::In, [value])
            .map_err(Reason::Label)?;
        self.labels.insert(key.to_owned(), value.to_owned());
        Ok(self)
    }

    /// Links every dependent by annotations, so that the garbage collector deletes none.
    #[must_use]
    pub fn annotations_only(mut self) -> Self {
        self.annotations_only = true;
        self
    }

    /// The owner.
    pub fn owner(&self) -> &Owner {
        &self.owner
    }

    /// Defaults the dependent's namespace, links it to the owner and merges the labels in.
    ///
    /// A keep policy is respelled as exactly `keep`, the only form that Helm honours everywhere.
    /// Any other policy is logged as a warning.
    pub fn inject(&self, dependent: &mut Dependent) -> Result<Link, Error> {
        let namespace = match dependent.scope() {
            Scope::Namespaced => dependent.namespace().or(self.default_namespace.as_deref()),
            Scope::Cluster => None,
        };
        let namespace = namespace.map(str::to_owned);
        let may_refer = self
            .owner
            .key()
            .namespace()
            .is_none_or(|own| Some(own) == namespace.as_deref());
        let link = if may_refer && !dependent.is_kept() && !self.annotations_only {
            self.refer(dependent)?;
            Link::Reference
        } else {
            self.annotate(dependent);
            Link::Annotations
        };

        if let Some(namespace) = namespace {
            dependent.set_namespace(&namespace);
        }
        for (key, value) in &self.labels {
            dependent.set_label(key, value);
        }
        if dependent.is_kept() {
            dependent.set_annotation(KEEP_ANNOTATION, KEEP);
        } else if let Some(policy) = dependent.policy() {
            tracing::warn!(object = %dependent.id(), policy, "{KEEP_ANNOTATION} is not `{KEEP}`, so the object is not kept");
        }
        Ok(link)
    }

    /// Injects into every object of a YAML stream, as [`manifest::parse`] reads it.
    ///
    /// `scope_of` is asked for each object. One failure fails the whole stream.
    pub fn inject_stream<E>(
        &self,
        stream: &[u8],
        mut scope_of: impl FnMut(&Gvk) -> Result<Scope, E>,
    ) -> Result<String, Error>
    where
        E: Into<Box<dyn std::error::Error + Send + Sync>>,
    {
        let mut injected = Vec::new();
        for object in manifest::parse(stream)? {
            let gvk = manifest::gvk(&object)?;
            let scope = scope_of(&gvk).map_err(|error| Reason::Scope(gvk, error.into()))?;
            let mut dependent = Dependent::new(object, scope)?;
            self.inject(&mut dependent)?;
            injected.push(dependent.into_value());
        }
        Ok(manifest::write(&injected)?)
    }

    fn refer(&self, dependent: &mut Dependent) -> Result<(), Error> {
        let references = reference::with_controller(dependent.references(), &self.owner);
        dependent.set_references(references.map_err(|problem| problem.of(dependent.id()))?);
        Ok(())
    }

    fn annotate(&self, dependent: &mut Dependent) {
        // A reference to this owner would have the object collected, which is what the
        // annotations are there to prevent.
        let others = dependent
            .references()
            .iter()
            .filter(|entry| entry["uid"] != self.owner.uid());
        dependent.set_references(others.cloned().collect());
        for (key, value) in annotation::naming(&self.owner) {
            dependent.set_annotation(key, &value);
        }
    }
}
