use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// A column of a source table. Positions store it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SourceColumn {
    pub name: String,
    /// As the database spells it.
    #[serde(rename = "type")]
    pub declared_type: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub charset: Option<String>,
    /// Whether `columnFilter` names it, or did under an earlier name.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub listed: bool,
    /// Whether `columns` has it read as text, or did under an earlier name.
    #[serde(default, rename = "asText", skip_serializing_if = "std::ops::Not::not")]
    pub as_text: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<ColumnOrigin>,
}

impl SourceColumn {
    /// Takes what the spec has said of the same column.
    pub fn keep_settings_of(&mut self, earlier: &Self) {
        self.listed = earlier.listed;
        self.as_text = earlier.as_text;
    }
}

/// What a catalog says of a column besides its name and type. It stands in for the statements that its log lacks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ColumnOrigin {
    /// The OIDs of the table, and of its entry in the publication if it has one.
    pub table: [u32; 2],
    pub number: i16,
    /// The type's OID and modifier, as the log gives them.
    #[serde(rename = "type")]
    pub type_id: (u32, i32),
    /// The transaction that last altered the column. Zero if only the log has shown it.
    pub version: u32,
    /// The sum of the table's file numbers, which changes when its rows are rewritten.
    pub storage: u64,
}

/// What a catalog says of the things through which a table's rows can change with no word in its log. Positions store it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Contents {
    /// The partitions that hold its rows, or the tables that inherit from it, in the order of their OIDs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<Part>,
    /// Whether those inherit from it, each with columns and keys of its own.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub inherit: bool,
    /// By the OID of a column's type, a digest of each enum label and each composite type that is within it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<u32, Vec<i32>>,
    /// The transaction that last altered the publication's options.
    pub publication: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Part {
    pub oid: u32,
    /// The number of its file.
    pub file: u32,
    /// Changes whenever it joins the table anew. Zero if only the log has shown it.
    pub joined: u32,
}

/// A table's columns at one moment.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Definition {
    pub columns: Vec<SourceColumn>,
    /// The character set that new columns get.
    pub charset: Option<String>,
    pub contents: Option<Contents>,
    /// This and the rest are known only when it comes from the catalog.
    pub primary_key: Vec<String>,
    /// The columns by which ranges can be read, if any, each with its collation or an empty text.
    pub order: Vec<(String, String)>,
    /// The columns that would not be null in the rows from before they were added.
    pub filled: Vec<String>,
    pub unique_keys: Vec<Vec<String>>,
    /// The generated columns that the log lacks.
    pub unlogged: Vec<String>,
}

/// How a table's columns changed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Alteration {
    pub definition: Definition,
    /// For each column, its place before, unless it is new.
    pub lineage: Vec<Option<usize>>,
    /// The columns whose values in the rows that were there may have changed, with no word of it in the log.
    pub rewritten: Vec<usize>,
    pub swap: Option<Swap>,
    pub hidden: Option<Hidden>,
}

/// What has happened to a table's rows, with no word in the log of which rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hidden {
    Additions,
    /// And any other change.
    Removals,
}

/// Another table has taken the name, so the rows themselves may be others.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Swap {
    /// An online schema change has filled it from this one.
    Rebuilt,
    Unrelated,
}
