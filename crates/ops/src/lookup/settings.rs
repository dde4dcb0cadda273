use std::sync::Arc;
use std::time::Duration;

use arrow_schema::Field;
use tenon_core::collation::Collation;
use tenon_core::{Name, types};
use tenon_sql::Search;

use crate::Lineage;

/// Stands for the message key on either side of `on`.
pub const MESSAGE_KEY: &str = "$key";
/// What a query calls a message's timestamp.
pub const MESSAGE_TIME: &str = "$time";

pub fn message_time_field() -> Field {
    Field::new(MESSAGE_TIME, types::timestamptz(), true)
}

/// For a topic of which every record counts, and not each key's last.
#[derive(Clone)]
pub struct History {
    pub time: Name,
    pub lateness: Duration,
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

/// Whether a change of the reference has the target's rows joined again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnChange {
    Ignore,
    Repair,
}

/// What becomes of rows that share a key and differ in the selected columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Duplicates {
    Fail,
    First,
    Last,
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
    /// That of the reference's column, once the step is bound.
    pub collation: Option<Arc<Collation>>,
}

impl KeyPair {
    pub fn new(event: Name, reference: Name) -> Self {
        Self { event, reference, collation: None }
    }
}

/// One step of `enrich`, without its reference's source.
#[derive(Clone)]
pub struct JoinSettings {
    pub table: Name,
    pub on: Vec<KeyPair>,
    pub select: Select,
    /// From a reference column's own name to its name in the output.
    pub renames: Vec<(Name, Name)>,
    pub join_type: JoinType,
    pub merge: Merge,
    pub ignore_case: bool,
    pub duplicates: Duplicates,
    pub within: Option<Duration>,
    pub search: Option<Arc<Search>>,
    pub rekey: bool,
    pub on_change: OnChange,
    /// The parts of the key, among the selected columns too, whose values a repair is told when they change.
    pub traced: Vec<usize>,
}

impl JoinSettings {
    pub fn output_name(&self, column: &str) -> String {
        match self.renames.iter().find(|(from, _)| from.value == column) {
            Some((_, to)) => to.value.clone(),
            None if self.merge == Merge::Prefix => format!("{}.{column}", self.table),
            None => column.to_owned(),
        }
    }

    /// Those that it needs of its reference, or `None` for all.
    pub fn reference_columns(&self) -> Option<Vec<Name>> {
        let Select::Columns(selected) = &self.select else { return None };
        Some(self.on.iter().map(|pair| &pair.reference).chain(selected).cloned().collect())
    }

    pub fn is_sorted(&self) -> bool {
        self.search.is_some() || self.within.is_some()
    }

    pub fn is_windowed(&self) -> bool {
        self.within.is_some() || self.search.as_ref().is_some_and(|search| search.window.is_some())
    }

    /// The event's columns on which a match depends, with the key's first.
    pub fn reads(&self) -> Vec<String> {
        let Select::Columns(selected) = &self.select else {
            return self.on.iter().map(|pair| pair.event.value.clone()).collect();
        };
        let searched = self.search.iter().flat_map(|search| &search.bound_inputs() | &search.pair_inputs());
        let searched = searched.filter(|name| selected.iter().all(|own| self.output_name(own) != *name));
        self.on.iter().map(|pair| pair.event.value.clone()).chain(searched).collect()
    }

    /// Whether two rows of one key can be told apart, and must not be.
    pub fn fails_on_duplicates(&self) -> bool {
        self.duplicates == Duplicates::Fail && self.join_type.projects()
    }

    /// With these as the columns that it writes.
    pub fn lineage(&self, mut writes: Vec<String>) -> Lineage {
        writes.extend(self.rekey.then(|| MESSAGE_KEY.to_owned()));
        Lineage {
            span: self.table.span,
            reads: self.reads(),
            writes,
            drops_rows: self.join_type != JoinType::Left,
            is_repaired: self.on_change == OnChange::Repair,
            ..Default::default()
        }
    }

    /// The join as a stored position remembers it. The order of the pairs does not matter.
    pub fn signature(&self) -> String {
        let mut pairs: Vec<_> = self.on.iter().map(|pair| format!("{}={}", pair.event, pair.reference)).collect();
        pairs.sort();
        format!("{} {} on {}", self.join_type.name(), self.table, pairs.join(","))
    }
}

/// What happens to a batch that arrives before the reference's first load.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColdStart {
    Wait,
    /// After this long, batches are all misses. `pass` is a wait of zero.
    WaitAtMost(Duration),
    Drop,
}
