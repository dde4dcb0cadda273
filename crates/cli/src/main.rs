//! The `tenon` command. Data goes to standard output, and everything else to standard error.

mod arguments;
mod check;
mod connectors;
mod display;
mod listen;
mod log;
mod preview;
mod progress;
mod show;
mod verify;

use std::io::Write;
use std::net::SocketAddr;
use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use signal_hook::consts::{SIGINT, SIGTERM};
use tenon_core::{Error, ErrorKind, Result, Stop};
use tenon_engine::{Monitor, Pipeline};
use tenon_spec::{Severity, Spec, SpecFile};
use tracing::Level;

use crate::arguments::{Arguments, Command, Import};
use crate::connectors::BuiltIn;
use crate::listen::Site;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let Arguments { command, log_format } = Arguments::parse();
    log::install(log_format);
    // Fails only if one is installed already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();

    match command {
        Command::Run { spec, once, listen } => with_spec(&spec.path, |spec, file| run(spec, file, once, listen)),
        Command::Check { spec, offline: true } => with_spec(&spec.path, |spec, file| {
            warn(file, &spec.warnings);
            log::say("the spec is valid; its servers, files and targets were not checked");
            Ok(())
        }),
        Command::Check { spec, offline: false } => with_spec(&spec.path, |spec, file| {
            print(check::describe(&plan(spec, file, true, &Monitor::default())?.targets).as_bytes())?;
            log::say("the pipeline is ready to run");
            Ok(())
        }),
        Command::Preview { spec, shown, sample } => {
            with_spec(&spec.path, |spec, _| preview::preview(spec, shown, sample as usize))
        }
        Command::Verify { spec, target, settle } => {
            with_spec(&spec.path, |spec, _| verify::verify(spec, target.as_deref(), settle))
        }
        Command::Show { spec, target, format, limit } => {
            with_spec(&spec.path, |spec, _| show::show(spec, target.as_deref(), format, limit))
        }
        Command::Resync { spec, target } => with_spec(&spec.path, |spec, _| {
            let target = show::find_target(spec, &target)?;
            log::say(&match Pipeline::request_resync(spec, target, &BuiltIn::new(spec, true)?)? {
                true => format!("{target} will be copied afresh by the next `tenon run`, or by one that is running"),
                false => format!("{target} keeps no position, so every run writes it afresh"),
            });
            Ok(())
        }),
        Command::Import(Import::Enricher { config, plan }) => without_spec(
            tenon_spec::import_enricher(&config, plan.as_deref()).and_then(|spec| print(spec.as_bytes())),
            &config,
        ),
        Command::Schema => without_spec(print(format!("{:#}\n", tenon_spec::json_schema()).as_bytes()), Path::new("")),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "tenon", &mut script);
            without_spec(print(&script), Path::new(""))
        }
    }
}

fn run(spec: &Spec, file: &SpecFile, once: bool, listen: Option<SocketAddr>) -> Result<()> {
    let shows_progress = progress::fits(spec);
    let monitor = Monitor::new(&stop_on_signals()?, shows_progress || listen.is_some());
    listen.map_or(Ok(()), |address| Site::new(spec, &monitor).serve(address))?;
    let pipeline = plan(spec, file, once, &monitor)?;
    let outcome = if shows_progress { progress::beside(&monitor, || pipeline.run(once)) } else { pipeline.run(once) };
    log::say(monitor.status().to_string().trim_end());
    outcome
}

fn without_spec(outcome: Result<()>, path: &Path) -> ExitCode {
    finish(&SpecFile::new(path, ""), outcome)
}

fn with_spec(path: &Path, work: impl FnOnce(&Spec, &SpecFile) -> Result<()>) -> ExitCode {
    match SpecFile::read(path) {
        Ok(file) => finish(&file, file.parse(&|name| std::env::var(name).ok()).and_then(|spec| work(&spec, &file))),
        Err(error) => without_spec(Err(error), path),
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
    warnings.iter().for_each(|warning| log::report(Level::WARN, &file.render(Severity::Warning, warning)));
}

fn finish(file: &SpecFile, outcome: Result<()>) -> ExitCode {
    let mut problems = outcome.err().map(Error::into_list).unwrap_or_default();
    problems.retain(|problem| problem.kind() != ErrorKind::Stopped);
    problems.iter().for_each(|problem| log::report(Level::ERROR, &file.render(Severity::Error, problem)));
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
