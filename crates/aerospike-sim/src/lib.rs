//! In-memory nodes on loopback that speak Aerospike's wire protocol, for demos and tests.
//!
//! The simulator imitates server 8.1.0.3 in the commands that Aeroflight uses, awkward habits
//! included, and injects faults on request. Its nodes share one copy of the data and differ only
//! in the partitions that they own, so stopping a node loses nothing.
//!
//! ```
//! use aerospike_sim::{Config, Record, Simulator};
//!
//! let simulator = Simulator::start(Config::default())?;
//! simulator.load("test", "people", [Record::new(1).bin("name", "Ada")])?;
//! assert_eq!(simulator.info(0, "namespaces"), "test");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod activity;
mod bins;
mod cluster;
mod code;
mod collection;
mod command;
mod config;
mod connection;
mod expression;
mod fault;
mod index;
mod info;
mod jobs;
mod node;
mod record;
mod security;
mod simulator;
mod store;
mod stored;
mod topology;
mod value;
pub mod wire;

pub use activity::Activity;
pub use config::{Config, Namespace, Tls};
pub use fault::{Fault, Injection};
pub use node::reserve_port;
pub use record::Record;
pub use security::{Security, User};
pub use simulator::{LoadError, Simulator};
pub use value::Value;
