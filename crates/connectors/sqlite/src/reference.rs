use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use arrow_schema::{DataType, Field, Schema, SchemaRef};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags, Statement};
use tenon_core::collation::{Collation, Rule};
use tenon_core::sql::{Among, Literal, Nested};
use tenon_core::types::TextKind;
use tenon_core::{Context, Error, Finder, Name, OnBatch, Reference, Result, RowsBuilder, Stop, Wanted};

use crate::values::{Sample, convert, declared, mistyped};

/// A lock that lasts longer is a transient error. Nothing can stop this wait.
const LONGEST_WAIT_FOR_A_LOCK: Duration = Duration::from_secs(2);
const INSTRUCTIONS_BETWEEN_LOOKS: i32 = 10_000;

#[derive(Clone)]
pub struct SqliteReference {
    path: PathBuf,
    query: Name,
    schema: SchemaRef,
    stop: Stop,
}

fn failure(error: rusqlite::Error) -> Error {
    match error.sqlite_error_code() {
        Some(ErrorCode::OperationInterrupted) => Error::stopped(),
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => Error::transient(error),
        _ => Error::failed(error),
    }
}

fn quote(identifier: &str) -> String {
    format!("\"{}\"", identifier.replace('"', "\"\""))
}

impl SqliteReference {
    pub fn new(path: PathBuf, query: Name, stop: &Stop) -> Self {
        Self { path, query, schema: Schema::empty().into(), stop: stop.clone() }
    }

