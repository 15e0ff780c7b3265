//! The engine against the simulator and, where `asd` is on PATH, against the real server.

mod access_paths;
mod access_rules;
mod concurrent_writes;
mod definitions;
mod early_work;
mod gateway;
mod inference;
mod keys;
mod operations;
mod properties;
mod random_predicates;
mod sql_files;
mod stored_catalog;
mod writes;
