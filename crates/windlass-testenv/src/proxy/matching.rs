use std::fmt;
use std::sync::Arc;

use super::request::Request;

type Test = Arc<dyn Fn(&Request) -> bool + Send + Sync>;

/// A selection of requests. Each method narrows it.
#[derive(Clone)]
#[must_use]
pub struct Match {
    tests: Vec<(String, Test)>,
    skip: usize,
    times: usize,
}

impl Match {
    /// Every request.
    pub fn any() -> Self {
        Self {
            tests: Vec::new(),
            skip: 0,
            times: usize::MAX,
        }
    }

    /// Requests that can change the cluster: see [`Request::is_write`].
    pub fn writes() -> Self {
        Self::any().and("writes".to_owned(), Request::is_write)
    }

    /// Watches.
    pub fn watches() -> Self {
        Self::any().verb("watch")
    }

    /// Lists, one request a page.
    pub fn lists() -> Self {
        Self::any().verb("list")
    }

    /// Requests for `/api`, `/apis`, and their groups and versions.
    pub fn discovery() -> Self {
        let test = |it: &Request| it.resource.is_empty() && it.path.starts_with("/api");
        Self::any().and("discovery".to_owned(), test)
    }

    /// With this [`Request::verb`].
    pub fn verb(self, verb: &str) -> Self {
        self.field("verb", verb, |request| request.verb)
    }

    /// In this API group. The core group is `""`.
    pub fn group(self, group: &str) -> Self {
        self.field("group", group, |request| &request.group)
    }

    /// For this resource, such as `configmaps`, or any of its subresources.
    pub fn resource(self, plural: &str) -> Self {
        self.field("resource", plural, |request| &request.resource)
    }

    /// For anything but this resource.
    pub fn except(self, plural: &str) -> Self {
        let plural = plural.to_owned();
        self.and(format!("except {plural}"), move |request| {
            request.resource != plural
        })
    }

    /// For this subresource, such as `status`. `""` is the object itself.
    pub fn subresource(self, subresource: &str) -> Self {
        self.field("subresource", subresource, |request| &request.subresource)
    }

    /// In this namespace. A list or watch of all namespaces is in `""`.
    pub fn namespace(self, namespace: &str) -> Self {
        self.field("namespace", namespace, |request| &request.namespace)
    }

    /// For the object of this name.
    pub fn name(self, name: &str) -> Self {
        self.field("name", name, |request| &request.name)
    }

    /// Those for which `test` holds.
    pub fn when(self, test: impl Fn(&Request) -> bool + Send + Sync + 'static) -> Self {
        self.and("a function".to_owned(), test)
    }

    /// Leaves out the first `count`.
    pub fn skip(mut self, count: usize) -> Self {
        self.skip = count;
        self
    }

    /// Stops after `count`.
    pub fn times(mut self, count: usize) -> Self {
        self.times = count;
        self
    }

    /// Only the one at this position. The first is 1.
    pub fn nth(self, position: usize) -> Self {
        self.skip(position.saturating_sub(1)).times(1)
    }

    fn field(self, name: &str, wanted: &str, field: fn(&Request) -> &str) -> Self {
        let wanted = wanted.to_owned();
        self.and(format!("{name} {wanted:?}"), move |request| {
            field(request) == wanted
        })
    }

    fn and(
        mut self,
        what: String,
        test: impl Fn(&Request) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.tests.push((what, Arc::new(test)));
        self
    }

    /// Whether the request is of the selected sort, whatever its position.
    pub(super) fn selects(&self, request: &Request) -> bool {
        self.tests.iter().all(|(_, test)| test(request))
    }

    /// Whether a request of the selected sort counts, when `earlier` of them came before it.
    pub(super) fn takes_position(&self, earlier: usize) -> bool {
        earlier
            .checked_sub(self.skip)
            .is_some_and(|taken| taken < self.times)
    }

    pub(super) fn filter<'a>(&self, requests: impl Iterator<Item = &'a Request>) -> Vec<Request> {
        let selected = requests.filter(|request| self.selects(request));
        selected.skip(self.skip).take(self.times).cloned().collect()
    }
}

impl fmt::Debug for Match {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tests: Vec<_> = self.tests.iter().map(|(what, _)| what.as_str()).collect();
        write!(f, "[{}]", tests.join(", "))
    }
}
