//! What a program needs to know of Helm in order to write releases itself. It has no Kubernetes
//! client, and writes nothing to a cluster.
//!
//! | | |
//! |---|---|
//! | [`Chart`], [`ChartSource`] | A chart on disk, and its digest |
//! | [`Renderer`], [`Program`] | A chart and values become a [`Release`]. `Program` has Helm do it, in a dry run |
//! | [`Release`], [`Record`] | One revision, and the Secret in which plain Helm finds it |
//! | [`History`], [`Next`] | What to do about a release, given its records and the [`Inputs`] |
//! | [`Step`], [`Progress`] | An operation's hooks and objects in Helm's order, and how far it has got |
//! | [`Redactor`] | Keeps values out of messages |
//!
//! # Example
//!
//! ```no_run
//! use windlass_helm::{Chart, Operation, Program, Renderer, Request, Values};
//! use windlass_object::Key;
//!
//! # async fn example() -> Result<(), windlass_helm::Error> {
//! let (chart, values) = (Chart::load("web".as_ref())?, Values::new());
//! let name = Key::namespaced("default", "web");
//! let request = Request::new(&name, &chart, &values, Operation::Install, 1);
//! let release = Program::new("helm").render(request).await?;
//! println!("{} objects", release.objects()?.len());
//! # Ok(())
//! # }
//! ```

mod chart;
mod error;
mod history;
mod hook;
mod inputs;
mod operation;
mod program;
mod record;
mod redact;
mod release;
mod renderer;
mod rights;
#[cfg(test)]
mod tests;
mod values;

pub use chart::{Chart, ChartSource, Files};
pub use error::Error;
pub use history::{History, Next};
pub use hook::{HOOK_ANNOTATION, Hook};
pub use inputs::Inputs;
pub use operation::{Operation, Progress, Step};
pub use program::Program;
pub use record::{Record, State};
pub use redact::Redactor;
pub use release::{CHART_LABEL, Likeness, Release, check_name, is_member, mark_as_member};
pub use renderer::{Renderer, Request};
pub use rights::with_missing_rules;
pub use values::{Values, merge, read_values};
