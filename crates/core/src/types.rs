//! Tenon's column types: Iceberg's names, held as Arrow types.

use arrow_schema::{DataType, Field, Schema, TimeUnit};

use crate::{Error, Name, Result, suggest};

pub const TIME: DataType = DataType::Time64(TimeUnit::Microsecond);
pub const TIMESTAMP: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);
pub const UUID: DataType = DataType::FixedSizeBinary(16);
/// Holds any unsigned 64-bit integer.
pub const UNSIGNED_LONG: DataType = DataType::Decimal128(20, 0);

pub fn timestamptz() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into()))
}

pub fn list(item: DataType) -> DataType {
    DataType::new_list(item, true)
}

/// Whether Iceberg can change a column from one type to the other without rewriting it.
pub fn widens(from: &DataType, to: &DataType) -> bool {
    match (from, to) {
        (DataType::Int32, DataType::Int64) | (DataType::Float32, DataType::Float64) => true,
        (DataType::Decimal128(digits, scale), DataType::Decimal128(more, same)) => digits < more && scale == same,
        (DataType::List(from), DataType::List(to)) => widens(from.data_type(), to.data_type()),
        _ => false,
    }
}

/// Whether one column of a target can hold the values of both.
pub fn are_compatible(a: &DataType, b: &DataType) -> bool {
    a.equals_datatype(b) || widens(a, b) || widens(b, a)
}

fn named_types() -> [(&'static str, DataType); 12] {
    [
        ("boolean", DataType::Boolean),
        ("int", DataType::Int32),
        ("long", DataType::Int64),
        ("float", DataType::Float32),
        ("double", DataType::Float64),
        ("date", DataType::Date32),
        ("time", TIME),
        ("timestamp", TIMESTAMP),
        ("timestamptz", timestamptz()),
        ("string", DataType::Utf8),
        ("uuid", UUID),
        ("binary", DataType::Binary),
    ]
}

/// A decimal type, if Iceberg can hold it.
pub fn decimal(precision: u32, scale: u32) -> Option<DataType> {
    ((1..=38).contains(&precision) && scale <= precision).then_some(DataType::Decimal128(precision as u8, scale as i8))
}

pub fn parse(name: &str) -> Result<DataType> {
    if let Some(arguments) = name.strip_prefix("decimal") {
        let parsed = || {
            let (precision, scale) = arguments.trim().strip_prefix('(')?.strip_suffix(')')?.split_once(',')?;
            decimal(precision.trim().parse().ok()?, scale.trim().parse().ok()?)
        };
        return parsed().ok_or_else(|| {
            Error::failed("a decimal needs a precision of at most 38 and a scale no larger")
                .with_help("write it in quotes, as in \"decimal(12,2)\"")
        });
    }
    let types = named_types();
    types.iter().find(|(known, _)| *known == name).map(|(_, data_type)| data_type.clone()).ok_or_else(|| {
        let known = types.iter().map(|(name, _)| *name).chain(["decimal(P,S)"]);
        Error::failed(format!("unknown type `{name}`")).with_help(
            match name.to_lowercase().split('(').next().unwrap_or_default() {
                "integer" | "bigint" | "int64" => suggest("long", known),
                "varchar" | "text" | "str" => suggest("string", known),
                "bool" => suggest("boolean", known),
                "datetime" => suggest("timestamp", known),
                _ => suggest(name, known),
            },
        )
    })
}

pub fn name(data_type: &DataType) -> String {
    match (data_type, named_types().into_iter().find(|(_, known)| known == data_type)) {
        (_, Some((name, _))) => name.to_owned(),
        (DataType::Decimal128(precision, scale), _) => format!("decimal({precision},{scale})"),
        (DataType::List(item), _) => format!("list<{}>", name(item.data_type())),
        (DataType::Struct(_), _) => "struct".to_owned(),
        (DataType::Map(..), _) => "map".to_owned(),
        _ => data_type.to_string(),
    }
}

/// What a text column's source knows about its text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TextKind {
    /// Nobody declared a type. As a key it is parsed as the other side's type.
    Untyped,
    /// Each value is JSON as it was written, and null means that the member was absent. Also untyped.
    Json,
    /// Each value is a number, of a type that no decimal can hold.
    Number,
}

const TEXT_KIND: &str = "tenon.text";

impl TextKind {
    pub fn field(self, name: &str) -> Field {
        Field::new(name, DataType::Utf8, true).with_metadata([(TEXT_KIND.to_owned(), format!("{self:?}"))].into())
    }

    pub fn of(field: &Field) -> Option<Self> {
        let stored = field.metadata().get(TEXT_KIND)?;
        [Self::Untyped, Self::Json, Self::Number].into_iter().find(|kind| format!("{kind:?}") == *stored)
    }
}

/// The index of a column that the spec names, or an error that points at the name. `owner` has the columns.
pub fn find_column(schema: &Schema, name: &Name, owner: &str) -> Result<usize> {
    schema
        .index_of(name)
        .map_err(|_| no_such_column(schema.fields().iter().map(|field| field.name().as_str()), name, owner))
}

pub fn no_such_column<'a>(known: impl IntoIterator<Item = &'a str>, name: &Name, owner: &str) -> Error {
    let help = if name.contains(", ") { format!("a list needs brackets: [{name}]") } else { suggest(name, known) };
    Error::spec(name.span, format!("{owner} has no column `{name}`")).with_help(help)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_round_trip() {
        for spelled in named_types().map(|(name, _)| name).into_iter().chain(["decimal(12,2)"]) {
            assert_eq!(name(&parse(spelled).unwrap()), spelled);
        }
        assert!(parse("decimal(39,0)").is_err() && parse("decimal(2,3)").is_err());
    }
}
