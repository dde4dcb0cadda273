//! Rows of a reference, with what a sorted image has to know of each.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Int64Type};
use arrow_array::{
    Array, ArrayRef, Decimal128Array, FixedSizeBinaryArray, Int64Array, NullArray, RecordBatch, RecordBatchOptions,
    UInt32Array,
};
use arrow_buffer::BooleanBuffer;
use arrow_schema::{Field, Schema};
use arrow_select::concat::concat;
use tenon_core::{Batch, Detail, Keys, Result, now_millis};

use crate::lookup::Join;
use crate::lookup::gather::gather;
use crate::lookup::join::Identity;
use crate::lookup::key::Misfit;
use crate::lookup::numbers::Spelling;
use crate::lookup::records::{column_of, payload_of, record_keys};

/// The places of the columns. One that its join has no use for is a `NullArray`, which takes no room.
pub const START: usize = 0;
pub const END: usize = 1;
/// The order of the reference: a file's rows, a table's primary key, or a topic's times.
pub const RANK: usize = 2;
/// What a later change knows it by.
pub const IDENTITY: usize = 3;
/// In microseconds, under a window.
pub const TIME: usize = 4;
pub const IS_TOMBSTONE: usize = 5;
pub const PAYLOAD: usize = 6;

/// The transactions in which a member came and went.
#[derive(Clone, Copy, PartialEq)]
pub struct Life {
    pub born: i64,
    pub died: i64,
}

impl Life {
    pub const SETTLED: Self = Self { born: i64::MIN, died: i64::MAX };
    pub const GONE: Self = Self { born: i64::MIN, died: i64::MIN };

    pub fn is_alive(self) -> bool {
        self.died == i64::MAX
    }
}

#[derive(Clone)]
pub struct Members {
    pub keys: Keys,
    pub columns: Vec<ArrayRef>,
    /// Empty if all are settled.
    pub lives: Vec<Life>,
}

fn as_keys(array: &ArrayRef) -> Keys {
    array
        .as_primitive_opt::<Int64Type>()
        .map_or_else(|| Keys::Bytes(array.as_binary().clone()), |own| Keys::Int(own.clone()))
}

pub fn keys_at(keys: &Keys, rows: &UInt32Array) -> Result<Keys> {
    Ok(as_keys(&arrow_select::take::take(keys.as_array(), rows, None)?))
}

pub fn gather_all(columns: &[ArrayRef], rows: &UInt32Array) -> Result<Vec<ArrayRef>> {
    columns.iter().map(|column| gather(column, rows)).collect()
}

/// By time, and then by partition and offset, which a replay does not change.
fn ranks_of_messages(batch: &Batch) -> Result<ArrayRef> {
    let parts = [Detail::Time, Detail::Partition, Detail::Offset].map(|detail| batch.details.numbers(detail));
    let bytes =
        (0..batch.len()).flat_map(|row| parts.each_ref().map(|part| (part(row).unwrap_or(0) ^ i64::MIN).to_be_bytes()));
    Ok(Arc::new(FixedSizeBinaryArray::try_new(24, Vec::from_iter(bytes.flatten()).into(), None)?))
}

/// One that has none counts as now.
pub fn message_micros(batch: &Batch) -> impl Iterator<Item = i64> {
    let now = now_millis();
    (0..batch.len()).map(batch.details.numbers(Detail::Time)).map(move |time| time.unwrap_or(now).saturating_mul(1000))
}

