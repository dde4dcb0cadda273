//! Compares each upsert target with its source, joined now.
//!
//! A row is reduced to its key and a digest of each column. The source is read before the target, so a row that is on
//! its way looks like a difference. Those are looked at again, once the pipeline has had time to deliver them.

use std::collections::{BTreeMap, HashMap};
use std::hash::BuildHasher;
use std::time::Duration;

use arrow_array::{Array, ArrayRef, RecordBatch, new_null_array};
use arrow_row::{RowConverter, SortField};
use arrow_schema::{Field, SchemaRef};
use foldhash::quality::RandomState;
use tenon_core::settings::{JoinType, OnChange, WriteMode};
use tenon_core::text::{self, TextColumn};
use tenon_core::{Batch, Context, Data, Error, Event, OnBatch, Op, Result, Shape, Stop, json};
use tenon_join::Tally;
use tenon_spec::Spec;

use super::groups::Groups;
use super::inspect;
use crate::chain::Chain;
use crate::rejects::Rejects;
use crate::slot::Content;
use crate::{Connectors, Pipeline};

const SAMPLES: usize = 5;
/// More differences than this are not looked at again.
const MOST_SUSPECTS: usize = 100_000;
const DIGEST_BYTES: usize = size_of::<u32>();

/// The first byte of a record, which its digests follow.
const JOINED: u8 = 0;
const DROPPED: u8 = 1;
const DELETED: u8 = 2;
const STORED: u8 = 3;

/// Hands over the live rows of the target with this name.
pub type ReadTarget<'a> = &'a dyn Fn(&str, OnBatch<'_>) -> Result<()>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Equal,
    Missing,
    /// Not in the source, or in the target more than once.
    Extra,
    Differing,
    /// It was joined to the references as they once were.
    Older,
    /// It changed on both sides between the two looks.
    Changing,
}

#[derive(Default)]
pub struct Difference {
    pub rows: u64,
    /// Keys, each with the columns that differ.
    pub samples: Vec<(String, Vec<String>)>,
}

pub struct Comparison {
    pub target: String,
    pub key: Vec<String>,
    /// `None` for an append target.
    pub found: Option<BTreeMap<Verdict, Difference>>,
    /// Whether a step drops rows for good, so that one that qualifies only now is missing too.
    pub drops_rows: bool,
}

impl Verdict {
    pub fn is_fault(self) -> bool {
        matches!(self, Self::Missing | Self::Extra | Self::Differing)
    }
}

/// `settle` is the time between the two looks. With none, there is only one.
pub fn verify(
    spec: &Spec,
    connectors: &dyn Connectors,
    read_target: ReadTarget<'_>,
    settle: Duration,
) -> Result<Vec<Comparison>> {
    inspect(spec, connectors, |pipeline, table| {
        let (target, chain) = (pipeline.targets[table].clone(), &pipeline.chains[table]);
        let (key, mut found) = (target.contract.primary_key, None);
        let drops_rows = chain
            .steps
            .iter()
            .any(|step| step.join.settings().join_type != JoinType::Left && step.on_change() != OnChange::Repair);
        if chain.mode == WriteMode::Upsert {
            chain.steps.iter().try_for_each(|step| step.prepare(&pipeline.halt))?;
            let (layout, settle) = (Layout::new(chain, &key)?, if target.endless { settle } else { Duration::ZERO });
            found = Some(Look { pipeline, table, layout: &layout, read_target }.twice(settle).within(&target.name)?);
        }
        Ok(Comparison { target: target.name, key, found, drops_rows })
    })
}

/// The columns that are compared, which are all but the metadata.
struct Layout {
    schema: SchemaRef,
    key: Vec<usize>,
    /// For each column, whether it may rightly keep a reference's earlier value.
    may_be_older: Vec<bool>,
    may_keep_dropped_rows: bool,
    hasher: RandomState,
}

