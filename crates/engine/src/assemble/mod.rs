//! From a plan to a pipeline that is ready to run. This reads schemas and changes nothing.

mod assembler;
mod bind;
mod queries;
mod targets;

use std::sync::Arc;
use std::time::{Duration, Instant};

use tenon_core::{Context, Error, ErrorKind, Result, Resync};
use tenon_plan::{Plan, check_files_are_distinct};

use self::assembler::Assembler;
pub use self::assembler::Purpose;
use self::queries::Resolver;
use crate::Pipeline;
use crate::patience::Patience;
use crate::reference::Loaders;
use crate::rejects::Rejects;
use crate::status::Monitor;
use crate::table::Table;

const REST_OF_A_MIGRATION: Duration = Duration::from_secs(10);

impl Pipeline {
    /// Fails with every problem that it can find. `once` has an endless source stop on catching up.
    pub fn new(plan: &Plan, once: bool, monitor: &Monitor) -> Result<Self> {
        assemble(plan, Purpose::Run { once }, monitor)
    }

    /// After a `Replan`. A migration has several steps, between which the spec may not fit, so it is given time to end.
    pub fn renewed(plan: &Plan, once: bool, monitor: &Monitor) -> Result<Self> {
        let started = Instant::now();
        loop {
            match Self::new(plan, once, monitor) {
                Err(error) if error.kind() != ErrorKind::Stopped && started.elapsed() < REST_OF_A_MIGRATION => {
                    monitor.stop.sleep(REST_OF_A_MIGRATION / 20)?
                }
                outcome => return outcome,
            }
        }
    }
}

/// Has the next run copy one target afresh.
pub fn request_resync(plan: &Plan, target: &str) -> Result<Resync> {
    let mut pipeline = assemble(plan, Purpose::Resync(target), &Monitor::default())?;
    let mut answer = Resync::Needless;
    for output in pipeline.tables.iter_mut().flat_map(Table::outputs_mut) {
        if output.target.request_resync().within(&output.plan.name)? == Resync::Requested {
            answer = Resync::Requested;
        }
    }
    Ok(answer)
}

pub fn assemble(plan: &Plan, purpose: Purpose<'_>, monitor: &Monitor) -> Result<Pipeline> {
    let (once, only) = match purpose {
        Purpose::Run { once } => (once, None),
        Purpose::Resync(target) => (true, Some(target)),
        Purpose::Inspect(target) | Purpose::Verify(target) => (true, target),
    };
    let patience = Patience::new(plan, once, &monitor.stop);
    let overview = &plan.overview(once);
    check_files_are_distinct(plan.tables.iter(), overview)?;
    let tables = plan.tables.iter().filter(|table| only.is_none_or(|only| table.main.target.value == only));
    // References and targets are waited for where they are asked, since standard input cannot be described twice.
    patience.retry(|| {
        monitor.forget_all();
        let halt = monitor.stop.child();
        let patience = Patience::new(plan, once, &halt);
        let rejects = || Rejects::new(plan, overview, purpose.is_dry_run(), &halt);

        let mut source = plan.source.spec.connect(overview, &halt).map_err(|error| error.at(plan.source.span));
        if let Some(error) = source.as_ref().err().filter(|error| error.kind() == ErrorKind::Transient) {
            return Err(error.clone());
        }
        let resolver = Resolver { plan, overview, patience: &patience, halt: &halt };
        let (tables, unresolved) =
            resolver.resolve(tables.clone(), source.as_mut().ok().map(|source| source.as_mut() as _));
        check_files_are_distinct(tables.iter().map(|(table, _)| table), overview)?;
        let uses = Vec::from_iter(tables.iter().flat_map(|(table, _)| table.references()));
        let (loaders, mut problems) = Loaders::describe(&uses, overview, &rejects, monitor, &patience, &halt);
        problems.extend(unresolved);
        let pipeline = Pipeline {
            source: source.map_err(|error| error.and(problems.clone()))?,
            warnings: plan.warnings.clone(),
            advice: Vec::new(),
            tables: Vec::new(),
            loaders,
            reference_failure: Arc::default(),
            monitor: monitor.clone(),
            rejects: rejects(),
            commit_interval: plan.commit_interval,
            once,
            replayable: true,
            halt: halt.clone(),
        };
        let mut assembler = Assembler { plan, overview, purpose, patience, pipeline, described: 0 };
        problems.extend(tables.iter().filter_map(|(table, stream)| assembler.add_table(table, stream.clone()).err()));
        let mut pipeline = assembler.pipeline;
        if matches!(purpose, Purpose::Run { .. }) {
            // A target that could not be asked may hold something.
            let is_held = !problems.is_empty() || pipeline.tables.iter().any(|table| table.output.is_held());
            match pipeline.source.check(is_held, &halt) {
                Ok(advice) => pipeline.advice = advice,
                Err(error) => problems.insert(0, error.at(plan.source.span)),
            }
            if !problems.is_empty() {
                pipeline.close();
            }
        }
        Error::all(problems).map(|()| pipeline)
    })
}
