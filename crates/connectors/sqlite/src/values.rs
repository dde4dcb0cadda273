//! The type that a column takes, and its values in that type.

use arrow_schema::{DataType, Field};
use rusqlite::types::{Type, ValueRef};
use tenon_core::{Error, Value, text, types};

/// The first rows decide a column's type, as far as the later ones fit it.
const DECIDING_ROWS: usize = 1000;

/// By SQLite's rules of affinity. Dates and the like have none, and go by their values.
pub fn declared(name: &str) -> Option<DataType> {
    let name = name.to_lowercase();
    let has = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
    match () {
        () if has(&["int"]) => Some(DataType::Int64),
        () if has(&["char", "clob", "text"]) => Some(DataType::Utf8),
        () if has(&["blob"]) => Some(DataType::Binary),
        () if has(&["real", "floa", "doub"]) => Some(DataType::Float64),
        () if has(&["bool"]) => Some(DataType::Boolean),
        () => types::parse(&name.replace("numeric", "decimal")).ok().filter(DataType::is_numeric),
    }
}

/// The kinds of value that a column with no declared type has had.
#[derive(Clone, Default)]
pub struct Sample {
    rows: usize,
    seen: Vec<Type>,
}

impl Sample {
    pub fn add(&mut self, found: Type) {
        if self.is_open() && found != Type::Null && !self.seen.contains(&found) {
            self.seen.push(found);
        }
        self.rows += 1;
    }

    /// Whether a later value could still change its type. Text takes any number.
    pub fn is_open(&self) -> bool {
        self.rows < DECIDING_ROWS || self.data_type().is_some_and(|data_type| data_type.is_numeric())
    }

    /// `None` for a column with no values yet, or with values of mixed types.
    pub fn data_type(&self) -> Option<DataType> {
        match self.seen[..] {
            [Type::Integer] => Some(DataType::Int64),
            [Type::Real] | [Type::Real, Type::Integer] | [Type::Integer, Type::Real] => Some(DataType::Float64),
            [Type::Text] => Some(DataType::Utf8),
            [Type::Blob] => Some(DataType::Binary),
            _ => None,
        }
    }
}

pub fn convert<'a>(stored: ValueRef<'a>, wanted: &DataType, scratch: &'a mut Vec<u8>) -> Option<Value<'a>> {
    let printed = match (stored, wanted) {
        (ValueRef::Null, _) => return Some(Value::Null),
        (ValueRef::Integer(number), DataType::Int64) => return Some(Value::Int(number)),
        (ValueRef::Integer(flag @ 0..=1), DataType::Boolean) => return Some(Value::Bool(flag == 1)),
        (ValueRef::Integer(number), DataType::Float64) => {
            return (number.unsigned_abs() <= 1 << 53).then_some(Value::Float(number as f64));
        }
        (ValueRef::Real(number), DataType::Float64) => return Some(Value::Float(number)),
        (ValueRef::Text(bytes), DataType::Utf8 | DataType::Binary) | (ValueRef::Blob(bytes), DataType::Binary) => {
            return Some(Value::Bytes(bytes));
        }
        (ValueRef::Integer(number), DataType::Utf8 | DataType::Decimal128(..)) => number.to_string(),
        (ValueRef::Real(number), DataType::Utf8 | DataType::Decimal128(..)) => number.to_string(),
        _ => return None,
    };
    *scratch = printed.into_bytes();
    match wanted {
        DataType::Decimal128(precision, scale) => text::parse_decimal(scratch, *precision, *scale).map(Value::Decimal),
        _ => Some(Value::Bytes(scratch)),
    }
}

pub fn mistyped(field: &Field, stored: ValueRef<'_>) -> Error {
    let name = field.name();
    let wanted = types::name(field.data_type());
    Error::failed(format!(
        "column `{name}` is a {wanted}, and one of its values is a {} that does not fit",
        stored.data_type()
    ))
    .with_help("correct the value, or CAST the column in the query")
}
