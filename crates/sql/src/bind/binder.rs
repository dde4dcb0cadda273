use std::collections::BTreeMap;

use sqlparser::ast;
use tenon_core::catalog::{SqlColumn, SqlTable};
use tenon_core::types::TextKind;
use tenon_core::{Name, Result};

use crate::expr::{Expr, Node};
use crate::functions::Library;
use crate::statement::Statement;

/// Finds what a query's names stand for.
pub trait Tables {
    /// The tables are numbered in the order of these calls, and the first is the stream.
    fn open(&mut self, name: &Name) -> Result<Relation>;
}

#[derive(Default)]
pub struct Relation {
    pub table: SqlTable,
    /// Whether it is a table of the source, whose columns have exact names.
    pub is_in_catalog: bool,
    /// The name under which a join can use its records' message keys.
    pub message_key: Option<&'static str>,
    /// Whether another database says how its keys compare.
    pub compares_keys_itself: bool,
    pub compares_keys_by_bytes: bool,
    /// Whether the spec says which of a key's rows to take.
    pub picks_duplicates: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Position {
    /// The stream too.
    Inner,
    Left,
    Exists,
}

pub struct BoundTable {
    /// No other has it.
    pub alias: Name,
    pub relation: Relation,
    pub position: Position,
    /// All must hold. Those of an inner join are among the query's filters instead.
    pub conditions: Vec<Expr>,
    /// Whether a `*` takes its columns.
    pub takes_all: bool,
}

pub struct Binder<'a> {
    pub statement: &'a Statement,
    pub library: Library<'a>,
    pub catalog: &'a mut dyn Tables,
    pub tables: Vec<BoundTable>,
    /// The equalities in which a column that has no type is read as the other side's, each with its sides as they were.
    pub untyped_equalities: Vec<(Expr, [Expr; 2])>,
    /// By where it starts in the text: where a table's name ends, and what the database would call it.
    pub spellings: BTreeMap<usize, (usize, String)>,
    /// Each operator and call that reads a reference, with its tables.
    pub written: Vec<(u64, String)>,
    /// The clauses of `WITH` that can be seen.
    pub named: Vec<&'a ast::Cte>,
    pub depth: usize,
}

impl Binder<'_> {
    /// Set if the expression is just a column.
    pub fn column_of(&self, expr: &Expr) -> Option<(&Relation, &SqlColumn)> {
        let Node::Column { table, name } = &expr.node else { return None };
        let relation = &self.tables[*table].relation;
        Some((relation, relation.table.columns.iter().find(|column| column.field.name() == name)?))
    }

    /// Whether it is a column of a file that nobody gave a type, or a message key.
    pub fn is_untyped(&self, expr: &Expr) -> bool {
        match self.column_of(expr) {
            Some((_, column)) => matches!(TextKind::of(&column.field), Some(TextKind::Untyped | TextKind::Json)),
            None => expr.as_column().is_some(),
        }
    }

    /// The query as the source's database can run it, if that has all of its tables and would join them alike.
    pub fn for_database(&self) -> Option<String> {
        let is_there = |table: &BoundTable| table.relation.table.spelled.is_some();
        let text = &self.statement.script.text;
        let mut sql = String::new();
        let mut from = 0;
        for (start, (end, spelled)) in &self.spellings {
            sql.extend([&text[from..*start], spelled]);
            from = *end;
        }
        self.tables.iter().all(is_there).then(|| sql + &text[from..])
    }
}
