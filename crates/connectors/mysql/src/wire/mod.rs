//! The client protocol: packets, login, queries and prepared statements.

mod connection;
mod cursor;
mod login;
mod packets;

pub use connection::{ColumnDefinition, Connection, Parameter, Statement};
pub use cursor::{Cursor, MAX_EVENT_BYTES, big_endian, little_endian, malformed};
pub use packets::Packets;

use tenon_core::{Error, ErrorKind, ServerCode};

pub const NO_SUCH_DATABASE: ServerCode = ServerCode::Number(1049);
pub const NO_SUCH_TABLE: ServerCode = ServerCode::Number(1146);
/// The server cannot send its log from where it was asked to.
pub const LOG_REFUSED: ServerCode = ServerCode::Number(1236);
pub const DATABASE_DENIED: ServerCode = ServerCode::Number(1044);

/// Column types, as results and the binary log number them.
pub mod column_type {
    pub const TINY: u8 = 1;
    pub const SHORT: u8 = 2;
    pub const LONG: u8 = 3;
    pub const FLOAT: u8 = 4;
    pub const DOUBLE: u8 = 5;
    pub const NULL: u8 = 6;
    pub const TIMESTAMP: u8 = 7;
    pub const LONGLONG: u8 = 8;
    pub const INT24: u8 = 9;
    pub const DATE: u8 = 10;
    pub const TIME: u8 = 11;
    pub const DATETIME: u8 = 12;
    pub const YEAR: u8 = 13;
    pub const VARCHAR: u8 = 15;
    pub const BIT: u8 = 16;
    pub const TIMESTAMP2: u8 = 17;
    pub const DATETIME2: u8 = 18;
    pub const TIME2: u8 = 19;
    pub const COMPRESSED_BLOB: u8 = 140;
    pub const COMPRESSED_VARCHAR: u8 = 141;
    pub const VECTOR: u8 = 242;
    pub const JSON: u8 = 245;
    pub const DECIMAL: u8 = 246;
    pub const ENUM: u8 = 247;
    pub const SET: u8 = 248;
    pub const TINY_BLOB: u8 = 249;
    pub const BLOB: u8 = 252;
    pub const VAR_STRING: u8 = 253;
    pub const STRING: u8 = 254;
    pub const GEOMETRY: u8 = 255;
}

pub fn quote(identifier: &str) -> String {
    format!("`{}`", identifier.replace('`', "``"))
}

/// Whether the server refused for want of a privilege.
pub fn is_denied(error: &Error) -> bool {
    matches!(error.code(), Some(DATABASE_DENIED | ServerCode::Number(1045 | 1142 | 1143 | 1227)))
}

/// Passes on any packet but an error.
fn unless_error(packet: &[u8]) -> Result<&[u8], Error> {
    let [0xff, low, high, rest @ ..] = packet else { return Ok(packet) };
    let code = u16::from_le_bytes([*low, *high]);
    let message =
        String::from_utf8_lossy(if rest.starts_with(b"#") { rest.get(6..).unwrap_or_default() } else { rest });
    let passing = match code {
        // Too many connections, shutdown, network faults, lock timeouts, and killed or timed-out work.
        1040 | 1053 | 1152..=1161 | 1203 | 1205 | 1213 | 1226 | 1317 | 1412 | 1927 | 3032 | 3169 | 4031 | 4052 => true,
        // Another reader took our `serverId`. If it is our successor, the sink will say so.
        1236 => message.contains("same server"),
        _ => false,
    };
    let kind = if passing { ErrorKind::Transient } else { ErrorKind::Failed };
    Err(Error::new(kind, format!("{message} (MySQL error {code})")).with_code(ServerCode::Number(code)))
}
