//! A user's query on one connection.
//!
//! It runs in the server's time zone, as it would from any client. Two types then do not come back as themselves: a
//! TIMESTAMP is a local time, which is ambiguous once a year, and an expression of BIT may be bits or digits. A query
//! that has either is nested in one that asks for numbers instead.

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use tenon_core::sql::{Among, Nested, without_semicolon};
use tenon_core::{Context, Error, ErrorKind, Name, OnBatch, Result, Stop};
use tenon_database::Address;

use crate::ranges::is_among;
use crate::results::{RowDecoder, schema_of};
use crate::wire::column_type::{BIT, GEOMETRY, JSON, TIME, TIMESTAMP, VECTOR};
use crate::wire::{ColumnDefinition, Connection, Statement, quote};

const IS_UTC: &str =
    "SELECT IF(@@time_zone = 'SYSTEM', @@system_time_zone, @@time_zone) IN ('+00:00', 'UTC', 'Etc/UTC')";

pub struct PreparedQuery {
    pub connection: Connection,
    pub schema: SchemaRef,
    sql: Name,
    columns: Vec<ColumnDefinition>,
    is_utc: bool,
}

impl PreparedQuery {
    pub fn open(address: &Address, sql: &Name, stop: &Stop) -> Result<Self> {
        let mut connection = Connection::for_reference(address, stop)?;
        connection.query("SET SESSION TRANSACTION READ ONLY")?;
        let is_utc = connection.values(IS_UTC)? == ["1"];
        connection.query(&format!("SET sql_select_limit = {}", u64::MAX))?;
        let columns = connection.prepare(sql).map_err(|error| error.at(sql.span))?.columns;
        if columns.is_empty() {
            return Err(Error::failed("the query returns no columns").with_help("write a SELECT").at(sql.span));
        }
        let schema = schema_of(&columns)
            .map_err(|error| error.with_help("leave it out of the query, or convert it there").at(sql.span))?;
        Ok(Self { connection, schema, sql: sql.clone(), columns, is_utc })
    }

    fn nested(&self, sql: &str) -> Nested {
        Nested::new(Nested::NAME, sql, self.columns.iter().map(|column| &column.name), quote)
    }

    /// The name of the collation of a column, be it an expression.
    pub fn collation_of(&mut self, column: &str) -> Result<String> {
        let nested = self.nested(&self.sql);
        let [name] =
            self.connection.values(&nested.select(&format!("COLLATION(MAX({}))", nested.column(column)?), "FALSE"))?;
        Ok(name)
    }

    fn is_ambiguous(&self, column: &ColumnDefinition) -> bool {
        column.column_type == BIT || (column.column_type == TIMESTAMP && !self.is_utc)
    }

    fn select(&self, nested: &Nested, condition: &str) -> String {
        let columns = self.columns.iter().zip(nested.columns()).map(|(column, name)| match column.column_type {
            _ if !self.is_ambiguous(column) => name.to_owned(),
            BIT => format!("CAST({name} AS UNSIGNED)"),
            _ => format!("CAST(NULLIF(UNIX_TIMESTAMP({name}), 0) * 1000000 AS SIGNED)"),
        });
        nested.select(&Vec::from_iter(columns).join(", "), condition)
    }

    pub fn read_all(&mut self, row_limit: usize, on_batch: OnBatch<'_>) -> Result<()> {
        // Spares the server the rest of a runaway query.
        self.connection.query(&format!("SET sql_select_limit = {row_limit}"))?;
        if !self.columns.iter().any(|column| self.is_ambiguous(column)) {
            let statement = self.connection.prepare(&self.sql)?;
            return self.read(statement, on_batch);
        }
        // MariaDB keeps the order of a nested query only if it has a limit. This fails if it has one already.
        let limited = format!("{}\nLIMIT {row_limit}", without_semicolon(&self.sql));
        let statement = match self.connection.prepare(&self.select(&self.nested(&limited), "TRUE")) {
            Err(error) if error.kind() == ErrorKind::Failed => {
                self.connection.prepare(&self.select(&self.nested(&self.sql), "TRUE"))
            }
            prepared => prepared,
        };
        let statement = statement.within("its TIMESTAMP or BIT columns can be read only from a plain SELECT")?;
        self.read_as_described(statement, on_batch)
    }

    pub fn find(&mut self, among: &[Among], on_batch: OnBatch<'_>) -> Result<bool> {
        let nested = self.nested(&self.sql);
        let is_searchable = |among: &&Among| {
            let column = self.columns.iter().find(|column| column.name == among.column);
            column.is_some_and(|column| ![JSON, TIME, GEOMETRY, VECTOR].contains(&column.column_type))
        };
        let conditions =
            among.iter().filter(is_searchable).map(|among| Ok(is_among(nested.column(&among.column)?, among)));
        let conditions = conditions.collect::<Result<Vec<_>>>()?;
        if conditions.is_empty() {
            return Ok(false);
        }
        let statement = self.connection.prepare(&self.select(&nested, &conditions.join(" AND ")))?;
        self.read_as_described(statement, on_batch).map(|()| true)
    }

    /// Nesting can give a column another width, too.
    fn read_as_described(&mut self, statement: Statement, on_batch: OnBatch<'_>) -> Result<()> {
        let schema = self.schema.clone();
        let exactly = arrow_cast::CastOptions { safe: false, ..Default::default() };
        self.read(statement, &mut |rows| {
            let columns = rows.columns().iter().zip(schema.fields());
            let columns =
                columns.map(|(column, field)| arrow_cast::cast_with_options(column, field.data_type(), &exactly));
            on_batch(RecordBatch::try_new(schema.clone(), columns.collect::<Result<_, _>>()?)?)
        })
    }

    fn read(&mut self, statement: Statement, on_batch: OnBatch<'_>) -> Result<()> {
        let columns = self.connection.execute(statement, &[])?;
        let mut decoder = RowDecoder::new(&columns, columns.len())?;
        while let Some(row) = self.connection.next_row()? {
            decoder.push(row)?;
            if decoder.rows.is_full() {
                on_batch(decoder.rows.finish()?)?;
            }
        }
        tenon_database::warn_of_unheld(decoder.invalid_dates);
        on_batch(decoder.rows.finish()?)
    }
}