    fn open(&self) -> rusqlite::Result<Connection> {
        let mut connection = Connection::open_with_flags(&self.path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        connection.busy_timeout(LONGEST_WAIT_FOR_A_LOCK)?;
        // Otherwise a misspelt name in double quotes is taken for a text.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
        let stop = self.stop.clone();
        connection.progress_handler(INSTRUCTIONS_BETWEEN_LOOKS, Some(move || stop.is_raised()))?;
        Ok(connection)
    }

    /// Opens the file anew, since it may have been replaced.
    fn with_statement<T>(&self, sql: &str, work: impl FnOnce(&mut Statement<'_>) -> Result<T>) -> Result<T> {
        let connection = self.open().map_err(failure)?;
        let prepared = connection.prepare(sql).map_err(|error| failure(error).at(self.query.span));
        let mut statement = prepared.within(self.path.display())?;
        if statement.column_count() == 0 || !statement.readonly() {
            return Err(Error::failed("the query must be a SELECT").at(self.query.span));
        }
        work(&mut statement)
    }

    fn nested(&self) -> Nested {
        Nested::new(Nested::NAME, &self.query, self.schema.fields().iter().map(|field| field.name()), quote)
    }

    fn read(&self, statement: &mut Statement<'_>, on_batch: OnBatch<'_>) -> Result<()> {
        let mut rows = RowsBuilder::new(self.schema.clone());
        let mut found = statement.raw_query();
        let mut scratch = Vec::new();
        while let Some(row) = found.next().map_err(failure)? {
            for (at, (values, field)) in rows.columns.iter_mut().zip(self.schema.fields()).enumerate() {
                let stored = row.get_ref(at).map_err(failure)?;
                values
                    .push(convert(stored, field.data_type(), &mut scratch).ok_or_else(|| mistyped(field, stored))?)?;
            }
            rows.end_row();
            if rows.is_full() {
                on_batch(rows.finish()?)?;
            }
        }
        on_batch(rows.finish()?)
    }
}

/// Reads only as far as it takes to settle the types that are not declared.
fn fields(statement: &mut Statement<'_>, row_limit: usize) -> Result<Vec<Field>> {
    let columns = statement.columns().map(|column| (column.name().to_owned(), column.decl_type().and_then(declared)));
    let columns = Vec::from_iter(columns);
    let mut samples = Vec::from_iter(columns.iter().map(|(_, declared)| declared.is_none().then(Sample::default)));
    let mut rows = statement.raw_query();
    for _ in 0..row_limit {
        if !samples.iter().flatten().any(Sample::is_open) {
            break;
        }
        let Some(row) = rows.next().map_err(failure)? else { break };
        for (at, sample) in samples.iter_mut().enumerate() {
            if let Some(sample) = sample {
                sample.add(row.get_ref(at).map_err(failure)?.data_type());
            }
        }
    }
    let fields = columns.into_iter().zip(samples).map(|((name, declared), sample)| {
        let data_type = declared.or_else(|| sample?.data_type());
        data_type.map_or_else(|| TextKind::Untyped.field(&name), |data_type| Field::new(&name, data_type, true))
    });
    Ok(fields.collect())
}

impl Reference for SqliteReference {
    fn describe(&mut self, _: &Wanted, row_limit: usize) -> Result<SchemaRef> {
        self.schema = Schema::new(self.with_statement(&self.query, |statement| fields(statement, row_limit))?).into();
        Ok(self.schema.clone())
    }

    /// SQLite does not say which collation a result has, so a text is put into the column and compared.
    fn collation(&mut self, column: &str) -> Result<Option<Arc<Collation>>> {
        let collation = |name, rule| Some(Arc::new(Collation::new(name, rule)));
        match self.schema.field_with_name(column)?.data_type() {
            DataType::Utf8 => {}
            // It is how SQLite holds any fraction.
            DataType::Float64 => return Ok(collation("REAL", Rule::Numeric)),
            _ => return Ok(None),
        }
        let nested = self.nested();
        let no_rows = nested.select(&format!("{} AS k", nested.column(column)?), "0");
        let sql = format!("SELECT k = 'A', k = 'a ' FROM ({no_rows} UNION ALL SELECT 'a' LIMIT 1)");
        let compare = |statement: &mut Statement<'_>| statement.query_row([], |row| row.try_into()).map_err(failure);
        Ok(match self.with_statement(&sql, compare)? {
            (true, _) => collation("NOCASE", Rule::AsciiCase),
            (_, true) => collation("RTRIM", Rule::Padded),
            (false, false) => None,
        })
    }

    fn finder(&self) -> Option<Box<dyn Finder>> {
        Some(Box::new(self.clone()))
    }

    fn load(&mut self, _row_limit: usize, on_batch: OnBatch<'_>) -> Result<()> {
        self.with_statement(&self.query, |statement| {
            if !statement.column_names().eq(self.schema.fields().iter().map(|field| field.name())) {
                return Err(Error::failed("the query returns other columns than at the start")
                    .with_help("restart to take them up"));
            }
            self.read(statement, on_batch)
        })
    }
}

impl Finder for SqliteReference {
    fn find(&mut self, among: &[Among], on_batch: OnBatch<'_>) -> Result<bool> {
        if among.is_empty() {
            return Ok(false);
        }
        let nested = self.nested();
        let condition = |among: &Among| {
            let values = among.values.iter().map(|value| match value {
                Literal::Number(digits) => digits.clone(),
                Literal::Text(text) => format!("'{}'", text.replace('\'', "''")),
                Literal::Bytes(bytes) => format!("X'{}'", Literal::hex(bytes)),
            });
            Ok(format!("{} IN ({})", nested.column(&among.column)?, Vec::from_iter(values).join(", ")))
        };
        let conditions = among.iter().map(condition).collect::<Result<Vec<_>>>()?;
        let sql = nested.select(&Vec::from_iter(nested.columns()).join(", "), &conditions.join(" AND "));
        self.with_statement(&sql, |statement| self.read(statement, on_batch)).map(|()| true)
    }

    fn read_all(&mut self, on_batch: OnBatch<'_>) -> Result<()> {
        self.load(usize::MAX, on_batch)
    }
}

#[cfg(test)]
mod tests {
    use tenon_core::{text, types};

    use super::*;

    fn load(query: &str) -> Result<Vec<String>> {
        let file = tempfile::NamedTempFile::new().unwrap();
        let setup = "CREATE TABLE t (id INTEGER, price DECIMAL(6,2), code INT); INSERT INTO t VALUES (7, 1.5, 'x')";
        Connection::open(file.path()).unwrap().execute_batch(setup).unwrap();
        let mut reference = SqliteReference::new(file.path().into(), query.into(), &Stop::default());
        let mut cells = Vec::new();
        reference.describe(&Wanted::All, 10)?;
        reference.load(10, &mut |rows| {
            cells.extend(
                rows.columns()
                    .iter()
                    .map(|column| format!("{} {}", types::name(column.data_type()), text::cell(column, 0))),
            );
            Ok(())
        })?;
        Ok(cells)
    }

    #[test]
    fn columns_take_their_declared_or_sampled_type() {
        assert_eq!(
            load("SELECT id, price, id / 2.0, NULL FROM t").unwrap(),
            ["long 7", "decimal(6,2) 1.50", "double 3.5", "string null"]
        );
    }

    #[test]
    fn a_value_of_another_type_and_a_write_are_refused() {
        assert!(load("SELECT code FROM t").unwrap_err().message().contains("column `code` is a long"));
        assert!(load("DELETE FROM t RETURNING id").unwrap_err().message().contains("must be a SELECT"));
    }
}
