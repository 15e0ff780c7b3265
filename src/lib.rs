//! An Arrow Flight SQL gateway for Aerospike.
