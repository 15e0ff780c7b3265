//! A catalog's settings, read from properties in the Trino connector's format.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use aerospike_arrow::{ClusterConfig, ClusterTls, Login, MisfitPolicy};

use super::files::read_text;
use crate::error::{Result, bail, error};
use crate::names;

const PREFIX: &str = "aerospike.";

/// Properties that only tune the connector's Java client, or whose effect we always have.
const WITHOUT_EFFECT: &[&str] = &[
    "enable-statistics",
    "case-insensitive-identifiers",
    "domain-compaction-threshold",
    "event-group-size",
    "clientpolicy.connPoolsPerNode",
    "clientpolicy.maxConnsPerNode",
    "clientpolicy.maxSocketIdle",
    "clientpolicy.sharedThreadPool",
    "clientpolicy.tls.storeType",
    "policy.connectTimeout",
    "policy.totalTimeout",
    "policy.timeoutDelay",
    "policy.maxRetries",
    "policy.sleepBetweenRetries",
    "policy.compress",
];

const KEYSTORE_REMEDY: &str = "Java key stores are not read. Convert it with `keytool -importkeystore \
    -srckeystore STORE.jks -destkeystore store.p12 -deststoretype pkcs12` and `openssl pkcs12 -in \
    store.p12 -nodes -out store.pem`, then name the PEM file in aerospike.clientpolicy.tls.caFile \
    (trust store) or in .certFile and .keyFile (key store), and remove the store's properties";

/// Properties that bear on security and that we cannot honour, with the way out.
const REFUSED: &[(&str, &str)] = &[
    ("clientpolicy.tls.keystorePath", KEYSTORE_REMEDY),
    ("clientpolicy.tls.keystorePassword", KEYSTORE_REMEDY),
    ("clientpolicy.tls.keyPassword", KEYSTORE_REMEDY),
    ("clientpolicy.tls.truststorePath", KEYSTORE_REMEDY),
    ("clientpolicy.tls.truststorePassword", KEYSTORE_REMEDY),
    (
        "clientpolicy.tls.allowedCiphers",
        "the gateway offers only forward-secret AEAD ciphers. Remove the property, and narrow them \
         further with cipher-suite on the Aerospike nodes",
    ),
];

/// The settings of one catalog, which is one cluster.
#[derive(Debug, Clone)]
pub struct CatalogSettings {
    pub name: String,
    pub(crate) cluster: ClusterConfig,
    pub(crate) must_connect: bool,
    pub(crate) table_desc_dir: Option<PathBuf>,
    pub(crate) list_undeclared_sets: bool,
    pub(crate) max_auto_splits: u32,
    pub(crate) inference_lifetime: Duration,
    pub(crate) default_set_name: String,
    pub(crate) misfits: MisfitPolicy,
    pub(crate) key_name: String,
    /// Unset, the key shows where it is declared or stored.
    pub(crate) key_hidden: Option<bool>,
    pub(crate) digest_name: String,
    pub(crate) digest_hidden: bool,
    pub(crate) insert_requires_key: bool,
    pub(crate) index_table_name: String,
    pub(crate) records_per_second: u32,
    pub(crate) max_unindexed_scan_records: Option<u64>,
}

impl CatalogSettings {
    /// Reads a `.properties` file, whose name is the catalog's. `overrides` win over its lines.
    pub fn from_file(path: &Path, overrides: &[(String, String)]) -> Result<Self> {
        let text = read_text(path)?;
        let mut properties = Vec::new();
        let load = |properties: &mut Vec<_>| {
            java_properties::PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8)
                .read_into(|key, value| properties.push((key, value)))
                .map_err(|cause| error!(InvalidArgument, "{cause}"))?;
            properties.extend_from_slice(overrides);
            let name = path.file_stem().unwrap_or_default().to_string_lossy();
            Self::from_properties(&name, properties)
        };
        load(&mut properties).map_err(|cause| cause.within(path.display()))
    }

    /// Builds the settings from full property names; of two equal names the later wins.
    pub fn from_properties(name: &str, properties: &[(String, String)]) -> Result<Self> {
        let mut given = Properties::new(properties)?;
        let settings = Self {
            name: name.to_owned(),
            cluster: cluster_config(&mut given)?,
            must_connect: given.flag("clientpolicy.failIfNotConnected")?.unwrap_or(true),
            table_desc_dir: given.text("table-desc-dir").map(PathBuf::from),
            list_undeclared_sets: given.flag("list-undeclared-sets")?.unwrap_or(false),
            max_auto_splits: given.positive("split-number")?.unwrap_or(16),
            inference_lifetime: Duration::from_millis(
                given.parsed("cache-ttl-ms")?.unwrap_or(1_800_000),
            ),
            default_set_name: given.text_or("default-set-name", "__default"),
            misfits: match given.flag("strict-schemas")? {
                Some(false) => MisfitPolicy::Null,
                Some(true) | None => MisfitPolicy::Fail,
            },
            key_name: given.text_or("record-key-name", "__key"),
            key_hidden: given.flag("record-key-hidden")?,
            digest_name: given.text_or("record-digest-name", "__digest"),
            digest_hidden: given.flag("record-digest-hidden")?.unwrap_or(true),
            insert_requires_key: given.flag("insert-require-key")?.unwrap_or(true),
            index_table_name: given.text_or("index-table-name", "__sindex"),
            records_per_second: given.parsed("scanpolicy.recordsPerSecond")?.unwrap_or(0),
            max_unindexed_scan_records: given.parsed("max-unindexed-scan-records")?,
        };
        given.finish(name)?;
        Ok(settings)
    }

    pub(crate) fn check_scan_size(&self, table: &names::FullName, records: u64) -> Result<()> {
        match self.max_unindexed_scan_records {
            Some(most) if records > most => bail!(
                FailedPrecondition,
                "this would scan about {records} records of {table}, and {PREFIX}max-unindexed-scan-records allows {most}. \
                 Filter on the key or on an indexed column, or raise that setting"
            ),
            _ => Ok(()),
        }
    }
}

