use std::ops::Deref;

use serde::Serialize;
use serde_json::{Value, json};

use crate::access::Access;
use crate::error::{Error, Result};
use crate::rest::{segment, text, to_json};
use crate::wait::{PATIENCE, try_eventually};

const RBAC: &str = "rbac.authorization.k8s.io";
/// Each role gets one extra rule in this group, by which we see that the role is in effect.
const PROBE_GROUP: &str = "testenv.windlass.dev";

/// A service account that may do only what it is granted. Dereferences to its [`Access`].
#[derive(Clone, Debug)]
pub struct User {
    access: Access,
    admin: Access,
    namespace: String,
    name: String,
}

/// Permissions given by [`User::grant`]. Dropping this keeps them.
#[derive(Debug)]
pub struct Grant {
    role: String,
    namespace: Option<String>,
}

/// An RBAC rule for [`User::grant`]. The core group is `""`.
pub fn allow(verbs: &[&str], group: &str, resources: &[&str]) -> Value {
    json!({"verbs": verbs, "apiGroups": [group], "resources": resources})
}

impl User {
    pub(crate) async fn create(admin: &Access, namespace: &str, name: &str) -> Result<Self> {
        let rest = admin.rest()?;
        let accounts = format!("/api/v1/namespaces/{}/serviceaccounts", segment(namespace));
        match rest
            .post(&accounts, &json!({"metadata": {"name": name}}))
            .await
        {
            Err(error) if !error.has_code(409) => return Err(error),
            _ => {}
        }
        let request = json!({"spec": {"expirationSeconds": 7 * 24 * 3600}});
        let reply = rest
            .post(&format!("{accounts}/{}/token", segment(name)), &request)
            .await?;
        Ok(Self {
            access: admin.with_token(text(&reply["status"]["token"]).to_owned())?,
            admin: admin.clone(),
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        })
    }

    /// The name by which the server knows it: `system:serviceaccount:NAMESPACE:NAME`.
    pub fn username(&self) -> String {
        format!("system:serviceaccount:{}:{}", self.namespace, self.name)
    }

    /// Grants `rules` in one namespace or in all, and waits until they are in effect.
    ///
    /// A rule is the result of [`allow`], or anything else that serializes as a `PolicyRule`.
    pub async fn grant(
        &self,
        namespace: Option<&str>,
        rules: impl IntoIterator<Item = impl Serialize>,
    ) -> Result<Grant> {
        let rules = rules
            .into_iter()
            .map(|rule| to_json(&rule))
            .collect::<Result<_>>()?;
        self.bind(namespace, rules).await
    }

    async fn bind(&self, namespace: Option<&str>, mut rules: Vec<Value>) -> Result<Grant> {
        let role = self.admin.site.unique_name("grant");
        rules.push(allow(&["probe"], PROBE_GROUP, &[&role]));
        let binding = json!({
            "metadata": {"name": role},
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": role},
            "subjects": [{"kind": "ServiceAccount", "namespace": self.namespace, "name": self.name}],
        });
        let cluster_role = json!({"metadata": {"name": role}, "rules": rules});
        let grant = Grant {
            role,
            namespace: namespace.map(str::to_owned),
        };

        let rest = self.admin.rest()?;
        rest.post(&format!("/apis/{RBAC}/v1/clusterroles"), &cluster_role)
            .await?;
        rest.post(&grant.bindings(), &binding).await?;
        self.wait_for_review(&grant, |review| review["allowed"] == true)
            .await?;
        Ok(grant)
    }

    /// Takes a grant back, and waits until that is in effect. Open watches stay open.
    pub async fn revoke(&self, grant: Grant) -> Result<()> {
        self.admin
            .delete(&format!("{}/{}", grant.bindings(), grant.role))
            .await?;
        // The reason names the binding that allowed it, which tells this grant from a wildcard.
        self.wait_for_review(&grant, |review| {
            !text(&review["reason"]).contains(&grant.role)
        })
        .await
    }

    async fn wait_for_review(&self, grant: &Grant, done: impl Fn(&Value) -> bool) -> Result<()> {
        let rest = self.admin.rest()?;
        let question = json!({"spec": {"user": self.username(), "resourceAttributes": {
            "verb": "probe", "group": PROBE_GROUP, "resource": grant.role, "namespace": grant.namespace,
        }}});
        try_eventually("a change of permissions takes effect", PATIENCE, || async {
            let path = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
            let review = &rest.post(path, &question).await?["status"];
            done(review)
                .then_some(())
                .ok_or_else(|| Error::new(review.to_string()))
        })
        .await
    }
}

impl Deref for User {
    type Target = Access;

    fn deref(&self) -> &Access {
        &self.access
    }
}

impl Grant {
    fn bindings(&self) -> String {
        match &self.namespace {
            Some(name) => format!("/apis/{RBAC}/v1/namespaces/{}/rolebindings", segment(name)),
            None => format!("/apis/{RBAC}/v1/clusterrolebindings"),
        }
    }
}
