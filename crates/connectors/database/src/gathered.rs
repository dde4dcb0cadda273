//! One table's changes since its last batch.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use arrow_array::{Array, RecordBatch, UInt32Array};
use arrow_row::{RowConverter, SortField};
use arrow_select::interleave::interleave;
use arrow_select::take::take_record_batch;
use tenon_core::{Batch, Data, Detail, DetailsBuilder, Event, Op, Result, RowsBuilder, text};

use crate::present::{Present, Wanted};
use crate::unfit::Verdict;
use crate::{Point, Tracked, Unfits};

/// The values that fill gaps are long, and count toward no batch's size.
const MOST_GAPS: usize = 256;

pub(crate) struct Gathered<P: Point> {
    pub rows: RowsBuilder,
    pub ops: Vec<Op>,
    pub details: DetailsBuilder,
    pub unfit: Unfits,
    /// How many of the rows belong to transactions that have ended.
    pub whole: usize,
    /// The rows that a rollback has taken back.
    undone: Vec<Range<usize>>,
    pub gaps: Vec<Gap<P>>,
    /// The old rows of some updates, and which those are.
    pub old_rows: RowsBuilder,
    pub updates: Vec<usize>,
}

/// Some columns of a row that the log has not given. A delete's row may have a successor, which then takes its place.
pub(crate) struct Gap<P: Point> {
    pub row: usize,
    pub columns: Vec<usize>,
    pub transaction: P::Transaction,
}

pub(crate) struct Finished {
    /// Of the transactions that have ended, and of the open one.
    pub events: [Vec<Event>; 2],
    /// The columns whose gaps could not be filled, since they have changed.
    pub unfilled: Vec<String>,
}

pub(crate) fn details_of<P: Point>(tracked: &Tracked<P>, is_in_group: bool) -> DetailsBuilder {
    let wanted = [
        (Detail::Time, true),
        (Detail::ExactTime, tracked.table.reports(Detail::ExactTime)),
        (Detail::Position, tracked.table.reports(Detail::Position)),
        (Detail::Transaction, is_in_group),
    ];
    DetailsBuilder::new(wanted.into_iter().filter_map(|(detail, is_wanted)| is_wanted.then_some(detail)))
}

impl<P: Point> Gathered<P> {
    pub fn new(tracked: &Tracked<P>, is_in_group: bool) -> Self {
        Self {
            rows: RowsBuilder::new(tracked.schema.clone()),
            ops: Vec::new(),
            details: details_of(tracked, is_in_group),
            unfit: Unfits::default(),
            whole: 0,
            undone: Vec::new(),
            gaps: Vec::new(),
            old_rows: RowsBuilder::new(tracked.schema.clone()),
            updates: Vec::new(),
        }
    }

    pub fn is_full(&self) -> bool {
        self.rows.is_full() || self.gaps.len() >= MOST_GAPS
    }

    pub fn undo_from(&mut self, row: usize) {
        self.unfit.forget(row..self.ops.len());
        self.undone.push(row..self.ops.len());
    }

    pub fn finish(&mut self, tracked: &Tracked<P>, present: Option<&dyn Present<P>>) -> Result<Finished> {
        let rows = self.rows.finish()?;
        let ops = std::mem::take(&mut self.ops);
        let whole = std::mem::take(&mut self.whole);
        let Verdict { rejected, nulled } =
            std::mem::take(&mut self.unfit).judge(&tracked.table, &rows, |row| ops[row])?;
        let mut keep = vec![true; ops.len()];
        for row in self.undone.drain(..).flatten().chain(rejected.iter().map(|(row, _)| *row)) {
            keep[row] = false;
        }
        let mut all = Batch { data: Data::Rows(rows), ops, details: self.details.finish()? };
        if !self.updates.is_empty() {
            all.set_old_rows(&std::mem::take(&mut self.updates), &Data::Rows(self.old_rows.finish()?))?;
        }
        let gaps = std::mem::take(&mut self.gaps);
        let unfilled = match present.filter(|_| !gaps.is_empty()) {
            Some(present) => fill(&mut all, &mut keep, &gaps, tracked, present)?,
            None => Vec::new(),
        };

        let part = |rows: Range<usize>| {
            let batch = all.slice(rows.start, rows.len())?;
            let keep = &keep[rows];
            if keep.contains(&false) { batch.filter(&keep.to_vec().into()) } else { Ok(batch) }
        };
        let mut events = [vec![Event::Changes(part(0..whole)?), nulled], vec![Event::Changes(part(whole..all.len())?)]];
        for (row, record) in rejected {
            events[usize::from(row >= whole)].push(Event::Rejected(record));
        }
        Ok(Finished { events, unfilled })
    }
}

