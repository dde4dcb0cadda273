//! How a table's rows lie in the log, from its TABLE_MAP event and its declared columns.

use arrow_schema::DataType;
use tenon_core::{Context, Error, RESYNC, Result, RowsBuilder, Value};
use tenon_database::{SourceColumn, Tracked, Unfits};

use super::event::Change;
use super::mariadb::Printed;
use super::values::Codec;
use super::{Lookups, decimal, json_diff};
use crate::Dialect;
use crate::charset::Charset;
use crate::column::has_doubtful_labels;
use crate::column_type::ColumnType;
use crate::point::Point;
use crate::wire::column_type::*;
use crate::wire::{Cursor, little_endian, malformed};

/// One row.
#[derive(Default)]
pub struct Image<'a> {
    /// The bytes of each column, without any length.
    pub values: Vec<Option<&'a [u8]>>,
    /// The JSON columns whose values are differences, each with the document that they apply to.
    pub patched: Vec<(usize, &'a [u8])>,
}

impl Image<'_> {
    #[inline]
    pub fn differs_in(&self, other: &Self, columns: &[usize]) -> bool {
        columns.iter().any(|&column| self.values[column] != other.values[column])
    }
}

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
    json_columns: Vec<usize>,
    /// For each column that is a time.
    decimals: Vec<u8>,
    scratch: Vec<u8>,
}

/// A column as the log describes it.
struct Logged {
    column_type: u8,
    metadata: [u8; 2],
    labels: Option<Vec<Vec<u8>>>,
}

impl Layout {
    pub fn new(
        tracked: &Tracked<Point>,
        table_map: Cursor<'_>,
        dialect: Dialect,
        lookups: &dyn Lookups,
    ) -> Result<Self> {
        let logged = read_columns(table_map)?;
        let columns = &tracked.definition.columns;
        let differs = |what: String| {
            Error::failed(format!("its columns have changed in a way that the log does not show: {what}"))
                .with_help(RESYNC)
        };
        // MariaDB keeps the hash of each long unique key in a column that the catalog hides.
        let is_hash = |column: &Logged| dialect.is_mariadb && column.column_type == LONGLONG;
        if !logged.get(columns.len()..).is_some_and(|more| more.iter().all(is_hash)) {
            return Err(differs(format!("a row has {}, and the table had {}", logged.len(), columns.len())));
        }
        for (logged, column) in logged.iter().zip(columns) {
            match (logged.column_type, ColumnType::of(column)?.logged_as()) {
                (COMPRESSED_BLOB, BLOB) | (COMPRESSED_VARCHAR, VARCHAR) | (VARCHAR, VECTOR) | (_, NULL) => {}
                (found, expected) if found == expected => {}
                (found, _) => {
                    return Err(differs(format!(
                        "`{}` was {}, and has type {found}",
                        column.name, column.declared_type
                    )));
                }
            }
        }
        let extents = logged.iter().map(Logged::extent).collect::<Option<_>>().ok_or_else(malformed)?;
        let codecs = tracked.kept.iter().zip(tracked.schema.fields());
        let codecs = codecs.map(|(&at, field)| Ok((at, logged[at].codec(&columns[at], field.data_type(), lookups)?)));
        let json_columns = (0..logged.len()).filter(|&at| logged[at].column_type == JSON).collect();
        let decimals = logged.iter().map(|column| column.metadata[0]).collect();
        Ok(Self { extents, codecs: codecs.collect::<Result<_>>()?, json_columns, decimals, scratch: Vec::new() })
    }

    /// Reads a rows event's bitmaps of the columns that it carries.
    pub fn check_whole_rows(&self, body: &mut Cursor<'_>, change: Change) -> Result<()> {
        if body.length()? != self.extents.len() {
            return Err(malformed());
        }
        for _ in 0..if matches!(change, Change::Insert | Change::Delete) { 1 } else { 2 } {
            let present = body.take(self.extents.len().div_ceil(8))?;
            if !(0..self.extents.len()).all(|column| is_set(present, column)) {
                return Err(Error::failed("a change was logged with binlog_row_image other than FULL")
                    .with_help(format!("set it to FULL in every session, and {RESYNC}")));
            }
        }
        Ok(())
    }

