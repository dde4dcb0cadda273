//! From `partitionBy` to a table's partitioning, and from rows to their partitions.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Decimal128Type, Int32Type, Int64Type, TimestampMicrosecondType};
use arrow_array::{Array, ArrayRef, new_null_array};
use arrow_schema::{DataType, Schema as ArrowSchema};
use chrono::{Datelike, NaiveDate};
use iceberg::arrow::{arrow_primitive_to_literal, type_to_arrow_type};
use iceberg::spec::{PartitionSpec, Schema, Struct, Transform, Type, UnboundPartitionSpec};
use iceberg::transform::create_transform_function;
use tenon_core::text::{MICROS_PER_DAY, TextColumn};
use tenon_core::{Error, Result, types};

use crate::failure;
use crate::schema::{Columns, escaped, find, iceberg_type};
use crate::settings::PartitionField;

/// Each partition of a batch, with its rows in order.
pub type Split = Vec<(Struct, Vec<usize>)>;

fn transform(field: &PartitionField) -> Result<Transform> {
    field.transform.parse().map_err(failure)
}

/// Fails with every entry that does not fit the output's columns.
pub fn check(fields: &[PartitionField], columns: &ArrowSchema) -> Result<()> {
    let check = |field: &PartitionField| {
        let column = columns.field(types::find_column(columns, &field.column, "the output")?);
        // The `iceberg` crate cannot put one in a manifest.
        if field.transform == "identity" && *column.data_type() == types::UUID {
            return Err(Error::spec(
                field.column.span,
                format!("`{}` is a uuid, which cannot be a partition as it is", field.column),
            )
            .with_help(format!("write \"bucket(16, {})\"", field.column)));
        }
        transform(field)?.result_type(&iceberg_type(column.data_type(), &mut || 0)?).map(drop).map_err(|_| {
            let name = column.name();
            let of = types::name(column.data_type());
            let kind = field.transform.split('[').next();
            Error::spec(
                field.column.span,
                format!("`{name}` is a {of}, which `{}` does not take", kind.unwrap_or_default()),
            )
            .with_help("choose another column or transform")
        })
    };
    Error::all(fields.iter().filter_map(|field| check(field).err()))
}

/// `None` if the schema lacks one of the columns. Names are kept to what Avro takes.
pub fn spec(fields: &[PartitionField], schema: &Schema) -> Result<Option<UnboundPartitionSpec>> {
    let mut spec = UnboundPartitionSpec::builder();
    for field in fields {
        let Some(source) = find(schema, &field.column) else { return Ok(None) };
        let mut name = escaped(&source.name, |c| c.is_ascii_alphanumeric());
        if field.transform != "identity" {
            name = format!("{name}_{}", field.transform.replace('[', "_").replace(']', ""));
        }
        while schema.field_by_name(&name).is_some_and(|other| other.id != source.id) {
            name.push('_');
        }
        let added = spec.add_partition_field(source.id, name, transform(field)?);
        spec = added.map_err(|error| Error::spec(field.column.span, error.message()))?;
    }
    Ok(Some(spec.build()))
}

pub struct Partitioner {
    /// Each with the place of its column, if the pipeline has it, and the type of its values.
    fields: Vec<(Option<usize>, Transform, Type)>,
}

impl Partitioner {
    pub fn new(schema: &Schema, spec: &PartitionSpec, columns: &Columns) -> Result<Self> {
        let types = spec.partition_type(schema).map_err(failure)?;
        let fields = spec.fields().iter().zip(types.fields()).map(|(field, result)| {
            (
                columns.fields.iter().position(|column| column.id == field.source_id),
                field.transform,
                Type::clone(&result.field_type),
            )
        });
        Ok(Self { fields: fields.collect() })
    }

    pub fn split(&self, arrays: &[ArrayRef]) -> Result<Split> {
        let rows = arrays[0].len();
        let values = self.fields.iter().map(|(at, transform, of)| match at.filter(|_| *transform != Transform::Void) {
            Some(at) => apply(*transform, &arrays[at]).and_then(within_precision),
            None => Ok(new_null_array(&type_to_arrow_type(of).map_err(failure)?, rows)),
        });
        let values = values.collect::<Result<Vec<_>>>()?;
        let texts = values.iter().map(|values| TextColumn::new(values)).collect::<Result<Vec<_>>>()?;
        let mut split = Split::new();
        let mut places = hashbrown::HashMap::<Vec<u8>, usize>::new();
        let mut key = Vec::new();
        for row in 0..rows {
            key.clear();
            // No text has either of these bytes.
            for (values, text) in values.iter().zip(&texts) {
                if values.is_null(row) {
                    key.push(0xfe)
                } else {
                    text.write(row, &mut key)
                }
                key.push(0xff);
            }
            let place = *places.entry_ref(&key[..]).or_insert(split.len());
            if place == split.len() {
                let literal = |(values, (.., of)): (&ArrayRef, &(_, _, Type))| {
                    Ok(arrow_primitive_to_literal(&values.slice(row, 1), of).map_err(failure)?.pop().flatten())
                };
                split.push((values.iter().zip(&self.fields).map(literal).collect::<Result<_>>()?, Vec::new()));
            }
            split[place].1.push(row);
        }
        Ok(split)
    }
}

