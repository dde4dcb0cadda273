//! The decoder on messages that a real server wrote, each after its length. `scripts/log_samples.py` records them.

use std::collections::HashSet;
use std::sync::Mutex;

use tenon_core::settings::SourceTable;
use tenon_core::{Batch, Data, Error, Event, text};
use tenon_database::{ColumnOrigin, Definition, SourceColumn, Table, Tracked};

use super::*;
use crate::wire::Body;

const SAMPLE: &[u8] = include_bytes!("sample.bin");
const COLUMNS: [(&str, &str, (u32, i32)); 6] = [
    ("id", "int4", (23, -1)),
    ("n", "numeric(9,2)", (1700, (9 << 16 | 2) + 4)),
    ("at", "timestamptz", (1184, -1)),
    ("b", "bytea", (17, -1)),
    ("a", "text[]", (1009, -1)),
    ("u", "uuid", (2950, -1)),
];
/// The first table of a new cluster.
const TABLE: u32 = 16384;

struct NoServer;

impl Lookups for NoServer {
    fn type_name(&self, _: (u32, i32)) -> Result<String> {
        Ok("date".to_owned())
    }

    fn labels(&self, _: u32) -> Result<HashSet<Vec<u8>>> {
        Ok(HashSet::new())
    }

    fn definition(&self, _: &Table) -> Result<Definition> {
        Err(Error::failed("no server"))
    }
}

/// Each change as its operation and its first four values.
fn decode(log: &[u8]) -> Result<Vec<String>> {
    let columns = (1..).zip(COLUMNS).map(|(number, (name, of, type_id))| {
        let origin = Some(ColumnOrigin { table: [TABLE, 0], number, type_id, ..Default::default() });
        SourceColumn { name: name.into(), declared_type: of.into(), origin, ..Default::default() }
    });
    let definition = Definition { columns: columns.collect(), primary_key: vec!["id".into()], ..Default::default() };
    let table =
        Table::new(["public".into(), "t".into()], &SourceTable::default(), definition.clone(), crate::types::field)?;
    let lines = Mutex::new(Vec::new());
    let emit = |_, event| {
        let mut lines = lines.lock().unwrap();
        match event {
            Event::Changes(Batch { data: Data::Rows(rows), ops, .. }) => {
                lines.extend(ops.iter().enumerate().map(|(row, op)| {
                    let values = rows.columns().iter().take(4).map(|column| text::cell(column, row));
                    format!("{} {}", op.name(), Vec::from_iter(values).join(" "))
                }))
            }
            Event::Truncate => lines.push("truncate".to_owned()),
            Event::Rejected(record) => lines.push(record.error.message().to_owned()),
            Event::Reshape(change) => lines.push(format!("{:?} {:?}", change.added, change.dropped)),
            _ => {}
        }
        Ok(())
    };
    let mut tables = [Tracked::new(0, table, Lsn(0), definition)?];
    let mut changes = Changes::new(&mut tables, &emit).unwrap();
    let mut decoder = Decoder::new(None, &NoServer);
    let mut log = Body(log);
    while !log.0.is_empty() {
        decoder.decode(Body(log.value()?.unwrap_or_default()), &mut changes)?;
    }
    changes.finish()?;
    Ok(std::mem::take(&mut lines.lock().unwrap()))
}

#[test]
fn each_row_is_decoded_with_the_columns_of_its_time() {
    assert_eq!(
        decode(SAMPLE).unwrap(),
        [
            "insert 1 1.50 -0043-03-15T12:00:00.500Z wN4=",
            "delete 1 1.50 -0043-03-15T12:00:00.500Z wN4=",
            "column `n`: a decimal(9,2) cannot hold `NaN`",
            r#"["q"] ["b"]"#,
            r#"delete 2 null -0043-03-15T12:00:00.500Z ["a","b \"c",null]"#,
            "truncate",
        ]
    );
}

#[test]
fn pgoutput_survives_mutation() {
    tenon_mutate::survives(&[SAMPLE], |log| decode(log).is_ok());
}
