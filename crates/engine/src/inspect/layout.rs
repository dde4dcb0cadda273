//! Reduces a row to its key and a digest of each column, and judges what source and target have for one key.

use std::hash::BuildHasher;

use arrow_array::{Array, RecordBatch};
use arrow_row::{RowConverter, SortField};
use arrow_schema::{Schema, SchemaRef};
use foldhash::quality::RandomState;
use tenon_core::text::TextColumn;
use tenon_core::{Details, Error, Result, Shape, json, nested};
use tenon_plan::Chain;

use crate::convert::{column_as, convert};

const DIGEST_BYTES: usize = size_of::<u32>();
/// No value has it.
const NULL: [u8; DIGEST_BYTES] = [0; DIGEST_BYTES];

/// Nor this, which stands for a value that an update has left out.
const UNCHANGED: [u8; DIGEST_BYTES] = [0xff; DIGEST_BYTES];

/// The first byte of a record, which its digests follow.
pub const JOINED: u8 = 0;
pub const DROPPED_AS_A_MISS: u8 = 1;
pub const DROPPED_AS_A_HIT: u8 = 2;
pub const DELETED: u8 = 3;
pub const STORED: u8 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Equal,
    Missing,
    /// Not in the source, or in the target more than once.
    Extra,
    Differing,
    /// It missed a reference row that it would find now.
    NotJoined,
    /// It differs only in what a reference may once have held.
    Unchecked,
    /// It changed on both sides between the two looks.
    Changing,
}

impl Verdict {
    pub fn is_fault(self, is_strict: bool) -> bool {
        matches!(self, Self::Missing | Self::Extra | Self::Differing | Self::NotJoined)
            || (is_strict && self == Self::Unchecked)
    }
}

/// The columns that are compared, which are all but the metadata.
pub struct Layout {
    pub schema: SchemaRef,
    pub key: Vec<usize>,
    /// For each column, whether it may rightly keep a reference's earlier value.
    may_be_older: Vec<bool>,
    /// For each column, whether a step looks it up in the source's rows.
    is_looked_up: Vec<bool>,
    may_keep_dropped_rows: bool,
    /// Whether a dropped row comes with no values but its key.
    blanks_dropped_rows: bool,
    hasher: RandomState,
}

impl Layout {
    pub fn new(chain: &Chain, key: &[String]) -> Result<Self> {
        let Shape::Rows(output) = chain.output() else { return Err(Error::failed("it has no columns")) };
        let lineage = &chain.lineage;
        let metadata = lineage.that(|one| one.describes_change);
        let compared =
            output.fields().iter().filter(|field| !lineage.is_written_by(&metadata, chain.inner_name(field.name())));
        let schema = SchemaRef::new(Schema::new(Vec::from_iter(compared.cloned())));
        let lagging = lineage.downstream(lineage.that(|one| one.may_lag));
        Ok(Self {
            key: key.iter().map(|name| schema.index_of(name)).collect::<Result<_, _>>()?,
            may_be_older: schema
                .fields()
                .iter()
                .map(|field| lineage.is_written_by(&lagging, chain.inner_name(field.name())))
                .collect(),
            is_looked_up: schema
                .fields()
                .iter()
                .map(|field| lineage.source_columns().any(|name| name == chain.inner_name(field.name())))
                .collect(),
            may_keep_dropped_rows: lagging.iter().any(|&at| lineage.of(at).drops_rows),
            blanks_dropped_rows: chain.selection.is_some(),
            schema,
            hasher: RandomState::default(),
        })
    }

