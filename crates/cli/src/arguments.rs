//! The command line, and its help.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueHint};

use crate::{listen, log, show};

/// Keeps a table equal to a SQL join: reads database changes (CDC), Kafka or files, and writes Iceberg, Kafka or files.
#[derive(Parser)]
#[command(
    name = "tenon",
    version,
    after_help = "\
Examples:
  tenon init URI > shop.yaml   prints a first spec
  tenon check orders.yaml      names what is missing, and prints the output columns
  tenon preview orders.yaml    shows a few joined rows, and why keys miss
  tenon run orders.yaml        runs the pipeline until Ctrl-C

Exit status: 0 on success, 1 on a failure at run time, 2 on a bad spec or bad usage."
)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    /// The format of the log, which goes to standard error
    #[arg(long, global = true, value_enum, default_value_t, display_order = 100)]
    pub log_format: log::Format,
    /// The lowest level to log
    #[arg(long, global = true, value_enum, default_value_t, display_order = 101)]
    pub log_level: log::Level,
}

#[derive(Args)]
pub struct SpecPath {
    /// The pipeline's YAML file
    #[arg(value_name = "SPEC", value_hint = ValueHint::FilePath)]
    pub path: PathBuf,
    /// How long to wait for a server that is down at the start [default: 20s; no limit for a run that has no end]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration, display_order = 99)]
    pub wait: Option<Duration>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Print a first spec for a database, topics or files
    #[command(after_help = "\
Examples:
  tenon init $DATABASE_URL > shop.yaml             mirrors every table
  tenon init $DATABASE_URL orders > orders.yaml    joins one table along its foreign keys
  tenon init $BROKER_URL clicks > clicks.yaml
  tenon init orders.csv > orders.yaml")]
    Init {
        /// A database's or a broker's URI, or the path of a file
        uri: String,
        /// The tables, the topics or further files [default: all of a database's tables]
        #[arg(value_name = "TABLE")]
        tables: Vec<String>,
    },
    /// Run a pipeline until its files end, or until SIGINT or SIGTERM
    #[command(after_help = "\
Examples:
  tenon run orders.yaml --once
  tenon run orders.yaml --listen 9464
  tenon run orders.yaml --listen 0.0.0.0:9464 --log-format json")]
    Run {
        #[command(flatten)]
        spec: SpecPath,
        /// Exit after catching up with the source
        #[arg(long)]
        once: bool,
        /// Serve a status page, /metrics, /healthz and /readyz; a bare port is on loopback
        #[arg(long, value_name = "ADDR", value_parser = listen::parse_address)]
        listen: Option<SocketAddr>,
    },
    /// Validate a spec, then its servers, grants, key types and targets; change nothing
    #[command(after_help = "Examples:\n  tenon check orders.yaml\n  tenon check orders.yaml --offline")]
    Check {
        #[command(flatten)]
        spec: SpecPath,
        /// Validate the spec alone
        #[arg(long)]
        offline: bool,
    },
    /// Join a sample, and print it with hit rates and missed keys; change nothing
    #[command(after_help = "Examples:\n  tenon preview orders.yaml\n  tenon preview orders.yaml -n 0 --sample 100000")]
    Preview {
        #[command(flatten)]
        spec: SpecPath,
        /// The most rows to print of each table
        #[arg(short = 'n', value_name = "N", default_value_t = 10)]
        shown: usize,
        /// How many of each table's first rows to join
        #[arg(long, value_name = "N", default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
        sample: u32,
    },
    /// Compare each upsert target with its source joined now; exit 1 if they differ
    #[command(
        after_help = "Examples:\n  tenon verify orders.yaml\n  tenon verify orders.yaml bronze.orders --settle 0s --strict\n  tenon verify orders.yaml --fix"
    )]
    Verify {
        #[command(flatten)]
        spec: SpecPath,
        /// One of the spec's targets [default: all]
        target: Option<String>,
        /// How long a running pipeline gets to deliver the rows that differ [default: 2s and two commit intervals]
        #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
        settle: Option<Duration>,
        /// Also fail on rows whose joined values may only be older than the references
        #[arg(long)]
        strict: bool,
        /// Rewrite the rows that differ, and verify again
        #[arg(long)]
        fix: bool,
    },
    /// Print rows of a target table
    #[command(after_help = "\
Examples:
  tenon show orders.yaml bronze.orders
  tenon show orders.yaml bronze.orders --format jsonl -n 1000")]
    Show {
        #[command(flatten)]
        spec: SpecPath,
        /// One of the spec's targets, such as bronze.orders [default: the only one]
        target: Option<String>,
        #[arg(long, value_enum, default_value_t)]
        format: show::Format,
        /// The most rows to print [default: 20 as a table, all as jsonl]
        #[arg(short = 'n', value_name = "N")]
        limit: Option<usize>,
    },
    /// Rebuild a target from a new snapshot of its source, in the next run or the one that is running
    #[command(after_help = "Examples:\n  tenon resync orders.yaml bronze.orders\n  tenon resync shop.yaml --all")]
    Resync {
        #[command(flatten)]
        spec: SpecPath,
        /// One of the spec's targets, such as bronze.orders
        #[arg(required_unless_present = "all")]
        target: Option<String>,
        /// Every target of the spec
        #[arg(long, conflicts_with = "target")]
        all: bool,
    },
    /// Have a stopped pipeline carry on under the new name that its spec has
    #[command(after_help = "Example:\n  tenon rename orders.yaml --from orders_test")]
    Rename {
        #[command(flatten)]
        spec: SpecPath,
        /// The `pipeline` that the spec had before
        #[arg(long, value_name = "OLD")]
        from: String,
    },
    /// List, and once confirmed remove, a stopped pipeline's slot, publication, group, positions and mirrors
    #[command(after_help = "Examples:\n  tenon drop orders.yaml\n  tenon drop orders.yaml --targets --yes")]
    Drop {
        #[command(flatten)]
        spec: SpecPath,
        /// Also remove the targets that it has created, with their rows
        #[arg(long)]
        targets: bool,
        /// Do not ask
        #[arg(long)]
        yes: bool,
    },
    /// Point a moved or copied warehouse folder at its own files
    #[command(after_help = "Example:\n  cp -a prod staging\n  tenon adopt staging/orders.yaml")]
    Adopt {
        #[command(flatten)]
        spec: SpecPath,
    },
    /// Print the spec for another system's set-up
    #[command(subcommand, after_help = "Example:\n  tenon import enricher config.json > pipeline.yaml")]
    Import(Import),
    /// Print the JSON Schema of a spec, for editors
    #[command(after_help = "\
Example:
  tenon schema > tenon.schema.json

Then start a spec with the line
  # yaml-language-server: $schema=tenon.schema.json")]
    Schema,
    /// Print a shell's completion script
    #[command(after_help = "\
Examples:
  tenon completions bash > ~/.local/share/bash-completion/completions/tenon
  tenon completions fish > ~/.config/fish/completions/tenon.fish")]
    Completions { shell: clap_complete::Shell },
}

#[derive(Subcommand)]
pub enum Import {
    /// From Wizzie Enricher
    Enricher {
        /// Enricher's JSON config
        config: PathBuf,
        /// The JSON plan [default: the file that the config names]
        #[arg(long)]
        plan: Option<PathBuf>,
    },
}
