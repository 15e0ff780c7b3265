//! Aerospike's wire protocol to Arrow and back.
