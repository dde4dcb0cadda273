//! Tells events apart, checks them, and hands each to the capture.

use std::io::{BufRead, BufReader, Read};

use tenon_core::{Error, Result};

use super::capture::{Capture, Change};
use crate::gtid::Origin;
use crate::wire::{Cursor, little_endian, malformed};

const HEADER_BYTES: usize = 19;
const MAX_EVENT_BYTES: u64 = 1 << 30;
const IGNORABLE_FLAG: u64 = 0x80;

const QUERY: u8 = 2;
const ROTATE: u8 = 4;
const FORMAT_DESCRIPTION: u8 = 15;
const XID: u8 = 16;
const EXECUTE_LOAD_QUERY: u8 = 18;
const TABLE_MAP: u8 = 19;
const WRITE_ROWS_V1: u8 = 23;
const DELETE_ROWS_V1: u8 = 25;
const INCIDENT: u8 = 26;
const HEARTBEAT: u8 = 27;
const WRITE_ROWS: u8 = 30;
const DELETE_ROWS: u8 = 32;
const GTID: u8 = 33;
const ANONYMOUS_GTID: u8 = 34;
const XA_PREPARE: u8 = 38;
const PARTIAL_UPDATE_ROWS: u8 = 39;
const TRANSACTION_PAYLOAD: u8 = 40;
const HEARTBEAT_V2: u8 = 41;
const TAGGED_GTID: u8 = 42;
/// Stop; the context of a logged statement, which is judged itself; comments; and group replication's own.
const HARMLESS: [u8; 12] = [3, 5, 9, 11, 13, 14, 17, 28, 29, 35, 36, 37];

#[derive(Default)]
pub struct EventReader {
    /// Each file says in its first event whether the others have checksums.
    checksums: bool,
}

impl EventReader {
    pub fn read(&mut self, event: &[u8], capture: &mut Capture<'_>) -> Result<()> {
        let (covered, checksum) =
            event.split_last_chunk::<4>().filter(|_| event.len() >= HEADER_BYTES).ok_or_else(malformed)?;
        match event[4] {
            ROTATE | HEARTBEAT | HEARTBEAT_V2 => Ok(()),
            FORMAT_DESCRIPTION => {
                self.checksums = covered.last() == Some(&1);
                Ok(())
            }
            _ if !self.checksums => dispatch(event, capture, false),
            _ if crc32fast::hash(covered).to_le_bytes() == *checksum => dispatch(covered, capture, false),
            _ => Err(Error::failed("an event does not match its checksum")
                .with_help("check the server's log with mysqlbinlog")),
        }
    }
}

