//! A query knows its stream's columns by the names that they had when it was bound, and the log may have others.

use std::collections::HashMap;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use tenon_core::Result;

use crate::convert::rows_as;

/// From a name at this point of the log to the query's, where they differ.
pub struct BoundNames(HashMap<String, String>);

impl BoundNames {
    /// `to_come` are the renames that lie ahead in the log.
    pub fn new(to_come: &[(String, String)]) -> Self {
        Self(to_come.iter().cloned().collect())
    }

    /// They are made at once, as two columns may swap their names.
    pub fn follow(&mut self, renames: &[(String, String)]) {
        let bound = |(from, to): &(String, String)| (to.clone(), self.0.remove(from).unwrap_or_else(|| from.clone()));
        let renamed = Vec::from_iter(renames.iter().map(bound));
        self.0.extend(renamed);
    }

    /// A column that the rows lack is null.
    pub fn rows_as(&self, rows: &RecordBatch, bound: &SchemaRef) -> Result<RecordBatch> {
        if self.0.is_empty() && rows.schema_ref() == bound {
            return Ok(rows.clone());
        }
        let names = rows.schema_ref().fields().iter().map(|field| self.0.get(field.name()).unwrap_or(field.name()));
        let columns = names.zip(rows.columns()).map(|(name, column)| (name, column.clone(), true));
        rows_as(&RecordBatch::try_from_iter_with_nullable(columns)?, bound)
    }
}
