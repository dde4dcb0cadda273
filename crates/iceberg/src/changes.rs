//! Turns batches into data files and position deletes, none of which counts until it is committed.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, BooleanArray, Int64Array, StringArray};
use arrow_select::filter::FilterBuilder;
use iceberg::spec::DataFile;
use roaring::RoaringBitmap;
use tenon_core::{BATCH_ROWS, Error, Keys, Op, Result};

use crate::catalog::Table;
use crate::data_file::DataFileWriter;
use crate::key_index::{KeyIndex, Location};
use crate::scan::{self, LiveFile};
use crate::schema::Columns;

const FILE_BYTES: usize = 256 << 20;
/// Keeps positions within 32 bits, however well the rows compress.
const FILE_ROWS: usize = 1 << 30;

/// What one commit adds.
#[derive(Default)]
pub struct Delta {
    /// Whether all that the table held goes first.
    pub truncates: bool,
    pub data: Vec<DataFile>,
    pub deletes: Vec<DataFile>,
}

impl Delta {
    pub fn is_empty(&self) -> bool {
        !self.truncates && self.data.is_empty() && self.deletes.is_empty()
    }
}

pub struct Changes {
    columns: Columns,
    /// The key's columns; none in append mode.
    key: Vec<usize>,
    index: KeyIndex,
    /// The data files, by their numbers in the index.
    paths: Vec<String>,
    /// The last of `paths`, while it is being written.
    open: Option<DataFileWriter>,
    deleted: BTreeMap<u32, RoaringBitmap>,
    delta: Delta,
}

impl Changes {
    /// With no columns and no keys yet.
    pub fn new() -> Result<Self> {
        let (key, index, paths, deleted, delta) = Default::default();
        Ok(Self { columns: Columns::new(Vec::new())?, key, index, paths, open: None, deleted, delta })
    }

    /// Later rows go to another file, unless the columns are the same.
    pub fn set_columns(&mut self, table: &Table, columns: Columns, key: Vec<usize>) -> Result<()> {
        if columns.fields != self.columns.fields {
            self.close_file(table)?;
        }
        (self.columns, self.key) = (columns, key);
        Ok(())
    }

    pub fn read_keys(&mut self, table: &Table, key_columns: &Columns) -> Result<()> {
        for (number, LiveFile { file, deleted }) in (0..).zip(scan::live_files(table)?) {
            self.paths.push(file.file_path().to_owned());
            scan::read_file(table, &file, key_columns, &mut |arrays, first| {
                let keys = Keys::encode(&arrays)?;
                let nulls = keys.as_array().nulls();
                for (at, row) in (0..arrays[0].len()).zip(first..) {
                    // If another engine has added a second row for a key, the next commit keeps the newer.
                    if !deleted.contains(row) && nulls.is_none_or(|nulls| nulls.is_valid(at)) {
                        self.relocate(&keys, at, Some(Location { file: number, row }));
                    }
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    #[inline]
    fn relocate(&mut self, keys: &Keys, at: usize, location: Option<Location>) {
        if let Some(old) = self.index.replace(keys, at, location) {
            self.deleted.entry(old.file).or_default().insert(old.row);
        }
    }

    pub fn write(&mut self, table: &Table, arrays: &[ArrayRef], ops: &[Op]) -> Result<()> {
        let arrays = arrays
            .iter()
            .zip(self.columns.parquet.fields())
            .map(|(array, field)| arrow_cast::cast(array, field.data_type()));
        let mut arrays = arrays.collect::<Result<Vec<_>, _>>()?;
        if !self.key.is_empty() {
            self.index_rows(&arrays, ops)?;
            if ops.contains(&Op::Delete) {
                let kept: BooleanArray = ops.iter().map(|op| Some(*op != Op::Delete)).collect();
                let kept = FilterBuilder::new(&kept).optimize().build();
                arrays = arrays.iter().map(|array| kept.filter(array)).collect::<Result<_, _>>()?;
            }
        }
        if arrays[0].is_empty() {
            return Ok(());
        }
        if let Some((field, _)) =
            self.columns.fields.iter().zip(&arrays).find(|(field, array)| field.required && array.null_count() > 0)
        {
            return Err(Error::failed(format!("the table requires `{}`, and a row has null there", field.name))
                .with_help("make the column optional"));
        }
        let file = match &mut self.open {
            Some(file) => file,
            closed => {
                let file = closed.insert(DataFileWriter::create(table, self.columns.clone(), &arrays, None)?);
                self.paths.push(file.location.clone());
                file
            }
        };
        file.write(&arrays)?;
        if file.bytes_written() >= FILE_BYTES || file.rows >= FILE_ROWS { self.close_file(table) } else { Ok(()) }
    }

    /// Points each key at the place where its row is about to be written.
    fn index_rows(&mut self, arrays: &[ArrayRef], ops: &[Op]) -> Result<()> {
        if let Some(&null) = self.key.iter().find(|&&at| arrays[at].null_count() > 0) {
            return Err(Error::failed(format!(
                "the primary key's column `{}` is null in a row",
                self.columns.fields[null].name
            ))
            .with_help("choose a `primaryKey` that is never null or a zero date, or use writeMode: append"));
        }
        let keys = Keys::encode(&self.key.iter().map(|&at| arrays[at].clone()).collect::<Vec<_>>())?;
        let (file, row) = self.open.as_ref().map_or((self.paths.len(), 0), |open| (self.paths.len() - 1, open.rows));
        let mut next = Location { file: file as u32, row: row as u32 };
        for (at, op) in ops.iter().enumerate() {
            let location = (*op != Op::Delete).then_some(next);
            next.row += u32::from(location.is_some());
            self.relocate(&keys, at, location);
        }
        Ok(())
    }

    fn close_file(&mut self, table: &Table) -> Result<()> {
        self.delta.data.extend(self.open.take().map(|file| file.finish(table)).transpose()?);
        Ok(())
    }

    pub fn truncate(&mut self, table: &Table) {
        self.discard(table);
        (self.index, self.paths, self.deleted) = Default::default();
        self.delta.truncates = true;
    }

    /// Removes the files that no commit has been asked to take.
    pub fn discard(&mut self, table: &Table) {
        let closed = self.delta.data.drain(..).map(|file| file.file_path().to_owned());
        closed.chain(self.open.take().map(|file| file.location)).for_each(|location| table.storage.discard(&location));
    }

    /// Finishes the files. If they are then not committed, the index is wrong and `self` must be built anew.
    pub fn take(&mut self, table: &Table) -> Result<Delta> {
        self.close_file(table)?;
        for (file, positions) in std::mem::take(&mut self.deleted) {
            self.delta.deletes.push(write_deletes(table, &self.paths[file as usize], &positions)?);
        }
        Ok(std::mem::take(&mut self.delta))
    }
}

fn write_deletes(table: &Table, data_file: &str, positions: &RoaringBitmap) -> Result<DataFile> {
    let paths = StringArray::from_iter_values(std::iter::repeat_n(data_file, BATCH_ROWS.min(positions.len() as usize)));
    let mut file = DataFileWriter::create(table, Columns::position_deletes()?, &[], Some(data_file.to_owned()))?;
    let mut positions = positions.iter().map(i64::from).peekable();
    while positions.peek().is_some() {
        let chunk = Int64Array::from_iter_values(positions.by_ref().take(BATCH_ROWS));
        file.write(&[Arc::new(paths.slice(0, chunk.len())), Arc::new(chunk)])?;
    }
    file.finish(table)
}
