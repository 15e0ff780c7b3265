//! Serves a throwaway cluster to tests and benchmarks that are not written in Rust.

use std::io;

use aeroflight_testbed::{Options, Testbed};
use bytesize::ByteSize;
use clap::Parser;

/// Starts a cluster on loopback, prints its seed address, and serves until standard input closes.
#[derive(Parser)]
struct Arguments {
    /// Run the real server (asd, from PATH) instead of the simulator
    #[arg(long)]
    real: bool,
    /// Number of nodes
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=8))]
    nodes: u8,
    /// Size of the namespace "test" on each real node
    #[arg(long, default_value = "1GiB")]
    memory: ByteSize,
    /// Keep the namespace "test" in a file
    #[arg(long)]
    file_backed: bool,
}

fn main() -> io::Result<()> {
    let Arguments { real, nodes, memory, file_backed } = Arguments::parse();
    let testbed = Testbed::start(Options {
        real,
        nodes: nodes.into(),
        memory: memory.as_u64(),
        file_backed,
        one_namespace: false,
    })?;
    println!("{}", testbed.seeds());
    io::copy(&mut io::stdin(), &mut io::sink()).map(drop)
}
