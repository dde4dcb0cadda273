//! One table's part of one stage.

use std::ops::Range;
use std::sync::Arc;

use arrow_schema::{FieldRef, Schema};
use tenon_core::settings::WriteMode;
use tenon_core::{
    Batch, Context, Data, Error, ErrorKind, Event, RESYNC, Reshape, Result, Shape, Stop, declared, types,
};
use tenon_ops::{Pass, View};
use tenon_plan::Chain;

use super::names::BoundNames;
use crate::convert::rows_as;
use crate::message::{Delivery, Note};
use crate::reference::Feeder;
use crate::repair::Filters;
use crate::status::{Meter, TargetStatus};
use crate::table::Table;

/// The most that the joins may add to one batch.
const ADDED_BYTES: usize = 32 << 20;

pub struct Leg {
    pub table_id: String,
    source: String,
    /// Each leg has its own, since a change of columns reaches one after another.
    pub chain: Chain,
    /// The source's columns that steps read, as those were bound to them.
    bound: Vec<FieldRef>,
    /// Whether rows arrive with other types for those.
    converts: bool,
    names: BoundNames,
    /// The operators that it applies.
    range: Range<usize>,
    is_first: bool,
    gains_columns: bool,
    mode: WriteMode,
    /// For each of the table's mirrors, if the operator that follows it is among these.
    feeders: Vec<Option<Feeder>>,
    filters: Filters,
    meter: Meter<TargetStatus>,
}

impl Leg {
    pub fn all_of(table: &Table) -> Vec<Self> {
        let operators = &table.chain.operators;
        let waiting = (0..operators.len()).filter(|&at| operators[at].as_look_ahead().is_some());
        let cuts = Vec::from_iter([0].into_iter().chain(waiting).chain([operators.len()]));
        let is_read = |field: &&FieldRef| table.chain.lineage.source_columns().any(|name| name == field.name());
        let source = table.chain.input.columns().into_iter().flat_map(|schema| schema.fields());
        let bound = Vec::from_iter(source.filter(is_read).cloned());
        let leg = |(stage, cut): (usize, &[usize])| {
            let range = cut[0]..cut[1];
            let feeders = table.mirrors.iter().map(|mirror| &mirror.feeder);
            Self {
                table_id: table.output.id.clone(),
                source: table.output.sources[0].clone(),
                chain: table.chain.clone(),
                bound: bound.clone(),
                converts: false,
                names: BoundNames::new(&table.renames_to_come),
                feeders: feeders.map(|feeder| range.contains(&feeder.operator).then(|| feeder.clone())).collect(),
                range,
                is_first: stage == 0,
                gains_columns: table.output.plan.gains_columns,
                mode: table.output.mode(),
                filters: Filters::of(&table.chain),
                meter: table.output.meter.clone(),
            }
        };
        cuts.windows(2).enumerate().map(leg).collect()
    }

    /// What its references have changed. The rows that were joined to their old values have gone ahead.
    pub fn take_marks(&self) -> impl Iterator<Item = Note> {
        let repaired = self.range.clone().filter(|&at| self.chain.lineage.of(at).is_repaired);
        let marks = repaired.filter_map(|at| Some((at, self.chain.operators[at].slot()?.take_marks())));
        marks.filter(|(_, stale)| !stale.is_empty()).map(|(at, stale)| Note::Stale(at, stale))
    }