    /// Reads which of the next row's documents are differences from those of `before`.
    fn read_patched<'a>(&self, body: &mut Cursor<'_>, before: &Image<'a>) -> Result<Vec<(usize, &'a [u8])>> {
        if body.length()? & 1 == 0 {
            return Ok(Vec::new());
        }
        let bitmap = body.take(self.json_columns.len().div_ceil(8))?;
        let patched = self.json_columns.iter().enumerate().filter(|(bit, _)| is_set(bitmap, *bit));
        Ok(patched.map(|(_, &column)| (column, before.values[column].unwrap_or_default())).collect())
    }

    #[inline]
    fn split<'a>(&self, body: &mut Cursor<'a>, image: &mut Image<'a>) -> Result<()> {
        let nulls = body.take(self.extents.len().div_ceil(8))?;
        image.values.clear();
        for (column, extent) in self.extents.iter().enumerate() {
            image.values.push(match *extent {
                _ if is_set(nulls, column) => None,
                Extent::Fixed(length) => Some(body.take(length)?),
                Extent::Prefixed(width) => Some(body.prefixed(width)?),
            });
        }
        Ok(())
    }

    /// Pushes a value to each column.
    #[inline]
    pub fn push(&mut self, image: &Image<'_>, rows: &mut RowsBuilder, unfit: &mut Unfits) -> Result<()> {
        let row = rows.len();
        for (at, ((column, codec), values)) in self.codecs.iter().zip(&mut rows.columns).enumerate() {
            let Some(bytes) = image.values[*column] else {
                values.push_null();
                continue;
            };
            if let Some((_, before)) = image.patched.iter().find(|(patched, _)| patched == column) {
                self.scratch.clear();
                json_diff::write(before, bytes, &mut self.scratch).within(format_args!("column {}", column + 1))?;
                values.push(Value::Bytes(&self.scratch))?;
                continue;
            }
            match codec.decode(bytes, &mut self.scratch).within(format_args!("column {}", column + 1))? {
                Some(value) => values.push(value)?,
                None => {
                    let decimals = (!matches!(codec, Codec::Date)).then_some(self.decimals[*column]);
                    codec.date_time(bytes).report(decimals, row, at, unfit);
                    values.push_null();
                }
            }
        }
        Ok(())
    }

    /// Calls `on_row` with each row of an event. An update has a second, which is the row after it.
    #[inline]
    pub fn each_row<'a>(
        &mut self,
        change: Change,
        mut body: Cursor<'a>,
        mut on_row: impl FnMut(&mut Self, &Image<'a>, Option<&Image<'a>>) -> Result<()>,
    ) -> Result<()> {
        let mut first = Image::default();
        let mut second = Image::default();
        while !body.0.is_empty() {
            self.split(&mut body, &mut first)?;
            if change == Change::PartialUpdate {
                second.patched = self.read_patched(&mut body, &first)?;
            }
            let is_update = matches!(change, Change::Update | Change::PartialUpdate);
            if is_update {
                self.split(&mut body, &mut second)?;
            }
            on_row(self, &first, is_update.then_some(&second))?;
        }
        Ok(())
    }
}

#[inline(always)]
fn is_set(bitmap: &[u8], bit: usize) -> bool {
    bitmap[bit / 8] >> (bit % 8) & 1 == 1
}

fn read_columns(mut body: Cursor<'_>) -> Result<Vec<Logged>> {
    let types = body.bytes()?;
    let mut all_metadata = Cursor(body.bytes()?);
    body.take(types.len().div_ceil(8))?;
    let mut columns = Vec::new();
    for &(mut column_type) in types {
        let width = match column_type {
            FLOAT | DOUBLE | TIMESTAMP2 | DATETIME2 | TIME2 | BLOB | COMPRESSED_BLOB | JSON | GEOMETRY | VECTOR => 1,
            DECIMAL | BIT | VARCHAR | COMPRESSED_VARCHAR | STRING => 2,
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
        let field = body.byte()?;
        let mut value = Cursor(body.bytes()?);
        for column in columns.iter_mut().filter(|column| matches!((field, column.column_type), (5, SET) | (6, ENUM))) {
            column.labels =
                Some((0..value.length()?).map(|_| value.bytes().map(<[u8]>::to_vec)).collect::<Result<_>>()?);
        }
    }
    Ok(columns)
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
            VARCHAR | COMPRESSED_VARCHAR | STRING => Extent::Prefixed(1 + usize::from(second > 0)),
            BLOB | COMPRESSED_BLOB | JSON | GEOMETRY | VECTOR => Extent::Prefixed(first),
            _ => return None,
        })
    }

    fn codec(&self, column: &SourceColumn, data_type: &DataType, lookups: &dyn Lookups) -> Result<Codec> {
        let [precision, scale] = self.metadata;
        let of = ColumnType::of(column)?;
        let charset = || match &column.charset {
            None => Ok(Charset::Unchanged),
            Some(name) => lookups.charset(name),
        };
        let time = |codec: Codec, decimals| match data_type {
            DataType::Utf8 => Codec::Spelled(codec.into(), decimals),
            _ => codec,
        };
        Ok(match self.column_type {
            TINY | SHORT | INT24 | LONG | LONGLONG => Codec::Int { unsigned: of.unsigned },
            YEAR => Codec::Year,
            FLOAT => Codec::Float,
            DOUBLE => Codec::Double,
            DECIMAL => match data_type {
                DataType::Decimal128(ours, places) if (*ours, *places as u8) == (precision, scale) => {
                    Codec::Decimal { precision, scale }
                }
                DataType::Utf8 => Codec::DecimalText { precision, scale, zero_fill: of.zero_fill },
                _ => {
                    return Err(
                        Error::failed(format!("`{}` has another precision in the log", column.name)).with_help(RESYNC)
                    );
                }
            },
            DATE => time(Codec::Date, None),
            TIME2 => Codec::Time,
            DATETIME2 => time(Codec::DateTime, Some(precision)),
            TIMESTAMP2 => time(Codec::Timestamp, Some(precision)),
            BIT => Codec::Bit { wide: *data_type != DataType::Int64 },
            ENUM => Codec::Enum(self.labels(column, of)?),
            SET => Codec::Set(self.labels(column, of)?),
            JSON => Codec::Json,
            STRING if column.charset.is_none() => {
                Printed::named(&of.base).map_or(Codec::Padded(little_endian(&self.metadata) as usize), Codec::Printed)
            }
            COMPRESSED_BLOB | COMPRESSED_VARCHAR => Codec::Compressed(charset()?),
            _ => Codec::Bytes(charset()?),
        })
    }

    fn labels(&self, column: &SourceColumn, of: ColumnType) -> Result<Vec<Vec<u8>>> {
        if !has_doubtful_labels(column) {
            return Ok(of.labels.into_iter().map(String::into_bytes).collect());
        }
        self.labels.clone().ok_or_else(|| {
            Error::failed(format!("the labels of `{}` need binlog_row_metadata=FULL", column.name))
                .with_help(format!("set it, and {RESYNC}"))
        })
    }
}
