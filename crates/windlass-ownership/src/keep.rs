use windlass_object::Meta;

/// With the value `keep`, in any case and with any surrounding space, an object outlives its owner.
pub const KEEP_ANNOTATION: &str = "helm.sh/resource-policy";

pub(crate) const KEEP: &str = "keep";

/// Whether a live object has the [keep policy](KEEP_ANNOTATION).
pub fn is_kept(object: &Meta) -> bool {
    object
        .annotations()
        .get(KEEP_ANNOTATION)
        .is_some_and(means_keep)
}

pub(crate) fn means_keep(policy: &str) -> bool {
    policy.trim().eq_ignore_ascii_case(KEEP)
}
