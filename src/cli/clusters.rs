//! The flags that name clusters, and those that set the engine's limits.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use aeroflight_engine::{CatalogSettings, Engine, EngineSettings, S3Settings};
use anyhow::{Context, Result};
use bytesize::ByteSize;
use clap::builder::BoolishValueParser;
use tracing::level_filters::LevelFilter;

use super::logging::Logging;

/// Below this, a sort cannot hold even the batches that it merges.
const MIN_MEMORY: ByteSize = ByteSize::mib(1);

#[derive(clap::Args)]
#[command(next_help_heading = "Clusters")]
pub(super) struct Clusters {
    /// Seed nodes of the catalog `aerospike` [default: localhost:3000, unless --catalog is given]
    #[arg(long, env = "AEROFLIGHT_HOSTS", value_name = "HOST:PORT,...")]
    hosts: Option<String>,

    /// A cluster's .properties file; the catalog is named after it. May be repeated
    #[arg(long, env = "AEROFLIGHT_CATALOG", value_name = "FILE", value_delimiter = ',')]
    catalog: Vec<PathBuf>,

    /// Sets a property of every catalog. May be repeated; one a line in the variable
    #[arg(
        long,
        env = "AEROFLIGHT_PROPERTY",
        value_name = "KEY=VALUE",
        value_delimiter = '\n',
        hide_env_values = true
    )]
    property: Vec<String>,

    /// A folder of JSON table definitions
    #[arg(long, env = "AEROFLIGHT_TABLE_DESC_DIR", value_name = "DIR")]
    table_desc_dir: Option<String>,
}

impl Clusters {
    pub(super) fn catalogs(&self) -> Result<Vec<CatalogSettings>> {
        let mut properties = Vec::new();
        for pair in self.property.iter().filter(|pair| !pair.trim().is_empty()) {
            // The text is not quoted, since it may be a password.
            let (key, value) = pair.split_once('=').context("--property takes KEY=VALUE")?;
            properties.push((key.trim().to_owned(), value.trim().to_owned()));
        }
        let folder = self.table_desc_dir.clone();
        properties.extend(folder.map(|folder| ("aerospike.table-desc-dir".to_owned(), folder)));

        let from_file = |path: &PathBuf| CatalogSettings::from_file(path, &properties);
        let mut catalogs = self.catalog.iter().map(from_file).collect::<Result<Vec<_>, _>>()?;
        if self.hosts.is_some() || catalogs.is_empty() {
            properties
                .extend(self.hosts.clone().map(|hosts| ("aerospike.hostlist".to_owned(), hosts)));
            catalogs.insert(0, CatalogSettings::from_properties("aerospike", &properties)?);
        }
        Ok(catalogs)
    }
}

#[derive(clap::Args)]
pub(super) struct OneCatalog {
    /// The catalog to work on [default: the first]
    #[arg(long = "in", env = "AEROFLIGHT_IN", value_name = "CATALOG")]
    within: Option<String>,

    #[command(flatten)]
    clusters: Clusters,

    #[command(flatten)]
    logging: Logging,
}

impl OneCatalog {
    pub(super) fn name(&self) -> Option<&str> {
        self.within.as_deref()
    }

    pub(super) async fn connect(&self, allow_writes: bool) -> Result<Engine> {
        self.logging.start(LevelFilter::WARN)?;
        let catalogs = self.clusters.catalogs()?;
        Ok(Engine::start(EngineSettings { catalogs, allow_writes, ..EngineSettings::default() })
            .await?)
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Statements")]
pub(super) struct Limits {
    /// Accept statements that write
    #[arg(long, env = "AEROFLIGHT_ALLOW_WRITES", value_parser = BoolishValueParser::new())]
    allow_writes: bool,

    /// Memory for the sorts, joins and aggregates of all queries together
    #[arg(long, env = "AEROFLIGHT_MEMORY_LIMIT", value_name = "SIZE", default_value = "2GiB", value_parser = parse_memory)]
    memory_limit: usize,

    /// Where they spill [default: the temporary folder]
    #[arg(long, env = "AEROFLIGHT_SPILL_DIR", value_name = "DIR")]
    spill_dir: Option<PathBuf>,

    /// A folder or URL prefix that SQL may read and write. May be repeated
    #[arg(long, env = "AEROFLIGHT_EXTERNAL_LOCATION", value_name = "URL", value_delimiter = ',')]
    external_location: Vec<String>,

    /// An S3-compatible server to use in place of AWS; overrides AWS_ENDPOINT_URL
    #[arg(long, env = "AEROFLIGHT_S3_ENDPOINT", value_name = "URL", hide_env_values = true)]
    s3_endpoint: Option<String>,

    /// The S3 region; overrides AWS_REGION
    #[arg(long, env = "AEROFLIGHT_S3_REGION", value_name = "NAME")]
    s3_region: Option<String>,

    /// Ask the EC2 instance metadata service for S3 credentials when no AWS variable gives any
    #[arg(long, env = "AEROFLIGHT_S3_INSTANCE_CREDENTIALS", value_parser = BoolishValueParser::new())]
    s3_instance_credentials: bool,

    /// Stop any statement that runs for longer [default: none]
    #[arg(long, env = "AEROFLIGHT_STATEMENT_TIMEOUT", value_name = "TIME", value_parser = crate::duration::parse)]
    statement_timeout: Option<Duration>,

    /// How many gateways share the clusters' caps on scans and writes
    #[arg(long, env = "AEROFLIGHT_REPLICAS", value_name = "N", default_value = "1")]
    replicas: NonZeroUsize,
}

impl Limits {
    pub(super) fn engine(&self, catalogs: Vec<CatalogSettings>) -> EngineSettings {
        let locations = self.external_location.iter().map(|location| location.trim().to_owned());
        EngineSettings {
            catalogs,
            allow_writes: self.allow_writes,
            memory_limit: self.memory_limit,
            spill_dir: self.spill_dir.clone(),
            external_locations: locations.filter(|location| !location.is_empty()).collect(),
            s3: S3Settings {
                endpoint: self.s3_endpoint.clone(),
                region: self.s3_region.clone(),
                instance_credentials: self.s3_instance_credentials,
                ..S3Settings::default()
            },
            statement_timeout: self.statement_timeout,
            replicas: self.replicas.get(),
            ..EngineSettings::default()
        }
    }
}

fn parse_memory(text: &str) -> Result<usize, String> {
    let size = text.trim().parse::<ByteSize>().ok().filter(|size| *size >= MIN_MEMORY);
    size.and_then(|size| size.as_u64().try_into().ok())
        .ok_or_else(|| format!("expected a size of at least {MIN_MEMORY}, such as 512MiB or 4GiB"))
}
