//! From Parquet's types to Tenon's, at any depth.

use std::collections::HashSet;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef, StringArray};
use arrow_cast::{CastOptions, cast, cast_with_options};
use arrow_schema::{DataType, Field, Schema, TimeUnit};
use parquet::basic::{ConvertedType, LogicalType};
use parquet::schema::types::{ColumnDescriptor, SchemaDescriptor, Type, TypePtr};
use tenon_core::{Error, Result, nested, types};

use super::parquet_error;
use crate::typed::write_interval;

/// With a name for each member, and with intervals as their bytes, since the decoder would drop their months.
pub fn for_decoding(stored: &Type, name: &str) -> Result<TypePtr> {
    let info = stored.get_basic_info();
    let built = match *stored {
        Type::GroupType { .. } => {
            let mut taken = HashSet::new();
            let members = (1..).zip(stored.get_fields()).map(|(number, member)| {
                let name = if member.name().is_empty() { format!("column{number}") } else { member.name().to_owned() };
                match taken.insert(name.clone()) {
                    true => for_decoding(member, &name),
                    false => Err(Error::failed(format!("it has two columns named `{name}`")).with_help("rename one")),
                }
            });
            let group = Type::group_type_builder(name).with_fields(members.collect::<Result<_>>()?);
            let group = if info.has_repetition() { group.with_repetition(info.repetition()) } else { group };
            group.with_converted_type(info.converted_type()).with_logical_type(info.logical_type_ref().cloned()).build()
        }
        Type::PrimitiveType { physical_type, type_length, scale, precision, .. } => {
            let converted = Some(info.converted_type()).filter(|converted| *converted != ConvertedType::INTERVAL);
            Type::primitive_type_builder(name, physical_type)
                .with_repetition(info.repetition())
                .with_converted_type(converted.unwrap_or(ConvertedType::NONE))
                .with_logical_type(info.logical_type_ref().cloned())
                .with_length(type_length)
                .with_precision(precision)
                .with_scale(scale)
                .build()
        }
    };
    built.map(Arc::new).map_err(parquet_error)
}

/// `decoded` is what the decoder makes of `written`.
pub fn schema_of(decoded: &Schema, written: &SchemaDescriptor) -> Result<Schema> {
    let mut leaves = written.columns().iter();
    let fields = decoded.fields().iter().map(|field| {
        let ours = types::with_leaves(field.data_type(), &mut |of| {
            leaves.next().map_or(of.clone(), |leaf| our_type(of, leaf))
        });
        if depth(&ours) > types::MAX_DEPTH { Err(too_deep()) } else { Ok(Field::new(field.name(), ours, true)) }
    });
    Ok(Schema::new(fields.collect::<Result<Vec<_>>>()?))
}

pub fn too_deep() -> Error {
    Error::failed(format!("a column is nested more than {} deep", types::MAX_DEPTH)).with_help("write it as JSON text")
}

fn depth(of: &DataType) -> usize {
    match of {
        DataType::List(item) => 1 + depth(item.data_type()),
        DataType::Map(entry, _) => depth(entry.data_type()),
        DataType::Struct(members) => 1 + members.iter().map(|member| depth(member.data_type())).max().unwrap_or(0),
        _ => 0,
    }
}

fn our_type(stored: &DataType, leaf: &ColumnDescriptor) -> DataType {
    match stored {
        _ if leaf.logical_type_ref() == Some(&LogicalType::Uuid) => types::UUID,
        _ if matches!(leaf.converted_type(), ConvertedType::ENUM | ConvertedType::INTERVAL) => DataType::Utf8,
        DataType::Int8 | DataType::Int16 | DataType::UInt8 | DataType::UInt16 => DataType::Int32,
        DataType::UInt32 => DataType::Int64,
        DataType::UInt64 => types::UNSIGNED_LONG,
        DataType::Float16 => DataType::Float32,
        DataType::Decimal256(precision, scale) => {
            types::decimal((*precision).into(), *scale as u32).unwrap_or(DataType::Utf8)
        }
        DataType::Time32(_) | DataType::Time64(_) => types::TIME,
        DataType::Timestamp(_, None) => types::TIMESTAMP,
        DataType::Timestamp(_, Some(_)) => types::timestamptz(),
        DataType::FixedSizeBinary(_) | DataType::BinaryView => DataType::Binary,
        DataType::Null | DataType::Utf8View => DataType::Utf8,
        other => other.clone(),
    }
}

/// Adds to `cut_times` how many values were finer than a microsecond.
pub fn convert(column: &ArrayRef, wanted: &DataType, cut_times: &mut u64) -> Result<ArrayRef> {
    nested::convert(column, wanted, &mut |leaf, wanted| match leaf.data_type() {
        // Arrow's own cast would round times before 1970 up.
        DataType::Timestamp(TimeUnit::Nanosecond, _) | DataType::Time64(TimeUnit::Nanosecond) => {
            let nanos = cast(leaf, &DataType::Int64)?;
            let nanos = nanos.as_primitive::<Int64Type>();
            *cut_times += nanos.iter().flatten().filter(|nanos| nanos % 1000 != 0).count() as u64;
            Ok(cast(&nanos.unary::<_, Int64Type>(|nanos| nanos.div_euclid(1000)), wanted)?)
        }
        DataType::FixedSizeBinary(12) if *wanted == DataType::Utf8 => {
            Ok(Arc::new(StringArray::from_iter(leaf.as_fixed_size_binary().iter().map(|bytes| bytes.map(interval)))))
        }
        _ => Ok(cast_with_options(leaf, wanted, &CastOptions { safe: false, ..Default::default() })?),
    })
}

/// In ISO 8601, as Postgres has it. The bytes are months, days and milliseconds.
fn interval(bytes: &[u8]) -> String {
    let [months, days, millis] = [0, 1, 2].map(|at| u32::from_le_bytes(bytes.as_chunks().0[at]));
    let date = [(months / 12, 'Y'), (months % 12, 'M'), (days, 'D')].into_iter().filter(|(count, _)| *count > 0);
    let date = String::from_iter(date.map(|(count, unit)| format!("{count}{unit}")));
    let mut time = Vec::new();
    if millis > 0 || date.is_empty() {
        write_interval(i64::from(millis) * 1000, &mut time);
    }
    format!("P{date}{}", String::from_utf8_lossy(&time).trim_start_matches('P'))
}

/// For one column of Spark's and Hive's old timestamps, read in both units. The nanoseconds may have wrapped around.
pub fn count_cut(nanos: &ArrayRef, micros: &ArrayRef) -> Result<u64> {
    let [nanos, micros] = [cast(nanos, &DataType::Int64)?, cast(micros, &DataType::Int64)?];
    let both = nanos.as_primitive::<Int64Type>().iter().zip(micros.as_primitive::<Int64Type>());
    Ok(both.filter(|(nanos, micros)| *nanos != micros.map(|micros| micros.wrapping_mul(1000))).count() as u64)
}