    /// Returns the delivery for the next stage, and what the deliverer has to hear after it.
    pub fn pass(&mut self, mut delivery: Delivery, stop: &Stop) -> Result<(Delivery, Option<Note>)> {
        if let (true, Event::Changes(batch)) = (self.is_first, &delivery.event) {
            delivery.counts.read = batch.len() as u64;
        }
        if let Some(mirror) = delivery.route.mirror {
            if let Some(feeder) = &mut self.feeders[mirror] {
                delivery.event = feeder.take(delivery.event)?;
            }
            return Ok((delivery, None));
        }
        if let (true, Some(_), Shape::Rows(bound)) = (self.is_first, &self.chain.selection, &self.chain.input) {
            match &mut delivery.event {
                Event::Changes(batch) => batch.data = Data::Rows(self.names.rows_as(batch.rows()?, bound)?),
                Event::Reshape(change) => {
                    self.check_query_fits(bound, &change.schema)?;
                    self.names.follow(&change.renamed);
                    let output = Reshape::to(declared(self.chain.output().columns().cloned())?);
                    let own = std::mem::replace(change, output).schema;
                    return Ok((delivery, Some(Note::Columns(own))));
                }
                _ => {}
            }
        }
        match delivery.event {
            // The deliverer joins these, with what the target has for them.
            Event::Changes(ref batch)
                if batch.details.recopy.is_some() && !self.chain.lineage.point_in_time().is_empty() =>
            {
                Ok((delivery, None))
            }
            Event::Changes(mut batch) => {
                batch.details.recopy = None;
                if let (true, Data::Rows(rows), Shape::Rows(schema)) =
                    (self.converts, &mut batch.data, &self.chain.input)
                {
                    *rows = rows_as(rows, schema)?;
                }
                let pass = Pass::new(View::AsOfEvent, self.mode, stop);
                let events = batch.len() as u64;
                let operators = self.chain.operators[self.range.clone()].iter().map(Arc::as_ref);
                let (mut batch, outcomes) = tenon_ops::run(operators, batch, pass)?;
                let dropped = self.filters.dropped_keys(self.range.start, &batch, &outcomes)?;
                for outcome in outcomes {
                    delivery.counts.tallies.push(outcome.tally);
                    delivery.messages.extend(outcome.messages);
                    delivery.rejected.extend(outcome.rejected.into_iter().map(|(_, record)| record));
                }
                if !self.is_first {
                    self.count_waiting(self.range.start, |waiting| waiting - events);
                }
                self.look_ahead(&mut batch, stop)?;
                Ok((Delivery { event: Event::Changes(batch), ..delivery }, dropped.map(Note::Dropped)))
            }
            Event::Reshape(change) if self.chain.selection.is_none() => {
                let event = Event::Reshape(self.reshape(change)?);
                Ok((Delivery { event, ..delivery }, self.is_first.then(|| Note::Reshaped(self.chain.clone().into()))))
            }
            _ => Ok((delivery, None)),
        }
    }

    /// A database says itself when a query has to be bound anew. A topic's schemas only ever widen a column.
    fn check_query_fits(&self, bound: &Schema, now: &Schema) -> Result<()> {
        let is_wider = |field: &&FieldRef| {
            bound.field_with_name(field.name()).is_ok_and(|own| {
                own.data_type() != field.data_type() && types::widens(own.data_type(), field.data_type())
            })
        };
        match now.fields().iter().find(is_wider).filter(|_| self.gains_columns) {
            Some(field) => {
                Err(Error::new(ErrorKind::Replan, format!("{}: `{}` has a wider type", self.source, field.name())))
            }
            None => Ok(()),
        }
    }

    /// For the operator at which the next stage begins.
    fn look_ahead(&self, batch: &mut Batch, stop: &Stop) -> Result<()> {
        if let Some(next) = self.chain.operators.get(self.range.end)
            && let Some(waiter) = next.as_look_ahead()
        {
            waiter.look_ahead(batch, stop).within(next)?;
            self.count_waiting(self.range.end, |waiting| waiting + batch.len() as u64);
        }
        Ok(())
    }

    fn count_waiting(&self, operator: usize, change: impl FnOnce(u64) -> u64) {
        self.meter.with(|target| {
            if let Some(step) = target.steps.iter_mut().find(|step| step.operator == operator) {
                step.waiting = change(step.waiting);
            }
        });
    }

    /// The last leg passes on the output's columns, and any other the source's.
    fn reshape(&mut self, mut change: Reshape) -> Result<Reshape> {
        // Rows from before a lookup key was retyped are joined, and written, in its new type.
        let as_bound = |field: &FieldRef| {
            let bound = self.bound.iter().find(|bound| bound.name() == field.name());
            bound.filter(|bound| !types::are_compatible(bound.data_type(), field.data_type())).unwrap_or(field).clone()
        };
        let schema = Schema::new(Vec::from_iter(change.schema.fields().iter().map(as_bound)));
        self.converts = schema != *change.schema;
        change.schema = schema.into();
        self.chain = self.chain.reshaped(&change).map_err(|error| {
            error.within(&self.source).with_kind(ErrorKind::Failed).with_help(format!("correct the spec, and {RESYNC}"))
        })?;
        if let (true, Shape::Rows(output)) = (self.range.end == self.chain.operators.len(), self.chain.output()) {
            change.schema = output;
        }
        Ok(change)
    }
}

/// Cuts a source's batch into as many as it takes to keep each small after the joins.
pub fn split(chain: &Chain, event: Event) -> Result<Vec<Event>> {
    let rows = (ADDED_BYTES / chain.slots().map(|(_, slot)| slot.widest_row()).sum::<usize>().max(1)).max(1);
    match &event {
        Event::Changes(batch) if batch.len() > rows => {
            let pieces = (0..batch.len()).step_by(rows).map(|start| batch.slice(start, rows.min(batch.len() - start)));
            pieces.map(|piece| piece.map(Event::Changes)).collect()
        }
        _ => Ok(vec![event]),
    }
}
