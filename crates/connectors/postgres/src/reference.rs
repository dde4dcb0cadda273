use std::sync::Arc;

use arrow_schema::{Field, Schema, SchemaRef};
use tenon_core::{Error, Located, OnBatch, Reference, Result, RowsBuilder, Stop, Wanted};
use tenon_database::Address;

use crate::ranges::read_rows;
use crate::types::{ColumnType, TypeNames};
use crate::values::RowDecoder;
use crate::wire::{Connection, ResultColumn, malformed};

const DIMENSIONS: &str = "SELECT max(attndims) FROM pg_attribute WHERE attrelid = $1 AND attnum = $2";

/// A query, run in a read-only transaction on a new connection at every load.
pub struct PostgresReference {
    address: Address,
    query: Located<String>,
    stop: Stop,
}

impl PostgresReference {
    pub fn new(address: Address, query: Located<String>, stop: &Stop) -> Self {
        Self { address, query, stop: stop.clone() }
    }

    fn prepare(&self) -> Result<(Connection, SchemaRef, RowDecoder)> {
        let mut connection = Connection::for_reference(&self.address, &self.stop)?;
        let mut known = TypeNames::default();
        let mut fields = Vec::new();
        let mut types = Vec::new();
        let columns = connection.describe(&self.query).map_err(|error| error.at(self.query.span))?;
        for ResultColumn { name, origin: (table, number), type_id } in columns {
            let [dimensions] = connection.values(DIMENSIONS, &[&table.to_string(), &(number as i16).to_string()])?;
            let of = types.push_mut(known.of_column(&mut connection, type_id, &dimensions)?);
            fields.push(Field::new(name, ColumnType::named(of).data_type(), true));
        }
        if fields.is_empty() {
            return Err(Error::failed("the query returns no columns").with_help("write a SELECT").at(self.query.span));
        }
        Ok((connection, Arc::new(Schema::new(fields)), RowDecoder::new(&types)))
    }
}

impl Reference for PostgresReference {
    fn describe(&mut self, _: &Wanted) -> Result<SchemaRef> {
        let (mut connection, schema, _) = self.prepare()?;
        connection.script("ROLLBACK").map(|_| schema)
    }

    fn estimate_rows(&mut self) -> Option<u64> {
        let mut connection = Connection::for_reference(&self.address, &self.stop).ok()?;
        planned_rows(&mut connection, &self.query).ok()
    }

    fn load(&mut self, row_limit: usize, on_batch: OnBatch<'_>) -> Result<()> {
        let (mut connection, schema, decoder) = self.prepare()?;
        connection.start(&self.query, &[], i32::try_from(row_limit).unwrap_or(0) as u32)?;
        tenon_database::warn_of_unheld(read_rows(
            &mut connection,
            decoder,
            RowsBuilder::new(schema),
            on_batch,
            |_| Ok(()),
        )?);
        connection.script("ROLLBACK").map(drop)
    }
}

/// How many rows the planner expects of a query.
pub fn planned_rows(connection: &mut Connection, query: &str) -> Result<u64> {
    let plan = connection.query::<1>(&format!("EXPLAIN {query}"), &[])?;
    plan.first().and_then(|[top]| top.rsplit_once(" rows=")?.1.split(' ').next()?.parse().ok()).ok_or_else(malformed)
}
