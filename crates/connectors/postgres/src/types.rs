//! Names a column's type for what it is underneath. Positions store these names.
//!
//! A domain goes by its base type, and a type that is read as plain text by `text`. An array has `[]` after its
//! element, with the delimiter between the brackets if that is not a comma.

use std::collections::HashMap;

use arrow_schema::{DataType, Field};
use tenon_core::types::TextKind;
use tenon_core::{Result, types};
use tenon_database::SourceColumn;

use crate::wire::{Connection, malformed};

const NUMERIC: u32 = 1700;
const TYPE: &str = "SELECT CASE WHEN typnamespace = 'pg_catalog'::regnamespace THEN typname END, typbasetype, typtypmod, \
    CASE WHEN typoutput = 'array_out'::regproc THEN typelem ELSE 0 END, typdelim, typndims FROM pg_type WHERE oid = $1";

/// The names that the server has been asked for, by a type's OID and modifier.
#[derive(Default)]
pub struct TypeNames(HashMap<(u32, i32), String>);

impl TypeNames {
    /// `dimensions` is as the column was declared.
    pub fn of_column(&mut self, connection: &mut Connection, id: (u32, i32), dimensions: &str) -> Result<String> {
        let name = self.get(connection, id)?;
        Ok(if dimensions.parse().is_ok_and(|dimensions: u32| dimensions > 1) { "text".to_owned() } else { name })
    }

    fn get(&mut self, connection: &mut Connection, id @ (oid, modifier): (u32, i32)) -> Result<String> {
        if let Some(known) = self.0.get(&id) {
            return Ok(known.clone());
        }
        // A type that has been dropped since the log was written still has its text.
        let found = connection.query(TYPE, &[&oid.to_string()])?.pop();
        let Some([name, base, base_modifier, element, delimiter, dimensions]) = found else {
            return Ok("text".to_owned());
        };
        let (base, element) = base.parse().ok().zip(element.parse().ok()).ok_or_else(malformed)?;
        let name = match (base, element, &*name) {
            (1.., ..) => {
                self.of_column(connection, (base, base_modifier.parse().map_err(|_| malformed())?), &dimensions)?
            }
            (_, 1.., _) => match self.get(connection, (element, modifier))? {
                array if array.ends_with(']') => "text".to_owned(),
                element => format!("{element}[{}]", delimiter.trim_matches(',')),
            },
            (.., "numeric") if modifier >= 4 => {
                format!("numeric({},{})", (modifier - 4) >> 16, (modifier - 4) & 0xffff)
            }
            (.., name) if Scalar::named(name) != Scalar::Text => name.to_owned(),
            _ => "text".to_owned(),
        };
        self.0.insert(id, name.clone());
        Ok(name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar {
    Bool,
    Int,
    Long,
    Float,
    Double,
    Decimal(u8, i8),
    Date,
    Time,
    Timestamp {
        zoned: bool,
    },
    Uuid,
    Bytes,
    Text,
    /// CHAR(n), whose trailing spaces mean nothing to Postgres and would spoil a key.
    Padded,
}

impl Scalar {
    fn named(name: &str) -> Self {
        let decimal = || {
            let (precision, scale) = name.strip_prefix("numeric(")?.strip_suffix(')')?.split_once(',')?;
            types::decimal(precision.parse().ok()?, scale.parse().ok()?)
        };
        match name {
            "bool" => Self::Bool,
            "int2" | "int4" => Self::Int,
            "int8" | "oid" => Self::Long,
            "float4" => Self::Float,
            "float8" => Self::Double,
            "date" => Self::Date,
            "time" => Self::Time,
            "timestamp" | "timestamptz" => Self::Timestamp { zoned: name == "timestamptz" },
            "uuid" => Self::Uuid,
            "bytea" => Self::Bytes,
            "bpchar" => Self::Padded,
            _ if let Some(DataType::Decimal128(precision, scale)) = decimal() => Self::Decimal(precision, scale),
            _ => Self::Text,
        }
    }

    fn data_type(self) -> DataType {
        match self {
            Self::Bool => DataType::Boolean,
            Self::Int => DataType::Int32,
            Self::Long => DataType::Int64,
            Self::Float => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Decimal(precision, scale) => DataType::Decimal128(precision, scale),
            Self::Date => DataType::Date32,
            Self::Time => types::TIME,
            Self::Timestamp { zoned: false } => types::TIMESTAMP,
            Self::Timestamp { zoned: true } => types::timestamptz(),
            Self::Uuid => types::UUID,
            Self::Bytes => DataType::Binary,
            Self::Text | Self::Padded => DataType::Utf8,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct ColumnType {
    pub scalar: Scalar,
    /// What parts the elements, if it is an array.
    pub delimiter: Option<u8>,
}

impl ColumnType {
    pub fn named(name: &str) -> Self {
        match name.strip_suffix(']').and_then(|name| name.rsplit_once('[')) {
            None => Self { scalar: Scalar::named(name), delimiter: None },
            Some((element, delimiter)) => {
                Self { scalar: Scalar::named(element), delimiter: delimiter.bytes().next().or(Some(b',')) }
            }
        }
    }

    pub fn data_type(self) -> DataType {
        if self.delimiter.is_some() { types::list(self.scalar.data_type()) } else { self.scalar.data_type() }
    }
}

/// It never fails, since every type has a text.
pub fn field(column: &SourceColumn) -> Result<Field> {
    let oid = column.origin.as_ref().map_or(0, |origin| origin.type_id.0);
    Ok(field_of(&column.name, if column.as_text { "text" } else { &column.declared_type }, oid))
}

pub fn field_of(name: &str, type_name: &str, oid: u32) -> Field {
    match ColumnType::named(type_name).data_type() {
        DataType::Utf8 if oid == NUMERIC => TextKind::Number.field(name),
        data_type => Field::new(name, data_type, true),
    }
}
