//! Checks a table, and connects it and its mirrors to their targets.

use tenon_core::settings::WriteMode;
use tenon_core::{Context, Contract, Error, ErrorKind, Result, Shape, TargetPlan};
use tenon_plan::{Columns, TablePlan, check_key, check_mode_allows_repair, check_target_keeps_inputs};

use super::assembler::{Assembler, Described, Purpose};
use super::bind::Bound;
use crate::deliver::Idle;
use crate::edit::{Editor, Reach};
use crate::infer;
use crate::repair::Repairer;
use crate::status::{StepStatus, TargetStatus};
use crate::table::{Mirror, Output, Table};

impl<'a> Assembler<'a> {
    pub fn add_table(&mut self, table: &'a TablePlan) -> Result<()> {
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
        if output == Shape::Documents && table.main.source.needs_columns {
            problems.push(infer::needs_columns(self.plan, &table.main.source, self.overview, &self.pipeline.halt));
        }
        Error::all(problems)?;

        let joins = table.steps.iter().filter_map(|step| step.signature()).collect();
        let is_described = self.plan.source.kind.can.describe_tables;
        let columns = output.columns().map(|_| Columns::of(&chain, &table.main.source, is_described, &references));
        let mut plan = self.target_plan(&main, output, joins, marks_ops);
        plan.followed_columns =
            followed.iter().flat_map(|(_, feeder)| chain.lineage.of(feeder.operator).writes.clone()).collect();
        let mut output = self.connect(table, &main, plan, columns, steps)?;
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

    fn target_plan(&self, described: &Described<'_>, shape: Shape, joins: Vec<String>, marks_ops: bool) -> TargetPlan {
        let Described { transfer, stream, mode, .. } = described;
        let is_described = self.plan.source.kind.can.describe_tables;
        let contract = Contract {
            pipeline: self.plan.name.clone(),
            table: is_described.then(|| transfer.source.name.value.clone()),
            write_mode: *mode,
            primary_key: if *mode == WriteMode::Upsert { stream.primary_key.clone() } else { Vec::new() },
            joins,
            follows_key: is_described && *mode == WriteMode::Upsert && transfer.source.primary_key.is_none(),
        };
        let has_key = shape == Shape::Documents || stream.primary_key.iter().all(|name| shape.has_column(name));
        TargetPlan {
            name: transfer.target.value.clone(),
            source: transfer.source.name.value.clone(),
            shape,
            contract,
            changing_columns: stream.shape.columns().filter(|_| is_described).map_or(0, |schema| schema.fields().len()),
            followed_columns: Vec::new(),
            gains_columns: stream.gains_columns,
            retention: stream.retention,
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
