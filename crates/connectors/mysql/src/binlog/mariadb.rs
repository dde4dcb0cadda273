//! What only MariaDB's log has: its GTIDs, its compression, and its address and UUID types.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Ipv6Addr};

use flate2::bufread::{DeflateDecoder, ZlibDecoder};
use tenon_core::Result;

use super::transaction::Transaction;
use crate::point::{MariadbGtid, TransactionId};
use crate::wire::{Cursor, MAX_EVENT_BYTES, big_endian, malformed};

const STANDALONE: u8 = 1;
const HAS_COMMIT_ID: u8 = 2;
const PREPARED_XA: u8 = 64;
const XA: u8 = PREPARED_XA | 128;
/// Under binlog_alter_two_phase, an ALTER is logged when it starts, and again when it commits or is rolled back.
const START_OR_ROLLBACK_OF_ALTER: u8 = 2 | 8;

pub fn transaction(mut body: Cursor<'_>, server: u32, time: i64) -> Result<Transaction> {
    let sequence = body.int(8)?;
    let domain = body.int(4)? as u32;
    let flags = body.byte()?;
    body.take(if flags & HAS_COMMIT_ID != 0 { 8 } else { 0 })?;
    let is_void = flags & XA == 0 && body.byte().is_ok_and(|more| more & START_OR_ROLLBACK_OF_ALTER != 0);
    let id = TransactionId::Mariadb(MariadbGtid { domain, server, sequence });
    Ok(Transaction { id, time, is_explicit: flags & STANDALONE == 0, is_void, is_xa: flags & PREPARED_XA != 0 })
}

/// Events and COMPRESSED columns start with a byte that is zero for plain bytes. Otherwise it says whether the
/// stream lacks zlib's wrapper, and how wide the length after it is.
pub fn inflate<'a>(compressed: &'a [u8], out: &'a mut Vec<u8>) -> Result<&'a [u8]> {
    let (header, mut stream) = match compressed {
        [] => return Ok(compressed),
        [0, plain @ ..] => return Ok(plain),
        [header @ 0x80..=0x8f, rest @ ..] => (header, Cursor(rest)),
        _ => return Err(malformed()),
    };
    let length = big_endian(stream.take(usize::from(header & 7))?).min(MAX_EVENT_BYTES);
    out.clear();
    let read = match header & 8 {
        0 => ZlibDecoder::new(stream.0).take(length + 1).read_to_end(out),
        _ => DeflateDecoder::new(stream.0).take(length + 1).read_to_end(out),
    };
    if read.is_ok_and(|read| read as u64 == length) { Ok(out) } else { Err(malformed()) }
}

/// A type that is stored as bytes and selected as text.
#[derive(Clone, Copy)]
pub enum Printed {
    Uuid,
    Inet4,
    Inet6,
}

impl Printed {
    pub fn named(name: &str) -> Option<Self> {
        [("uuid", Self::Uuid), ("inet4", Self::Inet4), ("inet6", Self::Inet6)]
            .into_iter()
            .find(|(known, _)| *known == name)
            .map(|(_, of)| of)
    }

    /// The log leaves out trailing zeros.
    pub fn write(self, bytes: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let number = u128::from_be_bytes(std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0)));
        Ok(match self {
            Self::Uuid => write!(out, "{}", crate::gtid::Origin { uuid: number, tag: String::new() }),
            Self::Inet4 => write!(out, "{}", Ipv4Addr::from((number >> 96) as u32)),
            Self::Inet6 => write_inet6(number, out),
        }?)
    }
}

/// Unlike the standard form, it shortens even a lone zero, and ends an IPv4-compatible address with dots.
fn write_inet6(number: u128, out: &mut Vec<u8>) -> std::io::Result<()> {
    let groups = Ipv6Addr::from(number).segments();
    let zeros = |at: usize| groups[at..].iter().take_while(|group| **group == 0).count();
    let gap = (0..8).rev().max_by_key(|&at| zeros(at)).unwrap_or(0);
    let hex = |groups: &[u16]| Vec::from_iter(groups.iter().map(|group| format!("{group:x}"))).join(":");
    match (gap, zeros(gap)) {
        (_, 0) => write!(out, "{}", hex(&groups)),
        (0, 6) => write!(out, "::{}", Ipv4Addr::from(number as u32)),
        (0, 5) if groups[5] == 0xffff => write!(out, "::ffff:{}", Ipv4Addr::from(number as u32)),
        (_, length) => write!(out, "{}::{}", hex(&groups[..gap]), hex(&groups[gap + length..])),
    }
}
