use arrow_schema::{DataType, Field, TimeUnit};

pub const TIME: DataType = DataType::Time64(TimeUnit::Microsecond);
pub const TIMESTAMP: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);
pub const UUID: DataType = DataType::FixedSizeBinary(16);
/// Holds any unsigned 64-bit integer.
pub const UNSIGNED_LONG: DataType = DataType::Decimal128(20, 0);

/// How many lists, maps and structs may lie inside each other. A table's metadata is JSON, which has a limit of its own.
pub const MAX_DEPTH: usize = 32;

pub fn timestamptz() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into()))
}

pub fn list(item: DataType) -> DataType {
    DataType::new_list(item, true)
}

pub fn map(key: DataType, value: DataType) -> DataType {
    let pair = vec![Field::new("key", key, false), Field::new("value", value, true)];
    DataType::Map(Field::new_struct("key_value", pair, false).into(), false)
}

pub fn structure<N: Into<String>>(members: impl IntoIterator<Item = (N, DataType)>) -> DataType {
    DataType::Struct(members.into_iter().map(|(name, of)| Field::new(name, of, true)).collect())
}

/// `None` for any type but a map.
pub fn key_and_value(map: &DataType) -> Option<(&DataType, &DataType)> {
    let DataType::Map(entry, _) = map else { return None };
    let DataType::Struct(pair) = entry.data_type() else { return None };
    Some((pair.first()?.data_type(), pair.get(1)?.data_type()))
}

/// A decimal type, if Iceberg can hold it.
pub fn decimal(precision: u32, scale: u32) -> Option<DataType> {
    ((1..=38).contains(&precision) && scale <= precision).then_some(DataType::Decimal128(precision as u8, scale as i8))
}

/// The same shape as `list`, `map` and `structure` make it, with another type for each leaf, in order.
pub fn with_leaves(of: &DataType, leaf: &mut dyn FnMut(&DataType) -> DataType) -> DataType {
    match (of, key_and_value(of)) {
        (_, Some((key, value))) => map(with_leaves(key, leaf), with_leaves(value, leaf)),
        (DataType::List(item), _) => list(with_leaves(item.data_type(), leaf)),
        (DataType::Struct(members), _) => {
            structure(members.iter().map(|member| (member.name(), with_leaves(member.data_type(), leaf))))
        }
        _ => leaf(of),
    }
}