fn dispatch(event: &[u8], capture: &mut Capture<'_>, is_inner: bool) -> Result<()> {
    let mut body = Cursor(event);
    let header = body.take(HEADER_BYTES)?;
    let header_time = little_endian(&header[..4]) as i64 * 1000;
    match header[4] {
        GTID => {
            let uuid = body.take(17)?[1..].iter().fold(0, |uuid, &byte| uuid << 8 | u128::from(byte));
            let (number, _logical_clock) = (body.int(8)?, body.take(17));
            // The top bit says whether a second time follows.
            let time = body.int(7).map_or(header_time, |micros| (micros & ((1 << 55) - 1)) as i64 / 1000);
            capture.begin(Origin { uuid, tag: String::new() }, number, time)
        }
        TAGGED_GTID => tagged_gtid(body).and_then(|(origin, number)| capture.begin(origin, number, header_time)),
        XID => capture.commit(),
        XA_PREPARE if body.byte()? == 1 => capture.commit(),
        XA_PREPARE => capture.prepare_xa(),
        kind @ (QUERY | EXECUTE_LOAD_QUERY) => {
            let (_thread_and_time, database_length, _error) = (body.take(8)?, body.byte()?, body.int(2)?);
            let variables_length = body.int(2)? as usize;
            body.take(variables_length + if kind == QUERY { 0 } else { 13 })?;
            let database = String::from_utf8_lossy(body.take(database_length.into())?);
            body.byte()?;
            capture.statement(&database, body.0)
        }
        TABLE_MAP => capture.map_table(body.int(6)?, body),
        kind @ (WRITE_ROWS_V1..=DELETE_ROWS_V1 | WRITE_ROWS..=DELETE_ROWS | PARTIAL_UPDATE_ROWS) => {
            let (table_id, _flags) = (body.int(6)?, body.int(2)?);
            if kind >= WRITE_ROWS {
                let extra = body.int(2)? as usize;
                body.take(extra.saturating_sub(2))?;
            }
            let change = match kind {
                WRITE_ROWS | WRITE_ROWS_V1 => Change::Insert,
                DELETE_ROWS | DELETE_ROWS_V1 => Change::Delete,
                PARTIAL_UPDATE_ROWS => Change::PartialUpdate,
                _ => Change::Update,
            };
            capture.rows(table_id, change, body)
        }
        TRANSACTION_PAYLOAD if !is_inner => payload(body, capture),
        kind if HARMLESS.contains(&kind) || little_endian(&header[17..]) & IGNORABLE_FLAG != 0 => Ok(()),
        ANONYMOUS_GTID => {
            Err(Error::failed("the log has a transaction without a GTID").with_help(crate::table::COPY_AFRESH))
        }
        INCIDENT => Err(Error::failed("the log has an INCIDENT event: the server lost changes")
            .with_help(crate::table::COPY_AFRESH)),
        kind => Err(Error::failed(format!("the log has an event of type {kind}, which Tenon does not handle"))),
    }
}

/// A compressed transaction. It is inflated one event at a time, since it may be far larger than memory.
fn payload(mut body: Cursor<'_>, capture: &mut Capture<'_>) -> Result<()> {
    const COMPRESSION_FIELD: usize = 2;
    let mut is_zstd = false;
    while let field @ 1.. = body.length()? {
        let value = body.bytes()?;
        is_zstd |= field == COMPRESSION_FIELD && value == [0];
    }
    let mut events: Box<dyn BufRead> = match is_zstd {
        true => Box::new(BufReader::new(zstd::Decoder::with_buffer(body.0)?)),
        false => Box::new(body.0),
    };
    let mut event = Vec::new();
    while !events.fill_buf()?.is_empty() {
        event.resize(HEADER_BYTES, 0);
        events.read_exact(&mut event)?;
        let length = little_endian(&event[9..13]).min(MAX_EVENT_BYTES);
        events.by_ref().take(length.saturating_sub(HEADER_BYTES as u64)).read_to_end(&mut event)?;
        if event.len() as u64 != length {
            return Err(malformed());
        }
        dispatch(&event, capture, true)?;
    }
    Ok(())
}

/// Numbered fields of variable-length integers, whose first byte's trailing ones count the bytes that follow.
fn tagged_gtid(mut body: Cursor<'_>) -> Result<(Origin, u64)> {
    fn number(body: &mut Cursor<'_>) -> Result<u64> {
        match body.0.first().ok_or_else(malformed)?.trailing_ones() as usize {
            8 => body.take(9).map(|bytes| little_endian(&bytes[1..])),
            more => Ok(body.int(more + 1)? >> (more + 1)),
        }
    }
    fn field(body: &mut Cursor<'_>, id: u64) -> Result<u64> {
        if number(body)? == id { number(body) } else { Err(malformed()) }
    }
    let (_version, _size, _last_needed_field) = (number(&mut body)?, number(&mut body)?, number(&mut body)?);
    let _flags = field(&mut body, 0)?;
    let mut uuid = u128::from(field(&mut body, 1)?);
    for _ in 1..16 {
        uuid = uuid << 8 | u128::from(number(&mut body)?);
    }
    // Signed, with the sign in the lowest bit.
    let transaction = field(&mut body, 2)? >> 1;
    let tag_length = field(&mut body, 3)?;
    let tag = String::from_utf8_lossy(body.take(tag_length as usize)?).into_owned();
    Ok((Origin { uuid, tag }, transaction))
}
