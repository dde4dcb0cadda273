//! The decoders on logs that real servers wrote. `scripts/log_samples.py` records them.

use std::sync::Mutex;

use tenon_core::settings::SourceTable;
use tenon_core::{Data, Event, text};
use tenon_database::{Definition, Table, Tracked};

use super::*;
use crate::Dialect;
use crate::charset::Charset;
use crate::column::field;
use crate::wire::little_endian;

const MYSQL: [&[u8]; 2] = [include_bytes!("samples/mysql.bin"), include_bytes!("samples/mysql-compressed.bin")];
const MARIADB: [&[u8]; 2] = [include_bytes!("samples/mariadb.bin"), include_bytes!("samples/mariadb-compressed.bin")];

struct NoServer;

impl Lookups for NoServer {
    fn charset(&self, name: &str) -> Result<Charset> {
        Charset::built_in(name).ok_or_else(|| Error::failed("no server"))
    }

    fn charset_of_collation(&self, _: u16) -> Result<Charset> {
        Ok(Charset::Latin1)
    }

    fn replay_xa(&self, _: &str, _: &Point, _: OnEntry<'_>) -> Result<bool> {
        Ok(false)
    }

    fn is_plain(&self, _: &[String; 2]) -> Result<bool> {
        Ok(false)
    }

    fn has_unwatched_parents(&self, _: &Table) -> Result<bool> {
        Ok(false)
    }

    fn is_built_in(&self, _: &str) -> Result<bool> {
        Ok(false)
    }

    fn comes_back(&self, _: &Table, _: i64) -> Result<bool> {
        Ok(false)
    }

    fn has_changed(&self, _: &Tracked<Point>) -> Result<bool> {
        Ok(false)
    }

    fn swapped_in(&self, _: &Table, _: &Point) -> Result<Definition> {
        Err(Error::failed("no server"))
    }
}

/// Each change as its operation and its last value.
fn decode(mut log: &[u8], is_mariadb: bool) -> Result<Vec<String>> {
    let dialect = Dialect { is_mariadb, folds_names: false };
    let definition = crate::ddl::tests::created(include_str!("samples/table.sql"), dialect);
    let table = Table::new(["d".into(), "t".into()], &SourceTable::default(), definition.clone(), field)?;
    let start = if is_mariadb { Point::parse_mariadb("")? } else { Point::Gtids(Default::default()) };
    let mut events = EventReader::new(&start);
    let undone = Undone::default();
    let mut capture = Capture::new(dialect, &NoServer, &undone);
    let lines = Mutex::new(Vec::new());
    let emit = |_, event| {
        let mut lines = lines.lock().unwrap();
        match event {
            Event::Changes(tenon_core::Batch { data: Data::Rows(rows), ops, .. }) => lines.extend(
                ops.iter()
                    .enumerate()
                    .map(|(row, op)| format!("{} {}", op.name(), text::cell(rows.column(rows.num_columns() - 1), row))),
            ),
            Event::Truncate => lines.push("truncate".to_owned()),
            Event::Reshape(change) => {
                lines.push(format!("{:?} {:?} {:?}", change.added, change.dropped, change.renamed))
            }
            _ => {}
        }
        Ok(())
    };
    let mut tables = [Tracked::new(0, table, start, definition)?];
    let mut changes = Changes::new(&mut tables, &emit).unwrap();
    while !log.is_empty() {
        let length = log.get(9..13).map_or(0, little_endian) as usize;
        let event = log.split_off(..length.clamp(1, log.len())).unwrap();
        events.read(event, &mut |entry, end| capture.take(entry, end, &mut changes))?;
    }
    changes.finish()?;
    Ok(std::mem::take(&mut lines.lock().unwrap()))
}

#[test]
fn a_log_decodes_the_same_compressed_and_with_partial_json() {
    let after = r#"{"a": [2.5, "x", null], "b c": {"d": "2031-03-04", "e": 1}}"#;
    for (samples, is_mariadb) in [(MYSQL, false), (MARIADB, true)] {
        let lines = decode(samples[0], is_mariadb).unwrap();
        let [update, delete, insert] = ["update", "delete", "insert"].map(|op| format!("{op} {after}"));
        assert_eq!(lines[1..], [&update, &delete, &insert, r#"["q"] ["y"] [("m", "n")]"#, &delete, "truncate"]);
        assert_eq!(decode(samples[1], is_mariadb).unwrap(), lines);
    }
}

#[test]
fn a_mysql_log_survives_mutation() {
    tenon_mutate::survives(&MYSQL, |log| decode(log, false).is_ok());
}

#[test]
fn a_mariadb_log_survives_mutation() {
    tenon_mutate::survives(&MARIADB, |log| decode(log, true).is_ok());
}

#[test]
fn binary_json_survives_mutation() {
    // `{"a": [true, "x"]}`, and then differences that replace, insert and remove.
    let document = [0, 1, 0, 24, 0, 11, 0, 1, 0, 2, 12, 0, b'a', 2, 0, 12, 0, 4, 1, 0, 12, 10, 0, 1, b'x'];
    let sample = [&document[..], b"\x00\x06$.a[0]\x02\x04\x02\x01\x05$.\"b\"\x02\x04\x00\x02\x09$.a[last]"].concat();
    let patch = |bytes: &[u8], out: &mut Vec<u8>| {
        let (before, differences) = bytes.split_at(document.len().min(bytes.len()));
        json_diff::write(before, differences, out)
    };
    let mut patched = Vec::new();
    patch(&sample, &mut patched).unwrap();
    assert_eq!(patched, br#"{"a": [false], "b": null}"#);
    tenon_mutate::survives(&[&document, &sample], |bytes| patch(bytes, &mut Vec::new()).is_ok());
}
