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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<ColumnOrigin>,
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

/// A table's columns at one moment.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Definition {
    pub columns: Vec<SourceColumn>,
    /// The character set that new columns get.
    pub charset: Option<String>,
    /// This and the rest are known only when it comes from the catalog.
    pub primary_key: Vec<String>,
    /// The columns by which ranges can be read, if any, each with its collation or an empty text.
    pub order: Vec<(String, String)>,
    /// The columns that would not be null in the rows from before they were added.
    pub filled: Vec<String>,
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
}

/// Another table has taken the name, so the rows themselves may be others.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Swap {
    /// An online schema change has filled it from this one.
    Rebuilt,
    Unrelated,
}
