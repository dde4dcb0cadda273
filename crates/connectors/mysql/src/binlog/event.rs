//! Tells events apart, checks them, and keeps count of where they lie.

use std::borrow::Cow;
use std::io::{BufRead, BufReader, Read};

use tenon_core::{Error, RESYNC, Result};

use super::mariadb;
use super::transaction::Transaction;
use crate::ddl::SqlMode;
use crate::gtid::Origin;
use crate::point::{Offset, Point, TransactionId};
use crate::wire::{Cursor, MAX_EVENT_BYTES, little_endian, malformed};

const HEADER_BYTES: usize = 19;
const ARTIFICIAL_FLAG: u64 = 0x20;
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
const MARIADB_GTID: u8 = 162;
const MARIADB_GTID_LIST: u8 = 163;
const COMPRESSED_QUERY: u8 = 165;
const COMPRESSED_WRITE_ROWS_V1: u8 = 166;
const COMPRESSED_DELETE_ROWS_V1: u8 = 168;
/// Stop; the context of a logged statement, which is judged itself; comments; group replication's own; and
/// MariaDB's notes on its files.
const HARMLESS: [u8; 16] = [3, 5, 9, 11, 13, 14, 17, 28, 29, 35, 36, 37, 160, 161, 163, 164];

#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    Insert,
    Update,
    Delete,
    /// An update that may have differences in place of JSON documents.
    PartialUpdate,
}

pub struct Query<'a> {
    pub database: &'a str,
    pub sql: &'a [u8],
    pub mode: SqlMode,
    /// The number of the session's own.
    pub collation: u16,
}

pub enum Entry<'a> {
    Begin(Transaction),
    Commit,
    PrepareXa,
    /// The server has lost changes.
    Incident,
    /// MariaDB has passed over all that was before the position.
    Arrived,
    Statement(Query<'a>),
    TableMap {
        id: u64,
        body: Cursor<'a>,
    },
    Rows {
        id: u64,
        change: Change,
        is_compressed: bool,
        body: Cursor<'a>,
    },
    Harmless,
}

