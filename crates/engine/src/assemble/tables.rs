//! Adds tables to a pipeline and takes them out, at its start and between its attempts.

use std::collections::{HashMap, HashSet};

use tenon_core::{Error, ErrorKind, Result};
use tenon_plan::TablePlan;

use super::assembler::{Assembler, Purpose};
use super::queries::{Resolved, Resolver};
use crate::patience::Patience;
use crate::status::{TargetStatus, Trouble};
use crate::table::Table;
use crate::{Pipeline, per_table};

impl<'a> Assembler<'a> {
    /// Returns the problems of those that it leaves out.
    pub fn add_tables(&mut self, tables: &'a [Resolved]) -> Vec<Error> {
        let mut outcomes = Vec::new();
        let mut drafts = Vec::new();
        for (table, stream) in tables {
            match self.draft(table, stream.clone()) {
                Ok(draft) => drafts.extend(draft.map(|draft| (table, draft))),
                Err(error) => outcomes.push(error.of_table(table.id())),
            }
        }
        let connector = self.connector();
        let connect = |(table, mut draft): (&'a TablePlan, Table)| {
            connector.connect(table, &mut draft).map(|()| (table, draft)).map_err(|error| error.of_table(table.id()))
        };
        let mut connected = Vec::new();
        for outcome in per_table::each_outcome(drafts, connect).unwrap_or_else(|error| vec![Err(error)]) {
            let taken_up = outcome.and_then(|(table, mut draft)| {
                self.take_up(table, &mut draft).map(|()| (table, draft)).map_err(|error| error.of_table(table.id()))
            });
            match taken_up {
                Ok(table) => connected.push(table),
                Err(error) => outcomes.push(error),
            }
        }
        // One that has rows in a target keeps it.
        let mut by_right = Vec::from_iter(&connected);
        by_right.sort_by_key(|(plan, table)| (plan.main.source.is_matched, !table.output.is_held()));
        let mut owners: HashMap<_, _> = self.pipeline.tables.iter().flat_map(targets_of).collect();
        let mut collided = Vec::new();
        for (plan, table) in by_right {
            match table.outputs().find_map(|output| collision(plan, &output.plan.name, &owners)) {
                Some(error) => collided.push(error),
                None => owners.extend(targets_of(table)),
            }
        }
        let is_kept = |table: &Table| collided.iter().all(|error| error.table() != Some(&table.output.id));
        self.pipeline.tables.extend(connected.into_iter().map(|(_, table)| table).filter(is_kept));
        // A target that refuses another's table knows only that its source has changed.
        let explain = |error: Error| {
            let own = tables.iter().find(|(table, _)| error.stops_one_table() && error.table() == Some(table.id()));
            own.and_then(|(table, _)| collision(table, &table.main.target, &owners)).unwrap_or(error)
        };
        outcomes.into_iter().map(explain).chain(collided).collect()
    }
}

/// Each with the name of its source.
fn targets_of(table: &Table) -> Vec<(String, String)> {
    table.outputs().map(|output| (output.plan.name.clone(), output.plan.source.clone())).collect()
}

/// Set if a matched table comes to a target that another has.
fn collision(TablePlan { main, .. }: &TablePlan, target: &str, owners: &HashMap<String, String>) -> Option<Error> {
    let other = owners.get(target).filter(|_| main.source.is_matched)?;
    let error =
        Error::spec(main.target.span, format!("{} would be written to {target}, as {other} is", main.source.name));
    Some(
        error
            .with_help("name it in an entry with a target of its own, or add it to `exclude`")
            .of_table(&main.source.id),
    )
}

impl Pipeline {
    pub(crate) fn remove_tables(&mut self, is_removed: impl Fn(&str) -> bool) {
        self.tables.retain(|table| !is_removed(&table.output.id));
        let kept = Vec::from_iter(self.tables.iter().flat_map(Table::outputs).map(|output| output.number));
        if kept.len() < self.described {
            self.source.keep_tables(&kept);
            self.described = kept.len();
            for (number, output) in self.tables.iter_mut().flat_map(Table::outputs_mut).enumerate() {
                output.number = number;
            }
        }
    }

    /// Those of its plan that it lacks, unless they are to stay paused.
    pub(crate) fn add_missing_tables(&mut self) -> Result<()> {
        let plan = &self.plan.clone();
        let present: HashSet<_> = self.tables.iter().map(|table| table.output.id.clone()).collect();
        let missing =
            plan.tables.iter().filter(|table| !present.contains(table.id()) && !self.monitor.keeps_paused(table.id()));
        let missing = Vec::from_iter(missing);
        if missing.is_empty() {
            return Ok(());
        }
        let halt = &self.halt.clone();
        let overview = &plan.overview(self.once);
        let patience = Patience::new(plan, self.once, halt);
        let resolver = Resolver { plan, overview, patience: &patience, halt };
        let (tables, mut problems) = resolver.resolve(missing.iter().copied(), Some(self.source.as_mut()));
        // The loaders have been given their work.
        if tables.iter().flat_map(|(table, _)| table.references()).any(|used| used.origin.external().is_some()) {
            return Err(Error::new(ErrorKind::Replan, "a table with references of its own has come"));
        }
        let purpose = Purpose::Run { once: self.once };
        problems.extend(Assembler { plan, overview, purpose, patience, pipeline: self }.add_tables(&tables));
        let outcome = self.pause_or_fail(problems, &missing, |_| true);
        self.remove_tables(|_| false);
        outcome
    }

    /// Pauses those of the `tried` tables that have problems, and resumes the others. If any problem is not one that
    /// `may_pause` its table, it fails with those instead.
    pub(super) fn pause_or_fail(
        &mut self,
        problems: Vec<Error>,
        tried: &[&TablePlan],
        may_pause: impl Fn(&TablePlan) -> bool,
    ) -> Result<()> {
        let tolerant: HashSet<_> = tried.iter().filter(|table| may_pause(table)).map(|table| table.id()).collect();
        let (confined, others): (Vec<_>, Vec<_>) = problems
            .into_iter()
            .flat_map(Error::into_list)
            .partition(|problem| problem.stops_one_table() && problem.table().is_some_and(|id| tolerant.contains(id)));
        let paused: HashSet<_> = confined.iter().filter_map(Error::table).map(str::to_owned).collect();
        self.tables.retain(|table| !paused.contains(&table.output.id));
        for table in &self.tables {
            table.output.meter.with(TargetStatus::resume);
        }
        Error::all(others)?;
        for table in tried.iter().filter(|table| paused.contains(table.id())) {
            self.monitor.add_target(TargetStatus::of(&table.main));
        }
        if let Err(problems) = Error::all(confined) {
            self.monitor.lock().pause(problems, Trouble::Setup);
        }
        Ok(())
    }
}