/// Takes the missing values from the rows as they are now. If one has changed since, or its row is gone, that change is
/// still to come, and this one need not be delivered. A followed table's is, since events are joined to it meanwhile.
fn fill<P: Point>(
    batch: &mut Batch,
    keep: &mut [bool],
    gaps: &[Gap<P>],
    tracked: &Tracked<P>,
    present: &dyn Present<P>,
) -> Result<Vec<String>> {
    let rows = batch.rows()?.clone();
    let missing = BTreeSet::from_iter(gaps.iter().flat_map(|gap| gap.columns.iter().copied()));
    let key = tracked.key_in_schema()?;
    let read = Vec::from_iter(&missing | &BTreeSet::from_iter(key.iter().copied()));
    let places = UInt32Array::from_iter_values(gaps.iter().map(|gap| gap.row as u32));
    let keys = take_record_batch(&rows.project(&key)?, &places)?;
    let converter =
        RowConverter::new(keys.columns().iter().map(|key| SortField::new(key.data_type().clone())).collect())?;
    let wanted_keys = converter.convert_columns(keys.columns())?;

    // The first source of values is the batch itself.
    let mut sources = vec![rows.clone()];
    let mut found: HashMap<_, Option<(usize, usize)>> = wanted_keys.iter().map(|key| (key.data(), None)).collect();
    let after = Vec::from_iter(gaps.iter().map(|gap| gap.transaction.clone()));
    let wanted = Wanted { tracked, schema: &tracked.schema.project(&read)?.into(), among: Some(&keys), after: &after };
    let is_read = present.read(&wanted, &mut |now| {
        let own = Vec::from_iter(tracked.table.key.iter().filter_map(|name| now.column_by_name(name).cloned()));
        let mut is_useful = false;
        for (row, key) in converter.convert_columns(&own)?.iter().enumerate() {
            if let Some(place) = found.get_mut(key.data()) {
                if place.replace((sources.len(), row)).is_some() && !tracked.table.assumes_unique_key() {
                    return Err(tracked
                        .table
                        .repeated_key(&Vec::from_iter(own.iter().map(|part| text::cell(part, row)))));
                }
                is_useful = true;
            }
        }
        sources.extend(is_useful.then_some(now));
        Ok(())
    })?;

    let places = Vec::from_iter(wanted_keys.iter().map(|key| found[key.data()]));
    for (gap, place) in gaps.iter().zip(&places) {
        match (batch.ops[gap.row], place) {
            (Op::Delete, Some(_)) => batch.ops[gap.row] = Op::Update,
            (Op::Insert | Op::Update, None) => keep[gap.row] &= tracked.table.is_followed(),
            _ => {}
        }
    }
    let name = |column: usize| tracked.schema.field(column).name();
    let mut columns = rows.columns().to_vec();
    for &column in &missing {
        let mut origins = Vec::from_iter((0..rows.num_rows()).map(|row| (0, row)));
        for (gap, place) in gaps.iter().zip(&places).filter(|(gap, _)| gap.columns.contains(&column)) {
            origins[gap.row] = place.unwrap_or((0, gap.row));
        }
        let values = sources.iter().filter_map(|source| Some(source.column_by_name(name(column))? as &dyn Array));
        columns[column] = interleave(&Vec::from_iter(values), &origins)?;
    }
    batch.data = Data::Rows(RecordBatch::try_new(rows.schema(), columns)?);
    Ok(missing.into_iter().filter(|_| !is_read).map(|column| name(column).clone()).collect())
}
