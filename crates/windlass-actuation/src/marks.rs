//! The names that actuation stores in a cluster. Later releases must go on reading them.

use sha2::{Digest, Sha256};
use windlass_object::{Operator, Selector, is_label_value};

/// On a child: the controller that manages it. Watches select by it.
pub(crate) const CONTROLLER_LABEL: &str = "windlass.dev/controller";
/// On a child: its owner's UID.
pub(crate) const OWNER_LABEL: &str = "windlass.dev/owner-uid";
/// On a child: the digest of the desired form that was last applied.
pub(crate) const DIGEST: &str = "windlass.dev/digest";
/// On an owner: `repair`, `report` or `off`.
pub(crate) const DRIFT_POLICY: &str = "windlass.dev/drift-policy";
/// On an owner: [`Ignore`](crate::Ignore) rules.
pub(crate) const IGNORE_FIELDS: &str = "windlass.dev/ignore-fields";
pub(crate) const STEERING: [&str; 2] = [DRIFT_POLICY, IGNORE_FIELDS];

/// The names that differ by controller, so that two controllers of one object stay apart.
pub(crate) struct Marks {
    /// The controller's name, fit to be a label value.
    pub(crate) controller: String,
    pub(crate) inventory: String,
    pub(crate) finalizer: String,
}

impl Marks {
    pub(crate) fn new(name: &str) -> Self {
        let is_fit = !name.is_empty() && is_label_value(name);
        let controller = if is_fit {
            name.to_owned()
        } else {
            let letters = name.chars().filter(char::is_ascii_alphanumeric).take(30);
            letters.chain(digest(name).chars()).collect()
        };
        Self {
            inventory: format!("inventory.windlass.dev/{controller}"),
            finalizer: format!("finalizer.windlass.dev/{controller}"),
            controller,
        }
    }
}

pub(crate) fn label_is(key: &str, value: &str) -> Result<Selector, crate::Error> {
    (Selector::everything().require(key, Operator::In, [value])).map_err(crate::Error::other)
}

/// The first 128 bits of SHA-256, in hex.
pub(crate) fn digest(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..16])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plain_name_is_stored_as_it_is() {
        let marks = Marks::new("node-agent");
        assert_eq!(marks.inventory, "inventory.windlass.dev/node-agent");
        assert_eq!(marks.finalizer, "finalizer.windlass.dev/node-agent");
    }

    #[test]
    fn any_other_name_becomes_a_label_value_of_its_own() {
        let names = ["", "a b", "a/b", "ü", &"x".repeat(300)];
        let values = names.map(|name| Marks::new(name).controller);
        for value in &values {
            assert!(label_is(CONTROLLER_LABEL, value).is_ok(), "{value}");
            assert_eq!(values.iter().filter(|it| *it == value).count(), 1);
        }
        assert_eq!(values[0], "e3b0c44298fc1c149afbf4c8996fb924");
    }
}
