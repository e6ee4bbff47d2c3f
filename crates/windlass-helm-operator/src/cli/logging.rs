//! controller-runtime's `--zap-*` flags.

use anyhow::Result;
use clap::Args;
use windlass::{Flags, LogFormat, Logs};

#[derive(Debug, Args)]
#[command(next_help_heading = "Logs")]
pub(crate) struct LogFlags {
    /// Default to the console encoder and the debug level
    #[arg(long)]
    zap_devel: bool,
    /// The format [default: json]
    #[arg(long, value_name = "FORMAT", value_parser = ["json", "console"], ignore_case = true)]
    zap_encoder: Option<String>,
    /// error, info, debug, or a number from 1 (debug) up (trace) [default: info]
    #[arg(long, value_name = "LEVEL", value_parser = level)]
    zap_log_level: Option<&'static str>,
    /// Accepted; errors carry their chain of causes in place of a stack trace
    #[arg(long, value_name = "LEVEL", value_parser = ["info", "error", "panic"], ignore_case = true, hide_possible_values = true)]
    zap_stacktrace_level: Option<String>,
    /// Accepted; times are always RFC 3339
    #[arg(long, value_name = "FORMAT", value_parser = TIME_ENCODINGS, ignore_case = true, hide_possible_values = true)]
    zap_time_encoding: Option<String>,
}

const TIME_ENCODINGS: [&str; 7] = [
    "rfc3339",
    "rfc3339nano",
    "iso8601",
    "epoch",
    "millis",
    "nano",
    "nanos",
];

impl LogFlags {
    pub(crate) fn init(&self, standard: &Flags) -> Result<()> {
        let format = if self.is_console() {
            LogFormat::Text
        } else {
            LogFormat::Json
        };
        standard
            .logs(Logs::new().filter(self.filter()).format(format))
            .init()?;
        if let Some(asked) = &self.zap_time_encoding
            && !TIME_ENCODINGS[..3]
                .iter()
                .any(|written| written.eq_ignore_ascii_case(asked))
        {
            tracing::warn!("--zap-time-encoding={asked} has no effect: times are RFC 3339");
        }
        Ok(())
    }

    pub(super) fn is_console(&self) -> bool {
        self.zap_encoder.as_ref().map_or(self.zap_devel, |encoder| {
            encoder.eq_ignore_ascii_case("console")
        })
    }

    /// Libraries stay at `warn`, since their debug output can hold the bodies of Secrets.
    pub(super) fn filter(&self) -> String {
        match self
            .zap_log_level
            .unwrap_or(if self.zap_devel { "debug" } else { "info" })
        {
            "error" => "error".into(),
            level => format!("warn,windlass={level}"),
        }
    }
}

fn level(text: &str) -> Result<&'static str, &'static str> {
    match (text.to_ascii_lowercase().as_str(), text.parse::<u32>()) {
        ("error" | "panic", _) => Ok("error"),
        ("info", _) => Ok("info"),
        ("debug", _) | (_, Ok(1)) => Ok("debug"),
        (_, Ok(2..)) => Ok("trace"),
        _ => Err("expected error, info, debug or a number above 0"),
    }
}
