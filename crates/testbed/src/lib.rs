//! Throwaway clusters for tests and benchmarks: the simulator, and the real server where `asd` is on PATH.
//!
//! Helpers panic when they fail, since their callers are tests.

mod certificates;
mod link;
mod relay;
mod server;
mod testbed;

pub use aerospike_sim as sim;
pub use certificates::Certificates;
pub use link::Link;
pub use testbed::{Options, Testbed};

/// The namespace that tests use.
pub const NAMESPACE: &str = "test";

/// A second namespace, always in memory.
pub const SECOND_NAMESPACE: &str = "other";
