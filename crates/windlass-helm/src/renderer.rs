use std::fmt;

use async_trait::async_trait;
use windlass_object::Key;

use crate::{Chart, Error, Operation, Release, Values};

/// Turns a chart and its values into a revision, and writes nothing.
///
/// [`Program`](crate::Program) is the real one. Any other can build its answer with
/// [`Release::of_objects`].
#[async_trait]
pub trait Renderer: Send + Sync + 'static {
    /// Dropping the future stops the work.
    async fn render(&self, request: Request<'_>) -> Result<Release, Error>;
}

/// What to render.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Request<'a> {
    /// The release's namespace and name.
    pub release: &'a Key,
    /// The chart.
    pub chart: &'a Chart,
    /// The values that win over the chart's own.
    pub values: &'a Values,
    /// Those of them that a command line may show.
    pub public_values: &'a Values,
    /// Whose rights `lookup` has, if not the renderer's own.
    pub user: Option<&'a str>,
    /// An install or an upgrade.
    pub operation: Operation,
    /// The revision that the result is to become.
    pub revision: u32,
}

impl<'a> Request<'a> {
    /// A request with these fields, in which all values are public.
    pub fn new(
        release: &'a Key,
        chart: &'a Chart,
        values: &'a Values,
        operation: Operation,
        revision: u32,
    ) -> Self {
        Self {
            release,
            chart,
            values,
            public_values: values,
            user: None,
            operation,
            revision,
        }
    }
}

/// Shows no value.
impl fmt::Debug for Request<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Request({:?} of {})", self.operation, self.release)
    }
}
