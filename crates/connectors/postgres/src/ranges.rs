//! Reads a table by ranges of its primary key.

use std::collections::HashMap;

use tenon_core::sql::{Among, Literal};
use tenon_core::{Error, Result, RowsBuilder};
use tenon_database::{Definition, End, Key, OnRows, Range, RangeReader, Table, Unfits};

use crate::catalog::Catalog;
use crate::values::RowDecoder;
use crate::wire::{Body, Connection, quote, quoted};

pub struct TableReader {
    pub catalog: Catalog,
    /// By their quoted names, as it last saw them.
    pub tables: HashMap<String, Definition>,
    pub is_in_snapshot: bool,
}

/// Decodes the rows of the query that is under way. `on_rest` gets what each row has after its columns.
pub fn read_rows(
    connection: &mut Connection,
    mut decoder: RowDecoder,
    mut rows: RowsBuilder,
    on_rows: OnRows<'_>,
    mut on_rest: impl FnMut(Body<'_>) -> Result<()>,
) -> Result<()> {
    let mut unfit = Unfits::default();
    while let Some((_, mut row)) = connection.next_row()? {
        decoder.push(&mut rows, &mut unfit, |_| row.value())?;
        rows.end_row();
        on_rest(row)?;
        if rows.is_full() {
            on_rows(rows.finish()?, std::mem::take(&mut unfit))?;
        }
    }
    on_rows(rows.finish()?, unfit)
}

impl TableReader {
    /// The order's columns follow `columns` if the range has to find its own end.
    fn select(&mut self, columns: &[&String], range: &Range<'_>, end: &End, skipped: u64) -> Result<()> {
        let selected = columns.iter().copied().chain(range.order.iter().filter(|_| matches!(end, End::AfterRows(_))));
        let list = |names: &mut dyn Iterator<Item = &String>| Vec::from_iter(names.map(|name| quote(name))).join(", ");
        let order = list(&mut range.order.iter());
        let mut bound = Vec::new();
        let mut sql = format!("SELECT {} FROM {} t WHERE true", list(&mut { selected }), quoted(range.table));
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
        // A parameter would take the column's type, which a number need not fit.
        let spell = |end: &Literal| match end {
            Literal::Number(digits) => digits.clone(),
            Literal::Text(text) => format!("'{}'", text.replace('\'', "''")),
            Literal::Bytes(bytes) => format!("decode('{}', 'hex')", Literal::hex(bytes)),
        };
        if let Some(condition) = range.between.and_then(|between| between.condition(&quote(&between.column), spell)) {
            sql += &format!(" AND {condition}");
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

    fn read(&mut self, range: &Range<'_>, on_rows: OnRows<'_>) -> Result<Option<Key>> {
        let names = Vec::from_iter(range.schema.fields().iter().map(|field| field.name()));
        let definition =
            self.tables.get(&quoted(range.table)).ok_or_else(|| Error::failed("it is not in the snapshot"))?;
        let kept = definition.columns.iter().filter(|column| names.contains(&&column.name));
        let decoder = RowDecoder::new(kept.map(|column| &column.declared_type), range.schema);
        self.select(&names, range, &range.end, 0)?;
        let mut left = if let End::AfterRows(rows) = range.end { rows } else { u64::MAX };
        let mut last = None;
        let rows = RowsBuilder::new(range.schema.clone());
        read_rows(&mut self.catalog.connection, decoder, rows, on_rows, |mut key| {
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
        Ok(last)
    }

    fn release(&mut self) -> Result<()> {
        if std::mem::take(&mut self.is_in_snapshot) {
            self.catalog.connection.script("COMMIT").map(drop)
        } else {
            Ok(())
        }
    }

    fn definition(&mut self, table: &Table) -> Result<Definition> {
        let definition = self.catalog.definition(&table.namespace, &table.name)?;
        self.tables.insert(quoted(table), definition.clone());
        Ok(definition)
    }
}
