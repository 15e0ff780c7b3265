//! In-memory nodes that speak Aerospike's wire protocol.
