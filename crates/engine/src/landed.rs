//! What was joined to a target's rows, set aside for a copy that is about to replace them.
//!
//! The values wait in a scratch file. Memory holds only where each row is, by a digest of its key that is wide enough
//! never to collide.

use std::collections::HashMap;
use std::fs::File;
use std::hash::BuildHasher;
use std::io::{BufWriter, Write};
use std::os::unix::fs::FileExt;

use arrow_array::{ArrayRef, RecordBatch, new_null_array};
use arrow_row::{RowConverter, Rows, SortField};
use arrow_schema::{FieldRef, Schema, SchemaRef};
use foldhash::quality::RandomState;
use tenon_core::nested::without_maps;
use tenon_core::{Context, Edits, Event, Op, Replay, Result, Stop};
use tenon_ops::Stored;
use tenon_plan::Chain;

use crate::convert::{column_as, convert, either};

const PLACE: &str = "a scratch file under TMPDIR";

pub struct Landed {
    key: Coder,
    values: Coder,
    hashers: [RandomState; 2],
    /// Where each row's values start, and their length.
    places: HashMap<[u64; 2], (u64, u32), RandomState>,
    file: File,
}

/// Turns some columns of each row into bytes.
struct Coder {
    schema: SchemaRef,
    converter: RowConverter,
}

impl Coder {
    fn new(fields: Vec<FieldRef>) -> Result<Self> {
        let converter =
            RowConverter::new(fields.iter().map(|field| SortField::new(without_maps(field.data_type()))).collect())?;
        Ok(Self { schema: Schema::new(fields).into(), converter })
    }

    fn encode(&self, column: impl Fn(&FieldRef) -> Result<ArrayRef>) -> Result<Rows> {
        let columns =
            self.schema.fields().iter().map(|field| convert(&column(field)?, &without_maps(field.data_type())));
        Ok(self.converter.convert_columns(&columns.collect::<Result<Vec<_>>>()?)?)
    }

    fn decode(&self, rows: &Rows) -> Result<RecordBatch> {
        let columns = self.converter.convert_rows(rows)?;
        let columns =
            columns.iter().zip(self.schema.fields()).map(|(column, field)| convert(column, field.data_type()));
        Ok(RecordBatch::try_new(self.schema.clone(), columns.collect::<Result<_>>()?)?)
    }
}

impl Landed {
    /// `unmade` are edits that the target's rows may not have had.
    pub fn read(target: &mut dyn Replay, chain: &Chain, key: &[String], unmade: &Edits, stop: &Stop) -> Result<Self> {
        let output = chain.output();
        let fields = |is_wanted: &dyn Fn(&String) -> bool| {
            let all = output.columns().into_iter().flat_map(|schema| schema.fields());
            Vec::from_iter(all.filter(|field| is_wanted(field.name())).cloned())
        };
        let steps = Vec::from_iter(chain.lineage.point_in_time().into_iter().map(|at| chain.lineage.of(at)));
        let is_kept = |name: &String| {
            let is_used = steps.iter().any(|step| step.reads.contains(name) || step.writes.contains(name));
            let is_selected =
                chain.selection.iter().flat_map(|selection| &selection.outputs).any(|(own, _)| own == name);
            (is_used || is_selected) && !unmade.filled.contains(name)
        };
        let earlier_name = |field: &FieldRef| {
            let renamed = unmade.renamed.iter().find(|(_, to)| to == field.name());
            renamed.map(|(from, _)| FieldRef::new(field.as_ref().clone().with_name(from)))
        };
        let mut wanted = fields(&|name| key.contains(name) || is_kept(name));
        let earlier = Vec::from_iter(wanted.iter().filter_map(earlier_name));
        wanted.retain(|field| earlier.iter().all(|other| other.name() != field.name()));
        wanted.extend(earlier);

        let mut landed = Self {
            key: Coder::new(fields(&|name| key.contains(name)))?,
            values: Coder::new(fields(&|name| key.contains(name) || is_kept(name)))?,
            hashers: Default::default(),
            places: HashMap::default(),
            file: tempfile::tempfile().within(PLACE)?,
        };
        let mut file = BufWriter::new(landed.file.try_clone().within(PLACE)?);
        let mut end = 0;
        target.replay(&Schema::new(wanted).into(), &mut |event| {
            let Event::Changes(batch) = event else { return Ok(()) };
            let rows = batch.rows()?;
            let column = |field: &FieldRef| {
                let own = column_as(rows, field)?;
                let Some(earlier) = earlier_name(field) else { return Ok(own) };
                either(&column_as(rows, &earlier)?, &own)
            };
            let digests = landed.digests(column)?;
            let values = landed.values.encode(column)?;
            for ((digest, row), op) in digests.into_iter().zip(&values).zip(&batch.ops) {
                if *op == Op::Delete {
                    landed.places.remove(&digest);
                    continue;
                }
                file.write_all(row.data()).within(PLACE)?;
                landed.places.insert(digest, (end, row.data().len() as u32));
                end += row.data().len() as u64;
            }
            stop.check()
        })?;
        file.flush().within(PLACE).map(|()| landed)
    }

    fn digests(&self, column: impl Fn(&FieldRef) -> Result<ArrayRef>) -> Result<Vec<[u64; 2]>> {
        let keys = self.key.encode(column)?;
        Ok(keys.iter().map(|key| self.hashers.each_ref().map(|hasher| hasher.hash_one(key.data()))).collect())
    }

    /// What the target had under the keys of these rows.
    pub fn recall(&self, rows: &RecordBatch) -> Result<Stored> {
        let places =
            Vec::from_iter(self.digests(|field| column_as(rows, field))?.iter().map(|digest| self.places.get(digest)));
        let nulls = self.values.encode(|field| Ok(new_null_array(field.data_type(), 1)))?;
        let parser = self.values.converter.parser();
        let mut found = self.values.converter.empty_rows(places.len(), 0);
        let mut bytes = Vec::new();
        for place in &places {
            let Some(&(start, length)) = *place else {
                found.push(nulls.row(0));
                continue;
            };
            bytes.resize(length as usize, 0);
            self.file.read_exact_at(&mut bytes, start).within(PLACE)?;
            found.push(parser.parse(&bytes));
        }
        Ok(Stored { rows: self.values.decode(&found)?, is_held: places.iter().map(Option::is_some).collect() })
    }
}
