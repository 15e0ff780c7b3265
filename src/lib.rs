//! An Arrow Flight SQL gateway for Aerospike.

mod auth;
mod cli;
mod demo;
mod duration;
mod flight;
mod proto;
mod server;

pub use cli::run;

/// Prints a line. Unlike `println!`, it does not panic when the reader has gone, as `head` does.
fn print(text: impl std::fmt::Display) {
    use std::io::Write;
    drop(writeln!(std::io::stdout(), "{text}"));
}
