use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use arrow_schema::{DataType, Field, Schema, SchemaRef};
use rusqlite::types::{Type, ValueRef};
use rusqlite::{Connection, OpenFlags, Statement};
use tenon_core::types::{self, TextKind};
use tenon_core::{Context, Error, Located, OnBatch, Reference, Result, RowsBuilder, Value, Wanted, text};

const SAMPLED_ROWS: usize = 1000;

pub struct SqliteReference {
    path: PathBuf,
    query: Located<String>,
    schema: SchemaRef,
}

impl SqliteReference {
    pub fn new(path: PathBuf, query: Located<String>) -> Self {
        Self { path, query, schema: Schema::empty().into() }
    }

    /// Opens the file anew, since it may have been replaced.
    fn with_statement<T>(&self, work: impl FnOnce(&mut Statement<'_>) -> Result<T>) -> Result<T> {
        let opened = Connection::open_with_flags(&self.path, OpenFlags::SQLITE_OPEN_READ_ONLY);
        let connection = opened.map_err(Error::failed)?;
        connection.busy_timeout(Duration::from_secs(30)).map_err(Error::failed)?;
        let prepared = connection.prepare(&self.query).map_err(|error| Error::failed(error).at(self.query.span));
        let mut statement = prepared.within(self.path.display())?;
        if statement.column_count() == 0 || !statement.readonly() {
            return Err(Error::failed("the query must be a SELECT").at(self.query.span));
        }
        work(&mut statement)
    }
}

impl Reference for SqliteReference {
    fn describe(&mut self, _: &Wanted) -> Result<SchemaRef> {
        self.schema = self.with_statement(|statement| {
            let columns = statement.columns();
            let columns: Vec<_> =
                columns.map(|column| (column.name().to_owned(), column.decl_type().and_then(declared))).collect();
            let sampled =
                if columns.iter().any(|(_, declared)| declared.is_none()) { sample(statement)? } else { Vec::new() };
            let fields = columns.into_iter().enumerate().map(|(at, (name, declared))| {
                let data_type = declared.or_else(|| sampled[at].clone());
                data_type.map_or_else(|| TextKind::Untyped.field(&name), |data_type| Field::new(&name, data_type, true))
            });
            Ok(Arc::new(Schema::new(fields.collect::<Vec<_>>())))
        })?;
        Ok(self.schema.clone())
    }

    fn load(&mut self, _row_limit: usize, on_batch: OnBatch<'_>) -> Result<()> {
        self.with_statement(|statement| {
            if !statement.column_names().eq(self.schema.fields().iter().map(|field| field.name())) {
                return Err(Error::failed("the query returns other columns than at the start")
                    .with_help("restart to take them up"));
            }
            let mut rows = RowsBuilder::new(self.schema.clone());
            let mut found = statement.raw_query();
            let mut scratch = Vec::new();
            while let Some(row) = found.next().map_err(Error::failed)? {
                for (at, (values, field)) in rows.columns.iter_mut().zip(self.schema.fields()).enumerate() {
                    let stored = row.get_ref(at).map_err(Error::failed)?;
                    values.push(
                        convert(stored, field.data_type(), &mut scratch).ok_or_else(|| mistyped(field, stored))?,
                    )?;
                }
                rows.end_row();
                if rows.is_full() {
                    on_batch(rows.finish()?)?;
                }
            }
            on_batch(rows.finish()?)
        })
    }
}

/// By SQLite's rules of affinity. Dates and the like have none, and go by their values.
fn declared(name: &str) -> Option<DataType> {
    let name = name.to_lowercase();
    let has = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
    match () {
        () if has(&["int"]) => Some(DataType::Int64),
        () if has(&["char", "clob", "text"]) => Some(DataType::Utf8),
        () if has(&["blob"]) => Some(DataType::Binary),
        () if has(&["real", "floa", "doub"]) => Some(DataType::Float64),
        () if has(&["bool"]) => Some(DataType::Boolean),
        () => types::parse(&name.replace("numeric", "decimal")).ok().filter(DataType::is_numeric),
    }
}

/// `None` for a column with no values yet, or with values of mixed types.
fn sample(statement: &mut Statement<'_>) -> Result<Vec<Option<DataType>>> {
    let mut seen: Vec<Vec<Type>> = vec![Vec::new(); statement.column_count()];
    let mut rows = statement.raw_query();
    for _ in 0..SAMPLED_ROWS {
        let Some(row) = rows.next().map_err(Error::failed)? else { break };
        for (at, seen) in seen.iter_mut().enumerate() {
            let found = row.get_ref(at).map_err(Error::failed)?.data_type();
            seen.extend(Some(found).filter(|found| *found != Type::Null && !seen.contains(found)));
        }
    }
    let data_type = |seen: &Vec<Type>| match seen[..] {
        [Type::Integer] => Some(DataType::Int64),
        [Type::Real] | [Type::Real, Type::Integer] | [Type::Integer, Type::Real] => Some(DataType::Float64),
        [Type::Text] => Some(DataType::Utf8),
        [Type::Blob] => Some(DataType::Binary),
        _ => None,
    };
    Ok(seen.iter().map(data_type).collect())
}

fn convert<'a>(stored: ValueRef<'a>, wanted: &DataType, scratch: &'a mut Vec<u8>) -> Option<Value<'a>> {
    let printed = match (stored, wanted) {
        (ValueRef::Null, _) => return Some(Value::Null),
        (ValueRef::Integer(number), DataType::Int64) => return Some(Value::Int(number)),
        (ValueRef::Integer(flag @ 0..=1), DataType::Boolean) => return Some(Value::Bool(flag == 1)),
        (ValueRef::Integer(number), DataType::Float64) => {
            return (number.unsigned_abs() <= 1 << 53).then_some(Value::Float(number as f64));
        }
        (ValueRef::Real(number), DataType::Float64) => return Some(Value::Float(number)),
        (ValueRef::Text(bytes), DataType::Utf8 | DataType::Binary) | (ValueRef::Blob(bytes), DataType::Binary) => {
            return Some(Value::Bytes(bytes));
        }
        (ValueRef::Integer(number), DataType::Utf8 | DataType::Decimal128(..)) => number.to_string(),
        (ValueRef::Real(number), DataType::Utf8 | DataType::Decimal128(..)) => number.to_string(),
        _ => return None,
    };
    *scratch = printed.into_bytes();
    match wanted {
        DataType::Decimal128(precision, scale) => text::parse_decimal(scratch, *precision, *scale).map(Value::Decimal),
        _ => Some(Value::Bytes(scratch)),
    }
}

fn mistyped(field: &Field, stored: ValueRef<'_>) -> Error {
    let name = field.name();
    let wanted = types::name(field.data_type());
    Error::failed(format!(
        "column `{name}` is a {wanted}, and one of its values is a {} that does not fit",
        stored.data_type()
    ))
    .with_help("correct the value, or CAST the column in the query")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(query: &str) -> Result<Vec<String>> {
        let file = tempfile::NamedTempFile::new().unwrap();
        let setup = "CREATE TABLE t (id INTEGER, price DECIMAL(6,2), code INT); INSERT INTO t VALUES (7, 1.5, 'x')";
        Connection::open(file.path()).unwrap().execute_batch(setup).unwrap();
        let mut reference = SqliteReference::new(file.path().into(), query.into());
        let mut cells = Vec::new();
        reference.describe(&Wanted::All)?;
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
