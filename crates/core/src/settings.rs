//! The parts of a checked spec that connectors and joins are built from.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use arrow_schema::{DataType, Schema};
use serde::{Deserialize, Serialize};

use crate::text::DatePattern;
use crate::{Detail, Error, Located, Result, Secret, Shape, types};

pub type Name = Located<String>;

/// Stands for the message key on either side of `on`.
pub const MESSAGE_KEY: &str = "$key";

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
    pub column_filter: Option<Vec<Name>>,
    /// The columns of the source that `enrich` looks up.
    pub lookup_columns: Vec<String>,
    /// The topics of a union after the first, which is `name`.
    pub more_topics: Vec<Name>,
    /// Tells this table from every other of any pipeline. Kafka keeps its position and its resends under it.
    pub id: String,
    /// Those that a source leaves out unless they are asked for.
    pub details: Vec<Detail>,
    /// The longest that a resent message waits for its next pass.
    pub resend_interval: Duration,
    pub role: Role,
}

/// A table that follows others is added to its source just before them.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Role {
    #[default]
    Alone,
    Follows,
    /// With the columns in which a row is looked up, if only one row should have their values.
    Followed {
        unique: Vec<String>,
    },
}

impl SourceTable {
    pub fn write_mode(&self, has_key: bool) -> WriteMode {
        let default = if has_key { WriteMode::Upsert } else { WriteMode::Append };
        self.write_mode.as_deref().copied().unwrap_or(default)
    }

    pub fn is_followed(&self) -> bool {
        matches!(self.role, Role::Followed { .. })
    }

    pub fn topics(&self) -> impl Iterator<Item = &Name> {
        std::iter::once(&self.name).chain(&self.more_topics)
    }

