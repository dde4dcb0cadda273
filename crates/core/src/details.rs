use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef, BinaryArray};
use arrow_schema::DataType;

use crate::{ColumnBuilder, Result, Value};

/// Something that is known about a change besides its row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    /// The message key, which `rekey` replaces.
    Key,
    /// What that key says, however it was serialised, which `$key` compares. Absent if each key is its own text.
    KeyText,
    /// When it was committed or produced. Rows of a file or of a first copy have none.
    Time,
    /// The same in microseconds, for `commit_ts`.
    ExactTime,
    /// As `Headers` holds them.
    Headers,
    Topic,
    Partition,
    Offset,
    /// Where in the source it is, as text.
    Position,
    /// The message as it came, for `resend`.
    OriginalKey,
    OriginalValue,
    /// When a message that was resent first missed.
    FirstMiss,
    /// Until when `hold` waits for it.
    Deadline,
    /// A number that rises from one transaction to the next, between two checkpoints. It orders the changes of a
    /// table among those of the tables that it follows.
    Transaction,
    /// Where a document's members are, as `json::Outline` has it, until a join changes the document.
    Outline,
    /// An update's old row, as a JSON object.
    Before,
    /// Not null for a row of somebody else's snapshot.
    IsCopied,
    /// The columns that an update has left as they were without giving their values, each followed by a zero.
    Unchanged,
}

/// The clock of the times in details: milliseconds since 1970.
pub fn now_millis() -> i64 {
    now_micros() / 1000
}

pub fn now_micros() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as i64
}

/// A column for each detail that a batch has: a source supplies only those it knows and that are needed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Details {
    columns: BTreeMap<Detail, ArrayRef>,
    /// By when all of its changes could be seen in their database. Rows of a file have no such moment.
    pub visible_by: Option<Instant>,
    pub recopy: Option<Recopy>,
    /// By its id, each Avro schema that the message keys refer to.
    pub key_schemas: BTreeMap<u32, Arc<str>>,
}

/// Marks the rows of a copy that nobody asked for, which must not undo what was known of them before.
#[derive(Clone, Debug, PartialEq)]
pub enum Recopy {
    /// They take the place of a target's rows, but for the columns that were joined to those.
    Rows,
    /// Of a followed table's rows, only these columns are news.
    Columns(Arc<[String]>),
    /// One change of a followed table, which left these columns as they were. The values that it has for them are newer.
    /// A change of key is a delete that names no columns, and then an insert.
    Unchanged(Arc<[String]>),
}

impl Details {
    pub fn get(&self, detail: Detail) -> Option<&ArrayRef> {
        self.columns.get(&detail)
    }

    pub fn set(&mut self, detail: Detail, column: ArrayRef) {
        self.columns.insert(detail, column);
    }

    pub fn remove(&mut self, detail: Detail) {
        self.columns.remove(&detail);
    }

    pub fn add(&mut self, more: Self) {
        self.columns.extend(more.columns);
    }

    /// A reader of one detail that is text or bytes.
    pub fn bytes<'a>(&'a self, detail: Detail) -> impl Fn(usize) -> Option<&'a [u8]> {
        let column = self.get(detail).and_then(|column| column.as_binary_opt::<i32>());
        move |row| column.filter(|column| column.is_valid(row)).map(|column| column.value(row))
    }

    /// A reader of one detail that is a number or a time.
    pub fn numbers(&self, detail: Detail) -> impl Fn(usize) -> Option<i64> {
        let column = self.get(detail).and_then(|column| column.as_primitive_opt::<Int64Type>());
        move |row| column.filter(|column| column.is_valid(row)).map(|column| column.value(row))
    }

    /// The columns that a row has no values for, since they are as they were.
    pub fn unchanged(&self, row: usize) -> impl Iterator<Item = &[u8]> {
        let names = self.bytes(Detail::Unchanged)(row).and_then(|names| names.strip_suffix(&[0]));
        names.into_iter().flat_map(|names| names.split(|byte| *byte == 0))
    }

    /// Where in its topic a message was.
    pub fn message_position(&self, row: usize) -> Option<String> {
        let topic = String::from_utf8_lossy(self.bytes(Detail::Topic)(row)?);
        let partition = self.numbers(Detail::Partition)(row)?;
        Some(format!("topic {topic}, partition {partition}, offset {}", self.numbers(Detail::Offset)(row)?))
    }

    /// Sets a detail that few of `count` rows have, from those rows in order.
    pub fn set_sparse<V: AsRef<[u8]>>(
        &mut self,
        detail: Detail,
        count: usize,
        values: impl IntoIterator<Item = (usize, V)>,
    ) {
        let mut values = values.into_iter().peekable();
        if values.peek().is_some() {
            let column = (0..count).map(|row| values.next_if(|(at, _)| *at == row).map(|(_, value)| value));
            self.set(detail, Arc::new(BinaryArray::from_iter(column)));
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (Detail, &ArrayRef)> {
        self.columns.iter().map(|(detail, column)| (*detail, column))
    }

    pub fn map(&self, change: impl Fn(&ArrayRef) -> Result<ArrayRef>) -> Result<Self> {
        let columns = self.columns.iter().map(|(detail, column)| Ok((*detail, change(column)?)));
        Ok(Self {
            columns: columns.collect::<Result<_>>()?,
            visible_by: self.visible_by,
            recopy: self.recopy.clone(),
            key_schemas: self.key_schemas.clone(),
        })
    }

    pub fn memory_size(&self) -> usize {
        self.columns.values().map(|column| column.get_array_memory_size()).sum()
    }
}

pub struct DetailsBuilder(Vec<(Detail, ColumnBuilder)>);

impl DetailsBuilder {
    pub fn new(details: impl IntoIterator<Item = Detail>) -> Self {
        let builder = |detail| match detail {
            Detail::Time
            | Detail::ExactTime
            | Detail::Partition
            | Detail::FirstMiss
            | Detail::Deadline
            | Detail::Transaction => ColumnBuilder::new(&DataType::Int64),
            _ => ColumnBuilder::new(&DataType::Binary),
        };
        Self(details.into_iter().map(|detail| (detail, builder(detail))).collect())
    }

    #[inline]
    pub fn push<'a>(&mut self, value_of: impl Fn(Detail) -> Value<'a>) -> Result<()> {
        self.0.iter_mut().try_for_each(|(detail, column)| column.push(value_of(*detail)))
    }

    pub fn finish(&mut self) -> Result<Details> {
        let columns = self.0.iter_mut().map(|(detail, column)| Ok((*detail, column.finish()?)));
        Ok(Details { columns: columns.collect::<Result<_>>()?, ..Default::default() })
    }
}
