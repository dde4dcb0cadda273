use tenon_core::Result;
use tenon_database::{Definition, Table, Tracked};

use super::event::{OnEntry, Query};
use crate::Dialect;
use crate::charset::Charset;
use crate::ddl::Statement;
use crate::point::Point;

/// What decoding has to ask the server.
pub trait Lookups {
    fn charset(&self, name: &str) -> Result<Charset>;

    fn charset_of_collation(&self, number: u16) -> Result<Charset>;

    /// Gives the entries of the last XA transaction with this id that lies within `before`. Returns false if the log no
    /// longer has it.
    fn replay_xa(&self, id: &str, before: &Point, on_entry: OnEntry<'_>) -> Result<bool>;

    /// Whether a write to this table is sure to change no other.
    fn is_plain(&self, table: &[String; 2]) -> Result<bool>;

    /// Whether changes cascade to it from tables that nothing watches, since the server logs such rows.
    fn has_unwatched_parents(&self, table: &Table) -> Result<bool>;

    /// Whether this name before a bracket is a keyword, or one of the server's own functions.
    fn is_built_in(&self, name: &str) -> Result<bool>;

    /// Whether there is a table of its name, or one comes soon after a statement at `micros` has removed it.
    fn comes_back(&self, table: &Table, micros: i64) -> Result<bool>;

    /// Whether the catalog has other columns for it.
    fn has_changed(&self, tracked: &Tracked<Point>) -> Result<bool>;

    /// The columns of the table that took this one's name in the last transaction of `swap`.
    fn swapped_in(&self, table: &Table, swap: &Point) -> Result<Definition>;
}

/// A statement is in its session's character set, unless the server wrote it.
pub fn parse<'a>(query: &Query<'a>, dialect: Dialect, lookups: &dyn Lookups) -> Result<Statement<'a>> {
    let is_utf8 = std::str::from_utf8(query.sql).is_ok();
    let charset = if is_utf8 { Charset::Unchanged } else { lookups.charset_of_collation(query.collation)? };
    let mut converted = Vec::new();
    let sql = String::from_utf8_lossy(charset.to_utf8(query.sql, &mut converted));
    Ok(Statement::parse(&sql, query.database, dialect, query.mode))
}
