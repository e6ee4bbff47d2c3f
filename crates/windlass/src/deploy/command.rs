//! The `manifests` subcommand.

use std::{
    io::{self, Write},
    process,
};

use clap::{ArgMatches, Args, Command, FromArgMatches, Parser, builder::NonEmptyStringValueParser};

use super::Manifests;
use crate::BoxError;

/// Print all that a deployment needs, for `kubectl apply --server-side -f -`
#[derive(Args)]
struct Options {
    /// The image of this program [default: NAME:latest]
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    image: Option<String>,
    /// The namespace that it runs in [default: NAME-system]
    #[arg(long, value_name = "NAME")]
    namespace: Option<String>,
    /// How many Pods run [default: 1]
    #[arg(long, value_name = "COUNT")]
    replicas: Option<u16>,
    /// More arguments for the program in its Pod
    #[arg(last = true)]
    arguments: Vec<String>,
}

impl Manifests {
    /// Parses the program's arguments, such as [`Flags`](crate::Flags). If they are `manifests` and
    /// its options, it prints the [`objects`](Self::objects) as YAML and ends the process, as `--help`
    /// does.
    pub fn parse_or_print<A: Parser>(self) -> A {
        let matches = with_subcommand(A::command()).get_matches();
        let Some(options) = matches.subcommand_matches("manifests") else {
            return A::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        };
        let print = |yaml: String| Ok(io::stdout().write_all(yaml.as_bytes())?);
        if let Err(error) = self.yaml(options).and_then(print) {
            eprintln!("error: {error}");
            process::exit(1);
        }
        process::exit(0)
    }

    pub(super) fn yaml(mut self, options: &ArgMatches) -> Result<String, BoxError> {
        let options = Options::from_arg_matches(options)?;
        if let Some(image) = options.image {
            self = self.image(image);
        }
        if let Some(namespace) = options.namespace {
            self = self.namespace(namespace);
        }
        if let Some(count) = options.replicas {
            self = self.replicas(count);
        }
        let objects = self.arguments(options.arguments).objects()?;
        Ok(windlass_manifest::write(&objects)?)
    }
}

pub(super) fn with_subcommand(program: Command) -> Command {
    program
        .subcommand(Options::augment_args(Command::new("manifests")))
        .subcommand_negates_reqs(true)
        .args_conflicts_with_subcommands(true)
}
