use kube::CustomResourceExt;
use windlass_object::{Gvk, Scope};
use windlass_strategy::CustomResource;

/// Starts the strategy and the webhook of a derived custom resource, so that its names are
/// written once.
pub trait ResourceRules: CustomResourceExt {
    /// A strategy with this kind's group, version, scope and status subresource, and no rules yet.
    fn strategy() -> CustomResource {
        let (names, spec) = (Self::api_resource(), Self::crd().spec);
        let scope = match spec.scope.as_str() {
            "Cluster" => Scope::Cluster,
            _ => Scope::Namespaced,
        };
        let strategy =
            CustomResource::new(Gvk::new(&names.group, &names.version, &names.kind), scope);
        let mut subresources = spec.versions.iter().flat_map(|it| &it.subresources);
        match subresources.any(|it| it.status.is_some()) {
            true => strategy.with_status(),
            false => strategy,
        }
    }

    /// Serves `strategy` for writes to this kind.
    #[cfg(feature = "webhook")]
    fn hook(strategy: impl windlass_strategy::Strategy + 'static) -> windlass_webhook::Hook {
        windlass_webhook::Hook::new(strategy, Self::api_resource().plural)
    }
}

impl<K: CustomResourceExt> ResourceRules for K {}
