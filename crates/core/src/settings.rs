//! What a spec says of a table, whichever connector reads or writes it.

use std::time::Duration;

use arrow_schema::{DataType, Schema};
use serde::{Deserialize, Serialize};

use crate::text::{DatePattern, EpochUnit};
use crate::{Detail, Error, Located, Name, Result, Shape, types};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum WriteMode {
    Upsert,
    Append,
}

impl WriteMode {
    pub fn name(self) -> &'static str {
        match self {
            Self::Upsert => "upsert",
            Self::Append => "append",
        }
    }
}

/// What to read of one source table, file, glob or union of topics.
#[derive(Clone, Debug, Default)]
pub struct SourceTable {
    pub name: Name,
    pub primary_key: Option<Vec<Name>>,
    pub write_mode: Option<Located<WriteMode>>,
    pub columns: Option<Vec<Column>>,
    /// What `columns` says of a database's.
    pub overrides: Vec<Override>,
    pub column_filter: Option<Vec<Name>>,
    /// Whether the user vouches for a `primaryKey` that no index enforces, or that several tables share.
    pub assume_unique: bool,
    /// The columns that `on` names: those that `enrich` looks up, or in which it finds a followed row.
    pub lookup_columns: Vec<String>,
    /// The topics of a union after the first, which is `name`.
    pub more_topics: Vec<Name>,
    /// Tells this table from every other of any pipeline. Positions and resends may be stored under it.
    pub id: String,
    /// Those that a source leaves out unless they are asked for.
    pub details: Vec<Detail>,
    /// The longest that a resent message waits for its next pass.
    pub resend_interval: Duration,
    pub role: Role,
    /// Whether a pattern has taken it, so that it may come and go.
    pub is_matched: bool,
    /// Of a followed table: whether an event that is joined to later values stays so.
    pub keeps_history: bool,
    /// Whether a query is bound to the names and the exact types of the columns that it keeps.
    pub is_queried: bool,
    /// Whether its target takes no documents.
    pub needs_columns: bool,
    /// Whether its target can look up the values that an update leaves out.
    pub recalls_values: bool,
    /// Of a reference: whether only its recent records can match.
    pub is_matched_by_time: bool,
    /// Whether its partitions are read abreast, by their messages' times.
    pub is_read_by_time: bool,
}

/// A table that follows others is added to its source just before them.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Role {
    #[default]
    Alone,
    Follows,
    Followed,
}

impl SourceTable {
    pub fn write_mode(&self, has_key: bool) -> WriteMode {
        let default = if has_key { WriteMode::Upsert } else { WriteMode::Append };
        self.write_mode.as_deref().copied().unwrap_or(default)
    }

    pub fn is_followed(&self) -> bool {
        self.role == Role::Followed
    }

    /// Whether a step writes messages back to its topic.
    pub fn resends(&self) -> bool {
        self.details.contains(&Detail::OriginalValue)
    }

    pub fn topics(&self) -> impl Iterator<Item = &Name> {
        std::iter::once(&self.name).chain(&self.more_topics)
    }

    pub fn keeps(&self, column: &str) -> bool {
        self.column_filter.as_ref().is_none_or(|kept| kept.iter().any(|name| name.value == column))
    }

    pub fn remedy(&self, column: &str) -> Option<Remedy> {
        self.overrides.iter().find(|given| given.name.value == column).map(|given| given.remedy)
    }

    /// What `columnFilter` leaves of a shape.
    pub fn filtered(&self, whole: &Shape) -> Result<Shape> {
        let (Shape::Rows(schema), Some(kept)) = (whole, &self.column_filter) else { return Ok(whole.clone()) };
        Error::all(kept.iter().filter_map(|name| types::find_column(schema, name, &format!("`{}`", self.name)).err()))?;
        let fields = schema.fields().iter().filter(|field| self.keeps(field.name())).cloned();
        Ok(Shape::Rows(Schema::new(Vec::from_iter(fields)).into()))
    }

    pub fn declared_key(&self) -> Option<Vec<String>> {
        self.primary_key.as_ref().map(|key| key.iter().map(|name| name.value.clone()).collect())
    }
}

/// How a database's column takes the values that its own type in Tenon cannot hold.
#[derive(Clone, Debug, PartialEq)]
pub struct Override {
    pub name: Name,
    pub remedy: Remedy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remedy {
    /// All its values are read as text.
    Text,
    Null,
}

/// A declared column of a JSON or CSV input.
#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub name: Name,
    pub data_type: DataType,
    /// A JSON pointer or a header, if the value is not found under `name`.
    pub from: Option<String>,
    pub format: Option<ColumnFormat>,
}

/// How a date, a time or a number is written, where the text alone does not say.
#[derive(Clone, Debug, PartialEq)]
pub enum ColumnFormat {
    /// As a count since 1970.
    Epoch(EpochUnit),
    Pattern(DatePattern),
    /// As Kafka Connect writes a decimal: the bytes of its digits, at the column's scale.
    Base64,
    /// A number that is written out.
    Text,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Json,
    /// JSON with each record in a Debezium change envelope.
    Debezium,
    Csv,
    Tsv,
    Parquet,
}

/// What the topics of a stream keep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retention {
    /// `None` if they keep messages for ever.
    pub millis: Option<u64>,
    pub is_compacted: bool,
    pub keys: MessageKeying,
}

/// What a sample shows of a stream's message keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MessageKeying {
    /// Each is one row's.
    ByRow,
    /// They are something else than the primary key, so several rows may share one.
    Other,
    Unknown,
}
