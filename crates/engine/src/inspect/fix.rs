//! Rewrites the rows that a look has found at fault, beside a pipeline that may be running.
//!
//! The source is read after the target was looked at, and a row is replaced only if the target still has what it had
//! then. So nothing that the pipeline has delivered since is undone, and what it has yet to deliver comes on top.

use std::collections::HashMap;
use std::hash::BuildHasher;

use arrow_array::{Array, BooleanArray, RecordBatch};
use arrow_schema::{FieldRef, SchemaRef};
use arrow_select::concat::concat_batches;
use arrow_select::filter::filter_record_batch;
use arrow_select::interleave::interleave;
use foldhash::quality::FixedState;
use tenon_core::{
    Backoff, Batch, Boundary, Change, Data, Details, ErrorKind, Op, Reshape, Result, Search, Writer, declared,
};

use super::expected::Expected;
use super::layout::{JOINED, Layout, STORED, Sides, Verdict};
use super::look::{Look, Suspect};
use crate::Pipeline;
use crate::edit::with_foreign;
use crate::table::Output;

/// A busy pipeline may commit first several times.
const RACES: u32 = 30;

type Suspects = HashMap<Vec<u8>, Suspect>;

struct Fix<'a> {
    layout: &'a Layout,
    is_strict: bool,
    /// Whether the target may know better than the source, which has lost some of its past.
    trusts_target: bool,
    /// The columns that only the target has.
    foreign: Vec<FieldRef>,
    suspects: &'a Suspects,
    /// The source's rows for the suspects, joined now.
    rows: RecordBatch,
    /// By its key, each one's place and record.
    expected: HashMap<Vec<u8>, (usize, Vec<u8>)>,
}

impl Look<'_> {
    /// Returns how many rows it wrote or deleted.
    pub fn fix(&mut self, suspects: &Suspects) -> Result<u64> {
        let schema = declared(self.pipeline.tables[self.table].output.plan.shape.columns().cloned())?;
        let fix = self.read_source(suspects, &schema)?;
        let target = &mut self.pipeline.tables[self.table].output.target;
        let mut backoff = Backoff::default();
        let mut races = 1..RACES;
        loop {
            match target.open_as_guest().and_then(|mut opened| fix.write(opened.writer.as_mut())) {
                Err(error) if error.kind() == ErrorKind::Transient && races.next().is_some() => {
                    self.pipeline.halt.sleep(backoff.next_wait() / RACES)?
                }
                outcome => return outcome,
            }
        }
    }

    fn read_source<'a>(&mut self, suspects: &'a Suspects, schema: &SchemaRef) -> Result<Fix<'a>>
    where
        Self: 'a,
    {
        let Self { layout, is_strict, name, .. } = *self;
        let Pipeline { source, tables, halt, .. } = &mut *self.pipeline;
        let Output { number, editor, .. } = &tables[self.table].output;
        let holding = editor.holding.as_ref();
        let trusts_target = !is_strict
            && holding.map_or(Ok(false), |holding| source.has_lost_part_of(*number, &holding.progress, halt))?;
        if trusts_target {
            tracing::info!(
                target = name,
                "{name}: its source has lost files or messages, so extra and differing rows stay unless you add --strict"
            );
        }
        let stored = holding.iter().flat_map(|holding| &holding.readable);
        let foreign = Vec::from_iter(stored.filter(|field| schema.index_of(field.name()).is_err()).cloned());
        let mut batches = Vec::new();
        let mut count = 0;
        let mut expected = HashMap::new();
        self.pipeline.join_here(self.table, &mut |next| {
            let Expected::Rows(rows, details, kind) = next else {
                expected.clear();
                return Ok(());
            };
            let mut is_suspect = vec![false; rows.num_rows()];
            layout.reduce(rows, details, kind, |row, key, record| {
                if suspects.contains_key(key) {
                    is_suspect[row] = true;
                    expected.insert(key.to_vec(), (count, record.to_vec()));
                    count += 1;
                }
                Ok(())
            })?;
            batches.push(filter_record_batch(rows, &is_suspect.into())?);
            Ok(())
        })?;
        Ok(Fix {
            layout,
            is_strict,
            trusts_target,
            foreign,
            suspects,
            rows: concat_batches(schema, &batches)?,
            expected,
        })
    }
}

