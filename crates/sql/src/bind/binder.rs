use std::collections::BTreeMap;

use arrow_schema::Field;
use sqlparser::ast;
use tenon_core::catalog::{SqlColumn, SqlTable};
use tenon_core::types::TextKind;
use tenon_core::{Name, Result, Span};

use super::reduction::{Calls, Reduction};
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
    /// What its messages have beside their columns: their key, and their time.
    pub envelope: Vec<Field>,
    /// The column of its records' times, if it keeps each for as long as a join can need it.
    pub history: Option<String>,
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
    /// Whether it stands in an expression, and not in a `FROM`.
    pub is_subquery: bool,
    /// The place of an `ORDER BY` that only sorts it, in a subquery or a `WITH`.
    pub sorted_at: Option<Span>,
    /// Set if one row is made of its many. `conditions` are then of that row.
    pub reduction: Option<Reduction>,
}

impl BoundTable {
    /// A bit for each table that its own conditions depend on.
    pub fn reads(&self) -> u64 {
        let reducing = self.reduction.iter().flat_map(Reduction::expressions);
        self.conditions.iter().chain(reducing).fold(0, |all, own| all | own.tables)
    }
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
    /// Set where an aggregate may stand.
    pub calls: Option<Calls>,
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
        let Node::Column { table, name } = &expr.node else { return false };
        let Relation { table, envelope, .. } = &self.tables[*table].relation;
        let mut fields = table.columns.iter().map(|column| &column.field).chain(envelope);
        matches!(
            fields.find(|field| field.name() == name).and_then(TextKind::of),
            Some(TextKind::Untyped | TextKind::Json)
        )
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
        (self.tables.iter().all(is_there) && !self.library.is_beyond_the_database.get()).then(|| sql + &text[from..])
    }
}
