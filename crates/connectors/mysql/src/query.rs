//! A user's query on one connection.
//!
//! It runs in the server's time zone, as it would from any client. Two types then do not come back as themselves: a
//! TIMESTAMP is a local time, which is ambiguous once a year, and an expression of BIT may be bits or digits. A query
//! that has either is nested in one that asks for numbers instead.

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::SchemaRef;
use arrow_select::concat::concat_batches;
use tenon_core::sql::{Among, Literal, Nested, without_semicolon};
use tenon_core::{Context, Error, ErrorKind, Name, OnBatch, Result, Stop, Wanted};
use tenon_database::{Address, Unfits};

use crate::ranges::is_among;
use crate::repeated_hour::{Corrections, folded};
use crate::results::{RowDecoder, schema_of};
use crate::wire::column_type::{BIT, GEOMETRY, JSON, TIME, TIMESTAMP, VECTOR};
use crate::wire::{ColumnDefinition, Connection, Statement, quote};

const SESSION: &str = "SELECT @@time_zone, IF(@@time_zone = 'SYSTEM', @@system_time_zone, @@time_zone), VERSION()";

pub struct PreparedQuery {
    pub connection: Connection,
    pub schema: SchemaRef,
    /// Whether a value that its type cannot hold is null, and no error.
    pub is_lenient: bool,
    sql: Name,
    columns: Vec<ColumnDefinition>,
    wanted: Wanted,
    is_utc: bool,
    /// As a literal, if the server confuses the instants of its repeated hours.
    folding_zone: Option<String>,
}

/// The name of the collation of a column, be it an expression.
pub fn collation_of(connection: &mut Connection, query: &Nested, column: &str) -> Result<String> {
    let [name] = connection.values(&query.select(&format!("COLLATION(MAX({}))", query.column(column)?), "FALSE"))?;
    Ok(name)
}

impl PreparedQuery {
    pub fn open(address: &Address, sql: &Name, wanted: &Wanted, stop: &Stop) -> Result<Self> {
        let mut connection = Connection::for_reference(address, stop)?;
        connection.query("SET SESSION TRANSACTION READ ONLY")?;
        let [zone, name, version] = connection.values(SESSION)?;
        let is_utc = ["+00:00", "UTC", "Etc/UTC"].contains(&&*name);
        let folds = !is_utc && !zone.starts_with(['+', '-']) && !version.contains("MariaDB");
        let folding_zone = folds.then(|| format!("_utf8mb4 X'{}'", Literal::hex(zone.as_bytes())));
        connection.query(&format!("SET sql_select_limit = {}", u64::MAX))?;
        let columns = connection.prepare(sql).map_err(|error| error.at(sql.span))?.columns;
        if columns.is_empty() {
            return Err(Error::failed("the query returns no columns").with_help("write a SELECT").at(sql.span));
        }
        let schema = schema_of(&columns)
            .map_err(|error| error.with_help("leave it out of the query, or convert it there").at(sql.span))?;
        Ok(Self {
            connection,
            schema,
            is_lenient: false,
            sql: sql.clone(),
            columns,
            wanted: wanted.clone(),
            is_utc,
            folding_zone,
        })
    }

    fn nested(&self, sql: &str) -> Nested {
        Nested::new(Nested::NAME, sql, self.columns.iter().map(|column| &column.name), quote)
    }

    pub fn collation_of(&mut self, column: &str) -> Result<String> {
        let nested = self.nested(&self.sql);
        collation_of(&mut self.connection, &nested, column)
    }

    fn is_ambiguous(&self, column: &ColumnDefinition) -> bool {
        self.wanted.includes(&column.name)
            && (column.column_type == BIT || (column.column_type == TIMESTAMP && !self.is_utc))
    }

    /// Its columns, with each instant as `instant` spells it.
    fn list(&self, nested: &Nested, instant: impl Fn(&str) -> String) -> String {
        let columns = self.columns.iter().zip(nested.columns()).map(|(column, name)| match column.column_type {
            // It would differ from one time zone to another.
            TIMESTAMP if !self.wanted.includes(&column.name) => "NULL".to_owned(),
            _ if !self.is_ambiguous(column) => name.to_owned(),
            BIT => format!("CAST({name} AS UNSIGNED)"),
            _ => format!("CAST(NULLIF(UNIX_TIMESTAMP({}), 0) * 1000000 AS SIGNED)", instant(name)),
        });
        Vec::from_iter(columns).join(", ")
    }

    fn prepare(&mut self, nested: &Nested, condition: &str) -> Result<Statement> {
        self.connection.prepare(&nested.select(&self.list(nested, str::to_owned), condition))
    }

