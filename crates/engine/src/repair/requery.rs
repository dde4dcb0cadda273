//! Repairs a query's target from the stream's rows as the database has them now.
//!
//! Those are no older than the target's position, and every later change is still to come from the log. So nothing has to be
//! remembered of any row, not even of those that the query has dropped.

use std::collections::HashMap;

use arrow_array::{Array, RecordBatch, new_null_array};
use arrow_buffer::BooleanBuffer;
use arrow_schema::SchemaRef;
use arrow_select::interleave::interleave_record_batch;
use tenon_core::{
    BadRecord, Batch, Change, Data, ErrorKind, Op, Progress, Reread, Rereading, Result, Writer, declared,
};
use tenon_ops::lookup::Stale;
use tenon_ops::{Pass, Stored, differing_rows};
use tenon_plan::{Chain, Selection};

use super::rerun::Rerun;
use super::search::Search;
use crate::by_key::{digests, each_key, rows_by_key};
use crate::convert::rows_as;

/// For more keys than this, one scan is cheaper than the searches.
const MOST_KEYS: usize = 500_000;
/// Reading the target costs far more for each time than for each row.
const COMPARED_BYTES: usize = 32 << 20;

pub struct Requery {
    pub table: Box<dyn Reread>,
    /// The table's columns at this point of the log.
    pub columns: SchemaRef,
    /// The places of the key's columns in the target.
    pub key: Vec<usize>,
}

/// One repair.
pub struct Round<'a> {
    pub chain: &'a Chain,
    pub selection: &'a Selection,
    /// For each operator, with its digests in order.
    pub stale: &'a [Stale],
    pub writer: &'a mut dyn Writer,
    pub pass: Pass<'a>,
    pub written: &'a mut u64,
    pub rejected: &'a mut Vec<BadRecord>,
}

impl Requery {
    /// Returns false if the table cannot be read yet.
    pub fn run(&self, round: &mut Round<'_>, held: &Progress) -> Result<bool> {
        let Some(searches) = round.searches()? else { return self.read(round, held, None) };
        for search in &searches {
            match self.read(round, held, Some(search)) {
                Ok(true) => {}
                // It may be a text that the column's character set lacks.
                Err(error) if error.kind() == ErrorKind::Failed && error.code().is_some() => {
                    return self.read(round, held, None);
                }
                outcome => return outcome,
            }
        }
        Ok(true)
    }

    fn read(&self, round: &mut Round<'_>, held: &Progress, search: Option<&Search>) -> Result<bool> {
        let input = declared(round.chain.input.columns())?;
        let keeps_some = !round.selection.historic.is_empty()
            || round.chain.operators.last().is_some_and(|last| !last.lineage().writes.is_empty());
        let compares = round.writer.as_revisit().is_some() && (keeps_some || round.doubts_all());
        let stop = round.pass.stop;
        let mut waiting = Vec::new();
        let mut bytes = 0;
        let mut on_batch = |rows: RecordBatch| {
            let rows = rows_as(&rows, input)?;
            if !compares {
                return round.write(rows, None);
            }
            bytes += waiting.push_mut(rows).get_array_memory_size();
            if bytes > COMPARED_BYTES {
                bytes = 0;
                self.compare(round, std::mem::take(&mut waiting))?;
            }
            Ok(())
        };
        let among = search.and_then(|search| search.among.as_ref());
        let between = search.and_then(|search| search.between.as_ref());
        let is_read =
            self.table.read(&Rereading { held, schema: &self.columns, among, between }, &mut on_batch, stop)?;
        self.compare(round, waiting).map(|()| is_read)
    }

    fn compare(&self, round: &mut Round<'_>, batches: Vec<RecordBatch>) -> Result<()> {
        let input = declared(round.chain.input.columns())?;
        let own_key =
            self.key.iter().map(|&at| input.index_of(&round.selection.outputs[at].1)).collect::<Result<Vec<_>, _>>()?;
        let mut wanted = Vec::new();
        for rows in &batches {
            wanted.extend_from_slice(digests(&rows.project(&own_key)?)?.values());
        }
        if wanted.is_empty() {
            return Ok(());
        }
        let mut found = rows_by_key(declared(round.writer.as_revisit())?, &self.key, &wanted)?;
        let mut places = HashMap::<_, _, foldhash::fast::RandomState>::default();
        for (at, rows) in found.iter().enumerate() {
            each_key(&rows.project(&self.key)?, |row, key| _ = places.insert(key.to_vec(), (at, row)))?;
        }
        let output = declared(round.chain.output().columns().cloned())?;
        let absent = (found.len(), 0);
        found.push(RecordBatch::try_new(
            output.clone(),
            output.fields().iter().map(|field| new_null_array(field.data_type(), 1)).collect(),
        )?);
        for rows in batches {
            let mut picks = Vec::new();
            each_key(&rows.project(&own_key)?, |_, key| picks.push(places.get(key).copied().unwrap_or(absent)))?;
            let is_held = picks.iter().map(|pick| *pick != absent).collect();
            round.write(
                rows,
                Some(Stored { rows: interleave_record_batch(&Vec::from_iter(&found), &picks)?, is_held }),
            )?;
        }
        Ok(())
    }
}

