use arrow_array::ArrayRef;
use arrow_schema::DataType;
use base64::prelude::{BASE64_STANDARD, Engine};
use tenon_core::{Batch, ColumnBuilder, Detail, Result, Value, now_micros, types};

/// What a column of `metadata` holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fact {
    Op,
    CommitTime,
    IngestTime,
    Position,
    SourceTable,
    MessageKey,
}

pub const FACTS: [(&str, Fact); 6] = [
    ("op", Fact::Op),
    ("commit_ts", Fact::CommitTime),
    ("ingest_ts", Fact::IngestTime),
    ("position", Fact::Position),
    ("source_table", Fact::SourceTable),
    ("msg_key", Fact::MessageKey),
];

impl Fact {
    pub fn name(self) -> &'static str {
        FACTS.iter().find(|(_, fact)| *fact == self).map_or("", |(name, _)| name)
    }

    pub fn data_type(self) -> DataType {
        if matches!(self, Self::CommitTime | Self::IngestTime) { types::timestamptz() } else { DataType::Utf8 }
    }

    /// What a source leaves out unless it is asked for.
    pub fn optional_detail(self) -> Option<Detail> {
        match self {
            Self::CommitTime => Some(Detail::ExactTime),
            Self::Position => Some(Detail::Position),
            Self::SourceTable => Some(Detail::Topic),
            Self::Op | Self::IngestTime | Self::MessageKey => None,
        }
    }

    pub fn column(self, batch: &Batch, source_table: &str) -> Result<ArrayRef> {
        let [key, topic, position] =
            [Detail::Key, Detail::Topic, Detail::Position].map(|detail| batch.details.bytes(detail));
        let time = batch.details.numbers(Detail::ExactTime);
        let now = now_micros();
        let mut column = ColumnBuilder::new(&self.data_type());
        for (row, op) in batch.ops.iter().enumerate() {
            match self {
                Self::Op => column.push(Value::Bytes(op.name().as_bytes())),
                Self::CommitTime => column.push(time(row).into()),
                Self::IngestTime => column.push(Value::Int(now)),
                Self::Position => column.push(position(row).into()),
                Self::SourceTable => column.push(Value::Bytes(topic(row).unwrap_or(source_table.as_bytes()))),
                Self::MessageKey => match key(row) {
                    Some(key) if std::str::from_utf8(key).is_err() => {
                        column.push(Value::Bytes(BASE64_STANDARD.encode(key).as_bytes()))
                    }
                    key => column.push(key.into()),
                },
            }?;
        }
        column.finish()
    }
}
