//! The format of a mirror's file: a line with its version, and then entries, of which all after the last position are void.
//!
//! An entry is a letter for its kind, the length and the CRC-32 of its body as 32 bits each, least byte first, and that body.

use std::fs::File;
use std::io::{BufReader, Read, Seek, Write};

use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use tenon_core::{Batch, Data, Error, Op, Position, RESYNC, Result};

pub const HEADER: &[u8] = b"tenon mirror 1\n";

pub enum Entry {
    /// `R`: an Arrow stream of one batch, and then a byte for each row that is 1 for a delete.
    Rows(Box<Batch>),
    /// `T`: no body.
    Truncate,
    /// `P`: its JSON.
    Position(Box<Position>),
}

pub fn damaged() -> Error {
    Error::failed("it is damaged, or was written by a later release").with_help(format!("delete it, and {RESYNC}"))
}

impl Entry {
    pub fn write(&self, out: &mut impl Write) -> Result<()> {
        let (kind, body) = match self {
            Self::Rows(batch) => {
                let mut stream = StreamWriter::try_new(Vec::new(), batch.rows()?.schema_ref())?;
                stream.write(batch.rows()?)?;
                let mut body = stream.into_inner()?;
                body.extend(batch.ops.iter().map(|op| u8::from(*op == Op::Delete)));
                (b'R', body)
            }
            Self::Truncate => (b'T', Vec::new()),
            Self::Position(position) => (b'P', position.encode()?.into_bytes()),
        };
        let length = u32::try_from(body.len()).map_err(|_| Error::failed("one batch takes more than 4 GiB"))?;
        out.write_all(&[&[kind][..], &length.to_le_bytes(), &crc32fast::hash(&body).to_le_bytes()].concat())?;
        Ok(out.write_all(&body)?)
    }

    fn decode(kind: u8, body: &[u8]) -> Result<Self> {
        match kind {
            b'R' => {
                let rows = StreamReader::try_new(body, None)?.next().ok_or_else(damaged)??;
                let flags = &body[body.len().saturating_sub(rows.num_rows())..];
                let ops = flags.iter().map(|flag| if *flag == 1 { Op::Delete } else { Op::Insert }).collect();
                Ok(Self::Rows(Batch::new(Data::Rows(rows), ops).into()))
            }
            b'T' => Ok(Self::Truncate),
            b'P' => Ok(Self::Position(Position::decode(&String::from_utf8_lossy(body))?.into())),
            _ => Err(damaged()),
        }
    }
}

/// Hands over each entry with the offset of its end, up to one that a crash has cut short. The rows are then behind their
/// target, which the log makes up for.
pub fn read(mut file: &File, mut on_entry: impl FnMut(Entry, u64) -> Result<()>) -> Result<()> {
    file.rewind()?;
    let mut reader = BufReader::new(file);
    let mut take = |length: u64| {
        let mut bytes = Vec::new();
        (&mut reader).take(length).read_to_end(&mut bytes).map(|_| bytes)
    };
    let mut end = HEADER.len() as u64;
    if !HEADER.starts_with(&take(end)?) {
        return Err(damaged());
    }
    while let [kind @ 1..=u8::MAX, a, b, c, d, ref sum @ ..] = take(9)?[..] {
        let body = take(u32::from_le_bytes([a, b, c, d]).into())?;
        if crc32fast::hash(&body).to_le_bytes() != sum {
            break;
        }
        end += 9 + body.len() as u64;
        on_entry(Entry::decode(kind, &body)?, end)?;
    }
    Ok(())
}
