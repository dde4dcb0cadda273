//! Reads rows of a table as they are now, for a repair.
//!
//! They are no older than the target's position, and every later change is still to come from the log. So, as with an
//! upsert copy, the log has the last word.

use std::sync::{Arc, PoisonError, RwLock};

use arrow_array::{Array, RecordBatch};
use arrow_schema::{DataType, SchemaRef};
use tenon_core::sql::{Among, Between, Literal};
use tenon_core::{Context, OnBatch, Reread, Rereading, Result, Stop, text};

use crate::range::changed;
use crate::{Definition, End, Range, RangeReader, Server, Table, Tracked};

/// The most values in one query.
const VALUES: usize = 10_000;

pub struct Rereader<S> {
    pub server: Arc<RwLock<S>>,
    pub table: Table,
}

impl<S: Server> Rereader<S> {
    fn read_rows(&self, wanted: &Rereading<'_>, on_batch: OnBatch<'_>, stop: &Stop) -> Result<bool> {
        let server = self.server.read().unwrap_or_else(PoisonError::into_inner);
        let table = &self.table;
        let tracked = Tracked::<S::Point>::resume(0, table, wanted.held)?;
        let Some(tracked) = tracked.filter(|tracked| tracked.schema == *wanted.schema) else { return Ok(false) };
        let reader = server.reader_after(table, &tracked.held, stop)?;
        let Some((definition, mut reader)) = reader.filter(|(now, _)| S::agree(&tracked.definition, now)) else {
            return Ok(false);
        };
        read_among::<S>(
            &mut reader,
            (table, &definition),
            wanted.schema,
            (wanted.among, wanted.between),
            on_batch,
            stop,
        )?;
        if S::agree(&tracked.definition, &reader.definition(table)?) { Ok(true) } else { Err(changed()) }
    }
}

impl<S: Server> Reread for Rereader<S> {
    fn read(&self, wanted: &Rereading<'_>, on_batch: OnBatch<'_>, stop: &Stop) -> Result<bool> {
        self.read_rows(wanted, on_batch, stop).within(&self.table)
    }
}

/// Leaves out bad records, which the log or the copy reports.
pub(crate) fn read_among<S: Server>(
    reader: &mut S::Reader,
    (table, definition): (&Table, &Definition),
    schema: &SchemaRef,
    (among, between): (Option<&RecordBatch>, Option<&Between>),
    on_batch: OnBatch<'_>,
    stop: &Stop,
) -> Result<()> {
    let mut queries = Vec::from_iter(among.into_iter().flat_map(|keys| queries::<S>(keys, definition)));
    if among.is_none() || queries.iter().any(Vec::is_empty) {
        queries = vec![Vec::new()];
    }
    for among in &queries {
        let range = Range { table, schema, order: &[], after: None, end: End::OfTable, among, between };
        reader.read(&range, &mut |rows, unfit| match rows.schema_ref() == schema {
            true => stop.check().and_then(|()| on_batch(unfit.screen(table, rows)?.0)),
            false => Err(changed()),
        })?;
    }
    Ok(())
}

/// The conditions of each query. A column that cannot be searched has none, which only lets more rows through.
fn queries<S: Server>(keys: &RecordBatch, definition: &Definition) -> Vec<Vec<Among>> {
    let rows = (VALUES / keys.num_columns().max(1)).max(1);
    let query = |start: usize| {
        let keys = keys.slice(start, rows.min(keys.num_rows() - start));
        let columns = keys.schema_ref().fields().iter().zip(keys.columns());
        Vec::from_iter(columns.filter_map(|(field, values)| {
            definition.columns.iter().find(|column| column.name == *field.name() && S::is_searchable(column))?;
            // A null may stand for a value that its type cannot hold, so it is not searched for.
            let values = (0..values.len()).map(|row| literal(values, row)).collect::<Option<_>>()?;
            Some(Among { column: field.name().clone(), values })
        }))
    };
    (0..keys.num_rows()).step_by(rows).map(query).collect()
}

/// Times are ISO text, within the years that servers and Tenon spell alike. The extremes stand for infinities too.
fn literal(values: &dyn Array, row: usize) -> Option<Literal> {
    if !matches!(values.data_type(), DataType::Date32 | DataType::Timestamp(..)) {
        return Literal::of(values, row);
    }
    let spelled = text::cell(values, row);
    ("0002".."9999").contains(&&*spelled).then_some(Literal::Text(spelled))
}