    pub fn keeps(&self, column: &str) -> bool {
        self.column_filter.as_ref().is_none_or(|kept| kept.iter().any(|name| name.value == column))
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

/// A declared column of a JSON or CSV input.
#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub name: Name,
    pub data_type: DataType,
    /// A JSON pointer or a header, if the value is not found under `name`.
    pub from: Option<String>,
    pub format: Option<TimeFormat>,
}

/// How a date or a time is written, where the text alone does not say.
#[derive(Clone, Debug, PartialEq)]
pub enum TimeFormat {
    /// As a count since 1970.
    Epoch(EpochUnit),
    Pattern(DatePattern),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EpochUnit {
    Days,
    Seconds,
    Millis,
    Micros,
    Nanos,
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

/// How files are encoded, where their names and contents do not say.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FileOptions {
    pub format: Option<Format>,
    pub csv: CsvOptions,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CsvOptions {
    pub delimiter: Option<u8>,
    pub encoding: Option<String>,
    pub header: HeaderLine,
    /// A point or a comma.
    pub decimal_mark: Option<char>,
    /// Unquoted text that means null, besides an empty cell.
    pub null: Option<String>,
    pub escape_formulas: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HeaderLine {
    Detected,
    At(u64),
    Absent,
}

impl Default for CsvOptions {
    fn default() -> Self {
        Self {
            delimiter: None,
            encoding: None,
            header: HeaderLine::Detected,
            decimal_mark: None,
            null: None,
            escape_formulas: true,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Cluster {
    /// `host:port`, sorted and with commas between.
    pub brokers: String,
    pub properties: BTreeMap<String, Secret>,
}

/// How a database's tables are copied.
#[derive(Clone, Copy, Debug)]
pub struct CopySettings {
    pub chunk_rows: u64,
    pub workers: usize,
}

/// Where a first run starts in a topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StartFrom {
    Earliest,
    Latest,
    /// Milliseconds since 1970.
    Time(i64),
}

/// How Iceberg tables are written.
#[derive(Clone, Copy, Debug)]
pub struct IcebergSettings {
    /// The least that a table has.
    pub format_version: u8,
    /// Absent if it is the table's own.
    pub target_file_size: Option<usize>,
    pub maintenance: Option<Maintenance>,
}

impl Default for IcebergSettings {
    fn default() -> Self {
        Self { format_version: 2, target_file_size: None, maintenance: Some(Maintenance::default()) }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Maintenance {
    pub compact: bool,
    pub expire: bool,
    /// This and the next are the table's own if absent.
    pub keep_snapshots: Option<usize>,
    pub keep_for: Option<Duration>,
    pub delete_after: Duration,
    pub orphans_after: Option<Duration>,
}

impl Default for Maintenance {
    fn default() -> Self {
        let delete_after = Duration::from_secs(3600);
        Self { compact: true, expire: true, keep_snapshots: None, keep_for: None, delete_after, orphans_after: None }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct PartitionField {
    pub column: Name,
    /// As Iceberg spells it, such as `day` or `bucket[16]`.
    pub transform: String,
}

#[derive(Clone, Debug)]
pub enum CatalogSettings {
    Embedded { folder: PathBuf },
    Rest(RestSettings),
}

#[derive(Clone, Debug, Default)]
pub struct RestSettings {
    pub uri: String,
    pub warehouse: Option<String>,
    pub prefix: Option<String>,
    pub client_id: Option<String>,
    pub client_secret: Option<Secret>,
    pub scope: Option<String>,
    pub token: Option<Secret>,
    /// The token endpoint, if it is not the catalog's own.
    pub token_uri: Option<String>,
    pub properties: BTreeMap<String, Secret>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinType {
    Left,
    Inner,
    Semi,
    Anti,
}

impl JoinType {
    pub fn name(self) -> &'static str {
        match self {
            Self::Left => "left",
            Self::Inner => "inner",
            Self::Semi => "left semi",
            Self::Anti => "left anti",
        }
    }

    /// Whether the join adds columns, rather than only testing for a match.
    pub fn projects(self) -> bool {
        matches!(self, Self::Left | Self::Inner)
    }
}

/// How reference columns are named in the output, and who wins a clash.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Merge {
    Prefix,
    Stream,
    Table,
}

/// When a row that is in its target is joined again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnChange {
    Ignore,
    Repair,
    /// Only when the repair of an earlier step has changed its lookup key.
    Inherit,
}

#[derive(Clone, Debug)]
pub enum Select {
    All,
    Columns(Vec<Name>),
}

#[derive(Clone, Debug)]
pub struct KeyPair {
    pub event: Name,
    pub reference: Name,
}

/// One step of `enrich`, without its reference's source.
#[derive(Clone, Debug)]
pub struct JoinSettings {
    pub table: Name,
    pub on: Vec<KeyPair>,
    pub select: Select,
    /// From a reference column's own name to its name in the output.
    pub renames: Vec<(Name, Name)>,
    pub join_type: JoinType,
    pub merge: Merge,
    pub ignore_case: bool,
    pub within: Option<Duration>,
    pub rekey: bool,
    pub on_change: OnChange,
}

impl JoinSettings {
    pub fn output_name(&self, column: &str) -> String {
        match self.renames.iter().find(|(from, _)| from.value == column) {
            Some((_, to)) => to.value.clone(),
            None if self.merge == Merge::Prefix => format!("{}.{column}", self.table),
            None => column.to_owned(),
        }
    }

    /// Whether it could add a column of this name, whatever its reference has.
    pub fn may_add(&self, name: &str) -> bool {
        match &self.select {
            Select::Columns(columns) => columns.iter().any(|column| self.output_name(column) == name),
            Select::All if self.merge != Merge::Prefix => true,
            Select::All => {
                name.starts_with(&self.output_name("")) || self.renames.iter().any(|(_, to)| to.value == name)
            }
        }
    }

    /// The join as a stored position remembers it. The order of the pairs does not matter.
    pub fn signature(&self) -> String {
        let mut pairs: Vec<_> = self.on.iter().map(|pair| format!("{}={}", pair.event, pair.reference)).collect();
        pairs.sort();
        format!("{} {} on {}", self.join_type.name(), self.table, pairs.join(","))
    }
}