impl Round<'_> {
    fn doubts_all(&self) -> bool {
        self.stale.iter().any(|stale| stale.all)
    }

    /// Values of the stream's columns, among whose rows are all that use a changed key. `None` if it takes a scan.
    fn searches(&self) -> Result<Option<Vec<Search>>> {
        let mut values = Vec::from_iter(self.stale.iter().map(|stale| stale.values.clone()));
        let mut searches = Vec::new();
        for (at, slot) in Vec::from_iter(self.chain.slots()).into_iter().rev() {
            let trace = self.selection.traces.as_ref().and_then(|traces| traces.get(&at));
            let own = std::mem::take(&mut values[at]);
            match trace {
                _ if self.doubts_all() => return Ok(None),
                None if !self.stale[at].is_empty() => return Ok(None),
                Some(trace) if !own.is_empty() => match trace.through {
                    Some(earlier) => values[earlier].extend(
                        declared(self.chain.operators[earlier].slot())?.leading_to(slot, &own, &trace.columns)?,
                    ),
                    None => searches.extend(Search::all_of(slot, trace, &own)?),
                },
                _ => {}
            }
        }
        Ok(Some(searches).filter(|searches| searches.iter().map(Search::cost).sum::<usize>() <= MOST_KEYS))
    }

    /// Writes those that use a changed key, unless the target is known to have them as they come out.
    fn write(&mut self, rows: RecordBatch, stored: Option<Stored>) -> Result<()> {
        let Self { chain, selection, pass, .. } = *self;
        let rerun = stored.as_ref().map(|stored| Rerun::new(chain, selection, stored)).transpose()?;
        let apply = |batch, range: std::ops::Range<usize>| match &rerun {
            Some(rerun) => rerun.apply(batch, range, &|_| true, pass),
            None => tenon_ops::run(chain.operators[range].iter().map(AsRef::as_ref), batch, pass),
        };
        let ops = vec![Op::Update; rows.num_rows()];
        let (joined, outcomes) = apply(Batch::new(Data::Rows(rows), ops), 0..selection.projection)?;
        let mut is_written = self.using_stale_keys(joined.rows()?)?;
        // What is dropped before the first join is for the log to delete.
        let first_join = chain.slots().next().map_or(0, |(at, _)| at);
        for dropped in outcomes[..first_join].iter().flat_map(|outcome| &outcome.dropped) {
            is_written &= &!dropped;
        }
        let rejected = outcomes.into_iter().flat_map(|outcome| outcome.rejected);
        self.rejected.extend(rejected.filter(|(row, _)| is_written.value(*row)).map(|(_, record)| record));
        let (batch, _) = apply(joined, selection.projection..chain.operators.len())?;
        if let Some(Stored { rows, is_held }) = &stored {
            let differs = differing_rows(rows, batch.rows()?, &Vec::from_iter(0..selection.outputs.len()))?;
            let is_changed = |row: usize| {
                if batch.ops[row] == Op::Delete {
                    is_held.value(row)
                } else {
                    !is_held.value(row) || differs.value(row)
                }
            };
            is_written &= &BooleanBuffer::collect_bool(batch.len(), is_changed);
        }
        let batch = batch.filter(&is_written.into())?;
        *self.written += batch.len() as u64;
        if batch.is_empty() { Ok(()) } else { self.writer.write(Change::Rows(&batch)) }
    }

    fn using_stale_keys(&self, joined: &RecordBatch) -> Result<BooleanBuffer> {
        if self.doubts_all() {
            return Ok(BooleanBuffer::new_set(joined.num_rows()));
        }
        let mut uses = BooleanBuffer::new_unset(joined.num_rows());
        for (at, slot) in self.chain.slots().filter(|(at, _)| !self.stale[*at].digests.is_empty()) {
            let key = self.chain.lineage.of(at).reads.iter().map(|name| joined.schema_ref().index_of(name));
            let digests = slot.digests(&joined.project(&key.collect::<Result<Vec<_>, _>>()?)?)?;
            let positions = slot.anchor().map(|anchor| anchor.positions(joined)).transpose()?;
            let is_stale = |row: usize| match &positions {
                _ if digests.is_null(row) => false,
                Some(positions) => {
                    positions.is_valid(row) && self.stale[at].has_stretch_at(digests.value(row), positions.value(row))
                }
                None => self.stale[at].digests.binary_search(&digests.value(row)).is_ok(),
            };
            uses |= &BooleanBuffer::collect_bool(joined.num_rows(), is_stale);
        }
        Ok(uses)
    }
}