impl Layout {
    fn new(chain: &Chain, key: &[String]) -> Result<Self> {
        let joined = chain.steps.last().map_or_else(|| chain.input.clone(), |step| step.join.output());
        let (Shape::Rows(input), Shape::Rows(schema)) = (&chain.input, joined) else {
            return Err(Error::failed("it has no columns"));
        };
        // A repair keeps up with a live reference, but lags a query or a file by its `refresh`.
        let (mut lagging, mut is_behind) = (Vec::new(), false);
        for step in &chain.steps {
            let is_live = matches!(step.slot.current().as_deref(), Some(Content::Live(_)));
            is_behind |= !(is_live && step.on_change() == OnChange::Repair);
            lagging.extend(is_behind.then_some(&step.join));
        }
        let may_be_older = schema.fields().iter().map(|field| field.name()).map(|name| {
            lagging.iter().any(|join| join.overwrites(name) || (join.selects(name) && input.index_of(name).is_err()))
        });
        Ok(Self {
            key: key.iter().map(|name| schema.index_of(name)).collect::<Result<_, _>>()?,
            may_be_older: may_be_older.collect(),
            may_keep_dropped_rows: is_behind,
            schema,
            hasher: RandomState::default(),
        })
    }

    /// Hands over each row's key as text, and its record.
    fn reduce(
        &self,
        rows: &RecordBatch,
        kind: impl Fn(usize) -> u8,
        mut on_row: impl FnMut(&[u8], &[u8]) -> Result<()>,
    ) -> Result<()> {
        let columns = self.schema.fields().iter().map(|field| column_as(rows, field)).collect::<Result<Vec<_>>>()?;
        let comparable = columns.iter().map(|column| {
            RowConverter::new(vec![SortField::new(column.data_type().clone())])?
                .convert_columns(std::slice::from_ref(column))
        });
        let comparable = comparable.collect::<Result<Vec<_>, _>>()?;
        let parts = self
            .key
            .iter()
            .map(|&at| Ok((&columns[at], TextColumn::new(&columns[at])?)))
            .collect::<Result<Vec<_>>>()?;
        let (mut key, mut part, mut record) = (Vec::new(), Vec::new(), Vec::new());
        for row in 0..rows.num_rows() {
            key.clear();
            for (column, text) in &parts {
                part.clear();
                if column.is_valid(row) {
                    text.write(row, &mut part);
                }
                key.extend_from_slice(if key.is_empty() { b"" } else { b", " });
                match column.data_type().is_numeric() {
                    _ if column.is_null(row) => key.extend_from_slice(b"null"),
                    true => key.extend_from_slice(&part),
                    false => json::write_string(&part, &mut key),
                }
            }
            record.clear();
            record.push(kind(row));
            record.extend(
                comparable
                    .iter()
                    .flat_map(|values| (self.hasher.hash_one(values.row(row).data()) as u32).to_le_bytes()),
            );
            on_row(&key, &record)?;
        }
        Ok(())
    }

    /// With the columns that differ.
    fn judge(&self, row: &Sides) -> Option<(Verdict, Vec<usize>)> {
        let (kind, expected) = row.source.split_first().unwrap_or((&DELETED, &[]));
        let digests = expected.chunks(DIGEST_BYTES).zip(row.stored.chunks(DIGEST_BYTES));
        let columns =
            Vec::from_iter(digests.enumerate().filter(|(_, (ours, theirs))| ours != theirs).map(|(at, _)| at));
        let is_older = columns.iter().all(|&at| self.may_be_older[at]);
        Some(match (*kind, row.copies) {
            (JOINED, 0) => (Verdict::Missing, Vec::new()),
            (_, 0) => return None,
            (JOINED, 1) if columns.is_empty() => (Verdict::Equal, columns),
            (JOINED, 1) => (if is_older { Verdict::Older } else { Verdict::Differing }, columns),
            (DROPPED, 1) if is_older && self.may_keep_dropped_rows => (Verdict::Older, columns),
            _ => (Verdict::Extra, Vec::new()),
        })
    }
}

/// The target may hold it in a wider type, or lack it.
fn column_as(rows: &RecordBatch, field: &Field) -> Result<ArrayRef> {
    match rows.column_by_name(field.name()) {
        Some(column) => arrow_cast::cast(column, field.data_type()).within(format_args!("column `{}`", field.name())),
        None => Ok(new_null_array(field.data_type(), rows.num_rows())),
    }
}

/// One key.
#[derive(Default)]
struct Sides {
    /// The source's last record, or nothing.
    source: Box<[u8]>,
    stored: Box<[u8]>,
    copies: u32,
}

impl Sides {
    fn add(&mut self, record: &[u8]) {
        match record {
            [STORED, digests @ ..] => (self.stored, self.copies) = (digests.into(), self.copies + 1),
            _ => self.source = record.into(),
        }
    }
}

