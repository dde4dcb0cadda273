//! The `tenon` command. Data goes to standard output, and everything else to standard error.

mod arguments;
mod check;
mod connectors;
mod display;
mod listen;
mod log;
mod preview;
mod progress;
mod screen;
mod show;
mod verify;

#[cfg(test)]
mod tests;

use std::net::SocketAddr;
use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use signal_hook::consts::{SIGINT, SIGTERM};
use tenon_core::{Error, ErrorKind, Result, Resync, Stop};
use tenon_engine::{Monitor, Pipeline};
use tenon_plan::Plan;
use tenon_spec::{Severity, SpecFile};

use crate::arguments::{Arguments, Command, Import, SpecPath};
use crate::connectors::{CONNECTORS, import_enricher};
use crate::display::print;
use crate::listen::Site;

// The tests meter memory with an allocator of their own.
#[cfg(not(test))]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let Arguments { command, log_format, log_level } = Arguments::parse();
    log::install(log_format, log_level);
    // Fails only if one is installed already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();

    match command {
        Command::Run { spec, once, listen } => with_spec(&spec, |plan, file| run(plan, file, once, listen)),
        Command::Check { spec, offline: true } => with_spec(&spec, |plan, file| {
            warn(file, &plan.warnings);
            log::say("the spec is valid; its servers, files and targets were not checked");
            Ok(())
        }),
        Command::Check { spec, offline: false } => with_spec(&spec, |plan, file| {
            let pipeline = pipeline(plan, file, true, &Monitor::default())?;
            warn(file, &pipeline.advice);
            print(check::describe(pipeline.targets().zip(pipeline.edits()?).zip(pipeline.query_plans())).as_bytes())?;
            log::say("the pipeline is ready to run");
            Ok(())
        }),
        Command::Preview { spec, shown, sample } => {
            with_spec(&spec, |plan, _| preview::preview(plan, shown, sample as usize))
        }
        Command::Verify { spec, target, settle, strict, fix } => {
            with_spec(&spec, |plan, _| verify::verify(plan, target.as_deref(), settle, strict, fix))
        }
        Command::Show { spec, target, format, limit } => {
            with_spec(&spec, |plan, _| show::show(plan, target.as_deref(), format, limit))
        }
        Command::Resync { spec, target } => with_spec(&spec, |plan, _| {
            let target = show::find_target(plan, &target)?;
            log::say(&match tenon_engine::request_resync(plan, target)? {
                Resync::Requested => {
                    format!("{target} will be resynced by the next `tenon run`, or by one that is running")
                }
                Resync::Needless => format!("{target} keeps no position, so every run rewrites it"),
            });
            Ok(())
        }),
        Command::Adopt { spec } => with_spec(&spec, |plan, _| {
            plan.sink.spec.adopt(&mut |done| log::say(&done)).unwrap_or_else(|| {
                Err(Error::spec(plan.sink.span, "`adopt` is for a warehouse folder, and this sink is none")
                    .with_help("a REST catalog has its own tools to move a table; files and topics need no step"))
            })
        }),
        Command::Import(Import::Enricher { config, plan }) => {
            without_spec(import_enricher(&config, plan.as_deref()).and_then(|spec| print(spec.as_bytes())), &config)
        }
        Command::Schema => {
            let schema = tenon_plan::grammar(CONNECTORS).json_schema();
            without_spec(print(format!("{schema:#}\n").as_bytes()), Path::new(""))
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "tenon", &mut script);
            without_spec(print(&script), Path::new(""))
        }
    }
}

fn run(plan: &Plan, file: &SpecFile, once: bool, listen: Option<SocketAddr>) -> Result<()> {
    let shows_progress = progress::fits(plan);
    let monitor = Monitor::new(&stop_on_signals()?, shows_progress || listen.is_some());
    listen.map_or(Ok(()), |address| Site::new(plan, &monitor).serve(address))?;
    let outcome = pipeline(plan, file, once, &monitor).and_then(|first| {
        let outcome = run_through_migrations(first, plan, once, &monitor, shows_progress);
        log::say(monitor.status().to_string().trim_end());
        outcome
    });
    if let (Err(_), Some(left_behind)) = (&outcome, monitor.status().left_behind) {
        tracing::warn!("{left_behind}");
    }
    outcome
}

fn run_through_migrations(
    mut pipeline: Pipeline,
    plan: &Plan,
    once: bool,
    monitor: &Monitor,
    shows_progress: bool,
) -> Result<()> {
    loop {
        match if shows_progress { progress::beside(monitor, || pipeline.run()) } else { pipeline.run() } {
            Err(reason) if reason.kind() == ErrorKind::Replan => {
                tracing::info!("{reason}; planning the pipeline again")
            }
            outcome => return outcome,
        }
        pipeline = Pipeline::renewed(plan, once, monitor)?;
    }
}

fn without_spec(outcome: Result<()>, path: &Path) -> ExitCode {
    finish(&SpecFile::new(path, ""), outcome)
}

fn with_spec(SpecPath { path, wait }: &SpecPath, work: impl FnOnce(&Plan, &SpecFile) -> Result<()>) -> ExitCode {
    match SpecFile::read(path) {
        Ok(file) => {
            let plan = tenon_plan::parse(&file, CONNECTORS, &|name| std::env::var(name).ok());
            finish(&file, plan.and_then(|plan| work(&Plan { wait: *wait, ..plan }, &file)))
        }
        Err(error) => without_spec(Err(error), path),
    }
}

fn pipeline(plan: &Plan, file: &SpecFile, once: bool, monitor: &Monitor) -> Result<Pipeline> {
    let pipeline = Pipeline::new(plan, once, monitor)?;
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
    for warning in warnings {
        log::report(Severity::Warning, &file.render(Severity::Warning, warning));
    }
}

fn finish(file: &SpecFile, outcome: Result<()>) -> ExitCode {
    let mut problems = outcome.err().map(Error::into_list).unwrap_or_default();
    problems.retain(|problem| problem.kind() != ErrorKind::Stopped);
    for problem in &problems {
        log::report(Severity::Error, &file.render(Severity::Error, problem));
    }
    let status = |problem: &Error| if problem.kind() == ErrorKind::Spec { 2 } else { 1 };
    ExitCode::from(problems.iter().map(status).max().unwrap_or(0))
}
