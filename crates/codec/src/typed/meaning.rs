//! The logical types of Avro, Kafka Connect and Debezium.

use arrow_schema::DataType;
use serde_json::Value;
use tenon_core::text::EpochUnit::{self, Days, Micros, Millis, Nanos};
use tenon_core::types::{self, TIME, TIMESTAMP, timestamptz};

use super::Wire;

#[derive(Clone, Debug, PartialEq)]
pub enum Meaning {
    Plain,
    Decimal {
        precision: u32,
        scale: i32,
    },
    /// A record of a scale and the digits.
    VariableDecimal,
    /// A count since 1970 or since midnight. As a long, it is a span of microseconds.
    Count(EpochUnit, DataType),
    /// Connect's own timestamp: an instant, unless it is Debezium that writes it.
    Instant,
    /// ISO 8601 text with an offset.
    ZonedTimestamp,
    /// A time of day in UTC, which ends in `Z`.
    ZonedTime,
    /// Microseconds, as an ISO 8601 duration.
    Interval,
    Json,
    /// JSON that a database prints with spaces, and that its log has without.
    SpacedJson,
    Uuid,
    /// This many bits, lowest first, as text of zeros and ones.
    Bits(u32),
    /// The same as a number.
    BitField(u32),
    /// A record of two coordinates, as `(x,y)`.
    Point,
    Geometry,
    /// Either of those as four bytes of SRID, and then its WKB.
    StoredGeometry,
}

/// The most digits that Tenon's decimal has, which is assumed where a schema does not say.
const WIDEST: u32 = 38;

impl Meaning {
    /// `parameters` is an object of strings.
    pub fn of_connect(name: &str, parameters: &Value) -> Self {
        let number = |name: &str| parameters[name].as_str().and_then(|text| text.parse::<i32>().ok());
        let size = |name: &str| number(name).and_then(|number| u32::try_from(number).ok());
        match name.strip_prefix("org.apache.kafka.connect.data.").ok_or(name.strip_prefix("io.debezium.")) {
            Ok("Decimal") => Self::Decimal {
                precision: size("connect.decimal.precision").unwrap_or(WIDEST),
                scale: number("scale").unwrap_or(0),
            },
            Ok("Date") | Err(Some("time.Date")) => Self::Count(Days, DataType::Date32),
            Ok("Time") | Err(Some("time.Time")) => Self::Count(Millis, TIME),
            Ok("Timestamp") => Self::Instant,
            Err(Some("time.MicroTime")) => Self::Count(Micros, TIME),
            Err(Some("time.NanoTime")) => Self::Count(Nanos, TIME),
            Err(Some("time.Timestamp")) => Self::Count(Millis, TIMESTAMP),
            Err(Some("time.MicroTimestamp")) => Self::Count(Micros, TIMESTAMP),
            Err(Some("time.NanoTimestamp")) => Self::Count(Nanos, TIMESTAMP),
            Err(Some("time.ZonedTimestamp")) => Self::ZonedTimestamp,
            Err(Some("time.ZonedTime")) => Self::ZonedTime,
            Err(Some("time.MicroDuration")) => Self::Interval,
            Err(Some("data.Json")) => Self::Json,
            Err(Some("data.VariableScaleDecimal")) => Self::VariableDecimal,
            Err(Some("data.Uuid")) => Self::Uuid,
            Err(Some("data.Bits")) => size("length").map_or(Self::Plain, Self::Bits),
            Err(Some("data.geometry.Point")) => Self::Point,
            Err(Some("data.geometry.Geometry")) => Self::Geometry,
            _ => Self::Plain,
        }
    }

    /// `definition` is a type's object. Connect's converters add their own names to it, which say more.
    pub fn of_avro(definition: &Value) -> Self {
        let connect = definition["connect.name"].as_str().unwrap_or_default();
        let number = |name: &str| definition[name].as_i64().and_then(|number| i32::try_from(number).ok());
        match (Self::of_connect(connect, &definition["connect.parameters"]), definition["logicalType"].as_str()) {
            (Self::Plain, Some(logical)) => match logical {
                "decimal" => Self::Decimal {
                    precision: number("precision").map_or(WIDEST, i32::unsigned_abs),
                    scale: number("scale").unwrap_or(0),
                },
                "uuid" => Self::Uuid,
                "date" => Self::Count(Days, DataType::Date32),
                "time-millis" => Self::Count(Millis, TIME),
                "time-micros" => Self::Count(Micros, TIME),
                "timestamp-millis" => Self::Count(Millis, timestamptz()),
                "timestamp-micros" => Self::Count(Micros, timestamptz()),
                "timestamp-nanos" => Self::Count(Nanos, timestamptz()),
                "local-timestamp-millis" => Self::Count(Millis, TIMESTAMP),
                "local-timestamp-micros" => Self::Count(Micros, TIMESTAMP),
                "local-timestamp-nanos" => Self::Count(Nanos, TIMESTAMP),
                _ => Self::Plain,
            },
            (meaning, _) => meaning,
        }
    }

    /// As Tenon would read the column from the database itself. A binary log's `TIME` can be negative or exceed a day.
    pub(super) fn in_envelope(self, is_binlog: bool) -> Self {
        match self {
            Self::Instant => Self::Count(Millis, TIMESTAMP),
            Self::Count(unit, TIME) if is_binlog => Self::Count(unit, DataType::Int64),
            Self::Bits(length) if is_binlog => Self::BitField(length),
            Self::Point | Self::Geometry if is_binlog => Self::StoredGeometry,
            Self::Json if is_binlog => Self::SpacedJson,
            other => other,
        }
    }

    /// A logical type on a layout that it is not defined for is ignored, as Avro's specification asks.
    pub(super) fn suits(&self, wire: &Wire) -> bool {
        match self {
            Self::Plain => true,
            Self::Decimal { .. } | Self::Bits(_) | Self::BitField(_) => matches!(wire, Wire::Bytes | Wire::Fixed(_)),
            Self::Count(..) | Self::Instant | Self::Interval => matches!(wire, Wire::Int | Wire::Long),
            Self::ZonedTimestamp | Self::ZonedTime | Self::Json | Self::SpacedJson => *wire == Wire::Text,
            Self::Uuid => matches!(wire, Wire::Text | Wire::Fixed(16)),
            Self::VariableDecimal | Self::Point | Self::Geometry | Self::StoredGeometry => {
                matches!(wire, Wire::Record(_))
            }
        }
    }

    pub(super) fn data_type(&self) -> Option<DataType> {
        Some(match self {
            Self::Plain | Self::Json | Self::Geometry => return None,
            Self::Decimal { precision, scale } => {
                u32::try_from(*scale).ok().and_then(|scale| types::decimal(*precision, scale)).unwrap_or(DataType::Utf8)
            }
            Self::Count(_, data_type) => data_type.clone(),
            Self::Instant | Self::ZonedTimestamp => timestamptz(),
            Self::Uuid => types::UUID,
            Self::BitField(64..) => types::UNSIGNED_LONG,
            Self::BitField(_) => DataType::Int64,
            Self::StoredGeometry => DataType::Binary,
            Self::VariableDecimal
            | Self::Bits(_)
            | Self::Point
            | Self::ZonedTime
            | Self::Interval
            | Self::SpacedJson => DataType::Utf8,
        })
    }

    pub(super) fn is_decimal(&self) -> bool {
        matches!(self, Self::Decimal { .. } | Self::VariableDecimal)
    }

    pub(super) fn unit(&self) -> Option<EpochUnit> {
        match self {
            Self::Count(unit, _) => Some(*unit),
            Self::Instant => Some(Millis),
            _ => None,
        }
    }
}
