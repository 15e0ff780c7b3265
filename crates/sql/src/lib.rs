//! Trino's SQL, planned for DataFusion.
