//! Runs SQL statements against Aerospike clusters.
