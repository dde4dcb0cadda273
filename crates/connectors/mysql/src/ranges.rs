//! Reads a table by ranges of its primary key.

use base64::prelude::{BASE64_STANDARD, Engine};
use tenon_core::sql::{Among, Literal};
use tenon_core::{Error, Result};
use tenon_database::{Definition, End, Key, OnRows, Range, RangeReader, Table};

use crate::catalog;

use crate::results::RowDecoder;
use crate::wire::{ColumnDefinition, Connection, Parameter, quote};

pub struct TableReader(pub Connection);

fn list<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    Vec::from_iter(names.into_iter().map(|name| quote(name))).join(", ")
}

/// Spelled out, since MySQL scans the whole index for `(a, b) > (?, ?)`. Only the last part can be `or_equal`.
fn compare(order: &[String], sign: char, or_equal: bool, key: &Key, bound: &mut Vec<Parameter>) -> Result<String> {
    let parts = key.iter().map(|part| BASE64_STANDARD.decode(part).map(Parameter)).collect::<Result<Vec<_>, _>>();
    let parts = parts.ok().filter(|parts| parts.len() == order.len());
    let parts = parts.ok_or_else(|| Error::failed("the stored position of the snapshot is damaged"))?;
    let alternative = |last: usize| {
        bound.extend_from_slice(&parts[..=last]);
        let equal: String = order[..last].iter().map(|name| format!("{} = ? AND ", quote(name))).collect();
        let or_equal = if or_equal && last + 1 == order.len() { "=" } else { "" };
        format!("({equal}{} {sign}{or_equal} ?)", quote(&order[last]))
    };
    Ok(format!("({})", Vec::from_iter((0..order.len()).map(alternative)).join(" OR ")))
}

/// Text goes as hex, which no `sql_mode` reads otherwise, and gives way to the column's collation.
fn spelled(value: &Literal) -> String {
    match value {
        Literal::Number(digits) => digits.clone(),
        Literal::Text(text) => format!("_utf8mb4 X'{}'", Literal::hex(text.as_bytes())),
        Literal::Bytes(bytes) => format!("X'{}'", Literal::hex(bytes)),
    }
}

pub fn is_among(column: &str, among: &Among) -> String {
    format!("{column} IN ({})", Vec::from_iter(among.values.iter().map(spelled)).join(", "))
}

impl TableReader {
    fn select(
        &mut self,
        columns: &[&String],
        range: &Range<'_>,
        end: &End,
        skipped: u64,
    ) -> Result<Vec<ColumnDefinition>> {
        let Range { table, order, .. } = range;
        let mut bound = Vec::new();
        let mut sql =
            format!("SELECT {} FROM {}", list(columns.iter().copied()), catalog::quoted(&table.namespace, &table.name));
        if !order.is_empty() {
            let lower = range
                .after
                .as_ref()
                .map_or(Ok("TRUE".to_owned()), |key| compare(order, '>', false, key, &mut bound))?;
            let upper =
                if let End::At(key) = end { compare(order, '<', true, key, &mut bound)? } else { "TRUE".to_owned() };
            sql += &format!(" FORCE INDEX (PRIMARY) WHERE {lower} AND {upper} ORDER BY {}", list(*order));
        } else {
            let among = range.among.iter().map(|among| is_among(&quote(&among.column), among));
            let between = range.between.and_then(|between| between.condition(&quote(&between.column), spelled));
            for (at, condition) in among.chain(between).enumerate() {
                sql += &format!(" {} {condition}", if at == 0 { "WHERE" } else { "AND" });
            }
        }
        if let End::AfterRows(rows) = end {
            sql += &format!(" LIMIT {skipped}, {rows}");
        }
        let statement = self.0.prepare(&sql)?;
        self.0.execute(statement, &bound)
    }
}

fn key_of(row: &[Parameter], columns: &[&String], order: &[String]) -> Key {
    let places = order.iter().filter_map(|name| columns.iter().position(|column| *column == name));
    places.map(|at| BASE64_STANDARD.encode(&row[at].0)).collect()
}

impl RangeReader for TableReader {
    fn key_at(&mut self, range: &Range<'_>, rows: u64) -> Result<Option<Key>> {
        let names = Vec::from_iter(range.order);
        let columns = self.select(&names, range, &End::AfterRows(1), rows - 1)?;
        let decoder = RowDecoder::new(&columns, columns.len())?;
        let mut key = None;
        while let Some(row) = self.0.next_row()? {
            key = Some(key_of(&decoder.parameters(row, &columns)?, &names, range.order));
        }
        Ok(key)
    }

    fn read(&mut self, range: &Range<'_>, on_rows: OnRows<'_>) -> Result<Option<Key>> {
        let mut names = Vec::from_iter(range.schema.fields().iter().map(|field| field.name()));
        names.extend(range.order.iter().filter(|name| range.schema.index_of(name).is_err()));
        let columns = self.select(&names, range, &range.end, 0)?;
        let mut decoder = RowDecoder::new(&columns, range.schema.fields().len())?.spelling_as(range.schema);
        let mut left = if let End::AfterRows(rows) = range.end { rows } else { u64::MAX };
        let mut last = None;
        while let Some(row) = self.0.next_row()? {
            decoder.push(row)?;
            left = left.saturating_sub(1);
            if left == 0 {
                last = Some(key_of(&decoder.parameters(row, &columns)?, &names, range.order));
            }
            if decoder.rows.is_full() {
                decoder.finish(on_rows)?;
            }
        }
        decoder.finish(on_rows).map(|()| last)
    }

    fn release(&mut self) -> Result<()> {
        self.0.query("COMMIT").map(drop)
    }

    fn definition(&mut self, table: &Table) -> Result<Definition> {
        catalog::definition(&mut self.0, &table.namespace, &table.name)
    }
}