struct Look<'a> {
    pipeline: &'a mut Pipeline,
    table: usize,
    layout: &'a Layout,
    read_target: ReadTarget<'a>,
}

impl Look<'_> {
    fn twice(mut self, settle: Duration) -> Result<BTreeMap<Verdict, Difference>> {
        let (layout, mut found) = (self.layout, BTreeMap::<Verdict, Difference>::new());
        let note =
            |found: &mut BTreeMap<Verdict, Difference>, key: &[u8], (verdict, columns): (Verdict, Vec<usize>)| {
                let difference = found.entry(verdict).or_default();
                difference.rows += 1;
                if difference.samples.len() < SAMPLES {
                    let names = columns.iter().map(|&at| layout.schema.field(at).name().clone());
                    difference.samples.push((text::excerpt(key), names.collect()));
                }
            };
        let mut suspects = HashMap::new();
        let digests = |row: &Sides| [&row.source, &row.stored].map(|side| layout.hasher.hash_one(side));
        self.once(&|_| true, &mut |key, row| {
            let Some(judged) = layout.judge(&row) else { return };
            if judged.0.is_fault() && suspects.len() <= MOST_SUSPECTS {
                suspects.insert(key.to_vec(), digests(&row));
            }
            note(&mut found, key, judged);
        })?;
        if settle.is_zero() || suspects.is_empty() || suspects.len() > MOST_SUSPECTS {
            return Ok(found);
        }

        let name = &self.pipeline.targets[self.table].name;
        tracing::info!(
            "{name}: {} rows differ; looking again in {settle:.1?}, since they may be on their way",
            suspects.len()
        );
        self.pipeline.halt.sleep(settle)?;
        found.retain(|verdict, _| !verdict.is_fault());
        let is_moving = |key: &[u8], row: &Sides| {
            row.copies <= 1 && suspects[key].iter().zip(digests(row)).all(|(then, now)| *then != now)
        };
        self.once(&|key| suspects.contains_key(key), &mut |key, row| match layout.judge(&row) {
            Some((verdict, _)) if verdict.is_fault() && is_moving(key, &row) => {
                note(&mut found, key, (Verdict::Changing, Vec::new()))
            }
            judged => judged.into_iter().for_each(|judged| note(&mut found, key, judged)),
        })?;
        Ok(found)
    }

    fn once(&mut self, is_wanted: &(dyn Fn(&[u8]) -> bool + Sync), on_key: &mut dyn FnMut(&[u8], Sides)) -> Result<()> {
        let (layout, mut groups) = (self.layout, Groups::default());
        let keep = |groups: &mut Groups, key: &[u8], record: &[u8]| {
            if is_wanted(key) { groups.push(key, record) } else { Ok(()) }
        };
        let stops_at_bad_records = self.pipeline.rejects.stops_the_run();
        self.pipeline.scan(self.table, |chain, event| match event {
            Event::Changes(batch) => {
                let before = batch.ops.clone();
                let Batch { data: Data::Rows(rows), ops, .. } = join(chain, batch)? else { return Ok(()) };
                let kind = |row: usize| match (before[row], ops[row]) {
                    (Op::Delete, _) => DELETED,
                    (_, Op::Delete) => DROPPED,
                    _ => JOINED,
                };
                layout.reduce(&rows, kind, |key, record| keep(&mut groups, key, record))
            }
            Event::Truncate => {
                groups = Groups::default();
                Ok(())
            }
            Event::Rejected(record) if stops_at_bad_records => Rejects::new(None, None).set_aside(record),
            _ => Ok(()),
        })?;
        let name = &self.pipeline.targets[self.table].name;
        (self.read_target)(name, &mut |rows| {
            layout.reduce(&rows, |_| STORED, |key, record| keep(&mut groups, key, record))
        })?;
        groups.fold(Sides::add, on_key)
    }
}

/// Under upsert every row stays in the batch, and one that is dropped becomes a delete.
fn join(chain: &Chain, batch: Batch) -> Result<Batch> {
    chain.steps.iter().try_fold(batch, |batch, step| {
        step.apply(batch, WriteMode::Upsert, &mut Tally::default(), &mut Vec::new(), &Stop::default()).within(step)
    })
}
