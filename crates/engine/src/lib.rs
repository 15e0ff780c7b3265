//! Runs SQL statements against Aerospike clusters: catalogs, table scans, writes and DDL.

mod access;
mod catalog;
mod catalog_export;
mod check;
mod constant;
mod control;
mod ddl;
mod dml;
mod engine;
mod error;
mod explain;
mod external;
mod ingest;
mod last_good;
mod lineage;
mod listing;
mod memory;
mod metadata;
mod metrics;
mod names;
mod part;
mod query;
mod ready_plans;
mod resolver;
mod routines;
mod run;
mod running;
mod session;
mod settings;
mod statement;
mod table;
mod wire;

pub use aeroflight_lake::S3Settings;

pub use self::access::{AccessControl, Right};
pub use self::catalog::properties::CatalogSettings;
pub use self::check::{Finding, Severity};
pub use self::engine::{Description, Engine, Outcome, Query};
pub use self::error::{Error, ErrorKind, Result};
pub use self::ingest::{Ingest, IngestMode};
pub use self::last_good::LastGood;
pub use self::metadata::{TableEntry, TableInfo, TableKind};
pub use self::session::Session;
pub use self::settings::EngineSettings;
