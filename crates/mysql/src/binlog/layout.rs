//! How a table's rows lie in the log, from its TABLE_MAP event and its declared columns.

use arrow_schema::DataType;
use tenon_core::{Context, Error, Result, RowsBuilder, SourceColumn};

use super::decimal;
use super::values::Codec;
use crate::table::{COPY_AFRESH, Charset, Table, has_doubtful_labels, labels};
use crate::wire::column_type::*;
use crate::wire::{Cursor, little_endian, malformed};

/// The bytes of each column of one row, without any length.
pub type Image<'a> = Vec<Option<&'a [u8]>>;

#[derive(Clone, Copy)]
enum Extent {
    Fixed(usize),
    /// The width of the length that comes first.
    Prefixed(usize),
}

pub struct Layout {
    extents: Vec<Extent>,
    /// The kept columns.
    codecs: Vec<(usize, Codec)>,
    scratch: Vec<u8>,
}

/// A column as the log describes it.
struct Logged {
    column_type: u8,
    metadata: [u8; 2],
    labels: Option<Vec<Vec<u8>>>,
}

impl Layout {
    pub fn new(table: &Table, table_map: Cursor<'_>) -> Result<Self> {
        let logged = read_columns(table_map)?;
        let differs = |what: String| Error::failed(format!("its columns have changed: {what}")).with_help(COPY_AFRESH);
        if logged.len() != table.columns.len() {
            return Err(differs(format!("the log has {}, and the table {}", logged.len(), table.columns.len())));
        }
        let extents = logged.iter().zip(&table.columns).map(|(logged, column)| {
            let extent = logged.extent().filter(|_| logged.column_type == logged_type(&column.declared_type));
            extent.ok_or_else(|| {
                differs(format!(
                    "`{}` is {}, and has type {} in the log",
                    column.name, column.declared_type, logged.column_type
                ))
            })
        });
        let extents = extents.collect::<Result<_>>()?;
        let codecs = table
            .kept
            .iter()
            .zip(table.schema.fields())
            .map(|(&at, field)| Ok((at, logged[at].codec(&table.columns[at], field.data_type())?)));
        Ok(Self { extents, codecs: codecs.collect::<Result<_>>()?, scratch: Vec::new() })
    }

    /// Reads a rows event's bitmaps of the columns that it carries.
    pub fn check_whole_rows(&self, body: &mut Cursor<'_>, bitmaps: usize) -> Result<()> {
        if body.length()? != self.extents.len() {
            return Err(malformed());
        }
        for _ in 0..bitmaps {
            let present = body.take(self.extents.len().div_ceil(8))?;
            if !(0..self.extents.len()).all(|column| is_set(present, column)) {
                return Err(Error::failed("a change was logged with binlog_row_image other than FULL")
                    .with_help(format!("set it to FULL in every session; then {COPY_AFRESH}")));
            }
        }
        Ok(())
    }

    #[inline]
    pub fn split<'a>(&self, body: &mut Cursor<'a>, image: &mut Image<'a>) -> Result<()> {
        let nulls = body.take(self.extents.len().div_ceil(8))?;
        image.clear();
        for (column, extent) in self.extents.iter().enumerate() {
            image.push(match *extent {
                _ if is_set(nulls, column) => None,
                Extent::Fixed(length) => Some(body.take(length)?),
                Extent::Prefixed(width) => Some(body.prefixed(width)?),
            });
        }
        Ok(())
    }

    /// Adds a row, and returns how many invalid dates it had.
    #[inline]
    pub fn push(&mut self, image: &Image<'_>, rows: &mut RowsBuilder) -> Result<u64> {
        let mut invalid_dates = 0;
        for ((column, codec), values) in self.codecs.iter().zip(&mut rows.columns) {
            let Some(bytes) = image[*column] else {
                values.push_null();
                continue;
            };
            match codec.decode(bytes, &mut self.scratch).within(format_args!("column {}", column + 1))? {
                Some(value) => values.push(value)?,
                None => {
                    invalid_dates += 1;
                    values.push_null();
                }
            }
        }
        rows.end_row();
        Ok(invalid_dates)
    }
}

#[inline(always)]
fn is_set(bitmap: &[u8], bit: usize) -> bool {
    bitmap[bit / 8] >> (bit % 8) & 1 == 1
}

