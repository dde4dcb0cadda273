//! Checks a table, and works out what its target and its mirrors are to hold.

use tenon_core::settings::WriteMode;
use tenon_core::{Contract, Error, RESYNC, Result, Shape, Stream, TargetPlan};
use tenon_plan::{Columns, Selection, TablePlan, check_key, check_mode_allows_repair, check_target_keeps_inputs};

use super::assembler::{Assembler, Described};
use super::bind::Bound;
use crate::deliver::Idle;
use crate::edit::{Editor, Reach};
use crate::infer;
use crate::reference::Feeder;
use crate::repair::Repairer;
use crate::status::{StepStatus, TargetStatus};
use crate::table::{Mirror, Output, Table};

impl<'a> Assembler<'a> {
    /// Its targets are yet to be connected. `None` if a reference's problems have been reported for it.
    pub(super) fn draft(&mut self, table: &'a TablePlan, added: Option<Stream>) -> Result<Option<Table>> {
        let main = self.describe(&table.main, added)?;
        let records_operations =
            table.main.target_spec.records_operations(&self.plan.table_overview(table, &table.main), self.overview);
        let marks_ops = main.mode == WriteMode::Append && main.stream.has_changes && !records_operations;
        let mut problems = Vec::new();
        let Some(Bound { chain, output, steps, followed, references, as_sql }) =
            self.bind(table, &main.stream, marks_ops, &mut problems)
        else {
            return Error::all(problems).map(|()| None);
        };
        problems.extend(check_mode_allows_repair(table, main.mode).err());
        problems.extend(check_target_keeps_inputs(&chain).err());
        problems.extend(check_key(table, &main.stream, main.mode, &chain).err());
        if output == Shape::Documents && table.main.source.needs_columns {
            problems.push(infer::needs_columns(self.plan, table, self.overview, &self.pipeline.halt));
        }
        Error::all(problems)?;

        let selection = table.selection.as_deref();
        let signatures = || table.steps.iter().filter_map(|step| step.signature()).collect();
        let joins = selection.map_or_else(signatures, |selection| vec![Contract::query(selection.digest)]);
        let is_described = self.plan.source.kind.can.describe_tables;
        let columns = output
            .columns()
            .filter(|_| selection.is_none())
            .map(|_| Columns::of(&chain, &table.main.source, is_described, &references));
        let mut plan = self.target_plan(&main, output, joins, marks_ops);
        plan.followed_columns =
            followed.iter().flat_map(|(_, feeder)| chain.lineage.of(feeder.operator).writes.clone()).collect();
        if let Some(selection) = selection {
            let key = main.stream.primary_key.iter().map(|name| selection.visible_as(name).cloned());
            plan = with_fixed_columns(plan, key.collect::<Option<_>>().unwrap_or_default());
            let names = plan.shape.columns().into_iter().flat_map(|schema| schema.fields()).map(|field| field.name());
            plan.followed_columns = names.filter(|_| main.mode == WriteMode::Append).cloned().collect();
        }
        let output = self.output(table, &main, plan, columns, steps);
        let mirrors = followed.into_iter().map(|(followed, feeder)| {
            let plan = self.mirror_plan(&followed, &feeder, selection);
            Mirror { output: self.output(table, &followed, plan, None, Vec::new()), feeder }
        });
        let mirrors = mirrors.collect();
        let repairer = chain.lineage.is_repaired().then(|| {
            Repairer::new(
                &table.main.source.name,
                chain.clone(),
                &output.plan.key,
                self.pipeline.source.rereader(main.number),
            )
        });
        let is_matched = table.main.source.is_matched;
        Ok(Some(Table { output, chain, renames_to_come: Vec::new(), is_matched, repairer, mirrors, as_sql }))
    }

