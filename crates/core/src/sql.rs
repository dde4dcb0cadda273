//! What queries have in common, whichever database runs them.

use std::collections::BTreeSet;

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_schema::DataType;

use crate::{Error, Result, text};

/// A condition: the column has one of these values.
#[derive(Debug)]
pub struct Among {
    pub column: String,
    pub values: BTreeSet<Literal>,
}

/// A condition: the column's value lies in one of these. A time is in UTC, if the column has a zone.
#[derive(Debug)]
pub struct Between {
    pub column: String,
    pub intervals: Vec<Interval>,
}

/// With its ends. One that is `None` is open.
#[derive(Debug, Default)]
pub struct Interval {
    pub low: Option<Literal>,
    pub high: Option<Literal>,
}

impl Between {
    /// `column` is as a statement has it. `None` if every value passes.
    pub fn condition(&self, column: &str, spell: impl Fn(&Literal) -> String) -> Option<String> {
        let condition = |Interval { low, high }: &Interval| {
            let ends = [(low, ">="), (high, "<=")].into_iter();
            let ends = Vec::from_iter(
                ends.filter_map(|(end, sign)| Some(format!("{column} {sign} {}", spell(end.as_ref()?)))),
            );
            (!ends.is_empty()).then(|| ends.join(" AND "))
        };
        Some(format!("({})", self.intervals.iter().map(condition).collect::<Option<Vec<_>>>()?.join(" OR ")))
    }
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Literal {
    /// Only a sign, digits and a point.
    Number(String),
    Text(String),
    Bytes(Vec<u8>),
}

impl Literal {
    /// `None` for a null, and for a type that databases spell each in their own way.
    pub fn of(values: &dyn Array, row: usize) -> Option<Self> {
        match values.data_type() {
            _ if values.is_null(row) => None,
            DataType::Int32 | DataType::Int64 | DataType::Decimal128(..) => Some(Self::Number(text::cell(values, row))),
            DataType::Utf8 => Some(Self::Text(values.as_string::<i32>().value(row).to_owned())),
            DataType::FixedSizeBinary(_) => Some(Self::Text(text::cell(values, row))),
            DataType::Binary => Some(Self::Bytes(values.as_binary::<i32>().value(row).to_vec())),
            _ => None,
        }
    }

    pub fn hex(bytes: &[u8]) -> String {
        bytes.iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

/// A user's query as a table of a statement of ours.
pub struct Nested {
    /// Its clause of a `WITH`.
    pub clause: String,
    /// Each column's own name, and how the statement spells it.
    columns: Vec<(String, String)>,
}

impl Nested {
    pub const NAME: &str = "tenon_reference";

    /// A query's columns may share a name, or have one that no table can. They are then numbered.
    pub fn new<'a>(
        name: &str,
        query: &str,
        columns: impl Iterator<Item = &'a String>,
        quote: fn(&str) -> String,
    ) -> Self {
        let names = Vec::from_iter(columns);
        let is_plain =
            |name: &&String| name.len() < 64 && name.chars().all(|c| c.is_alphanumeric() || "_.".contains(c));
        let distinct = BTreeSet::from_iter(names.iter().map(|name| name.to_lowercase()));
        let keeps_names = distinct.len() == names.len() && names.iter().all(is_plain);
        let spell = |(at, name): (usize, &&String)| if keeps_names { quote(name) } else { format!("c{at}") };
        let spelled = Vec::from_iter(names.iter().enumerate().map(spell));
        let list = if keeps_names { String::new() } else { format!(" ({})", spelled.join(", ")) };
        // The query may end in a comment.
        let clause = format!("{name}{list} AS ({}\n)", without_semicolon(query));
        Self { clause, columns: names.into_iter().cloned().zip(spelled).collect() }
    }

    pub fn columns(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().map(|(_, spelled)| spelled.as_str())
    }

    pub fn column(&self, name: &str) -> Result<&str> {
        let found = self.columns.iter().find(|(own, _)| own == name);
        found.map(|(_, spelled)| spelled.as_str()).ok_or_else(|| Error::failed(format!("it has no column `{name}`")))
    }

    /// For one that is called `NAME`.
    pub fn select(&self, what: &str, condition: &str) -> String {
        format!("WITH {} SELECT {what} FROM {} WHERE {condition}", self.clause, Self::NAME)
    }
}

pub fn without_semicolon(query: &str) -> &str {
    let is_comment = |line: &str| {
        line.is_empty()
            || line.starts_with("--")
            || line.starts_with('#')
            || (line.starts_with("/*") && line.ends_with("*/"))
    };
    match query.rsplit_once(';') {
        Some((statement, rest)) if rest.lines().map(str::trim).all(is_comment) => without_semicolon(statement),
        _ => query,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_semicolon_that_ends_the_statement_is_cut() {
        for query in ["SELECT 1", "SELECT 1;\n", "SELECT 1;; -- all\n/* done */"] {
            assert_eq!(without_semicolon(query), "SELECT 1");
        }
        assert_eq!(without_semicolon("SELECT ';' AS a"), "SELECT ';' AS a");
    }
}