/// Takes an entry, and the place where its event ends.
pub type OnEntry<'a> = &'a mut dyn FnMut(Entry<'_>, &Offset) -> Result<()>;

pub struct EventReader {
    /// Each file says in its first event whether the others have checksums.
    checksums: bool,
    /// Whether transactions go by where they start.
    uses_files: bool,
    start: u64,
    end: Offset,
}

impl EventReader {
    pub fn new(from: &Point) -> Self {
        Self { checksums: false, uses_files: matches!(from, Point::File(..)), start: 0, end: Offset::default() }
    }

    /// Of the last event.
    pub fn end(&self) -> &Offset {
        &self.end
    }

    pub fn read(&mut self, event: &[u8], on_entry: OnEntry<'_>) -> Result<()> {
        let (covered, checksum) =
            event.split_last_chunk::<4>().filter(|_| event.len() >= HEADER_BYTES).ok_or_else(malformed)?;
        let has_checksum = || crc32fast::hash(covered).to_le_bytes() == *checksum;
        // The header has only the low half of the offset, and zero in events that the server makes up.
        let low = little_endian(&event[13..17]) as u32;
        if low != 0 && !matches!(event[4], HEARTBEAT | HEARTBEAT_V2) {
            self.start = self.end.bytes;
            self.end.bytes = self.start.saturating_add(low.wrapping_sub(self.start as u32).into());
        }
        match event[4] {
            HEARTBEAT | HEARTBEAT_V2 => Ok(()),
            ROTATE => {
                // The first comes before anything has said whether it has a checksum.
                let mut body = Cursor(if has_checksum() { covered } else { event });
                let _header = body.take(HEADER_BYTES)?;
                let bytes = body.int(8)?;
                self.end = Offset { bytes, file: String::from_utf8_lossy(body.0).into_owned() };
                on_entry(Entry::Harmless, &self.end)
            }
            FORMAT_DESCRIPTION => {
                self.checksums = covered.last() == Some(&1);
                on_entry(Entry::Harmless, &self.end)
            }
            _ if !self.checksums => self.dispatch(event, on_entry, false),
            _ if has_checksum() => self.dispatch(covered, on_entry, false),
            _ => Err(Error::failed("an event does not match its checksum")
                .with_help(format!("check the server's log with mysqlbinlog, and {RESYNC}"))),
        }
    }

    fn begin(&self, gtid: Option<(Origin, u64)>, time: i64) -> Result<Entry<'static>> {
        let id = match gtid {
            _ if self.uses_files => TransactionId::File(Offset { file: self.end.file.clone(), bytes: self.start }),
            Some((origin, number)) => TransactionId::Gtid(origin, number),
            None => return Err(Error::failed("the log has a transaction without a GTID").with_help(RESYNC)),
        };
        Ok(Entry::Begin(Transaction { id, time, is_explicit: false, is_void: false, is_xa: false }))
    }

    fn dispatch(&self, event: &[u8], on_entry: OnEntry<'_>, is_inner: bool) -> Result<()> {
        let mut body = Cursor(event);
        let header = body.take(HEADER_BYTES)?;
        let header_time = little_endian(&header[..4]) as i64 * 1_000_000;
        let entry = match header[4] {
            kind @ (GTID | ANONYMOUS_GTID) => {
                let uuid = body.take(17)?[1..].iter().fold(0, |uuid, &byte| uuid << 8 | u128::from(byte));
                let number = body.int(8)?;
                let _logical_clock = body.take(17);
                // The top bit says whether a second time follows.
                let time = body.int(7).map_or(header_time, |micros| (micros & ((1 << 55) - 1)) as i64);
                self.begin((kind == GTID).then_some((Origin { uuid, tag: String::new() }, number)), time)?
            }
            TAGGED_GTID => {
                let (gtid, time) = tagged_gtid(body)?;
                self.begin(Some(gtid), time)?
            }
            MARIADB_GTID => Entry::Begin(mariadb::transaction(body, little_endian(&header[5..9]) as u32, header_time)?),
            XID => Entry::Commit,
            XA_PREPARE if body.byte()? == 1 => Entry::Commit,
            XA_PREPARE => Entry::PrepareXa,
            kind @ (QUERY | EXECUTE_LOAD_QUERY | COMPRESSED_QUERY) => return self.query(kind, body, on_entry),
            TABLE_MAP => Entry::TableMap { id: body.int(6)?, body },
            kind @ (WRITE_ROWS_V1..=DELETE_ROWS_V1 | COMPRESSED_WRITE_ROWS_V1..=COMPRESSED_DELETE_ROWS_V1) => {
                let is_compressed = kind >= COMPRESSED_WRITE_ROWS_V1;
                let change = change(kind - if is_compressed { COMPRESSED_WRITE_ROWS_V1 } else { WRITE_ROWS_V1 });
                let id = body.int(6)?;
                let _flags = body.int(2)?;
                Entry::Rows { id, change, is_compressed, body }
            }
            kind @ (WRITE_ROWS..=DELETE_ROWS | PARTIAL_UPDATE_ROWS) => {
                let id = body.int(6)?;
                let _flags = body.int(2)?;
                let extra = body.int(2)? as usize;
                body.take(extra.saturating_sub(2))?;
                Entry::Rows { id, change: change(kind - WRITE_ROWS), is_compressed: false, body }
            }
            TRANSACTION_PAYLOAD if !is_inner => return self.payload(body, on_entry),
            INCIDENT => Entry::Incident,
            MARIADB_GTID_LIST if little_endian(&header[17..]) & ARTIFICIAL_FLAG != 0 => Entry::Arrived,
            kind if HARMLESS.contains(&kind) || little_endian(&header[17..]) & IGNORABLE_FLAG != 0 => Entry::Harmless,
            kind => {
                return Err(Error::failed(format!("the log has an event of type {kind}, which Tenon does not handle")));
            }
        };
        on_entry(entry, &self.end)
    }

    fn query(&self, kind: u8, mut body: Cursor<'_>, on_entry: OnEntry<'_>) -> Result<()> {
        let _thread_and_time = body.take(8)?;
        let database_length = body.byte()?;
        let _error = body.int(2)?;
        let variables_length = body.int(2)? as usize;
        body.take(if kind == EXECUTE_LOAD_QUERY { 13 } else { 0 })?;
        let (mode, collation) = session(Cursor(body.take(variables_length)?))?;
        let database = String::from_utf8_lossy(body.take(database_length.into())?);
        let _ = body.byte()?;
        let mut inflated = Vec::new();
        let sql = if kind == COMPRESSED_QUERY { mariadb::inflate(body.0, &mut inflated)? } else { body.0 };
        on_entry(Entry::Statement(Query { database: &database, sql, mode, collation }), &self.end)
    }

    /// A compressed transaction. It is inflated one event at a time, since it may be far larger than memory.
    fn payload(&self, mut body: Cursor<'_>, on_entry: OnEntry<'_>) -> Result<()> {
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
            self.dispatch(&event, on_entry, true)?;
        }
        Ok(())
    }
}

