//! `cargo windlass new` writes the project of a Kubernetes operator.

mod names;
mod project;
mod source;
#[cfg(test)]
mod tests;

use std::{path::PathBuf, process::ExitCode};

use clap::Parser;

use crate::source::Source;

/// Cargo passes its subcommand's name as the first argument.
#[derive(Parser)]
#[command(bin_name = "cargo")]
enum Cargo {
    /// Starts Kubernetes operators on Windlass
    #[command(subcommand, version)]
    Windlass(Task),
}

#[derive(clap::Subcommand)]
enum Task {
    /// Write a project with a kind, a controller, tests, a Dockerfile and a README
    New(New),
}

#[derive(clap::Args)]
struct New {
    /// The project's folder, which must be new or empty
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The kind's API group: a domain that you own, such as shop.example.com
    #[arg(long)]
    group: String,
    /// The kind, such as Website
    #[arg(long)]
    kind: String,
    /// The name of the package and of the operator [default: that of the folder]
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    source: Source,
}

fn main() -> ExitCode {
    let Cargo::Windlass(Task::New(new)) = Cargo::parse();
    if let Err(error) = project::write(&new) {
        eprintln!("error: {error:#}");
        return ExitCode::FAILURE;
    }
    let folder = new.folder.display();
    eprintln!("Wrote {folder}. Run `cargo test` there, and see its README.md.");
    ExitCode::SUCCESS
}
