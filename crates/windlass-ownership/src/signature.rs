use serde_json::Value;
use windlass_object::{Meta, is_label_value};

use crate::marks::digest;

/// Who manages an owner: the names that keep one controller's marks apart from all others'.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Signature {
    controller: String,
    program: Option<String>,
    inventory: String,
    finalizer: String,
    former_finalizers: Vec<String>,
    /// Format 1 knew no programs, and named the inventory and finalizer after the controller alone.
    unqualified: Option<(String, String)>,
    selection_label: String,
    selection: Option<String>,
}

impl Signature {
    /// The signature of a controller, in a program if it may have namesakes in others.
    pub fn new(program: Option<&str>, controller: &str) -> Self {
        let names = |name: &str| {
            let inventory = format!("inventory.windlass.dev/{name}");
            (inventory, format!("finalizer.windlass.dev/{name}"))
        };
        let qualified = match program.filter(|it| *it != controller) {
            Some(program) => fit(&format!("{program}.{controller}")),
            None => fit(controller),
        };
        let (controller, (inventory, finalizer)) = (fit(controller), names(&qualified));
        Self {
            unqualified: (qualified != controller).then(|| names(&controller)),
            selection_label: format!("selector.windlass.dev/{qualified}"),
            program: program.map(fit),
            former_finalizers: Vec::new(),
            selection: None,
            controller,
            inventory,
            finalizer,
        }
    }

    /// Holds owners with the finalizer `name`, which takes the place of any of `former`.
    pub fn with_finalizer(mut self, name: &str, former: &[String]) -> Self {
        let usual = std::mem::replace(&mut self.finalizer, name.to_owned());
        self.former_finalizers = [former, &[usual]].concat();
        self
    }

    /// Says that it manages only the owners that this selector picks. An owner that it holds is
    /// [labelled](Self::selection), so that it is still found when the selector has let it go.
    pub fn with_selector(mut self, selector: &str) -> Self {
        self.selection = Some(digest(selector));
        self
    }

    /// The controller's name, fit to be a label value.
    pub fn controller(&self) -> &str {
        &self.controller
    }

    pub(crate) fn program(&self) -> Option<&str> {
        self.program.as_deref()
    }

    /// The key and value of the label on the owners that it holds, if it has a selector.
    pub fn selection(&self) -> Option<(&str, &str)> {
        Some((&self.selection_label, self.selection.as_deref()?))
    }

    /// The annotation that has an owner's inventory.
    pub fn inventory_key(&self) -> &str {
        &self.inventory
    }

    /// The key and text of each inventory of this controller on `owner`, the present name first.
    pub fn inventories<'a>(&'a self, owner: &'a Meta) -> impl Iterator<Item = (&'a str, &'a str)> {
        let former = self.unqualified_on(owner).map(|(inventory, _)| inventory);
        let keys = [Some(&self.inventory), former].into_iter().flatten();
        keys.filter_map(|key| Some((key.as_str(), owner.annotations().get(key)?)))
    }

    /// Whether `owner` has this controller's finalizer, by any of its names.
    pub fn holds(&self, owner: &Meta) -> bool {
        owner.finalizers().any(|it| self.is_finalizer(owner, it))
    }

    /// The merge patch for `metadata` by which this controller holds `owner`, or lets it go. It is
    /// null if there is nothing to do. An owner that is being deleted takes no new finalizer.
    pub fn hold(&self, owner: &Meta, holds: bool) -> Value {
        let mut patch = Value::Null;
        if holds && owner.is_deleting() {
            return patch;
        }
        let stays = |it: &&str| !self.is_finalizer(owner, it) || (holds && *it == self.finalizer);
        let mut finalizers: Vec<_> = owner.finalizers().filter(stays).collect();
        if holds && !finalizers.contains(&self.finalizer.as_str()) {
            finalizers.push(&self.finalizer);
        }
        if !finalizers.iter().copied().eq(owner.finalizers()) {
            patch["finalizers"] = finalizers.into();
        }
        let selection = self.selection.as_deref().filter(|_| holds);
        if owner.labels().get(&self.selection_label) != selection {
            patch["labels"][&self.selection_label] = selection.into();
        }
        patch
    }

    fn is_finalizer(&self, owner: &Meta, name: &str) -> bool {
        name == self.finalizer
            || self.former_finalizers.iter().any(|it| it == name)
            || self.unqualified_on(owner).is_some_and(|(_, it)| it == name)
    }

    /// A later format under the unqualified name is that of a controller outside any program.
    fn unqualified_on(&self, owner: &Meta) -> Option<&(String, String)> {
        let is_later = |key| {
            owner
                .annotations()
                .get(key)
                .is_some_and(|it| it.starts_with('{'))
        };
        self.unqualified
            .as_ref()
            .filter(|(key, _)| !is_later(key.as_str()))
    }
}

/// A label value of its own for any name.
fn fit(name: &str) -> String {
    if !name.is_empty() && is_label_value(name) {
        return name.to_owned();
    }
    let letters = name.chars().filter(char::is_ascii_alphanumeric).take(30);
    letters.chain(digest(name).chars()).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn any_name_becomes_a_label_value_of_its_own() {
        let values = ["", "a b", "a/b", "ü", &"x".repeat(300)].map(fit);
        for value in &values {
            assert!(is_label_value(value), "{value}");
            assert_eq!(values.iter().filter(|it| *it == value).count(), 1);
        }
        assert_eq!(values[0], "e3b0c44298fc1c149afbf4c8996fb924");
        assert_eq!(fit("node-agent"), "node-agent");
    }

    #[test]
    fn a_program_takes_over_the_names_of_format_1_but_not_those_of_a_namesake() {
        let owner = |inventory| -> Meta {
            let annotations = json!({"inventory.windlass.dev/page": inventory});
            let finalizers = ["finalizer.windlass.dev/page", "theirs"];
            from_value(json!({"annotations": annotations, "finalizers": finalizers})).unwrap()
        };
        let (signature, old, namesakes) = (
            Signature::new(Some("pages"), "page"),
            owner("[]"),
            owner("{}"),
        );
        assert_eq!(signature.inventories(&old).count(), 1);
        assert_eq!(
            signature.hold(&old, true),
            json!({"finalizers": ["theirs", "finalizer.windlass.dev/pages.page"]})
        );
        assert_eq!(signature.inventories(&namesakes).count(), 0);
        assert_eq!(signature.hold(&namesakes, false), Value::Null);
    }

    #[test]
    fn the_last_controller_to_hold_an_owner_leaves_its_selector_on_it() {
        let signature = |selector| Signature::new(None, "page").with_selector(selector);
        let held: Meta =
            from_value(signature("team=a").hold(&from_value(json!({})).unwrap(), true)).unwrap();
        assert_eq!(signature("team=a").hold(&held, true), Value::Null);
        let label = |value: Value| json!({"labels": {"selector.windlass.dev/page": value}});
        assert_eq!(
            signature("team=b").hold(&held, true),
            label(digest("team=b").into())
        );
        assert_eq!(
            Signature::new(None, "page").hold(&held, true),
            label(Value::Null)
        );
    }
}
