//! RBAC rules as a set of single permissions, which can be compared and merged.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::{Value, json};

use super::Problem;

/// The order in which people write them. Other verbs follow.
pub(super) const VERBS: [&str; 7] = [
    "get", "list", "watch", "create", "update", "patch", "delete",
];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Role(BTreeSet<(Target, String)>);

/// What a verb is allowed on.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Target {
    Resource {
        group: String,
        /// A plural, or `plural/subresource`.
        resource: String,
        name: Option<String>,
    },
    Url(String),
}

/// Unknown fields are refused, because a misspelt `resourceNames` would allow every name.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Rule {
    api_groups: Vec<String>,
    resources: Vec<String>,
    resource_names: Vec<String>,
    #[serde(rename = "nonResourceURLs")]
    urls: Vec<String>,
    verbs: Vec<String>,
}

impl Role {
    /// Reads a YAML list of rules. A text with only comments allows nothing.
    pub(super) fn parse(text: &str) -> Result<Self, Problem> {
        let documents = windlass_manifest::yaml::documents(text.as_bytes());
        let mut role = Self::default();
        for document in documents.map_err(|error| Problem::Role(error.to_string()))? {
            match document {
                Value::Null => {}
                Value::Array(rules) => role.extend(Self::of_rules(&rules)?),
                _ => return Err(Problem::Role("start each rule with `- `".to_owned())),
            }
        }
        Ok(role)
    }

    pub(super) fn of_rules<'a>(
        rules: impl IntoIterator<Item = &'a Value>,
    ) -> Result<Self, Problem> {
        let mut role = Self::default();
        for (number, rule) in (1..).zip(rules) {
            let problem = |cause: &str| Problem::Role(format!("rule {number}: {cause}"));
            let rule = Rule::deserialize(rule).map_err(|error| problem(&error.to_string()))?;
            let targets = rule.targets();
            if targets.is_empty() || rule.verbs.is_empty() {
                let needs = "it needs verbs, and apiGroups and resources, or nonResourceURLs";
                return Err(problem(needs));
            }
            for target in targets {
                role.allow(&target, &rule.verbs);
            }
        }
        Ok(role)
    }

    pub(super) fn allow(&mut self, target: &Target, verbs: &[impl AsRef<str>]) {
        let permission = |verb: &str| (target.clone(), verb.to_owned());
        (self.0).extend(verbs.iter().map(|verb| permission(verb.as_ref())));
    }

    pub(super) fn extend(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether it allows `verb` on `object`, and has a rule for that very object.
    pub(super) fn provides_for(&self, object: Target, verb: &str) -> bool {
        let wanted = (object, verb.to_owned());
        self.0.iter().any(|it| it.0 == wanted.0) && self.0.iter().any(|it| covers(it, &wanted))
    }

    /// What this allows and `other` does not.
    pub(super) fn beyond(&self, other: &Self) -> Self {
        let rest = (self.0.iter()).filter(|it| !other.0.iter().any(|wide| covers(wide, it)));
        Self(rest.cloned().collect())
    }

    /// The same, for objects of any name.
    pub(super) fn for_any_name(self) -> Self {
        let widen = |(target, verb): (Target, String)| (target.named(None), verb);
        Self(self.0.into_iter().map(widen).collect())
    }

    /// One rule for each target, without what another of them covers.
    pub(super) fn rules(&self) -> Vec<Value> {
        let mut verbs = BTreeMap::<_, Vec<&str>>::new();
        for it in &self.0 {
            if !self.0.iter().any(|wide| wide != it && covers(wide, it)) {
                verbs.entry(&it.0).or_default().push(&it.1);
            }
        }
        let rule = |(target, mut verbs): (&Target, Vec<&str>)| {
            verbs.sort_by_key(|verb| VERBS.iter().position(|it| it == verb).unwrap_or(usize::MAX));
            match target {
                Target::Url(url) => json!({"nonResourceURLs": [url], "verbs": verbs}),
                Target::Resource {
                    group,
                    resource,
                    name,
                } => {
                    let mut rule =
                        json!({"apiGroups": [group], "resources": [resource], "verbs": verbs});
                    if let Some(name) = name {
                        rule["resourceNames"] = json!([name]);
                    }
                    rule
                }
            }
        };
        verbs.into_iter().map(rule).collect()
    }

    /// YAML with one rule on each line.
    pub(super) fn lines(&self) -> String {
        let line = |rule: &Value| {
            let keys = [
                "apiGroups",
                "resources",
                "resourceNames",
                "nonResourceURLs",
                "verbs",
            ];
            let fields = keys.iter().filter_map(|key| {
                let items = Vec::from_iter(rule[key].as_array()?.iter().map(Value::to_string));
                Some(format!("{key}: [{}]", items.join(", ")))
            });
            format!("- {{{}}}\n", Vec::from_iter(fields).join(", "))
        };
        self.rules().iter().map(line).collect()
    }
}

impl Target {
    pub(super) fn of(group: &str, resource: &str) -> Self {
        Self::Resource {
            group: group.to_owned(),
            resource: resource.to_owned(),
            name: None,
        }
    }

    pub(super) fn named(mut self, only: Option<&str>) -> Self {
        if let Self::Resource { name, .. } = &mut self {
            *name = only.map(str::to_owned);
        }
        self
    }

    fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Url(ours), Self::Url(url)) => {
                (ours.strip_suffix('*')).map_or(ours == url, |prefix| url.starts_with(prefix))
            }
            (
                Self::Resource {
                    group,
                    resource,
                    name,
                },
                Self::Resource {
                    group: their_group,
                    resource: their_resource,
                    name: their_name,
                },
            ) => {
                let subresource = their_resource.split_once('/').map(|it| it.1);
                let is_any_such =
                    subresource.is_some() && resource.strip_prefix("*/") == subresource;
                fits(group, their_group)
                    && (fits(resource, their_resource) || is_any_such)
                    && (name.is_none() || name == their_name)
            }
            _ => false,
        }
    }
}

impl Rule {
    fn targets(&self) -> Vec<Target> {
        let mut targets = Vec::from_iter(self.urls.iter().cloned().map(Target::Url));
        for group in &self.api_groups {
            for all in self.resources.iter().map(|it| Target::of(group, it)) {
                let names = self.resource_names.iter();
                targets.extend(names.map(|name| all.clone().named(Some(name))));
                targets.extend(self.resource_names.is_empty().then_some(all));
            }
        }
        targets
    }
}

fn covers(wide: &(Target, String), narrow: &(Target, String)) -> bool {
    fits(&wide.1, &narrow.1) && wide.0.covers(&narrow.0)
}

fn fits(pattern: &str, word: &str) -> bool {
    pattern == "*" || pattern == word
}
