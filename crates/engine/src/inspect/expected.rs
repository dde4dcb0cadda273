//! The rows that a table's joins give now, as Tenon runs them or as the source's database does.

use std::time::Instant;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, RecordBatch};
use arrow_schema::DataType;
use tenon_core::settings::WriteMode;
use tenon_core::{Details, Event, Op, Result, declared};
use tenon_ops::lookup::JoinType;
use tenon_ops::{Pass, View};

use super::layout::{DELETED, DROPPED_AS_A_HIT, DROPPED_AS_A_MISS, JOINED};
use crate::Pipeline;
use crate::rejects::Rejects;
use crate::table::Table;

pub enum Expected<'a> {
    /// With their details, and the kind of each one's record.
    Rows(&'a RecordBatch, &'a Details, &'a dyn Fn(usize) -> u8),
    /// All so far are gone.
    Truncated,
}

type OnExpected<'a> = &'a mut (dyn FnMut(Expected<'_>) -> Result<()> + Send);

impl Pipeline {
    pub(super) fn join_here(&mut self, table: usize, on_expected: OnExpected<'_>) -> Result<()> {
        let stops_at_bad_records = self.rejects.stops_the_table();
        let is_current = self.tables[table].output.plan.endless;
        let halt = self.halt.clone();
        let mut began = None;
        self.scan(table, |chain, event| match event {
            Event::Changes(mut batch) => {
                // The source may have rows that are newer than the references.
                batch.details.visible_by = is_current.then(|| *began.get_or_insert_with(Instant::now));
                let before = batch.ops.clone();
                let (joined, outcomes) = chain.run(batch, Pass::new(View::AsOfEvent, WriteMode::Upsert, &halt))?;
                let anti = chain.slots().filter(|(_, slot)| slot.settings().join_type == JoinType::Anti);
                let hits = Vec::from_iter(anti.filter_map(|(at, _)| outcomes[at].dropped.as_ref()));
                let mut failed = outcomes.iter().flat_map(|outcome| &outcome.rejected);
                if let Some((_, record)) = failed.next().filter(|_| stops_at_bad_records) {
                    return Err(record.error.clone().within(&record.position));
                }
                let kind = |row: usize| match (before[row], joined.ops[row]) {
                    (Op::Delete, _) => DELETED,
                    (_, Op::Delete) if hits.iter().any(|dropped| dropped.value(row)) => DROPPED_AS_A_HIT,
                    (_, Op::Delete) => DROPPED_AS_A_MISS,
                    _ => JOINED,
                };
                on_expected(Expected::Rows(joined.rows()?, &joined.details, &kind))
            }
            Event::Truncate => on_expected(Expected::Truncated),
            Event::Rejected(record) if stops_at_bad_records => Rejects::default().set_aside(record),
            _ => Ok(()),
        })
    }

    /// It gives no row that it drops, so it cannot be the judge where one of those may rightly stay.
    fn query_in_database(&self, table: usize, on_expected: OnExpected<'_>) -> Result<bool> {
        let whole @ Table { chain, .. } = &self.tables[table];
        let selection = declared(chain.selection.as_ref())?;
        let sql = selection
            .for_database
            .as_ref()
            .filter(|_| selection.historic.iter().all(|&at| !chain.lineage.of(at).drops_rows));
        let numbers = Vec::from_iter(whole.outputs().map(|output| output.number));
        let Some(mut answer) = sql.and_then(|sql| self.source.answer(&numbers, sql, &self.halt)) else {
            return Ok(false);
        };
        answer.load(usize::MAX, &mut |rows| {
            let named =
                selection.outputs.iter().zip(rows.columns()).map(|((name, _), column)| (name, column.clone(), true));
            on_expected(Expected::Rows(&RecordBatch::try_from_iter_with_nullable(named)?, &Details::default(), &|_| {
                JOINED
            }))
        })?;
        Ok(true)
    }

    /// Returns false if the database cannot be asked.
    pub(super) fn join_in_database(&mut self, table: usize, on_expected: OnExpected<'_>) -> Result<bool> {
        if self.tables[table].chain.selection.is_some() {
            return self.query_in_database(table, on_expected);
        }
        let Table { output, chain, as_sql: Some(steps), .. } = &self.tables[table] else { return Ok(false) };
        let Some(mut joined) = self.source.joined(output.number, steps, &self.halt)? else { return Ok(false) };
        let own = chain.input.columns().into_iter().flat_map(|schema| schema.fields()).map(|field| field.name());
        let names = Vec::from_iter(own.chain(steps.iter().flat_map(|step| &step.selected).map(|column| &column.name)));
        joined.load(usize::MAX, &mut |rows| {
            let dropped_by = arrow_cast::cast(rows.column(rows.num_columns() - 1), &DataType::Int64)?;
            let kind = |row: usize| match dropped_by.as_primitive::<Int64Type>() {
                step if step.is_null(row) => JOINED,
                step if steps.get(step.value(row) as usize).is_some_and(|step| step.keeps_hits == Some(false)) => {
                    DROPPED_AS_A_HIT
                }
                _ => DROPPED_AS_A_MISS,
            };
            let named = names.iter().zip(rows.columns()).map(|(name, column)| (name, column.clone(), true));
            on_expected(Expected::Rows(&RecordBatch::try_from_iter_with_nullable(named)?, &Details::default(), &kind))
        })?;
        Ok(true)
    }
}
