//! The types of expressions, which know more than the types of columns.

use std::fmt;
use std::sync::Arc;

use arrow_schema::{DataType, Field};
use tenon_core::catalog::{Declared, Integer, SqlColumn, TextType};
use tenon_core::types::{self, TextKind};

/// The most digits of a decimal column.
pub const MOST_DIGITS: u32 = 38;
/// Every exact number, date and time is evaluated as one of these, unscaled.
pub const WHOLE: DataType = DataType::Decimal128(38, 0);

#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    /// Of the literal.
    Null,
    /// Of a quoted literal in Postgres, which takes the type of what it meets.
    Unknown,
    Bool,
    Int(Integer),
    /// If it `is_loose`, the database shows some values with fewer digits after the point.
    Decimal {
        precision: u32,
        scale: u32,
        is_loose: bool,
    },
    /// A number that is held as text, since it is too wide or each value has a scale of its own. It lands with at most
    /// these digits before and after the point, if they are known.
    Numeric {
        whole: Option<u32>,
        scale: Option<u32>,
    },
    /// If it `is_rounded`, MariaDB has fixed its digits after the point, and with them those of what is computed from it.
    Float {
        is_single: bool,
        is_rounded: bool,
    },
    Text(Text),
    Labels {
        name: String,
        has_one_spelling: bool,
    },
    Json {
        is_binary: bool,
    },
    /// `inet` or `cidr`.
    Network {
        is_cidr: bool,
    },
    Bytes,
    Uuid,
    Date,
    Time,
    /// Each with its digits after the second.
    Timestamp(u32),
    Instant(u32),
    /// Microseconds from one timestamp to another.
    Duration,
    /// Its value is a count of these.
    Interval(Period),
    Opaque(String, DataType),
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Period {
    pub months: i128,
    pub days: i128,
    pub micros: i128,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Text {
    pub kind: TextType,
    /// Empty if it was made of texts whose collations conflict.
    pub collation: Arc<str>,
    pub claim: Claim,
}

/// Where two texts meet, the collation with the greater claim wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Claim {
    Default,
    Column,
    Explicit,
}

impl Type {
    pub const DOUBLE: Self = Self::float(false);

    pub const fn float(is_single: bool) -> Self {
        Self::Float { is_single, is_rounded: false }
    }

    pub fn int(bits: u32) -> Self {
        Self::Int(Integer::signed(bits))
    }

    /// A decimal, if it can be one.
    pub fn exact(whole: u32, scale: u32) -> Self {
        match (whole + scale).max(1) {
            precision @ ..=MOST_DIGITS => Self::Decimal { precision, scale, is_loose: false },
            _ => Self::Numeric { whole: Some(whole), scale: Some(scale) },
        }
    }

    #[must_use]
    pub fn loosened(mut self, is_so: bool) -> Self {
        if let Self::Decimal { is_loose, .. } = &mut self {
            *is_loose |= is_so;
        }
        self
    }

    pub fn of(column: &SqlColumn, default: &Text) -> Self {
        let data_type = column.field.data_type();
        match (&column.declared, data_type) {
            (Declared::Opaque(name), DataType::Utf8) if name == "inet" || name == "cidr" => {
                Self::Network { is_cidr: name == "cidr" }
            }
            (Declared::Opaque(name), _) => Self::Opaque(name.clone(), data_type.clone()),
            (Declared::Integer(integer), _) => Self::Int(*integer),
            (&Declared::WideDecimal(precision, scale), _) => Self::exact(precision - scale, scale),
            (Declared::Text(kind, collation), _) if collation.is_empty() => {
                Self::Text(Text { kind: *kind, ..default.clone() })
            }
            (Declared::Text(kind, collation), _) => {
                Self::Text(Text { kind: *kind, collation: collation.as_str().into(), claim: Claim::Column })
            }
            (Declared::Labels { name, has_one_spelling }, _) => {
                Self::Labels { name: name.clone(), has_one_spelling: *has_one_spelling }
            }
            (&Declared::Json { is_binary }, _) => Self::Json { is_binary },
            (&Declared::Fraction(digits), DataType::Timestamp(_, None)) => Self::Timestamp(digits),
            (&Declared::Fraction(digits), _) => Self::Instant(digits),
            (Declared::Plain, _) => Self::of_field(&column.field, default),
        }
    }

