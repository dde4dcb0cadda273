//! From a plan to a pipeline that is ready to run. This reads schemas and changes nothing.

mod assembler;
mod bind;
mod connect;
mod queries;
mod tables;
mod targets;

use std::sync::Arc;
use std::time::{Duration, Instant};

use tenon_core::{Context, Error, ErrorKind, Result, Resync, Stop};
use tenon_plan::{Pattern, Plan, TablePlan, check_files_are_distinct};

use self::assembler::Assembler;
pub use self::assembler::Purpose;
use self::queries::Resolver;
use crate::patience::Patience;
use crate::reference::Loaders;
use crate::rejects::Rejects;
use crate::status::Monitor;
use crate::{Pipeline, per_table};

const REST_OF_A_MIGRATION: Duration = Duration::from_secs(10);

impl Pipeline {
    /// Fails with every problem that it can find. `once` has an endless source stop on catching up.
    pub fn new(plan: &Plan, once: bool, monitor: &Monitor) -> Result<Self> {
        assemble(plan, Purpose::Run { once }, monitor)
    }

    /// After a `Replan`. A migration has several steps, between which the spec may not fit, so it is given time to end.
    pub fn renewed(plan: &Plan, once: bool, monitor: &Monitor) -> Result<Self> {
        let started = Instant::now();
        while started.elapsed() < REST_OF_A_MIGRATION {
            match Self::new(plan, once, monitor) {
                Err(error) if error.kind() != ErrorKind::Stopped => monitor.stop.sleep(REST_OF_A_MIGRATION / 20)?,
                outcome => return outcome,
            }
        }
        assemble(plan, Purpose::Rerun { once }, monitor)
    }
}

/// With the tables that its patterns take now.
pub fn expand(plan: &Plan) -> Result<Plan> {
    let stop = &Stop::default();
    Patience::new(plan, true, stop).retry(|| plan.expanded(&mut None, stop))
}

/// Has the next run copy one target afresh, or all. `report` gets each target's name.
pub fn request_resync(plan: &Plan, target: Option<&str>, report: impl Fn(&str, Resync) + Sync) -> Result<()> {
    let monitor = Monitor::default();
    let pipeline = assemble(plan, Purpose::Resync(target), &monitor)?;
    per_table::for_each(pipeline.tables, |mut table| {
        let mut answer = Resync::Needless;
        for output in table.outputs_mut() {
            let own = output.target.request_resync().within(&output.plan.name);
            if own.map_err(|error| error.of_table(&output.id))? == Resync::Requested {
                answer = Resync::Requested;
            }
        }
        report(&table.output.plan.name, answer);
        Ok(())
    })?;
    monitor.status().check_none_is_paused()
}

/// The tables that it leaves out are paused in the monitor.
pub fn assemble(plan: &Plan, purpose: Purpose<'_>, monitor: &Monitor) -> Result<Pipeline> {
    let (once, only) = match purpose {
        Purpose::Run { once } | Purpose::Rerun { once } => (once, None),
        Purpose::Probe => (true, None),
        Purpose::Resync(target) | Purpose::Inspect(target) | Purpose::Verify(target) => (true, target),
    };
    // References and targets are waited for where they are asked, since standard input cannot be described twice.
    Patience::new(plan, once, &monitor.stop).retry(|| {
        monitor.forget_all();
        let halt = &monitor.stop.child();
        let plan = &if purpose == Purpose::Probe { plan.clone() } else { plan.expanded(&mut None, halt)? };
        if plan.tables.is_empty() && !matches!(purpose, Purpose::Rerun { .. }) {
            Error::all(plan.patterns.iter().map(Pattern::matches_nothing))?;
        }
        monitor.lock().pauses_tables = plan.pauses_tables();
        let is_wanted = |table: &&TablePlan| only.is_none_or(|only| table.main.target.value == only);
        let tables =
            Vec::from_iter(plan.tables.iter().filter(|table| is_wanted(table) && !monitor.keeps_paused(table.id())));
        let (mut pipeline, mut problems) = connect(plan, &tables, purpose, once, monitor, halt)?;

        let may_pause = |table: &TablePlan| match purpose {
            Purpose::Probe => true,
            Purpose::Rerun { .. } => plan.pauses_tables(),
            _ => (table.main.source.is_matched && only.is_none()) || monitor.lock().pause_of(table.id()).is_some(),
        };
        let is_run = matches!(purpose, Purpose::Run { .. } | Purpose::Rerun { .. });
        if is_run {
            // A target that could not be asked may hold something, which matters unless the run goes on without it.
            let is_paused =
                |problem: &Error| tables.iter().any(|own| problem.table() == Some(own.id()) && may_pause(own));
            let is_held = !problems.iter().all(is_paused) || pipeline.tables.iter().any(|table| table.output.is_held());
            match pipeline.source.check(is_held, halt) {
                Ok(advice) => pipeline.advice = advice,
                Err(error) => problems.insert(0, error.at(plan.source.span)),
            }
        }
        let outcome = pipeline.pause_or_fail(problems, &tables, may_pause);
        match &outcome {
            Ok(()) if is_run => pipeline.remove_tables(|_| false),
            Err(_) if is_run => pipeline.close(),
            _ => {}
        }
        outcome.map(|()| pipeline)
    })
}

/// With the problems of the tables and references that it lacks.
fn connect(
    plan: &Plan,
    tables: &[&TablePlan],
    purpose: Purpose<'_>,
    once: bool,
    monitor: &Monitor,
    halt: &Stop,
) -> Result<(Pipeline, Vec<Error>)> {
    let overview = &plan.overview(once);
    check_files_are_distinct(plan.tables.iter(), overview)?;
    let patience = Patience::new(plan, once, halt);
    let rejects = || Rejects::new(plan, overview, purpose.is_dry_run(), halt);

    let mut source = plan.source.spec.connect(overview, halt).map_err(|error| error.at(plan.source.span));
    if let Some(error) = source.as_ref().err().filter(|error| error.kind() == ErrorKind::Transient) {
        return Err(error.clone());
    }
    let resolver = Resolver { plan, overview, patience: &patience, halt };
    let (tables, unresolved) =
        resolver.resolve(tables.iter().copied(), source.as_mut().ok().map(|source| source.as_mut() as _));
    check_files_are_distinct(tables.iter().map(|(table, _)| table), overview)?;
    let uses = Vec::from_iter(tables.iter().flat_map(|(table, _)| table.references()));
    let (loaders, mut problems) = Loaders::describe(&uses, overview, &rejects, monitor, &patience, halt);
    problems.extend(unresolved);
    let mut pipeline = Pipeline {
        source: source.map_err(|error| error.and(problems.clone()))?,
        described: 0,
        plan: plan.clone(),
        warnings: plan.warnings.clone(),
        advice: Vec::new(),
        tables: Vec::new(),
        loaders,
        reference_failure: Arc::default(),
        monitor: monitor.clone(),
        rejects: rejects(),
        once,
        replayable: true,
        halt: halt.clone(),
    };
    problems.extend(Assembler { plan, overview, purpose, patience, pipeline: &mut pipeline }.add_tables(&tables));
    Ok((pipeline, problems))
}
