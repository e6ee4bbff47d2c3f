//! A schema's CEL rules.

use serde_json::Value;
use windlass_strategy::FieldError;

use crate::kinds::schema::walk;

pub(in crate::kinds) struct Rules(#[cfg(feature = "cel")] kube_cel::CompiledSchema);

impl Rules {
    /// None if there are no rules. An error names what cannot be evaluated.
    pub(in crate::kinds) fn compile(schema: &Value) -> Result<Option<Self>, String> {
        let mut has_rules = false;
        walk(schema, "".into(), &mut |node, _| {
            has_rules |= node.get("x-kubernetes-validations").is_some();
        });
        has_rules.then(|| Self::new(schema)).transpose()
    }
}

#[cfg(not(feature = "cel"))]
impl Rules {
    fn new(_: &Value) -> Result<Self, String> {
        Err("CEL rules without its feature `cel`".to_owned())
    }

    pub(super) fn check(&self, _: &Value, _: Option<&Value>) -> Vec<FieldError> {
        Vec::new()
    }
}

#[cfg(feature = "cel")]
impl Rules {
    fn new(schema: &Value) -> Result<Self, String> {
        #[expect(
            clippy::disallowed_methods,
            reason = "the least is the same in any order"
        )]
        fn first_error(node: &kube_cel::CompiledSchema) -> Option<String> {
            let own = node.compilation_errors().first().map(ToString::to_string);
            let others = [&node.items, &node.additional_properties];
            let below =
                (node.properties.values()).chain(others.into_iter().flatten().map(|it| &**it));
            own.or_else(|| below.filter_map(first_error).min())
        }
        let compiled = kube_cel::compile_schema(schema);
        match first_error(&compiled) {
            Some(error) => Err(format!("a CEL rule that it cannot compile ({error})")),
            None => Ok(Self(compiled)),
        }
    }

    /// An update is forgiven a rule that the old object broke too, if the value is the same.
    pub(super) fn check(&self, object: &Value, old: Option<&Value>) -> Vec<FieldError> {
        let run = |object, old| {
            let failed = kube_cel::validate_compiled(&self.0, object, old).err();
            let failed = failed.into_iter().flat_map(|errors| errors.into_vec());
            let mut errors: Vec<_> = failed.map(|it| (it.field_path, it.message)).collect();
            errors.sort();
            errors
        };
        let mut errors = run(object, old);
        if let Some(old) = old.filter(|_| !errors.is_empty()) {
            let standing = run(old, None);
            errors.retain(|error| {
                let path = windlass_strategy::FieldPath::from(error.0.as_str());
                !standing.contains(error) || path.get(object) != path.get(old)
            });
        }
        let invalid = |(path, message)| FieldError::invalid(path, Value::Null, message);
        errors.into_iter().map(invalid).collect()
    }
}
