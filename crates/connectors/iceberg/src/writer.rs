//! Turns rows into data files of about the target size, and says at once where each row will be.

use std::sync::Arc;

use arrow_array::ArrayRef;
use iceberg::spec::{PartitionSpec, Schema, Struct};
use tenon_core::Result;

use crate::catalog::Table;
use crate::contents::File;
use crate::data_file::{DataFileWriter, FILE_ROWS};
use crate::defaults::Rows;
use crate::key_index::Location;
use crate::partition::Partitioner;
use crate::schema::Columns;
use crate::spool::{Bin, Spool};
use crate::write_settings;

/// Finished files, each with the number that its rows' locations have.
pub type Closed = Vec<(u32, Arc<File>)>;

/// Bins that are larger than this are written two at a time, since each writer holds a row group.
const SMALL_BIN_BYTES: usize = 16 << 20;

pub struct RowWriter {
    table: Table,
    columns: Columns,
    spec_id: i32,
    target_bytes: usize,
    route: Route,
}

enum Route {
    /// Straight into the one open file.
    Direct(Option<(u32, Box<DataFileWriter>)>),
    /// An open file for each partition would take memory without bound.
    Spooled(Partitioner, Box<Spool>),
}

impl RowWriter {
    pub fn new(
        table: &Table,
        schema: &Schema,
        spec: &PartitionSpec,
        columns: Columns,
        target_bytes: usize,
    ) -> Result<Self> {
        let columns = columns.with_defaulted(schema)?;
        let route = match spec.fields() {
            [] => Route::Direct(None),
            _ => Route::Spooled(
                Partitioner::new(schema, spec, &columns)?,
                Spool::new(columns.parquet.clone(), target_bytes).into(),
            ),
        };
        Ok(Self { table: table.clone(), columns, spec_id: spec.spec_id(), target_bytes, route })
    }

    pub fn columns(&self) -> &Columns {
        &self.columns
    }

    pub fn writes_as(&self, other: &Self) -> bool {
        self.columns.fields == other.columns.fields
            && self.spec_id == other.spec_id
            && write_settings::are_alike(&self.table.metadata, &other.table.metadata)
    }

    pub fn is_empty(&self) -> bool {
        match &self.route {
            Route::Direct(open) => open.is_none(),
            Route::Spooled(_, spool) => spool.is_empty(),
        }
    }

    pub fn write(
        &mut self,
        mut arrays: Vec<ArrayRef>,
        next_number: &mut dyn FnMut() -> u32,
        closed: &mut Closed,
    ) -> Result<Vec<Location>> {
        let rows = arrays[0].len();
        for (field, stored) in self.columns.fields.iter().zip(self.columns.parquet.fields()).skip(arrays.len()) {
            arrays.push(Rows::New.filled(field, stored.data_type(), rows)?);
        }
        match &mut self.route {
            _ if rows == 0 => Ok(Vec::new()),
            Route::Direct(open) => {
                let (number, file) = match open {
                    Some(open) => open,
                    None => {
                        let file = DataFileWriter::for_rows(
                            &self.table,
                            self.columns.clone(),
                            (self.spec_id, Struct::empty()),
                            &arrays,
                        )?;
                        open.insert((next_number(), file.into()))
                    }
                };
                let locations = (file.rows as u32..).take(rows).map(|row| Location { file: *number, row }).collect();
                file.write(&arrays)?;
                if file.rows >= FILE_ROWS || file.has_reached(self.target_bytes)? {
                    self.close(closed)?;
                }
                Ok(locations)
            }
            Route::Spooled(partitioner, spool) => {
                let locations = spool.add(&partitioner.split(&arrays)?, arrays, next_number)?;
                let full = spool.take_full();
                self.write_bins(full, closed).map(|()| locations)
            }
        }
    }

    pub fn close(&mut self, closed: &mut Closed) -> Result<()> {
        match &mut self.route {
            Route::Direct(open) => {
                closed.extend(
                    open.take().map(|(number, file)| file.finish().map(|file| (number, Arc::new(file)))).transpose()?,
                );
                Ok(())
            }
            Route::Spooled(_, spool) => {
                let all = spool.take_all();
                self.write_bins(all, closed)
            }
        }
    }

    fn write_bins(&mut self, bins: Vec<Bin>, closed: &mut Closed) -> Result<()> {
        let Self { table, columns, spec_id, route: Route::Spooled(_, spool), .. } = self else { return Ok(()) };
        let threads = if bins.iter().all(|bin| bin.bytes <= SMALL_BIN_BYTES) { crate::IO_THREADS } else { 2 };
        let written = tenon_core::on_threads(threads, bins, |bin| {
            let mut file = None;
            spool.read(&bin, &mut |arrays| match &mut file {
                Some(file) => DataFileWriter::write(file, arrays),
                None => file
                    .insert(DataFileWriter::for_rows(
                        table,
                        columns.clone(),
                        (*spec_id, bin.partition.clone()),
                        arrays,
                    )?)
                    .write(arrays),
            })?;
            Ok((bin.number, bin.bytes, file.map(DataFileWriter::finish).transpose()?))
        })?;
        for (number, raw_bytes, file) in written {
            let Some(file) = file else { continue };
            spool.learn(raw_bytes, file.listing.file_size_in_bytes());
            closed.push((number, Arc::new(file)));
        }
        spool.release();
        Ok(())
    }

    pub fn discard(&mut self) {
        match &mut self.route {
            Route::Direct(open) => *open = None,
            Route::Spooled(_, spool) => {
                spool.take_all();
                spool.release();
            }
        }
    }
}