    fn corrections(&mut self, condition: &str) -> Result<Option<Corrections>> {
        let Some(zone) = self.folding_zone.clone() else { return Ok(None) };
        let nested = self.nested(&self.sql);
        let instants = self.columns.iter().zip(nested.columns());
        let instants = instants.filter(|(column, _)| column.column_type == TIMESTAMP && self.is_ambiguous(column));
        let is_folded = Vec::from_iter(instants.map(|(_, name)| format!("{name} <> {}", folded(name, &zone))));
        if is_folded.is_empty() {
            return Ok(None);
        }
        let both = [self.list(&nested, str::to_owned), self.list(&nested, |name| folded(name, &zone))].join(", ");
        self.connection.query("SET time_zone = '+00:00'")?;
        let statement =
            self.connection.prepare(&nested.select(&both, &format!("{condition} AND ({})", is_folded.join(" OR "))))?;
        let schema = self.schema.clone();
        let mut halves = [Vec::new(), Vec::new()];
        self.read(statement, &mut |rows| {
            for (half, columns) in halves.iter_mut().zip(rows.columns().chunks(schema.fields().len())) {
                half.push(as_described(columns, &schema)?);
            }
            Ok(())
        })?;
        self.connection.query(&format!("SET time_zone = {zone}"))?;
        let is_zoneless = |at: &usize| !self.columns[*at].is_expression || self.columns[*at].column_type == TIMESTAMP;
        let columns = (0..self.columns.len()).filter(is_zoneless).collect();
        Corrections::new(concat_batches(&schema, &halves[0])?, &concat_batches(&schema, &halves[1])?, columns).map(Some)
    }

    pub fn read_all(&mut self, row_limit: usize, on_batch: OnBatch<'_>) -> Result<()> {
        // Spares the server the rest of a runaway query.
        self.connection.query(&format!("SET sql_select_limit = {row_limit}"))?;
        if !self.columns.iter().any(|column| self.is_ambiguous(column)) {
            let statement = self.connection.prepare(&self.sql)?;
            return self.read(statement, on_batch);
        }
        let corrections = self.corrections("TRUE")?;
        // MariaDB keeps the order of a nested query only if it has a limit. This fails if it has one already.
        let limited = format!("{}\nLIMIT {row_limit}", without_semicolon(&self.sql));
        let statement = match self.prepare(&self.nested(&limited), "TRUE") {
            Err(error) if error.kind() == ErrorKind::Failed => self.prepare(&self.nested(&self.sql), "TRUE"),
            prepared => prepared,
        };
        let statement = statement.within("its TIMESTAMP or BIT columns can be read only from a plain SELECT")?;
        self.read_nested(statement, corrections, on_batch)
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
        let condition = conditions.join(" AND ");
        let corrections = self.corrections(&condition)?;
        let statement = self.prepare(&nested, &condition)?;
        self.read_nested(statement, corrections, on_batch).map(|()| true)
    }

    fn read_nested(
        &mut self,
        statement: Statement,
        mut corrections: Option<Corrections>,
        on_batch: OnBatch<'_>,
    ) -> Result<()> {
        let schema = self.schema.clone();
        self.read(statement, &mut |rows| {
            let rows = as_described(rows.columns(), &schema)?;
            on_batch(if let Some(corrections) = &mut corrections { corrections.apply(rows)? } else { rows })
        })
    }

    fn read(&mut self, statement: Statement, on_batch: OnBatch<'_>) -> Result<()> {
        let columns = self.connection.execute(statement, &[])?;
        let mut decoder = RowDecoder::new(&columns, columns.len())?;
        let is_lenient = self.is_lenient;
        let on_rows = &mut |rows, unfit: Unfits| {
            if !is_lenient {
                unfit.refuse_any(&rows)?;
            }
            on_batch(rows)
        };
        while let Some(row) = self.connection.next_row()? {
            decoder.push(row)?;
            if decoder.rows.is_full() {
                decoder.finish(on_rows)?;
            }
        }
        decoder.finish(on_rows)
    }
}

/// Nesting can give a column another width, too.
fn as_described(columns: &[ArrayRef], schema: &SchemaRef) -> Result<RecordBatch> {
    let exactly = arrow_cast::CastOptions { safe: false, ..Default::default() };
    let columns = columns.iter().zip(schema.fields());
    let columns = columns.map(|(column, field)| arrow_cast::cast_with_options(column, field.data_type(), &exactly));
    Ok(RecordBatch::try_new(schema.clone(), columns.collect::<Result<_, _>>()?)?)
}
