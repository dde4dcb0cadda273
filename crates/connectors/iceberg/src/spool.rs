//! Keeps the rows of many partitions until each has enough for a file: first in memory, and then in a scratch file.

use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::SchemaRef;
use arrow_select::interleave::interleave;
use iceberg::spec::Struct;
use tenon_core::{BATCH_ROWS, Context, Result};

use crate::data_file::FILE_ROWS;
use crate::key_index::Location;
use crate::partition::Split;

const MEMORY_BYTES: usize = if cfg!(test) { 1 << 10 } else { 32 << 20 };
const SCRATCH_BYTES: u64 = 4 << 30;

/// The rows of one future file, in order.
pub struct Bin {
    pub number: u32,
    pub partition: Struct,
    /// As they are in memory.
    pub bytes: usize,
    rows: u32,
    spilled: Vec<Range<u64>>,
    /// Each as a batch and a row.
    held: Vec<(usize, usize)>,
}

pub struct Spool {
    schema: SchemaRef,
    target_bytes: usize,
    /// How many bytes in memory have lately made one in a file.
    shrinkage: f64,
    bins: HashMap<Struct, Bin>,
    full: Vec<Bin>,
    batches: Vec<Vec<ArrayRef>>,
    held_bytes: usize,
    scratch: Option<File>,
    scratch_bytes: u64,
}

impl Spool {
    pub fn new(schema: SchemaRef, target_bytes: usize) -> Self {
        let (bins, full, batches) = Default::default();
        Self {
            schema,
            target_bytes,
            shrinkage: 2.0,
            bins,
            full,
            batches,
            held_bytes: 0,
            scratch: None,
            scratch_bytes: 0,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.bins.is_empty() && self.full.is_empty()
    }

    pub fn add(
        &mut self,
        split: &Split,
        arrays: Vec<ArrayRef>,
        next_number: &mut dyn FnMut() -> u32,
    ) -> Result<Vec<Location>> {
        let rows = arrays[0].len();
        let used = arrays.iter().map(|array| array.to_data().get_slice_memory_size()).sum::<Result<usize, _>>()?;
        let row_bytes = used.div_ceil(rows);
        let limit = (self.target_bytes as f64 * self.shrinkage) as usize;
        let mut locations = vec![Location { file: 0, row: 0 }; rows];
        for (partition, members) in split {
            let mut rest = &members[..];
            while !rest.is_empty() {
                let bin = self.bins.entry(partition.clone()).or_insert_with(|| Bin {
                    number: next_number(),
                    partition: partition.clone(),
                    bytes: 0,
                    rows: 0,
                    spilled: Vec::new(),
                    held: Vec::new(),
                });
                let taken;
                (taken, rest) = rest.split_at(rest.len().min(limit.saturating_sub(bin.bytes) / row_bytes.max(1) + 1));
                for (&at, row) in taken.iter().zip(bin.rows..) {
                    locations[at] = Location { file: bin.number, row };
                }
                bin.held.extend(taken.iter().map(|&at| (self.batches.len(), at)));
                (bin.rows, bin.bytes) = (bin.rows + taken.len() as u32, bin.bytes + taken.len() * row_bytes);
                if bin.bytes >= limit || bin.rows as usize >= FILE_ROWS {
                    self.full.extend(self.bins.remove(partition));
                }
            }
        }
        self.held_bytes += arrays.iter().map(|array| array.get_array_memory_size()).sum::<usize>()
            + rows * size_of::<(usize, usize)>();
        self.batches.push(arrays);
        if self.held_bytes >= MEMORY_BYTES {
            self.spill().within(format_args!("scratch space in {}", std::env::temp_dir().display()))?;
        }
        Ok(locations)
    }

    fn gather(&self, rows: &[(usize, usize)]) -> Result<Vec<ArrayRef>> {
        let column =
            |at: usize| interleave(&Vec::from_iter(self.batches.iter().map(|batch| &batch[at] as &dyn Array)), rows);
        Ok((0..self.schema.fields().len()).map(column).collect::<Result<_, _>>()?)
    }

    fn spill(&mut self) -> Result<()> {
        let scratch = self.scratch.take().map_or_else(tempfile::tempfile, Ok)?;
        let mut bins = std::mem::take(&mut self.bins);
        let mut full = std::mem::take(&mut self.full);
        for bin in bins.values_mut().chain(&mut full) {
            for rows in std::mem::take(&mut bin.held).chunks(BATCH_ROWS) {
                let mut stream = StreamWriter::try_new(Vec::new(), &self.schema)?;
                stream.write(&RecordBatch::try_new(self.schema.clone(), self.gather(rows)?)?)?;
                let bytes = stream.into_inner()?;
                scratch.write_all_at(&bytes, self.scratch_bytes)?;
                bin.spilled.push(self.scratch_bytes..self.scratch_bytes + bytes.len() as u64);
                self.scratch_bytes += bytes.len() as u64;
            }
        }
        (self.bins, self.full, self.scratch, self.batches, self.held_bytes) =
            (bins, full, Some(scratch), Vec::new(), 0);
        Ok(())
    }

    /// The bins that must be written now. They are read, and then `release` is called, before anything is added.
    pub fn take_full(&mut self) -> Vec<Bin> {
        if self.scratch_bytes >= SCRATCH_BYTES { self.take_all() } else { std::mem::take(&mut self.full) }
    }

    pub fn take_all(&mut self) -> Vec<Bin> {
        self.full.drain(..).chain(self.bins.drain().map(|(_, bin)| bin)).collect()
    }

    pub fn read(&self, bin: &Bin, on_rows: &mut dyn FnMut(&[ArrayRef]) -> Result<()>) -> Result<()> {
        for (place, scratch) in bin.spilled.iter().filter_map(|place| Some((place, self.scratch.as_ref()?))) {
            let mut bytes = vec![0; (place.end - place.start) as usize];
            scratch.read_exact_at(&mut bytes, place.start)?;
            StreamReader::try_new(&bytes[..], None)?.try_for_each(|batch| on_rows(batch?.columns()))?;
        }
        bin.held.chunks(BATCH_ROWS).try_for_each(|rows| on_rows(&self.gather(rows)?))
    }

    /// A small file is mostly footer, and says nothing.
    pub fn learn(&mut self, raw_bytes: usize, file_bytes: u64) {
        if raw_bytes >= self.target_bytes {
            self.shrinkage = (raw_bytes as f64 / file_bytes as f64).clamp(1.0, 20.0);
        }
    }

    pub fn release(&mut self) {
        if self.is_empty() {
            (self.batches, self.held_bytes, self.scratch, self.scratch_bytes) = (Vec::new(), 0, None, 0);
        }
    }
}
