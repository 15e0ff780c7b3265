//! Tests of the `aeroflight` binary, over real sockets.

mod client;
mod cluster_security;
mod commands;
mod fuzz;
mod load;
mod logins;
mod metadata;
mod operations;
mod process;
mod queries;
mod rules;
mod samples;
mod sessions;
mod tickets;
mod tls;
mod writes;