fn cluster_config(given: &mut Properties) -> Result<ClusterConfig> {
    let defaults = ClusterConfig::default();
    let host = given.text_or("hostname", "localhost");
    let port: u16 = given.parsed("port")?.unwrap_or(3000);
    let config = ClusterConfig {
        seeds: given.text("hostlist").unwrap_or_else(|| format!("{host}:{port}")),
        cluster_name: given.text("clientpolicy.clusterName"),
        use_services_alternate: given.flag("clientpolicy.useServicesAlternate")?.unwrap_or(false),
        login: login(given)?,
        tls: tls(given)?,
        connect_timeout: given
            .milliseconds("clientpolicy.timeout")?
            .unwrap_or(defaults.connect_timeout),
        socket_timeout: given
            .milliseconds("policy.socketTimeout")?
            .unwrap_or(defaults.socket_timeout),
        tend_interval: given
            .milliseconds("clientpolicy.tendInterval")?
            .unwrap_or(defaults.tend_interval),
        max_scans_per_node: given
            .positive("max-scans-per-node")?
            .unwrap_or(defaults.max_scans_per_node),
        max_writes_per_node: given
            .positive("max-writes-per-node")?
            .unwrap_or(defaults.max_writes_per_node),
        max_concurrent_nodes: given.parsed("scanpolicy.maxConcurrentNodes")?.unwrap_or(0),
        ..defaults
    };
    Ok(config)
}

fn login(given: &mut Properties) -> Result<Option<Login>> {
    let mode = given.text_or("clientpolicy.authMode", "INTERNAL").to_ascii_uppercase();
    let credentials = (given.text("clientpolicy.user"), given.text("clientpolicy.password"));
    Ok(Some(match (mode.as_str(), credentials) {
        ("PKI", _) => Login::Pki,
        ("INTERNAL", (Some(user), Some(password))) => Login::Internal { user, password },
        ("EXTERNAL", (Some(user), Some(password))) => Login::External { user, password },
        ("EXTERNAL_INSECURE", (Some(user), Some(password))) => {
            Login::ExternalInsecure { user, password }
        }
        ("INTERNAL" | "EXTERNAL" | "EXTERNAL_INSECURE", (None, None)) => return Ok(None),
        ("INTERNAL" | "EXTERNAL" | "EXTERNAL_INSECURE", _) => {
            bail!(
                InvalidArgument,
                "set both {PREFIX}clientpolicy.user and {PREFIX}clientpolicy.password, or neither"
            )
        }
        _ => bail!(
            InvalidArgument,
            "{PREFIX}clientpolicy.authMode must be INTERNAL, EXTERNAL, EXTERNAL_INSECURE or PKI, not '{mode}'"
        ),
    }))
}

