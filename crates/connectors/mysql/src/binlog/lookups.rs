use tenon_core::Result;
use tenon_database::{Definition, Table};

use super::event::Query;
use crate::Dialect;
use crate::charset::Charset;
use crate::ddl::Statement;
use crate::point::Point;

/// What decoding has to ask the server.
pub trait Lookups {
    fn charset(&self, name: &str) -> Result<Charset>;

    fn charset_of_collation(&self, number: u16) -> Result<Charset>;

    /// Whether an XA transaction that was prepared `before` changed one of these. `None` if the log no longer says.
    fn was_changed_by_xa(&self, id: &str, before: &Point, tables: &[&Table]) -> Result<Option<bool>>;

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
