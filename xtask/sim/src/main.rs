//! `cargo xtask sim`.

#![expect(clippy::print_stdout, reason = "its output is what it is for")]

mod bundle;
mod check;
mod examples;
mod operator;
mod protobuf;
mod serve;
mod shards;

use clap::Parser;

/// A quarter of a check's time went to the system's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
#[command(bin_name = "cargo xtask sim")]
enum Tool {
    /// Runs the examples and the Helm operator under the faults of each seed
    Check(check::Flags),
    /// Serves an empty simulated cluster on 127.0.0.1, over plain HTTP and to anyone
    Serve(serve::Flags),
}

fn main() -> anyhow::Result<()> {
    match Tool::parse() {
        Tool::Check(flags) => check::run(&flags),
        Tool::Serve(flags) => serve::run(flags),
    }
}