    /// Brings a table into line with what its targets have turned out to hold.
    pub(super) fn take_up(&mut self, plan: &TablePlan, table: &mut Table) -> Result<()> {
        let Table { output, mirrors, renames_to_come, .. } = table;
        self.check_can_be_replaced(plan, output)?;
        let source = &self.pipeline.source;
        for Mirror { output: mirror, feeder } in mirrors {
            if let Some(holding) = mirror.editor.holding.as_ref().filter(|_| feeder.deriver.is_none()) {
                feeder.renamed = source.edits(mirror.number, &holding.progress)?.renamed;
            }
            if let Some(columns) = &mut output.editor.columns {
                columns.follow_renames(&feeder.name, &feeder.renamed);
            }
        }
        if let Some(holding) = output.editor.holding.as_ref().filter(|_| plan.selection.is_some()) {
            *renames_to_come = source.edits(output.number, &holding.progress)?.renamed;
        }
        Ok(())
    }

    /// A query's mirror is copied again when it is to hold something else.
    fn mirror_plan(&self, followed: &Described<'_>, feeder: &Feeder, selection: Option<&Selection>) -> TargetPlan {
        let digest = selection.and_then(|selection| selection.mirror_digests.get(&feeder.operator));
        let joins = Vec::from_iter(digest.copied().map(Contract::query_mirror));
        let plan = self.target_plan(followed, followed.stream.shape.clone(), joins, false);
        match &feeder.deriver {
            Some(deriver) => with_fixed_columns(
                TargetPlan { shape: Shape::Rows(deriver.schema.clone()), ..plan },
                followed.stream.primary_key.clone(),
            ),
            None => plan,
        }
    }

    /// A changed query replaces its target unasked only where the new copy can have all that the old one had.
    fn check_can_be_replaced(&mut self, table: &TablePlan, output: &Output) -> Result<()> {
        let former = output.editor.holding.as_ref().and_then(|holding| holding.progress.of_former_query.as_deref());
        let Some(former) = former.filter(|former| !former.is_nothing() && !self.purpose.is_dry_run()) else {
            return Ok(());
        };
        let loss = match table.selection.as_ref().is_some_and(|selection| !selection.historic.is_empty()) {
            true => "the values that `onChange: ignore` has kept",
            false if self.pipeline.source.starts_at_the_end() => "all rows so far, under `startFrom: latest`",
            false if self.pipeline.source.has_lost_part_of(output.number, former, &self.pipeline.halt)? => {
                "the rows that its source no longer has"
            }
            false => return Ok(()),
        };
        let message = format!(
            "{}: its query, or a type that it uses, has changed, and an automatic resync would lose {loss}",
            output.plan.name
        );
        Err(Error::spec(table.main.target.span, message).with_help(format!("restore what it was, or {RESYNC}")))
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

    fn output(
        &self,
        table: &TablePlan,
        Described { transfer, number, mode, .. }: &Described<'_>,
        mut plan: TargetPlan,
        columns: Option<Columns>,
        steps: Vec<StepStatus>,
    ) -> Output {
        let leader = transfer.source.is_followed().then(|| table.id().to_owned());
        let meter = self.pipeline.monitor.add_target(TargetStatus { leader, steps, ..TargetStatus::of(transfer) });
        plan.counter = meter.counter();
        let reach = match table.selection.is_some() && plan.changing_columns == 0 {
            true => Reach::Nothing,
            false => Reach::of(*mode, self.plan.sink.kind.can.revisit, self.plan.source.kind.can.reread),
        };
        let sources = transfer.source.topics().map(|name| name.value.clone()).collect();
        let editor = Editor { reach, columns, holding: None };
        Output { id: transfer.source.id.clone(), number: *number, sources, plan, target: Box::new(Idle), meter, editor }
    }
}

/// For columns that a query makes, which no change of the source's moves. `key` is by their names.
fn with_fixed_columns(mut plan: TargetPlan, key: Vec<String>) -> TargetPlan {
    if plan.contract.write_mode == WriteMode::Upsert {
        plan.contract.primary_key.clone_from(&key);
    }
    plan.contract.follows_key = false;
    TargetPlan { key, changing_columns: 0, followed_columns: Vec::new(), ..plan }
}
