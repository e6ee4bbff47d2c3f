//! A request as the API server's authorizer sees it, with what its body says of its purpose.

use http::{Method, Uri};
use percent_encoding::percent_decode_str;
use serde_json::Value;
use windlass_ownership::marks::OWNER_LABEL;

use super::role::Target;
use crate::install;

pub(super) const RBAC: &str = "rbac.authorization.k8s.io";
const INVENTORY: &str = "inventory.windlass.dev/";
/// Every cluster lets any account read these.
const OPEN_PATHS: [&str; 7] = [
    "api", "apis", "healthz", "livez", "openapi", "readyz", "version",
];

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Request {
    pub(super) verb: String,
    pub(super) group: String,
    /// A plural, `plural/subresource`, or a path that belongs to no resource.
    pub(super) resource: String,
    pub(super) name: Option<String>,
    pub(super) purpose: Purpose,
    pub(super) is_apply: bool,
    pub(super) sets_owners: bool,
    /// The groups and kinds of the owners whose deletion the object blocks.
    pub(super) blocks: Vec<(String, String)>,
    /// The body of a role or a binding. No other is kept, since it may hold a secret.
    pub(super) rbac: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Purpose {
    /// Actuation writes a child.
    Child,
    /// Actuation lists the children on their owner.
    Inventory,
    /// [`Manager::install`](crate::Manager::install) writes an object.
    Install,
    #[default]
    Other,
}

impl Request {
    /// Gives none for a request that needs no permission.
    pub(super) fn parse(method: &Method, uri: &Uri, body: &[u8]) -> Option<Self> {
        let segments = Vec::from_iter(uri.path().split('/').filter(|it| !it.is_empty()));
        let (group, rest) = match segments[..] {
            ["api", _, ref rest @ ..] => ("", rest),
            ["apis", group, _, ref rest @ ..] => (group, rest),
            [first, ..] if OPEN_PATHS.contains(&first) => return None,
            _ => {
                return Some(Self {
                    verb: method.as_str().to_lowercase(),
                    resource: uri.path().to_owned(),
                    ..Self::default()
                });
            }
        };
        let rest = match rest {
            ["namespaces", _] | ["namespaces", _, "status" | "finalize"] => rest,
            ["namespaces", _, rest @ ..] | rest => rest,
        };
        let (resource, name) = match rest {
            [] => return None,
            [plural] => (plural.to_string(), None),
            [plural, name] => (plural.to_string(), Some(name)),
            [plural, name, part, ..] => (format!("{plural}/{part}"), Some(name)),
        };
        let parameter = |key: &str| {
            let mut pairs = form_urlencoded::parse(uri.query()?.as_bytes());
            Some(pairs.find(|it| it.0 == key)?.1.into_owned())
        };
        let is_watch = parameter("watch").is_some_and(|it| it != "false" && it != "0");
        let verb = match (method.as_str(), name) {
            ("POST", _) => "create",
            ("PUT", _) => "update",
            ("PATCH", _) => "patch",
            ("DELETE", None) => "deletecollection",
            ("DELETE", _) => "delete",
            (_, None) if is_watch => "watch",
            (_, None) => "list",
            _ => "get",
        };

        let body: Value = serde_json::from_slice(body).unwrap_or_default();
        let metadata = &body["metadata"];
        let selected = || {
            Some(
                parameter("fieldSelector")?
                    .strip_prefix("metadata.name=")?
                    .into(),
            )
        };
        let name = (name.map(|it| percent_decode_str(it).decode_utf8_lossy().into_owned()))
            .or_else(|| metadata["name"].as_str().map(str::to_owned))
            .or_else(selected);
        let is_whole = !resource.contains('/');
        let owners = metadata["ownerReferences"].as_array().into_iter().flatten();
        let blocked = owners.filter(|it| it["blockOwnerDeletion"] == true);
        Some(Self {
            verb: verb.to_owned(),
            group: group.to_owned(),
            name,
            purpose: match is_whole {
                true => Purpose::of(&body, parameter("fieldManager")),
                false => Purpose::Other,
            },
            is_apply: is_whole && verb == "patch" && body["kind"].is_string(),
            sets_owners: is_whole && verb != "create" && metadata.get("ownerReferences").is_some(),
            blocks: blocked.filter_map(group_and_kind).collect(),
            rbac: (group == RBAC && metadata.is_object()).then(|| body.to_string()),
            resource,
        })
    }

    /// Its resource, whatever the name.
    pub(super) fn target(&self) -> Target {
        match self.resource.starts_with('/') {
            true => Target::Url(self.resource.clone()),
            false => Target::of(&self.group, &self.resource),
        }
    }

    /// The one object that it is about.
    pub(super) fn object(&self) -> Option<Target> {
        Some(self.target().named(Some(self.name.as_deref()?)))
    }
}

impl Purpose {
    fn of(body: &Value, field_manager: Option<String>) -> Self {
        let metadata = &body["metadata"];
        let mut annotations = metadata["annotations"].as_object().into_iter().flatten();
        if field_manager.as_deref() == Some(install::FIELD_MANAGER) {
            Self::Install
        } else if metadata["labels"][OWNER_LABEL].is_string() {
            Self::Child
        } else if annotations.any(|(key, _)| key.starts_with(INVENTORY)) {
            Self::Inventory
        } else {
            Self::Other
        }
    }
}

fn group_and_kind(owner: &Value) -> Option<(String, String)> {
    let group = (owner["apiVersion"].as_str()?.split_once('/')).map_or("", |it| it.0);
    Some((group.to_owned(), owner["kind"].as_str()?.to_owned()))
}
