use std::sync::Arc;

use arrow_schema::{DataType, Schema, SchemaRef};
use tenon_core::collation::Collation;
use tenon_core::sql::{Among, Literal, Nested};
use tenon_core::{Error, Finder, Name, OnBatch, Reference, Result, RowsBuilder, Stop, Wanted};
use tenon_database::{Address, Kept, Unfits};

use crate::collation;
use crate::ranges::read_rows;
use crate::types::{TypeNames, field_of};
use crate::values::RowDecoder;
use crate::wire::{Connection, ResultColumn, malformed, quote};

const DIMENSIONS: &str = "SELECT max(attndims) FROM pg_attribute WHERE attrelid = $1 AND attnum = $2";

/// A query, run in a read-only transaction on a new connection at every load.
#[derive(Clone)]
pub struct PostgresReference {
    address: Address,
    query: Name,
    /// Whether a value that its type cannot hold is null, and no error.
    is_lenient: bool,
    stop: Stop,
}

/// A connection in a transaction, and the query's columns.
struct PreparedQuery {
    connection: Connection,
    nested: Nested,
    schema: SchemaRef,
    type_names: Vec<String>,
    type_oids: Vec<u32>,
    is_lenient: bool,
}

impl PostgresReference {
    pub fn boxed(address: Address, query: Name, stop: &Stop) -> Box<dyn Reference> {
        Box::new(Self { address, query, is_lenient: false, stop: stop.clone() })
    }

    pub fn lenient(address: Address, query: Name, stop: &Stop) -> Box<dyn Reference> {
        Box::new(Self { address, query, is_lenient: true, stop: stop.clone() })
    }

    fn prepare(&self) -> Result<PreparedQuery> {
        let mut connection = Connection::for_reference(&self.address, &self.stop)?;
        let mut known = TypeNames::default();
        let mut fields = Vec::new();
        let mut type_names = Vec::new();
        let columns = connection.describe(&self.query).map_err(|error| error.at(self.query.span))?;
        for ResultColumn { name, origin: (table, number), type_id } in &columns {
            let [dimensions] = connection.values(DIMENSIONS, &[&table.to_string(), &(*number as i16).to_string()])?;
            let of = type_names.push_mut(known.of_column(&mut connection, *type_id, &dimensions)?);
            fields.push(field_of(name, of, type_id.0));
        }
        if fields.is_empty() {
            return Err(Error::failed("the query returns no columns").with_help("write a SELECT").at(self.query.span));
        }
        Ok(PreparedQuery {
            connection,
            nested: Nested::new(Nested::NAME, &self.query, columns.iter().map(|column| &column.name), quote),
            schema: Arc::new(Schema::new(fields)),
            type_names,
            is_lenient: self.is_lenient,
            type_oids: columns.iter().map(|column| column.type_id.0).collect(),
        })
    }
}

impl PreparedQuery {
    /// Ends the transaction.
    fn read(&mut self, sql: &str, parameters: &[&str], row_limit: usize, on_batch: OnBatch<'_>) -> Result<()> {
        self.connection.start(sql, parameters, i32::try_from(row_limit).unwrap_or(0) as u32)?;
        let decoder = RowDecoder::new(&self.type_names, &self.schema);
        let rows = RowsBuilder::new(self.schema.clone());
        let mut on_rows = |rows, unfit: Unfits| {
            if !self.is_lenient {
                unfit.refuse_any(&rows)?;
            }
            on_batch(rows)
        };
        read_rows(&mut self.connection, decoder, rows, &mut on_rows, |_| Ok(()))?;
        self.end()
    }

    fn end(&mut self) -> Result<()> {
        self.connection.script("ROLLBACK").map(drop)
    }

    fn find(&mut self, among: &[Among], on_batch: OnBatch<'_>) -> Result<bool> {
        if among.is_empty() {
            return self.end().map(|()| false);
        }
        let condition = |(at, among): (usize, &Among)| {
            // A number that the column's type cannot hold is absent, and no error.
            let of = match among.values.first() {
                _ if among
                    .values
                    .iter()
                    .all(|value| matches!(value, Literal::Number(text) if text.parse::<i64>().is_ok())) =>
                {
                    "::int8[]"
                }
                Some(Literal::Number(_)) => "::numeric[]",
                _ => "",
            };
            Ok(format!("{} = ANY(${}{of})", self.nested.column(&among.column)?, at + 1))
        };
        let conditions = among.iter().enumerate().map(condition).collect::<Result<Vec<_>>>()?;
        let sql = self.nested.select(&Vec::from_iter(self.nested.columns()).join(", "), &conditions.join(" AND "));
        let arrays = Vec::from_iter(among.iter().map(array));
        self.read(&sql, &Vec::from_iter(arrays.iter().map(String::as_str)), 0, on_batch).map(|()| true)
    }
}

fn array(among: &Among) -> String {
    let elements = among.values.iter().filter_map(|value| match value {
        Literal::Number(digits) => Some(digits.clone()),
        Literal::Text(text) if text.contains('\0') => None,
        Literal::Text(text) => Some(format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))),
        Literal::Bytes(bytes) => Some(format!("\\\\x{}", Literal::hex(bytes))),
    });
    format!("{{{}}}", Vec::from_iter(elements).join(","))
}

impl Reference for PostgresReference {
    fn describe(&mut self, _: &Wanted, _row_limit: usize) -> Result<SchemaRef> {
        let mut query = self.prepare()?;
        query.end().map(|()| query.schema)
    }

    fn collation(&mut self, column: &str) -> Result<Option<Arc<Collation>>> {
        let mut query = self.prepare()?;
        let at = query.schema.index_of(column)?;
        let collation = match query.schema.field(at).data_type() {
            DataType::Utf8 => collation::of(&mut query.connection, &query.nested, column, query.type_oids[at])?,
            _ => None,
        };
        query.end().map(|()| collation.map(Arc::new))
    }

    fn finder(&self) -> Option<Box<dyn Finder>> {
        Some(Box::new(PostgresFinder { reference: self.clone(), kept: Kept::default() }))
    }

    fn estimate_rows(&mut self) -> Option<u64> {
        let mut connection = Connection::for_reference(&self.address, &self.stop).ok()?;
        planned_rows(&mut connection, &self.query).ok()
    }

    fn load(&mut self, row_limit: usize, on_batch: OnBatch<'_>) -> Result<()> {
        self.prepare()?.read(&self.query, &[], row_limit, on_batch)
    }
}

struct PostgresFinder {
    reference: PostgresReference,
    kept: Kept<PreparedQuery>,
}

impl Finder for PostgresFinder {
    fn find(&mut self, among: &[Among], on_batch: OnBatch<'_>) -> Result<bool> {
        let open = || self.reference.prepare();
        self.kept.ask(|query| query.connection.begin_again(), open, |query| query.find(among, on_batch))
    }

    /// On a new connection, since the query's columns may have changed.
    fn read_all(&mut self, on_batch: OnBatch<'_>) -> Result<()> {
        self.reference.load(0, on_batch)
    }
}

/// How many rows the planner expects of a query.
pub fn planned_rows(connection: &mut Connection, query: &str) -> Result<u64> {
    let plan = connection.query::<1>(&format!("EXPLAIN {query}"), &[])?;
    plan.first().and_then(|[top]| top.rsplit_once(" rows=")?.1.split(' ').next()?.parse().ok()).ok_or_else(malformed)
}
