use std::sync::Arc;

use arrow_schema::{DataType, Schema, SchemaRef};
use tenon_core::types::TextKind;
use tenon_core::{Context, Error, Located, OnBatch, Reference, Result, Stop, Wanted};
use tenon_database::Address;

use crate::results::{RowDecoder, schema_of};
use crate::wire::{ColumnDefinition, Connection, Statement};

const COLLATION: &str = "SELECT COLLATION_NAME FROM information_schema.COLUMNS \
    WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ? AND COLUMN_NAME = ?";

/// MariaDB's plan has fewer, with no `filtered` after `rows`.
const MYSQL_PLAN_COLUMNS: usize = 12;

/// A query, run on a new connection at every load.
pub struct MysqlReference {
    address: Address,
    query: Located<String>,
    stop: Stop,
}

impl MysqlReference {
    pub fn new(address: Address, query: Located<String>, stop: &Stop) -> Self {
        Self { address, query, stop: stop.clone() }
    }

    fn prepare(&self, connection: &mut Connection) -> Result<Statement> {
        connection.query("SET SESSION TRANSACTION READ ONLY")?;
        let statement = connection.prepare(&self.query)?;
        if statement.columns.is_empty() {
            return Err(Error::failed("the query returns no columns").with_help("write a SELECT"));
        }
        Ok(statement)
    }

    fn describe_columns(&self) -> Result<SchemaRef> {
        let mut connection = Connection::open(&self.address, &self.stop)?;
        let columns = self.prepare(&mut connection).map_err(|error| error.at(self.query.span))?.columns;
        let schema = schema_of(&columns)
            .map_err(|error| error.with_help("leave it out of the query, or convert it there").at(self.query.span))?;
        let mut fields = schema.fields().to_vec();
        for (field, column) in fields.iter_mut().zip(&columns) {
            if *field.data_type() == DataType::Utf8 && ignores_case(&mut connection, column)? {
                *field = Arc::new(TextKind::CaseInsensitive.field(field.name()));
            }
        }
        Ok(Arc::new(Schema::new(fields)))
    }

    fn read(&self, row_limit: usize, on_batch: OnBatch<'_>) -> Result<()> {
        let mut connection = Connection::open(&self.address, &self.stop).within(&self.address)?;
        // Spares the server the rest of a runaway query.
        connection.query(&format!("SET sql_select_limit = {row_limit}"))?;
        let statement = self.prepare(&mut connection)?;
        let columns = connection.execute(statement, &[])?;
        let mut decoder = RowDecoder::new(&columns, columns.len())?;
        while let Some(row) = connection.next_row()? {
            decoder.push(row)?;
            if decoder.rows.is_full() {
                on_batch(decoder.rows.finish()?)?;
            }
        }
        tenon_database::warn_of_unheld(decoder.invalid_dates);
        on_batch(decoder.rows.finish()?)
    }
}

fn ignores_case(connection: &mut Connection, column: &ColumnDefinition) -> Result<bool> {
    let collations = connection.query_with::<1>(COLLATION, &column.origin.each_ref().map(String::as_str))?;
    Ok(collations.iter().any(|[collation]| collation.ends_with("_ci")))
}

impl Reference for MysqlReference {
    fn describe(&mut self, _: &Wanted) -> Result<SchemaRef> {
        self.describe_columns().within(&self.address)
    }

    /// The planner's guess for the first table that it would read.
    fn estimate_rows(&mut self) -> Option<u64> {
        let mut connection = Connection::open(&self.address, &self.stop).ok()?;
        self.prepare(&mut connection).ok()?;
        let plan = connection.query(&format!("EXPLAIN FORMAT=TRADITIONAL {}", self.query)).ok()?;
        match &plan.first()?[..] {
            [.., rows, _, _] if plan[0].len() == MYSQL_PLAN_COLUMNS => rows.parse().ok(),
            [.., rows, _] => rows.parse().ok(),
            _ => None,
        }
    }

    fn load(&mut self, row_limit: usize, on_batch: OnBatch<'_>) -> Result<()> {
        self.read(row_limit, on_batch)
    }
}