    /// Hands over each row's key as text. The rows need no other columns.
    pub fn keys(&self, rows: &RecordBatch, mut on_key: impl FnMut(usize, &[u8]) -> Result<()>) -> Result<()> {
        let columns =
            self.key.iter().map(|&at| column_as(rows, &self.schema.fields()[at])).collect::<Result<Vec<_>>>()?;
        let texts = columns.iter().map(|column| TextColumn::new(column)).collect::<Result<Vec<_>>>()?;
        let mut key = Vec::new();
        let mut part = Vec::new();
        for row in 0..rows.num_rows() {
            key.clear();
            for (column, text) in columns.iter().zip(&texts) {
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
            on_key(row, &key)?;
        }
        Ok(())
    }

    /// Hands over each row's number, its key as text, and its record.
    pub fn reduce(
        &self,
        rows: &RecordBatch,
        details: &Details,
        kind: impl Fn(usize) -> u8,
        mut on_row: impl FnMut(usize, &[u8], &[u8]) -> Result<()>,
    ) -> Result<()> {
        let columns = self.schema.fields().iter().map(|field| {
            let column = convert(&column_as(rows, field)?, &nested::without_maps(field.data_type()))?;
            let converter = RowConverter::new(vec![SortField::new(column.data_type().clone())])?;
            Ok((converter.convert_columns(std::slice::from_ref(&column))?, column))
        });
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let mut record = Vec::new();
        self.keys(rows, |row, key| {
            record.clear();
            record.push(kind(row));
            record.extend(columns.iter().flat_map(|(values, column)| match column.is_null(row) {
                true => NULL,
                false => (self.hasher.hash_one(values.row(row).data()) as u32).clamp(1, u32::MAX - 1).to_le_bytes(),
            }));
            for name in details.unchanged(row) {
                if let Ok(at) = self.schema.index_of(&String::from_utf8_lossy(name)) {
                    record[1 + at * DIGEST_BYTES..][..DIGEST_BYTES].copy_from_slice(&UNCHANGED);
                }
            }
            on_row(row, key, &record)
        })
    }

    /// One for each side, to see later whether it has changed.
    pub fn digests(&self, row: &Sides) -> [u64; 2] {
        [&row.source, &row.stored].map(|side| self.hasher.hash_one(side))
    }

    /// With the columns that differ.
    pub fn judge(&self, row: &Sides) -> Option<(Verdict, Vec<usize>)> {
        let (kind, expected) = row.source.split_first().unwrap_or((&DELETED, &[]));
        let digests = expected.chunks(DIGEST_BYTES).zip(row.stored.chunks(DIGEST_BYTES));
        let differing = digests.enumerate().filter(|(_, (ours, theirs))| ours != theirs && **ours != UNCHANGED);
        let columns = Vec::from_iter(differing.map(|(at, _)| at));
        let is_older = (*kind != JOINED && self.blanks_dropped_rows) || columns.iter().all(|&at| self.may_be_older[at]);
        Some(match (*kind, row.copies) {
            (JOINED, 0) => (Verdict::Missing, Vec::new()),
            (_, 0) => return None,
            (JOINED, 1) if columns.is_empty() => (Verdict::Equal, columns),
            (JOINED, 1) if !is_older => (Verdict::Differing, columns),
            (JOINED, 1) if columns.iter().any(|&at| row.is_null(at)) => (Verdict::NotJoined, columns),
            (JOINED, 1) => (Verdict::Unchecked, columns),
            (DROPPED_AS_A_HIT, 1) if is_older && self.may_keep_dropped_rows => (Verdict::NotJoined, Vec::new()),
            (DROPPED_AS_A_MISS, 1) if is_older && self.may_keep_dropped_rows => (Verdict::Unchecked, columns),
            _ => (Verdict::Extra, Vec::new()),
        })
    }

    /// Of the columns that differ, those that are not a record of what a reference once held for this row.
    pub fn without_history(&self, row: &Sides, mut columns: Vec<usize>) -> Vec<usize> {
        if !columns.iter().any(|&at| self.is_looked_up[at]) {
            columns.retain(|&at| !self.may_be_older[at] || row.is_null(at));
        }
        columns
    }
}

/// One key.
#[derive(Default)]
pub struct Sides {
    /// The source's last record, or nothing.
    source: Box<[u8]>,
    stored: Box<[u8]>,
    pub copies: u32,
}

impl Sides {
    pub fn is_joined(&self) -> bool {
        self.source.first() == Some(&JOINED)
    }

    /// Whether the source's record has all of its values.
    pub fn is_whole(record: &[u8]) -> bool {
        record.get(1..).is_some_and(|digests| digests.chunks(DIGEST_BYTES).all(|digest| digest != UNCHANGED))
    }

    /// In the target.
    fn is_null(&self, column: usize) -> bool {
        self.stored.chunks(DIGEST_BYTES).nth(column) == Some(&NULL)
    }

    pub fn add(&mut self, record: &[u8]) {
        match record {
            [STORED, digests @ ..] => (self.stored, self.copies) = (digests.into(), self.copies + 1),
            _ => {
                let earlier = std::mem::replace(&mut self.source, record.into());
                if let ([_, digests @ ..], [JOINED, earlier @ ..]) = (&mut *self.source, &*earlier) {
                    let both = digests.chunks_mut(DIGEST_BYTES).zip(earlier.chunks(DIGEST_BYTES));
                    for (digest, earlier) in both.filter(|(digest, _)| **digest == UNCHANGED) {
                        digest.copy_from_slice(earlier);
                    }
                }
            }
        }
    }
}
