//! The `tenon` command. Data goes to standard output, and everything else to standard error.

mod arguments;
mod check;
mod connectors;
mod custody;
mod display;
mod init;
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
use std::sync::Arc;

use clap::{CommandFactory, Parser};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use signal_hook::consts::{SIGINT, SIGTERM};
use tenon_core::{Error, ErrorKind, Result, Resync, Stop};
use tenon_engine::{Monitor, Pipeline, expand};
use tenon_plan::Plan;
use tenon_spec::{Severity, SpecFile};

use crate::arguments::{Arguments, Command, Import, SpecPath};
use crate::connectors::{CONNECTORS, import_enricher};
use crate::display::print;
use crate::listen::Site;

/// One cause may be a problem of each of hundreds of tables.
const MOST_PROBLEMS_SHOWN: usize = 50;

// The tests meter memory with an allocator of their own.
#[cfg(not(test))]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let Arguments { command, log_format, log_level } = Arguments::parse();
    log::install(log_format, log_level);
    // Fails only if one is installed already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();

    allow_many_files();

    match command {
        Command::Init { uri, tables } => {
            let spec = init::init(&uri, &tables).map_err(Error::without_place);
            without_spec(spec.and_then(|spec| print(spec.as_bytes())), Path::new(""))
        }
        Command::Rename { spec, from } => with_spec(&spec, |plan, _| custody::rename(plan, &from)),
        Command::Drop { spec, targets, yes } => with_spec(&spec, |plan, _| custody::drop_pipeline(plan, targets, yes)),
        Command::Run { spec, once, listen } => with_spec(&spec, |plan, file| run(plan, file, once, listen)),
        Command::Check { spec, offline: true } => with_spec(&spec, |plan, file| {
            warn(file, &plan.warnings);
            log::say("the spec is valid; its servers, files and targets were not checked");
            Ok(())
        }),
        Command::Check { spec, offline: false } => with_spec(&spec, |plan, file| {
            let monitor = Monitor::default();
            let pipeline = pipeline(plan, file, true, &monitor)?;
            warn(file, &pipeline.advice);
            print(check::describe(pipeline.targets().zip(pipeline.edits()?).zip(pipeline.query_plans())).as_bytes())?;
            monitor.status().check_none_is_paused().inspect_err(|_| log::say("a run would pause these tables:"))?;
            log::say("the pipeline is ready to run");
            Ok(())
        }),
        Command::Preview { spec, shown, sample } => {
            with_spec(&spec, |plan, _| preview::preview(plan, shown, sample as usize))
        }
        Command::Verify { spec, target, settle, strict, fix } => {
            with_spec(&spec, |plan, _| verify::verify(&expand(plan)?, target.as_deref(), settle, strict, fix))
        }
        Command::Show { spec, target, format, limit } => {
            with_spec(&spec, |plan, _| show::show(&expand(plan)?, target.as_deref(), format, limit))
        }
        Command::Resync { spec, target, .. } => with_spec(&spec, |plan, _| {
            let expanded = expand(plan)?;
            let target = target.as_deref().map(|target| show::find_target(&expanded, target)).transpose()?;
            tenon_engine::request_resync(plan, target, |target, answer| {
                log::say(&match answer {
                    Resync::Requested => {
                        format!("{target} will be resynced by the next `tenon run`, or by one that is running")
                    }
                    Resync::Needless => format!("{target} keeps no position, so every run rewrites it"),
                })
            })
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

/// Each table that is being written has files or sockets open, and the usual soft limit is 1,024.
fn allow_many_files() {
    let limit = getrlimit(Resource::Nofile);
    // The limit that stays is named by the error of whatever meets it.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
}

fn run(plan: &Plan, file: &Arc<SpecFile>, once: bool, listen: Option<SocketAddr>) -> Result<()> {
    let shows_progress = progress::fits(plan);
    let monitor = Monitor::new(&stop_on_signals()?, shows_progress || listen.is_some()).of_spec(file.clone());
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

fn with_spec(SpecPath { path, wait }: &SpecPath, work: impl FnOnce(&Plan, &Arc<SpecFile>) -> Result<()>) -> ExitCode {
    match SpecFile::read(path).map(Arc::new) {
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
    for problem in problems.iter().take(MOST_PROBLEMS_SHOWN) {
        log::report(Severity::Error, &file.render(Severity::Error, problem));
    }
    if let Some(rest @ 1..) = problems.len().checked_sub(MOST_PROBLEMS_SHOWN) {
        log::say(&format!("and {rest} more"));
    }
    let status = |problem: &Error| if problem.kind() == ErrorKind::Spec { 2 } else { 1 };
    ExitCode::from(problems.iter().map(status).max().unwrap_or(0))
}
