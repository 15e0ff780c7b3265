//! Logs, as text or JSON, on standard error.

use std::io::{IsTerminal, stderr};

use anyhow::{Context, Result};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::EnvFilter;

#[derive(clap::Args)]
#[command(next_help_heading = "Logs")]
pub(super) struct Logging {
    /// How log lines are written
    #[arg(
        long,
        env = "AEROFLIGHT_LOG_FORMAT",
        value_name = "FORMAT",
        default_value = "text",
        ignore_case = true
    )]
    log_format: Format,

    /// off, error, warn, info, debug or trace [default: info for serve, otherwise warn]
    #[arg(long, env = "AEROFLIGHT_LOG_LEVEL", value_name = "LEVEL")]
    log_level: Option<LevelFilter>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Logging {
    pub(super) fn start(&self, default: LevelFilter) -> Result<()> {
        let level = self.log_level.unwrap_or(default);
        // Below warnings, libraries log the headers and plans that pass through them, secrets included.
        let libraries = level.min(LevelFilter::WARN);
        // The Aerospike client logs each failed attempt, which our own errors sum up.
        let client = if level >= LevelFilter::DEBUG { libraries } else { LevelFilter::OFF };
        let filter = EnvFilter::new(format!(
            "{libraries},aerospike_core={client},aeroflight={level},aerospike_arrow={level},audit={level}"
        ));
        let logger = tracing_subscriber::fmt().with_env_filter(filter).with_writer(stderr);
        let started = match self.log_format {
            Format::Text => logger.with_ansi(stderr().is_terminal()).try_init(),
            Format::Json => logger.json().flatten_event(true).try_init(),
        };
        started.map_err(anyhow::Error::from_boxed).context("cannot start logging")
    }
}
