//! External tables on the local file system. `tests/lake`, at the top, covers S3 and the gateway.

mod confinement;
mod csv;
mod export;
mod json;
mod layout;
mod parquet;
mod partitions;
mod site;
