use std::time::Duration;

use super::Name;

/// Stands for the message key on either side of `on`.
pub const MESSAGE_KEY: &str = "$key";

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
