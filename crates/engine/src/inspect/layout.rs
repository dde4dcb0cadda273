//! Reduces a row to its key and a digest of each column, and judges what source and target have for one key.

use std::hash::BuildHasher;

use arrow_array::{Array, ArrayRef, RecordBatch, new_null_array};
use arrow_row::{RowConverter, SortField};
use arrow_schema::{Field, Schema, SchemaRef};
use foldhash::quality::RandomState;
use tenon_core::text::TextColumn;
use tenon_core::{Context, Error, Result, Shape, json};
use tenon_plan::Chain;

const DIGEST_BYTES: usize = size_of::<u32>();

/// The first byte of a record, which its digests follow.
pub const JOINED: u8 = 0;
pub const DROPPED: u8 = 1;
pub const DELETED: u8 = 2;
pub const STORED: u8 = 3;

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

impl Verdict {
    pub fn is_fault(self) -> bool {
        matches!(self, Self::Missing | Self::Extra | Self::Differing)
    }
}

/// The columns that are compared, which are all but the metadata.
pub struct Layout {
    pub schema: SchemaRef,
    key: Vec<usize>,
    /// For each column, whether it may rightly keep a reference's earlier value.
    may_be_older: Vec<bool>,
    may_keep_dropped_rows: bool,
    hasher: RandomState,
}

impl Layout {
    pub fn new(chain: &Chain, key: &[String]) -> Result<Self> {
        let Shape::Rows(output) = chain.output() else { return Err(Error::failed("it has no columns")) };
        let lineage = &chain.lineage;
        let metadata = lineage.that(|one| one.describes_change);
        let compared = output.fields().iter().filter(|field| !lineage.is_written_by(&metadata, field.name()));
        let schema = SchemaRef::new(Schema::new(Vec::from_iter(compared.cloned())));
        let lagging = lineage.downstream(lineage.that(|one| one.may_lag));
        Ok(Self {
            key: key.iter().map(|name| schema.index_of(name)).collect::<Result<_, _>>()?,
            may_be_older: schema.fields().iter().map(|field| lineage.is_written_by(&lagging, field.name())).collect(),
            may_keep_dropped_rows: lagging.iter().any(|&at| lineage.of(at).drops_rows),
            schema,
            hasher: RandomState::default(),
        })
    }

    /// Hands over each row's key as text, and its record.
    pub fn reduce(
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
        let mut key = Vec::new();
        let mut part = Vec::new();
        let mut record = Vec::new();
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

    /// One for each side, to see later whether it has changed.
    pub fn digests(&self, row: &Sides) -> [u64; 2] {
        [&row.source, &row.stored].map(|side| self.hasher.hash_one(side))
    }

    /// With the columns that differ.
    pub fn judge(&self, row: &Sides) -> Option<(Verdict, Vec<usize>)> {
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
pub struct Sides {
    /// The source's last record, or nothing.
    source: Box<[u8]>,
    stored: Box<[u8]>,
    pub copies: u32,
}

impl Sides {
    pub fn add(&mut self, record: &[u8]) {
        match record {
            [STORED, digests @ ..] => (self.stored, self.copies) = (digests.into(), self.copies + 1),
            _ => self.source = record.into(),
        }
    }
}
