use std::collections::BTreeSet;
use std::sync::Arc;

use tenon_core::Name;
use tenon_core::collation::Collation;

use crate::expr::Expr;
use crate::search::Search;

pub struct Query {
    /// The stream, and then the references in the order in which they were opened.
    pub tables: Vec<UsedTable>,
    pub stages: Vec<Stage>,
    /// Each column of the target, with the batch's column that it is.
    pub outputs: Vec<(Name, String)>,
    /// All on which its result depends but the rows and the spec. Positions store a digest of it.
    pub essence: Vec<String>,
    /// Set if the source's database can run it.
    pub for_database: Option<String>,
    /// Whether that would have only one right answer, which a target can be compared with.
    pub is_determined: bool,
}

pub struct UsedTable {
    pub alias: Name,
    /// Those that are read.
    pub columns: BTreeSet<String>,
    /// Whether a new column of the table would be one of the result.
    pub takes_all: bool,
}

pub enum Stage {
    /// Drops the rows for which the condition is not true. One that fails on a row keeps it for a later filter, unless it `raises`.
    Filter {
        condition: Expr,
        raises: bool,
    },
    /// `purpose` says in a message what the value is for.
    Compute {
        name: String,
        value: Expr,
        purpose: String,
    },
    Join(Box<Join>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum JoinKind {
    Inner,
    Left,
    /// A left join for which any row of a key will do.
    Any,
}

pub struct Join {
    pub table: usize,
    pub kind: JoinKind,
    pub keys: Vec<JoinKey>,
    /// Of the table's columns, or of its derivation's.
    pub selected: BTreeSet<String>,
    /// Set unless the table's rows are held as they are.
    pub derivation: Option<Derivation>,
    /// Set if the key, which may then have no parts, is not all that finds the row.
    pub search: Option<Arc<Search>>,
}

pub struct JoinKey {
    /// A column of the batch.
    pub event: String,
    pub reference: String,
    pub collation: Option<Arc<Collation>>,
    /// Set if the rows that use a value of this part can be found by that value: the table and the column that have it.
    pub found_in: Option<(usize, String)>,
}

/// What is made of a reference's rows before they are held.
#[derive(Clone)]
pub struct Derivation {
    pub filter: Option<Expr>,
    pub columns: Vec<Derived>,
    /// All on which those depend but the rows.
    pub essence: Vec<String>,
}

#[derive(Clone)]
pub struct Derived {
    pub name: String,
    pub value: Expr,
    /// Whether it holds the text of the value's fault, and not the value.
    pub is_fault: bool,
}