    pub fn of_field(field: &Field, default: &Text) -> Self {
        match field.data_type() {
            DataType::Boolean => Self::Bool,
            DataType::Int32 => Self::int(32),
            DataType::Int64 => Self::int(64),
            &DataType::Decimal128(precision, scale) => Self::exact(u32::from(precision) - scale as u32, scale as u32),
            DataType::Float32 => Self::float(true),
            DataType::Float64 => Self::DOUBLE,
            DataType::Utf8 if TextKind::of(field) == Some(TextKind::Number) => {
                Self::Numeric { whole: None, scale: None }
            }
            DataType::Utf8 => Self::Text(default.clone()),
            DataType::Binary => Self::Bytes,
            DataType::FixedSizeBinary(_) => Self::Uuid,
            DataType::Date32 => Self::Date,
            DataType::Time64(_) => Self::Time,
            DataType::Timestamp(_, None) => Self::Timestamp(6),
            DataType::Timestamp(..) => Self::Instant(6),
            other => Self::Opaque(types::name(other), other.clone()),
        }
    }

    /// The column that holds it with nothing lost.
    pub fn field(&self, name: &str) -> Field {
        let data_type = match self {
            Self::Numeric { .. } => return TextKind::Number.field(name),
            Self::Int(integer) if integer.is_unsigned && integer.digits > 18 => types::UNSIGNED_LONG,
            Self::Int(integer) if integer.range().contains(&(1 << 31)) => DataType::Int64,
            Self::Int(_) => DataType::Int32,
            &Self::Decimal { precision, scale, .. } => DataType::Decimal128(precision as u8, scale as i8),
            Self::Float { is_single: true, .. } => DataType::Float32,
            Self::Uuid => types::UUID,
            Self::Date => DataType::Date32,
            Self::Time => types::TIME,
            Self::Timestamp(_) => types::TIMESTAMP,
            Self::Instant(_) => types::timestamptz(),
            _ => self.evaluated_as(),
        };
        Field::new(name, data_type, true)
    }

    pub fn evaluated_as(&self) -> DataType {
        match self {
            Self::Bool => DataType::Boolean,
            Self::Float { .. } => DataType::Float64,
            Self::Null
            | Self::Unknown
            | Self::Numeric { .. }
            | Self::Text(_)
            | Self::Labels { .. }
            | Self::Network { .. }
            | Self::Json { .. } => DataType::Utf8,
            Self::Bytes | Self::Uuid => DataType::Binary,
            Self::Opaque(_, data_type) => data_type.clone(),
            _ => WHOLE,
        }
    }

    /// The digits before and after the point, of an integer or a decimal.
    pub fn fixed(&self) -> Option<(u32, u32)> {
        match *self {
            Self::Int(integer) => Some((integer.digits, 0)),
            Self::Decimal { precision, scale, .. } => Some((precision - scale, scale)),
            _ => None,
        }
    }

    /// The same for any exact number, as far as they are known.
    pub fn digits(&self) -> (Option<u32>, Option<u32>) {
        if let Self::Numeric { whole, scale } = *self { (whole, scale) } else { self.fixed().unzip() }
    }

    pub fn is_loose(&self) -> bool {
        matches!(self, Self::Decimal { is_loose: true, .. })
    }

    pub fn is_exact(&self) -> bool {
        matches!(self, Self::Int(_) | Self::Decimal { .. } | Self::Numeric { .. })
    }

    pub fn has_fixed_places(&self) -> bool {
        self.is_exact() || matches!(self, Self::Float { is_rounded: true, .. })
    }

    pub fn is_number(&self) -> bool {
        self.is_exact() || matches!(self, Self::Float { .. })
    }

    pub fn has_date(&self) -> bool {
        matches!(self, Self::Date | Self::Timestamp(_) | Self::Instant(_))
    }

    /// The digits after the second.
    pub fn fraction(&self) -> u32 {
        if let Self::Timestamp(digits) | Self::Instant(digits) = self { *digits } else { 0 }
    }

    pub fn is_open(&self) -> bool {
        matches!(self, Self::Null | Self::Unknown)
    }

    pub fn is_mariadb_address(&self) -> bool {
        matches!(self, Self::Labels { name, has_one_spelling: false } if name.starts_with("inet"))
    }

    pub fn text(&self) -> Option<&Text> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Null => "null",
            Self::Unknown | Self::Text(_) => "text",
            Self::Bool => "boolean",
            Self::Int(_) => "integer",
            Self::Decimal { .. } | Self::Numeric { .. } => "decimal",
            Self::Float { .. } => "float",
            Self::Labels { name, .. } | Self::Opaque(name, _) => name,
            Self::Json { .. } => "JSON",
            Self::Network { .. } => "IP address",
            Self::Bytes => "binary",
            Self::Uuid => "uuid",
            Self::Date => "date",
            Self::Time => "time",
            Self::Timestamp(_) => "timestamp",
            Self::Instant(_) => "timestamp with time zone",
            Self::Duration | Self::Interval(_) => "interval",
        })
    }
}