/// The `iceberg` crate puts some times before 1970 on the wrong day, and overflows, so it is left only the rest.
fn apply(transform: Transform, column: &ArrayRef) -> Result<ArrayRef> {
    let units = |micros: i64| {
        column.as_primitive::<TimestampMicrosecondType>().unary::<_, Date32Type>(|time| time.div_euclid(micros) as i32)
    };
    let days =
        || if *column.data_type() == DataType::Date32 { column.as_primitive().clone() } else { units(MICROS_PER_DAY) };
    Ok(match transform {
        Transform::Identity => column.clone(),
        Transform::Hour => Arc::new(units(MICROS_PER_DAY / 24).reinterpret_cast::<Int32Type>()),
        Transform::Day => Arc::new(days()),
        Transform::Month => Arc::new(days().unary::<_, Int32Type>(months_since_1970)),
        Transform::Year => Arc::new(days().unary::<_, Int32Type>(|day| months_since_1970(day).div_euclid(12))),
        // The lowest values wrap around, as they do in Java.
        Transform::Truncate(width) if *column.data_type() == DataType::Int32 => Arc::new(
            column.as_primitive::<Int32Type>().unary::<_, Int32Type>(|n| n.wrapping_sub(n.rem_euclid(width as i32))),
        ),
        Transform::Truncate(width) if *column.data_type() == DataType::Int64 => Arc::new(
            column.as_primitive::<Int64Type>().unary::<_, Int64Type>(|n| n.wrapping_sub(n.rem_euclid(width.into()))),
        ),
        _ => create_transform_function(&transform)
            .and_then(|function| function.transform(column.clone()))
            .map_err(failure)?,
    })
}

/// A negative decimal is truncated downward, which may give it another digit.
fn within_precision(values: ArrayRef) -> Result<ArrayRef> {
    match values.as_primitive_opt::<Decimal128Type>() {
        Some(decimals) if decimals.validate_decimal_precision(decimals.precision()).is_err() => {
            let of = types::name(values.data_type());
            Err(Error::failed(format!("`truncate` takes a row's partition below the lowest {of}"))
                .with_help("give the column another digit, or change `partitionBy`"))
        }
        _ => Ok(values),
    }
}

fn months_since_1970(day: i32) -> i32 {
    // The calendar repeats every 400 years, which brings any day within chrono's range.
    const DAYS_PER_CYCLE: i32 = 146_097;
    let date = NaiveDate::from_epoch_days(day.rem_euclid(DAYS_PER_CYCLE)).unwrap_or_default();
    (date.year() - 1970 + day.div_euclid(DAYS_PER_CYCLE) * 400) * 12 + date.month0() as i32
}

#[cfg(test)]
mod tests {
    use arrow_array::{Decimal128Array, Int32Array, Int64Array, TimestampMicrosecondArray};

    use super::*;

    #[test]
    fn the_lowest_numbers_are_truncated_as_in_java_or_refused() {
        let truncated = |column: ArrayRef| {
            apply(Transform::Truncate(10), &column)
                .and_then(within_precision)
                .map(|value| tenon_core::text::cell(&value, 0))
        };
        let decimal = |value| Arc::new(Decimal128Array::from(vec![value]).with_precision_and_scale(2, 0).unwrap());
        assert_eq!(truncated(Arc::new(Int32Array::from(vec![i32::MIN]))).unwrap(), "2147483646");
        assert_eq!(truncated(Arc::new(Int64Array::from(vec![i64::MIN]))).unwrap(), "9223372036854775806");
        assert_eq!(truncated(decimal(-81)).unwrap(), "-90");
        assert!(truncated(decimal(-91)).unwrap_err().message().contains("lowest decimal(2"));
    }

    #[test]
    fn times_before_1970_round_down() {
        let times: ArrayRef = Arc::new(TimestampMicrosecondArray::from(vec![-MICROS_PER_DAY - 500_000]));
        let values = [Transform::Hour, Transform::Day, Transform::Month, Transform::Year]
            .map(|transform| apply(transform, &times).unwrap());
        assert_eq!(values.map(|value| tenon_core::text::cell(&value, 0)), ["-25", "1969-12-30", "-1", "-1"]);
    }
}
