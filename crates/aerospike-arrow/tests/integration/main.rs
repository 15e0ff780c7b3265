//! Reads and writes against the simulator and, where `asd` is on PATH, the real server.

mod faults;
mod filters;
mod indexes;
mod inference;
mod official_client;
mod reads;
mod real_faults;
mod security;
mod support;
mod types;
mod writes;
