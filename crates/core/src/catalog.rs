//! What a database says of itself, so that a query can mean in Tenon what it means there.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_schema::{Field, Schema};

use crate::collation::Collation;
use crate::error::{Name, Result};
use crate::settings::Override;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Dialect {
    #[default]
    Postgres,
    MySql,
    MariaDb,
}

impl Dialect {
    /// MariaDB counts.
    pub fn is_mysql(self) -> bool {
        self != Self::Postgres
    }
}

/// The settings that a new connection has.
#[derive(Clone, Debug)]
pub struct Session {
    pub dialect: Dialect,
    /// A name such as `Europe/Paris`, or an offset east of UTC such as `+02:00`.
    pub time_zone: String,
    /// That of a quoted text.
    pub collation: String,
    /// How many more digits a MySQL quotient has after the point than its dividend.
    pub quotient_digits: u32,
    /// The last second since 1970 that MySQL's functions take as an instant.
    pub last_second: i64,
    pub has_english_months: bool,
    /// Whether a Postgres database holds its texts in UTF-8.
    pub is_unicode: bool,
}

#[derive(Clone, Debug, Default)]
pub struct SqlTable {
    pub columns: Vec<SqlColumn>,
    pub primary_key: Vec<String>,
    pub unique_keys: Vec<Vec<String>>,
    /// As a statement of the source's database would have it in `FROM`, if one can.
    pub spelled: Option<String>,
}

impl SqlTable {
    /// For one that is in no catalog.
    pub fn of(schema: &Schema, primary_key: &[String]) -> Self {
        let column = |field: &Arc<Field>| SqlColumn {
            field: Field::clone(field),
            declared: Declared::Plain,
            is_nullable: true,
            is_hidden: false,
        };
        Self {
            columns: schema.fields().iter().map(column).collect(),
            primary_key: primary_key.to_vec(),
            ..Default::default()
        }
    }
}

#[derive(Clone, Debug)]
pub struct SqlColumn {
    pub field: Field,
    pub declared: Declared,
    pub is_nullable: bool,
    /// Whether `*` leaves it out.
    pub is_hidden: bool,
}

/// What a column's type in its database means, beyond its type in Tenon.
#[derive(Clone, Debug, PartialEq)]
pub enum Declared {
    Plain,
    Integer(Integer),
    /// One that has too many digits for Tenon's, with its precision and scale.
    WideDecimal(u32, u32),
    /// With its collation.
    Text(TextType, String),
    /// Two values of the named type are equal if their texts are. With `has_one_spelling`, that goes for literals too.
    Labels {
        name: String,
        has_one_spelling: bool,
    },
    /// Whether it is stored in a form of the database's own, and not as it was written.
    Json {
        is_binary: bool,
    },
    /// A time with this many digits after the second.
    Fraction(u32),
    /// Its values can only be passed on.
    Opaque(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Integer {
    pub bits: u32,
    /// No value has more.
    pub digits: u32,
    pub is_unsigned: bool,
    /// Whether its text is more than its digits, as under `ZEROFILL`.
    pub has_own_text: bool,
}

impl Integer {
    pub fn signed(bits: u32) -> Self {
        Self { bits, digits: (1u128 << (bits - 1)).ilog10() + 1, is_unsigned: false, has_own_text: false }
    }

    pub fn unsigned(bits: u32) -> Self {
        Self { digits: (1u128 << bits).ilog10() + 1, is_unsigned: true, ..Self::signed(bits) }
    }

    pub fn range(self) -> std::ops::RangeInclusive<i128> {
        if self.is_unsigned { 0..=(1 << self.bits) - 1 } else { -(1 << (self.bits - 1))..=(1 << (self.bits - 1)) - 1 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TextType {
    Text,
    Varchar,
    /// Postgres's `char(n)`, with its width if that is known. Tenon holds it without its padding.
    Padded(Option<u32>),
    /// `citext`.
    Caseless,
    /// MySQL's `ENUM` and `SET`, which are numbers too.
    Listed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Case {
    Lower,
    Upper,
}

/// What `lower` or `upper` does under one collation.
#[derive(Default)]
pub struct Letters {
    /// Those that it changes.
    pub changed: HashMap<char, String>,
    /// Whether the lower case of Σ depends on its place in the word.
    pub has_final_sigma: bool,
}

pub trait Catalog {
    fn session(&self) -> Result<Session>;

    /// `overrides` are those of `columns` in the spec.
    fn table(&self, name: &Name, overrides: &[Override]) -> Result<SqlTable>;

    /// For each column of a reference's query on this database. `schema` is what the reference says of them.
    fn declarations(&self, _sql: &str, schema: &Schema) -> Result<Vec<Declared>> {
        Ok(vec![Declared::Plain; schema.fields().len()])
    }

    /// `None` if texts are equal only where their bytes are.
    fn equality(&self, collation: &str) -> Result<Option<Arc<Collation>>>;

    /// Whether it orders texts by their code points.
    fn is_binary(&self, collation: &str) -> Result<bool>;

    fn letters(&self, collation: &str, case: Case) -> Result<Letters>;

    /// Fails if the server would give null for a time in this named zone.
    fn check_time_zone(&self, _name: &str) -> Result<()> {
        Ok(())
    }

    /// Fails if the server does not take the statement.
    fn check_statement(&self, sql: &str) -> Result<()>;
}
