use tracing::Dispatch;
use tracing_subscriber::{EnvFilter, Layer, fmt::MakeWriter, layer::SubscriberExt};

use crate::ManagerError;

/// How the process logs to standard error. The default is text, from level `info` up.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Logs {
    filter: String,
    format: LogFormat,
    /// The default name of the service in traces.
    #[cfg(feature = "otlp")]
    program: Option<String>,
}

/// The shape of a log line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "flags", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum LogFormat {
    /// For people.
    #[default]
    Text,
    /// One object a line.
    Json,
}

impl Logs {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the levels, as `debug` or `warn,windlass_cache=debug`. What it leaves out is at `info`.
    pub fn filter(mut self, filter: impl Into<String>) -> Self {
        self.filter = filter.into();
        self
    }

    /// Sets the format.
    pub fn format(mut self, format: LogFormat) -> Self {
        self.format = format;
        self
    }

    #[cfg(feature = "otlp")]
    pub(crate) fn program(mut self, name: &str) -> Self {
        self.program = Some(name.to_owned());
        self
    }

    /// Installs the process's `tracing` subscriber, unless it has one already. With the feature `otlp`,
    /// that also sends spans as the `OTEL_*` variables say.
    ///
    /// # Errors
    ///
    /// If the filter cannot be parsed, or those variables cannot work.
    pub fn init(self) -> Result<(), ManagerError> {
        let _kept = tracing::dispatcher::set_global_default(self.subscriber(std::io::stderr)?);
        Ok(())
    }

    fn subscriber<W>(self, writer: W) -> Result<Dispatch, ManagerError>
    where
        W: for<'a> MakeWriter<'a> + Send + Sync + 'static,
    {
        // A misspelt level parses as the name of a module, and alone would silence the rest.
        let filter = EnvFilter::builder()
            .parse(format!("info,{}", self.filter))
            .map_err(|error| ManagerError::LogFilter {
                filter: self.filter,
                source: error.into(),
            })?;
        let lines = tracing_subscriber::fmt::layer()
            .with_ansi(false)
            .with_writer(writer);
        let lines = match self.format {
            LogFormat::Text => lines.boxed(),
            LogFormat::Json => lines
                .json()
                .flatten_event(true)
                .with_span_list(false)
                .boxed(),
        };
        let subscriber = tracing_subscriber::registry().with(lines.with_filter(filter));
        #[cfg(feature = "otlp")]
        let subscriber = subscriber.with(crate::traces::layer(self.program.as_deref())?);
        Ok(subscriber.into())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::Value;

    use super::*;

    fn output(logs: Logs) -> String {
        let file = tempfile::NamedTempFile::new().unwrap();
        let subscriber = logs.subscriber(Arc::new(file.reopen().unwrap())).unwrap();
        tracing::dispatcher::with_default(&subscriber, || {
            let _span = tracing::error_span!("reconcile", key = "a/b").entered();
            tracing::debug!("fine");
            tracing::info!("usual");
            tracing::warn!(shard = 3, "odd");
        });
        std::fs::read_to_string(file).unwrap()
    }

    #[test]
    fn the_filter_moves_the_level_both_ways_and_a_misspelt_one_hides_nothing() {
        for (filter, lines) in [("", 2), ("debug", 3), ("WARN", 1), ("inof", 2)] {
            let text = output(Logs::new().filter(filter));
            assert_eq!(text.lines().count(), lines, "{filter}: {text}");
        }
    }

    #[test]
    fn json_lines_hold_the_fields_and_the_span() {
        let text = output(Logs::new().filter("warn").format(LogFormat::Json));
        let line: Value = serde_json::from_str(&text).unwrap();
        assert_eq!(line["message"], "odd");
        assert_eq!(line["shard"], 3);
        assert_eq!(line["span"]["key"], "a/b");
    }

    #[test]
    fn a_filter_that_does_not_parse_is_named() {
        let error = Logs::new().filter("kube=loud").init().unwrap_err();
        assert_eq!(error.to_string(), "\"kube=loud\" is not a log filter");
    }
}