fn read_columns(mut body: Cursor<'_>) -> Result<Vec<Logged>> {
    let (types, mut all_metadata) = (body.bytes()?, Cursor(body.bytes()?));
    body.take(types.len().div_ceil(8))?;
    let mut columns = Vec::new();
    for &(mut column_type) in types {
        let width = match column_type {
            FLOAT | DOUBLE | TIMESTAMP2 | DATETIME2 | TIME2 | BLOB | JSON | GEOMETRY | VECTOR => 1,
            DECIMAL | BIT | VARCHAR | STRING => 2,
            _ => 0,
        };
        let mut metadata = (all_metadata.int(width)? as u16).to_le_bytes();
        if column_type == STRING {
            // The first byte is the real type, with two bits of it flipped to extend the length.
            column_type = metadata[0] | 0x30;
            metadata = [metadata[1], (!metadata[0] & 0x30) >> 4];
        }
        columns.push(Logged { column_type, metadata, labels: None });
    }
    // Optional fields follow. Under binlog_row_metadata=FULL, two of them list labels.
    while !body.0.is_empty() {
        let (field, mut value) = (body.byte()?, Cursor(body.bytes()?));
        for column in columns.iter_mut().filter(|column| matches!((field, column.column_type), (5, SET) | (6, ENUM))) {
            column.labels =
                Some((0..value.length()?).map(|_| value.bytes().map(<[u8]>::to_vec)).collect::<Result<_>>()?);
        }
    }
    Ok(columns)
}

fn logged_type(declared_type: &str) -> u8 {
    match declared_type.split(['(', ' ']).next().unwrap_or_default() {
        "tinyint" => TINY,
        "smallint" => SHORT,
        "mediumint" => INT24,
        "int" => LONG,
        "bigint" => LONGLONG,
        "year" => YEAR,
        "float" => FLOAT,
        "double" => DOUBLE,
        "decimal" => DECIMAL,
        "date" => DATE,
        "time" => TIME2,
        "datetime" => DATETIME2,
        "timestamp" => TIMESTAMP2,
        "bit" => BIT,
        "char" | "binary" => STRING,
        "varchar" | "varbinary" => VARCHAR,
        "enum" => ENUM,
        "set" => SET,
        "json" => JSON,
        "vector" => VECTOR,
        name if name.ends_with("text") || name.ends_with("blob") => BLOB,
        _ => GEOMETRY,
    }
}

impl Logged {
    fn extent(&self) -> Option<Extent> {
        let [first, second] = self.metadata.map(usize::from);
        Some(match self.column_type {
            TINY | YEAR => Extent::Fixed(1),
            SHORT => Extent::Fixed(2),
            INT24 | DATE => Extent::Fixed(3),
            LONG | FLOAT => Extent::Fixed(4),
            LONGLONG | DOUBLE => Extent::Fixed(8),
            TIME2 if first <= 6 => Extent::Fixed(3 + first.div_ceil(2)),
            TIMESTAMP2 if first <= 6 => Extent::Fixed(4 + first.div_ceil(2)),
            DATETIME2 if first <= 6 => Extent::Fixed(5 + first.div_ceil(2)),
            DECIMAL => Extent::Fixed(decimal::size(self.metadata[0], self.metadata[1])?),
            BIT => Extent::Fixed(second + usize::from(first > 0)),
            ENUM | SET => Extent::Fixed(first),
            VARCHAR | STRING => Extent::Prefixed(1 + usize::from(second > 0)),
            BLOB | JSON | GEOMETRY | VECTOR => Extent::Prefixed(first),
            _ => return None,
        })
    }

    fn codec(&self, column: &SourceColumn, data_type: &DataType) -> Result<Codec> {
        let ([precision, scale], charset) = (self.metadata, Charset::of(column)?);
        Ok(match self.column_type {
            TINY | SHORT | INT24 | LONG | LONGLONG => {
                Codec::Int { unsigned: column.declared_type.contains("unsigned") }
            }
            YEAR => Codec::Year,
            FLOAT => Codec::Float,
            DOUBLE => Codec::Double,
            DECIMAL => match data_type {
                DataType::Decimal128(ours, places) if (*ours, *places as u8) == (precision, scale) => {
                    Codec::Decimal { precision, scale }
                }
                DataType::Utf8 => {
                    Codec::DecimalText { precision, scale, zero_fill: column.declared_type.contains("zerofill") }
                }
                _ => {
                    return Err(Error::failed(format!("`{}` has another precision in the log", column.name))
                        .with_help(COPY_AFRESH));
                }
            },
            DATE => Codec::Date,
            TIME2 => Codec::Time,
            DATETIME2 => Codec::DateTime,
            TIMESTAMP2 => Codec::Timestamp,
            BIT => Codec::Bit { wide: *data_type != DataType::Int64 },
            ENUM => Codec::Enum(self.labels(column, charset)?),
            SET => Codec::Set(self.labels(column, charset)?),
            JSON => Codec::Json,
            STRING if column.charset.is_none() => Codec::Padded(little_endian(&self.metadata) as usize),
            _ => Codec::Bytes(charset),
        })
    }

    fn labels(&self, column: &SourceColumn, charset: Charset) -> Result<Vec<Vec<u8>>> {
        match &self.labels {
            Some(logged) => Ok(logged.iter().map(|label| charset.to_utf8(label, &mut Vec::new()).to_vec()).collect()),
            None if has_doubtful_labels(column) => {
                Err(Error::failed(format!("the labels of `{}` need binlog_row_metadata=FULL", column.name))
                    .with_help(COPY_AFRESH))
            }
            None => Ok(labels(&column.declared_type).into_iter().map(String::into_bytes).collect()),
        }
    }
}
