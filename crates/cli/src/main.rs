//! The `tenon` command. Data goes to standard output, and everything else to standard error.

mod check;
mod connectors;
mod listen;
mod log;
mod show;

use std::io::Write;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use signal_hook::consts::{SIGINT, SIGTERM};
use tenon_core::{Error, ErrorKind, Result, Stop};
use tenon_engine::{Monitor, Pipeline};
use tenon_spec::{Severity, Spec, SpecFile};

use crate::connectors::BuiltIn;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Joins a stream of changes against reference data in memory, and delivers it to Iceberg, Kafka or files.
#[derive(Parser)]
#[command(name = "tenon", version)]
#[command(after_help = "Exit status: 0 on success, 1 on a failure at run time, 2 on a bad spec or bad usage.")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a pipeline until its files end, or until SIGINT or SIGTERM
    Run {
        /// The pipeline's YAML file
        spec: PathBuf,
        /// Stop on catching up with the source
        #[arg(long)]
        once: bool,
        /// Serve /healthz and /readyz; a bare port is on loopback
        #[arg(long, value_name = "ADDR", value_parser = listen::parse_address)]
        listen: Option<SocketAddr>,
    },
    /// Validate a spec, then its servers, grants, key types and targets; change nothing
    Check {
        /// The pipeline's YAML file
        spec: PathBuf,
        /// Validate the spec alone
        #[arg(long)]
        offline: bool,
    },
    /// Print rows of an Iceberg target
    Show {
        /// The pipeline's YAML file
        spec: PathBuf,
        /// One of the spec's targets, such as bronze.orders
        target: String,
        #[arg(long, value_enum, default_value_t)]
        format: show::Format,
        /// The most rows to print [default: 20 as a table, all as jsonl]
        #[arg(short = 'n', value_name = "N")]
        limit: Option<usize>,
    },
    /// Have one target copied afresh by the next run, or by the one that is running
    Resync {
        /// The pipeline's YAML file
        spec: PathBuf,
        /// One of the spec's targets, such as bronze.orders
        target: String,
    },
    /// Print the spec for another system's set-up
    #[command(subcommand)]
    Import(Import),
}

#[derive(Subcommand)]
enum Import {
    /// From Wizzie Enricher
    Enricher {
        /// Enricher's JSON config
        config: PathBuf,
        /// The JSON plan [default: the file that the config names]
        #[arg(long)]
        plan: Option<PathBuf>,
    },
}

fn main() -> ExitCode {
    log::install();
    // Fails only if one is installed already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();

    match Arguments::parse().command {
        Command::Run { spec, once, listen } => with_spec(&spec, |spec, file| {
            let monitor = Monitor::new(&stop_on_signals()?, listen.is_some());
            listen.map_or(Ok(()), |address| listen::Site { monitor: monitor.clone() }.serve(address))?;
            let outcome = plan(spec, file, once, &monitor)?.run(once);
            log::say(monitor.status().to_string().trim_end());
            outcome
        }),
        Command::Check { spec, offline: true } => with_spec(&spec, |spec, file| {
            warn(file, &spec.warnings);
            log::say("the spec is valid; its servers, files and targets were not checked");
            Ok(())
        }),
        Command::Check { spec, offline: false } => with_spec(&spec, |spec, file| {
            print(check::describe(&plan(spec, file, true, &Monitor::default())?.targets).as_bytes())?;
            log::say("the pipeline is ready to run");
            Ok(())
        }),
        Command::Show { spec, target, format, limit } => {
            with_spec(&spec, |spec, _| show::show(spec, &target, format, limit))
        }
        Command::Resync { spec, target } => with_spec(&spec, |spec, _| {
            let target = show::find_target(spec, &target)?;
            log::say(&match Pipeline::request_resync(spec, target, &BuiltIn::new(spec, true)?)? {
                true => format!("{target} will be copied afresh by the next `tenon run`, or by one that is running"),
                false => format!("{target} keeps no position, so every run writes it afresh"),
            });
            Ok(())
        }),
        Command::Import(Import::Enricher { config, plan }) => {
            let imported =
                tenon_spec::import_enricher(&config, plan.as_deref()).and_then(|spec| print(spec.as_bytes()));
            finish(&SpecFile::new(config, ""), imported)
        }
    }
}

fn with_spec(path: &Path, work: impl FnOnce(&Spec, &SpecFile) -> Result<()>) -> ExitCode {
    match SpecFile::read(path) {
        Ok(file) => finish(&file, file.parse(&|name| std::env::var(name).ok()).and_then(|spec| work(&spec, &file))),
        Err(error) => finish(&SpecFile::new(path, ""), Err(error)),
    }
}

fn plan(spec: &Spec, file: &SpecFile, once: bool, monitor: &Monitor) -> Result<Pipeline> {
    let pipeline = Pipeline::plan(spec, &BuiltIn::new(spec, once)?, monitor)?;
    warn(file, &pipeline.warnings);
    Ok(pipeline)
}

/// The first signal asks for a commit and an exit. A second exits at once, which is as safe as a crash.
fn stop_on_signals() -> Result<Stop> {
    let stop = Stop::default();
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_shutdown(signal, 128 + signal, stop.flag())?;
        signal_hook::flag::register(signal, stop.flag())?;
    }
    Ok(stop)
}

fn warn(file: &SpecFile, warnings: &[Error]) {
    warnings.iter().for_each(|warning| log::say(&file.render(Severity::Warning, warning)));
}

fn finish(file: &SpecFile, outcome: Result<()>) -> ExitCode {
    let mut problems = outcome.err().map(Error::into_list).unwrap_or_default();
    problems.retain(|problem| problem.kind() != ErrorKind::Stopped);
    problems.iter().for_each(|problem| log::say(&file.render(Severity::Error, problem)));
    let status = |problem: &Error| if problem.kind() == ErrorKind::Spec { 2 } else { 1 };
    ExitCode::from(problems.iter().map(status).max().unwrap_or(0))
}

/// A reader that has seen enough, such as `head`, is a stop and not a failure.
fn print(data: &[u8]) -> Result<()> {
    std::io::stdout().write_all(data).map_err(|error| match error.kind() {
        std::io::ErrorKind::BrokenPipe => Error::stopped(),
        _ => error.into(),
    })
}