fn tls(given: &mut Properties) -> Result<Option<ClusterTls>> {
    let tls = ClusterTls {
        ca_file: given.text("clientpolicy.tls.caFile").map(PathBuf::from),
        cert_file: given.text("clientpolicy.tls.certFile").map(PathBuf::from),
        key_file: given.text("clientpolicy.tls.keyFile").map(PathBuf::from),
        for_login_only: given.flag("clientpolicy.tls.forLoginOnly")?.unwrap_or(false),
    };
    let protocols = given.text_or("clientpolicy.tls.allowedProtocols", "TLSv1.2");
    if !protocols.split(',').any(|protocol| protocol.trim().eq_ignore_ascii_case("TLSv1.2")) {
        bail!(
            InvalidArgument,
            "{PREFIX}clientpolicy.tls.allowedProtocols={protocols} cannot be honoured: the gateway offers \
             TLS 1.2 and 1.3. Remove the property, and narrow them with protocols on the Aerospike nodes"
        );
    }
    match given.flag("clientpolicy.tls.enabled")? {
        Some(true) => Ok(Some(tls)),
        None if tls.ca_file.is_some() || tls.cert_file.is_some() => {
            bail!(
                InvalidArgument,
                "TLS files are named, so set {PREFIX}clientpolicy.tls.enabled to true or false"
            )
        }
        _ => Ok(None),
    }
}

/// The properties that have not been read yet, by lower-case name.
struct Properties {
    unread: BTreeMap<String, (String, String)>,
    known: Vec<String>,
}

impl Properties {
    fn new(properties: &[(String, String)]) -> Result<Self> {
        let mut unread = BTreeMap::new();
        for (key, value) in properties {
            let value = with_environment(value.trim()).map_err(|cause| cause.within(key))?;
            unread.insert(key.trim().to_lowercase(), (key.clone(), value));
        }
        Ok(Self { unread, known: Vec::new() })
    }

    /// An empty value, and the word null that the connector's manual shows, mean unset.
    fn text(&mut self, name: &str) -> Option<String> {
        let name = format!("{PREFIX}{name}");
        let found = self.unread.remove(&name.to_lowercase());
        self.known.push(name);
        found.map(|(_, value)| value).filter(|value| !value.is_empty() && value != "null")
    }

    fn text_or(&mut self, name: &str, default: &str) -> String {
        self.text(name).unwrap_or_else(|| default.to_owned())
    }

    fn parsed<T: FromStr<Err: Display>>(&mut self, name: &str) -> Result<Option<T>> {
        let parse = |value: String| {
            let parsed = value.to_lowercase().parse();
            parsed.map_err(|cause| {
                error!(InvalidArgument, "{PREFIX}{name}={value} is not valid: {cause}")
            })
        };
        self.text(name).map(parse).transpose()
    }

    fn flag(&mut self, name: &str) -> Result<Option<bool>> {
        self.parsed(name)
    }

    fn positive<T: FromStr<Err: Display> + Default + PartialEq>(
        &mut self,
        name: &str,
    ) -> Result<Option<T>> {
        match self.parsed(name)? {
            Some(zero) if zero == T::default() => {
                bail!(InvalidArgument, "{PREFIX}{name} must be at least 1")
            }
            other => Ok(other),
        }
    }

    /// Zero asks for the default.
    fn milliseconds(&mut self, name: &str) -> Result<Option<Duration>> {
        let count: Option<u32> = self.parsed(name)?;
        Ok(count.filter(|&count| count > 0).map(|count| Duration::from_millis(count.into())))
    }

    /// Deals with every property that no setting has read.
    fn finish(mut self, catalog: &str) -> Result<()> {
        if let Some((_, connector)) = self.unread.remove("connector.name")
            && !connector.eq_ignore_ascii_case("aerospike")
        {
            bail!(InvalidArgument, "connector.name must be aerospike, not '{connector}'");
        }
        for (name, remedy) in REFUSED {
            if self.text(name).is_some() {
                bail!(InvalidArgument, "{PREFIX}{name} cannot be honoured: {remedy}");
            }
        }
        for name in WITHOUT_EFFECT {
            if self.text(name).is_some() {
                tracing::info!(catalog, "{PREFIX}{name} has no effect on this gateway");
            }
        }
        if let Some((unknown, _)) = self.unread.values().next() {
            let likeness = |known: &&String| {
                strsim::sorensen_dice(&known.to_lowercase(), &unknown.to_lowercase())
            };
            let nearest = self.known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
            bail!(
                InvalidArgument,
                "there is no property {}. The nearest is {}",
                names::quoted(unknown),
                nearest.map_or("", String::as_str)
            );
        }
        Ok(())
    }
}

/// Replaces each `${ENV:NAME}`, which is how Trino's catalog files keep secrets out.
fn with_environment(value: &str) -> Result<String> {
    let Some((before, rest)) = value.split_once("${ENV:") else {
        return Ok(value.to_owned());
    };
    let Some((name, after)) = rest.split_once('}') else {
        bail!(InvalidArgument, "a ${{ENV:NAME}} reference lacks its closing brace");
    };
    let variable = std::env::var(name)
        .map_err(|_| error!(InvalidArgument, "the environment variable {name} is not set"))?;
    Ok(format!("{before}{variable}{}", with_environment(after)?))
}