/// Whether the server sends it as its file has it.
pub fn is_as_stored(event: &[u8]) -> bool {
    event.len() >= HEADER_BYTES
        && !matches!(event[4], ROTATE | FORMAT_DESCRIPTION | HEARTBEAT | HEARTBEAT_V2)
        && little_endian(&event[17..19]) & ARTIFICIAL_FLAG == 0
}

/// The database and the table that a TABLE_MAP event starts with.
pub fn mapped_name<'a>(body: &mut Cursor<'a>) -> Result<(Cow<'a, str>, Cow<'a, str>)> {
    let _flags = body.int(2)?;
    let database = body.prefixed(1)?;
    let _ = body.byte()?;
    let name = body.prefixed(1)?;
    let _ = body.byte()?;
    Ok((String::from_utf8_lossy(database), String::from_utf8_lossy(name)))
}

/// The mode and the collation. Each variable follows its number, and they come in a fixed order.
fn session(mut variables: Cursor<'_>) -> Result<(SqlMode, u16)> {
    const FLAGS: u8 = 0;
    const MODE: u8 = 1;
    const AUTO_INCREMENT: u8 = 3;
    const COLLATIONS: u8 = 4;
    const CATALOG: u8 = 6;
    let mut mode = SqlMode::default();
    loop {
        match variables.byte().ok() {
            Some(FLAGS | AUTO_INCREMENT) => drop(variables.take(4)?),
            Some(CATALOG) => drop(variables.prefixed(1)?),
            Some(MODE) => mode = SqlMode(variables.int(8)?),
            Some(COLLATIONS) => return Ok((mode, variables.int(2)? as u16)),
            _ => return Ok((mode, 0)),
        }
    }
}

/// Each kind of rows event has these three numbers in a row.
fn change(number: u8) -> Change {
    [Change::Insert, Change::Update, Change::Delete].get(usize::from(number)).copied().unwrap_or(Change::PartialUpdate)
}

/// The GTID and the time of the commit. The event is numbered fields of variable-length integers, whose first
/// byte's trailing ones count the bytes that follow.
fn tagged_gtid(mut body: Cursor<'_>) -> Result<((Origin, u64), i64)> {
    fn number(body: &mut Cursor<'_>) -> Result<u64> {
        match body.0.first().ok_or_else(malformed)?.trailing_ones() as usize {
            8 => body.take(9).map(|bytes| little_endian(&bytes[1..])),
            more => Ok(body.int(more + 1)? >> (more + 1)),
        }
    }
    fn field(body: &mut Cursor<'_>, id: u64) -> Result<u64> {
        if number(body)? == id { number(body) } else { Err(malformed()) }
    }
    let _version = number(&mut body)?;
    let _size = number(&mut body)?;
    let _last_needed_field = number(&mut body)?;
    let _flags = field(&mut body, 0)?;
    let mut uuid = u128::from(field(&mut body, 1)?);
    for _ in 1..16 {
        uuid = uuid << 8 | u128::from(number(&mut body)?);
    }
    // Signed, with the sign in the lowest bit.
    let transaction = field(&mut body, 2)? >> 1;
    let tag_length = field(&mut body, 3)?;
    let tag = String::from_utf8_lossy(body.take(tag_length as usize)?).into_owned();
    let _logical_clock = (field(&mut body, 4)?, field(&mut body, 5)?);
    Ok(((Origin { uuid, tag }, transaction), field(&mut body, 6)? as i64))
}