fn digest(key: &[u8]) -> u32 {
    FixedState::default().hash_one(key) as u32
}

impl Fix<'_> {
    /// Opening a target has already removed all but the newest row of each key.
    fn write(&self, writer: &mut dyn Writer) -> Result<u64> {
        let mut fixed = self.suspects.values().filter(|suspect| suspect.copies > 1).count() as u64;
        let place = |&at: &usize| self.rows.schema_ref().index_of(self.layout.schema.field(at).name());
        let search = Search {
            step: 0,
            stretches: None,
            columns: self.layout.key.iter().map(place).collect::<Result<_, _>>()?,
            digest: Box::new(|keys| {
                let mut digests = Vec::new();
                self.layout.keys(keys, |_, key| {
                    digests.push(digest(key));
                    Ok(())
                })?;
                Ok(digests.into())
            }),
            digests: &Vec::from_iter(self.suspects.keys().map(|key| digest(key))),
        };
        let own = self.rows.schema();
        writer.write(Change::Reshape(&with_foreign(&own, &self.foreign)))?;
        declared(writer.as_revisit())?.revisit(Some(&[search]), &mut |stored| {
            self.mend(&stored).inspect(|mended| fixed += mended.len() as u64)
        })?;

        writer.write(Change::Reshape(&Reshape::to(own)))?;

        let mut was_missing = vec![false; self.rows.num_rows()];
        for (key, (row, record)) in &self.expected {
            was_missing[*row] =
                self.suspects[key].copies == 0 && record.first() == Some(&JOINED) && Sides::is_whole(record);
        }
        let missing = filter_record_batch(&self.rows, &was_missing.into())?;
        let missing = filter_record_batch(&missing, &declared(writer.as_revisit())?.lacks(&missing)?)?;
        fixed += missing.num_rows() as u64;
        writer.write(Change::Rows(&Batch::inserts(missing)))?;
        writer.commit(Boundary::End).map(|_| fixed)
    }

    fn mends(&self, verdict: Verdict) -> bool {
        verdict.is_fault(self.is_strict)
            && !(self.trusts_target && matches!(verdict, Verdict::Extra | Verdict::Differing))
    }

    fn mend(&self, stored: &RecordBatch) -> Result<Batch> {
        let mut ops = vec![None; stored.num_rows()];
        // For each column, which side and row each value comes from.
        let mut picks = vec![Vec::from_iter((0..stored.num_rows()).map(|row| (0, row))); self.rows.num_columns()];
        self.layout.reduce(
            stored,
            &Details::default(),
            |_| STORED,
            |row, key, record| {
                let mut sides = Sides::default();
                sides.add(record);
                let is_as_seen =
                    |suspect: &Suspect| suspect.copies == 1 && suspect.digests[1] == self.layout.digests(&sides)[1];
                if !self.suspects.get(key).is_some_and(is_as_seen) {
                    return Ok(());
                }
                let expected = self.expected.get(key);
                if let Some((_, record)) = expected {
                    sides.add(record);
                }
                let Some((_, mut columns)) = self.layout.judge(&sides).filter(|(verdict, _)| self.mends(*verdict))
                else {
                    return Ok(());
                };
                let Some((theirs, _)) = expected.filter(|_| sides.is_joined()) else {
                    ops[row] = Some(Op::Delete);
                    return Ok(());
                };
                if !self.is_strict {
                    columns = self.layout.without_history(&sides, columns);
                }
                for at in columns {
                    picks[stored.schema_ref().index_of(self.layout.schema.field(at).name())?][row] = (1, *theirs);
                }
                ops[row] = Some(Op::Update);
                Ok(())
            },
        )?;
        let columns = picks
            .iter()
            .enumerate()
            .map(|(at, picks)| interleave(&[stored.column(at) as &dyn Array, self.rows.column(at)], picks));
        let foreign = stored.columns()[picks.len()..].iter().cloned().map(Ok);
        let rows = RecordBatch::try_new(stored.schema(), columns.chain(foreign).collect::<Result<_, _>>()?)?;
        let is_changed = BooleanArray::from_iter(ops.iter().map(|op| Some(op.is_some())));
        Ok(Batch::new(Data::Rows(filter_record_batch(&rows, &is_changed)?), ops.into_iter().flatten().collect()))
    }
}
