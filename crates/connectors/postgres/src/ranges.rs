//! Reads a table by ranges of its primary key.

use tenon_core::sql::{Among, Literal};
use tenon_core::{Error, OnBatch, Result, RowsBuilder};
use tenon_database::{Definition, End, Key, Range, RangeReader, Table};

use crate::catalog::Catalog;
use crate::values::RowDecoder;
use crate::wire::{Body, Connection, quote, quoted};

pub struct TableReader {
    pub catalog: Catalog,
    pub tables: Vec<Readable>,
}

#[derive(Clone)]
pub struct Readable {
    /// With its schema, and quoted.
    pub name: String,
    pub definition: Definition,
    /// The table as a FROM clause has it.
    pub from: String,
}

/// Decodes the rows of the query that is under way, and returns how many values were written as null. `on_rest`
/// gets what each row has after its columns.
pub fn read_rows(
    connection: &mut Connection,
    mut decoder: RowDecoder,
    mut rows: RowsBuilder,
    on_batch: OnBatch<'_>,
    mut on_rest: impl FnMut(Body<'_>) -> Result<()>,
) -> Result<u64> {
    let mut unheld = 0;
    while let Some((_, mut row)) = connection.next_row()? {
        unheld += decoder.push(&mut rows, |_| row.value())?;
        rows.end_row();
        on_rest(row)?;
        if rows.is_full() {
            on_batch(rows.finish()?)?;
        }
    }
    on_batch(rows.finish()?).map(|()| unheld)
}

impl TableReader {
    fn readable(&self, table: &Table) -> Result<&Readable> {
        self.tables
            .iter()
            .find(|readable| readable.name == quoted(table))
            .ok_or_else(|| Error::failed("it is not in the snapshot"))
    }
    /// The order's columns follow `columns` if the range has to find its own end.
    fn select(&mut self, columns: &[&String], range: &Range<'_>, end: &End, skipped: u64) -> Result<()> {
        let selected = columns.iter().copied().chain(range.order.iter().filter(|_| matches!(end, End::AfterRows(_))));
        let list = |names: &mut dyn Iterator<Item = &String>| Vec::from_iter(names.map(|name| quote(name))).join(", ");
        let order = list(&mut range.order.iter());
        let mut bound = Vec::new();
        let mut sql =
            format!("SELECT {} FROM {} t WHERE true", list(&mut { selected }), self.readable(range.table)?.from);
        let last = if let End::At(key) = end { Some(key) } else { None };
        for (sign, key) in [(">", range.after.as_ref()), ("<=", last)] {
            let Some(key) = key else { continue };
            let marks = Vec::from_iter((1..=key.len()).map(|number| format!("${}", bound.len() + number)));
            sql += &format!(" AND ({order}) {sign} ({})", marks.join(", "));
            bound.extend(key.iter().cloned());
        }
        for Among { column, values } in range.among {
            let marks = Vec::from_iter((1..=values.len()).map(|number| format!("${}", bound.len() + number)));
            sql += &format!(" AND {} IN ({})", quote(column), marks.join(", "));
            bound.extend(values.iter().map(|value| match value {
                Literal::Number(text) | Literal::Text(text) => text.clone(),
                Literal::Bytes(bytes) => format!("\\x{}", Literal::hex(bytes)),
            }));
        }
        if !range.order.is_empty() {
            sql += &format!(
                " ORDER BY {}",
                Vec::from_iter(range.order.iter().map(|name| format!("t.{}", quote(name)))).join(", ")
            );
        }
        if let End::AfterRows(rows) = end {
            sql += &format!(" LIMIT {rows} OFFSET {skipped}");
        }
        self.catalog.connection.start(&sql, &Vec::from_iter(bound.iter().map(String::as_str)), 0)
    }
}

impl RangeReader for TableReader {
    fn key_at(&mut self, range: &Range<'_>, rows: u64) -> Result<Option<Key>> {
        self.select(&[], range, &End::AfterRows(1), rows - 1)?;
        Ok(self.catalog.connection.texts()?.pop())
    }

    fn read(&mut self, range: &Range<'_>, on_batch: OnBatch<'_>) -> Result<(Option<Key>, u64)> {
        let names = Vec::from_iter(range.schema.fields().iter().map(|field| field.name()));
        let kept = self.readable(range.table)?.definition.columns.iter().filter(|column| names.contains(&&column.name));
        let decoder = RowDecoder::new(kept.map(|column| &column.declared_type));
        self.select(&names, range, &range.end, 0)?;
        let mut left = if let End::AfterRows(rows) = range.end { rows } else { u64::MAX };
        let mut last = None;
        let rows = RowsBuilder::new(range.schema.clone());
        let unheld = read_rows(&mut self.catalog.connection, decoder, rows, on_batch, |mut key| {
            left = left.saturating_sub(1);
            if left == 0 {
                let parts = range
                    .order
                    .iter()
                    .map(|_| Ok(String::from_utf8_lossy(key.value()?.unwrap_or_default()).into_owned()));
                last = Some(parts.collect::<Result<_>>()?);
            }
            Ok(())
        })?;
        Ok((last, unheld))
    }

    fn release(&mut self) -> Result<()> {
        self.catalog.connection.script("COMMIT").map(drop)
    }

    fn definition(&mut self, table: &Table) -> Result<Definition> {
        self.catalog.definition(&table.namespace, &table.name)
    }
}