impl Members {
    /// `is_live` says whether the batch is of changes, or is all of a load.
    pub fn of(join: &Join, batch: &Batch, is_live: bool) -> Result<(Self, Vec<Spelling>)> {
        let misfit = if is_live { Misfit::Miss } else { Misfit::Fail };
        let (keys, spellings) = join.reference_keys(|field| column_of(batch, field), misfit)?;
        let mut columns = vec![Arc::new(NullArray::new(batch.len())) as ArrayRef; PAYLOAD];
        columns.extend(payload_of(join, batch)?);
        if let Some(search) = &join.settings.search {
            let fields = join
                .selected
                .iter()
                .zip(&columns[PAYLOAD..])
                .map(|(own, column)| Field::new(&own.name, column.data_type().clone(), true));
            let count = RecordBatchOptions::new().with_row_count(Some(batch.len()));
            let held = RecordBatch::try_new_with_options(
                Schema::new(Vec::from_iter(fields)).into(),
                columns[PAYLOAD..].to_vec(),
                &count,
            )?;
            for (at, end) in [(START, &search.start), (END, &search.end)] {
                if let Some(end) = end {
                    columns[at] = Arc::new(end.ordinals(&held)?);
                }
            }
            if let Some(window) = &search.window {
                columns[TIME] = Arc::new(window.record_time.ordinals(&held)?.unary::<_, Int64Type>(|time| time as i64));
            }
        } else {
            let times = Int64Array::from_iter_values(message_micros(batch));
            columns[START] = Arc::new(Decimal128Array::from_unary(&times, i128::from));
            columns[TIME] = Arc::new(times);
            columns[IS_TOMBSTONE] = Arc::new(batch.is_delete());
        }
        if is_live && !join.settings.is_windowed() {
            columns[IDENTITY] = Arc::new(record_keys(join, batch)?);
        }
        columns[RANK] = match join.identity {
            _ if !is_live => Arc::new(UInt32Array::from_iter_values(0..batch.len() as u32)),
            Identity::Columns(_) => columns[IDENTITY].clone(),
            _ => ranks_of_messages(batch)?,
        };
        Ok((Self { keys: join.encode(&keys, batch.len())?, columns, lives: Vec::new() }, spellings))
    }

    pub fn len(&self) -> usize {
        self.keys.as_array().len()
    }

    /// Those that have no null in their key or their ends.
    pub fn can_match(&self) -> BooleanBuffer {
        let columns = [self.keys.as_array(), &self.columns[START], &self.columns[END]];
        let nulls = columns.into_iter().filter_map(|column| column.nulls());
        nulls.fold(BooleanBuffer::new_set(self.len()), |all, nulls| &all & nulls.inner())
    }

    /// Empty if the join has no such end.
    pub fn ordinals(column: &ArrayRef) -> &[i128] {
        column.as_primitive_opt::<Decimal128Type>().map_or(&[], |own| own.values())
    }

    pub fn take(&self, rows: Vec<u32>) -> Result<Self> {
        let lives = rows.iter().filter_map(|&row| self.lives.get(row as usize).copied()).collect();
        let rows = UInt32Array::from(rows);
        Ok(Self { keys: keys_at(&self.keys, &rows)?, columns: gather_all(&self.columns, &rows)?, lives })
    }

    /// `None` of none.
    pub fn concat(mut all: Vec<Self>) -> Result<Option<Self>> {
        if all.len() <= 1 {
            return Ok(all.pop());
        }
        let each = |column: &dyn Fn(&Self) -> &dyn Array| concat(&Vec::from_iter(all.iter().map(column)));
        let columns = (0..all[0].columns.len()).map(|at| each(&|own| &own.columns[at])).collect::<Result<_, _>>()?;
        let lives =
            all.iter().flat_map(|own| (0..own.len()).map(|row| own.lives.get(row).copied().unwrap_or(Life::SETTLED)));
        let has_lives = all.iter().any(|own| !own.lives.is_empty());
        let lives = if has_lives { lives.collect() } else { Vec::new() };
        Ok(Some(Self { keys: as_keys(&each(&|own| own.keys.as_array())?), columns, lives }))
    }
}

/// Members, with no more than a repair needs of them.
pub struct Changed {
    pub keys: Keys,
    pub starts: ArrayRef,
    pub ends: ArrayRef,
    pub traced: Vec<ArrayRef>,
}

impl Changed {
    pub fn of(join: &Join, Members { keys, columns, .. }: Members) -> Self {
        let traced = join.traced().map(|at| columns[PAYLOAD + at].clone()).collect();
        Self { keys, starts: columns[START].clone(), ends: columns[END].clone(), traced }
    }
}
