//! From a plan to a pipeline that is ready to run. This reads schemas and changes nothing.

mod bind;

use std::sync::Arc;

use tenon_core::settings::WriteMode;
use tenon_core::{Context, Contract, Error, ErrorKind, Result, Resync, Shape, Stream, TargetPlan};
use tenon_plan::{
    Columns, Plan, TablePlan, Transfer, check_files_are_distinct, check_key, check_mode_allows_repair,
    check_target_keeps_inputs,
};
use tenon_spec::Overview;

use self::bind::Bound;
use crate::deliver::Idle;
use crate::edit::{Editor, Reach};
use crate::patience::Patience;
use crate::reference::Loaders;
use crate::rejects::Rejects;
use crate::repair::Repairer;
use crate::status::{Monitor, StepStatus, TargetStatus};
use crate::table::{Mirror, Output, Table};
use crate::{Pipeline, infer};

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose<'a> {
    Run {
        once: bool,
    },
    /// Of this target. It is not checked, since a resync is the cure for much that a check would find.
    Resync(&'a str),
    /// Of one target, or of all. None is connected, and nothing is sent.
    Inspect(Option<&'a str>),
    /// The same, but for connecting to the targets. What a check finds in one is no obstacle.
    Verify(Option<&'a str>),
}

impl Purpose<'_> {
    fn is_dry_run(self) -> bool {
        matches!(self, Self::Inspect(_) | Self::Verify(_))
    }
}

impl Pipeline {
    /// Fails with every problem that it can find. `once` has an endless source stop on catching up.
    pub fn new(plan: &Plan, once: bool, monitor: &Monitor) -> Result<Self> {
        assemble(plan, Purpose::Run { once }, monitor)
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
    check_files_are_distinct(plan, overview)?;
    let tables = plan.tables.iter().filter(|table| only.is_none_or(|only| table.main.target.value == only));
    // References and targets are waited for where they are asked, since standard input cannot be described twice.
    patience.retry(|| {
        monitor.forget_all();
        let halt = monitor.stop.child();
        let patience = Patience::new(plan, once, &halt);
        let rejects = || Rejects::new(plan, overview, purpose.is_dry_run(), &halt);

        let source = plan.source.spec.connect(overview, &halt).map_err(|error| error.at(plan.source.span));
        if let Some(error) = source.as_ref().err().filter(|error| error.kind() == ErrorKind::Transient) {
            return Err(error.clone());
        }
        let uses = Vec::from_iter(tables.clone().flat_map(TablePlan::references));
        let (loaders, mut problems) = Loaders::describe(&uses, overview, &rejects, monitor, &patience, &halt);
        let pipeline = Pipeline {
            source: source.map_err(|error| error.and(problems.clone()))?,
            warnings: plan.warnings.clone(),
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
        problems.extend(tables.clone().filter_map(|table| assembler.add_table(table).err()));
        Error::all(problems).map(|()| assembler.pipeline)
    })
}

struct Assembler<'a> {
    plan: &'a Plan,
    overview: &'a Overview,
    purpose: Purpose<'a>,
    patience: Patience,
    pipeline: Pipeline,
    /// How many tables the source has.
    described: usize,
}

/// A table that the source has taken on.
struct Described<'a> {
    transfer: &'a Transfer,
    number: usize,
    stream: Stream,
    mode: WriteMode,
}

impl<'a> Assembler<'a> {
    fn add_table(&mut self, table: &'a TablePlan) -> Result<()> {
        let main = self.describe(&table.main)?;
        let records_operations =
            table.main.target_spec.records_operations(&self.plan.table_overview(table, &table.main), self.overview);
        let marks_ops = main.mode == WriteMode::Append && main.stream.has_changes && !records_operations;
        let mut problems = Vec::new();
        let Some(Bound { chain, output, steps, followed, references, as_sql }) =
            self.bind(table, &main.stream, marks_ops, &mut problems)
        else {
            return Error::all(problems);
        };
        problems.extend(check_mode_allows_repair(table, main.mode).err());
        problems.extend(check_target_keeps_inputs(&chain).err());
        problems.extend(check_key(table, &main.stream, main.mode, &chain).err());
        if output == Shape::Documents && !self.plan.sink.kind.can.take_documents {
            problems.push(infer::needs_columns(self.plan, &table.main.source, self.overview, &self.pipeline.halt));
        }
        Error::all(problems)?;

        let joins = table.steps.iter().filter_map(|step| step.signature()).collect();
        let is_described = self.plan.source.kind.can.describe_tables;
        let columns = output.columns().map(|_| Columns::of(&chain, &table.main.source, is_described, &references));
        let mut output =
            self.connect(table, &main, self.target_plan(&main, output, joins, marks_ops), columns, steps)?;
        let mut mirrors = Vec::new();
        for (followed, mut feeder) in followed {
            let plan = self.target_plan(&followed, followed.stream.shape.clone(), Vec::new(), false);
            let mirror = self.connect(table, &followed, plan, None, Vec::new())?;
            if let Some(holding) = &mirror.editor.holding {
                feeder.renamed = self.pipeline.source.edits(mirror.number, &holding.progress)?.renamed;
            }
            if let Some(columns) = &mut output.editor.columns {
                columns.follow_renames(&feeder.name, &feeder.renamed);
            }
            mirrors.push(Mirror { output: mirror, feeder });
        }
        let repairer = chain
            .lineage
            .is_repaired()
            .then(|| Repairer::new(&table.main.source.name, chain.clone(), self.pipeline.source.rereader(main.number)));
        self.pipeline.tables.push(Table { output, chain, repairer, mirrors, as_sql });
        Ok(())
    }

    fn describe(&mut self, transfer: &'a Transfer) -> Result<Described<'a>> {
        let source = &transfer.source;
        let stream = self.pipeline.source.add_table(source).map_err(|error| error.at(source.name.span))?;
        self.pipeline.replayable &= stream.replayable;
        self.pipeline.warnings.extend(stream.warnings.iter().cloned());
        self.described += 1;
        let mode = source.write_mode(!stream.primary_key.is_empty());
        Ok(Described { transfer, number: self.described - 1, stream, mode })
    }

    fn target_plan(&self, described: &Described<'_>, shape: Shape, joins: Vec<String>, marks_ops: bool) -> TargetPlan {
        let Described { transfer, stream, mode, .. } = described;
        let is_described = self.plan.source.kind.can.describe_tables;
        let contract = Contract {
            pipeline: self.plan.name.clone(),
            table: is_described.then(|| transfer.source.name.value.clone()),
            write_mode: *mode,
            primary_key: if *mode == WriteMode::Upsert { stream.primary_key.clone() } else { Vec::new() },
            joins,
        };
        let has_key = shape == Shape::Documents || stream.primary_key.iter().all(|name| shape.has_column(name));
        TargetPlan {
            name: transfer.target.value.clone(),
            shape,
            contract,
            changing_columns: stream.shape.columns().filter(|_| is_described).map_or(0, |schema| schema.fields().len()),
            key: if has_key { stream.primary_key.clone() } else { Vec::new() },
            marks_ops,
            endless: stream.endless,
            create: transfer.create,
            counter: Default::default(),
        }
    }

    fn connect(
        &self,
        table: &TablePlan,
        Described { transfer, number, mode, .. }: &Described<'_>,
        mut plan: TargetPlan,
        columns: Option<Columns>,
        steps: Vec<StepStatus>,
    ) -> Result<Output> {
        let meter = self.pipeline.monitor.add_target(TargetStatus {
            name: plan.name.clone(),
            source: transfer.source.name.value.clone(),
            steps,
            ..Default::default()
        });
        plan.counter = meter.counter();
        let connect = || {
            let table = self.plan.table_overview(table, transfer);
            transfer.target_spec.connect(plan.clone(), &table, self.overview, &self.pipeline.halt)
        };
        let open = || {
            let mut target = if matches!(self.purpose, Purpose::Inspect(_)) { Box::new(Idle) } else { connect()? };
            let holding = match self.purpose {
                Purpose::Run { .. } => target.check()?,
                Purpose::Verify(_) => target
                    .check()
                    .or_else(|error| if error.kind() == ErrorKind::Transient { Err(error) } else { Ok(None) })?,
                Purpose::Resync(_) | Purpose::Inspect(_) => None,
            };
            Ok::<_, Error>((target, holding))
        };
        let opened = self.patience.retry(|| open().within(&transfer.target));
        let (target, holding) = opened.map_err(|error| error.at(transfer.target.span))?;
        let reach = Reach::of(*mode, self.plan.sink.kind.can.revisit, self.plan.source.kind.can.reread);
        let sources = transfer.source.topics().map(|name| name.value.clone()).collect();
        Ok(Output { number: *number, sources, plan, target, meter, editor: Editor { reach, columns, holding } })
    }
}
