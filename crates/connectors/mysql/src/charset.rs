//! Converts the log's text to UTF-8, as the server does for the copy.
//!
//! The server's tables differ from the standard ones in many places, so Tenon asks it for them. The price is one
//! query for each character set that is not a form of Unicode.

use std::collections::HashMap;
use std::sync::Arc;

use tenon_core::{Error, Result};

use crate::wire::{Connection, big_endian, little_endian};

const BYTE: &str = "(SELECT CHAR(high.n * 16 + low.n) b, high.n * 16 + low.n n FROM digit high, digit low)";
/// The server has four bytes for a character only in GB 18030. Past these, they follow from a formula.
const GB18030_PAIRS: &str =
    "(SELECT CONCAT(a.b, b.b) b, a.n FROM byte a, byte b WHERE a.n > 128 AND b.n BETWEEN 48 AND 57)";

#[derive(Clone, Debug)]
pub enum Charset {
    Unchanged,
    /// MySQL's latin1 is Windows-1252.
    Latin1,
    /// UTF-16 and UTF-32.
    Units {
        width: usize,
        little_endian: bool,
    },
    Table(Arc<Table>),
}

#[derive(Debug)]
pub struct Table {
    /// By their bytes as a number, with a one before them.
    characters: HashMap<u64, char>,
    keeps_ascii: bool,
    is_gb18030: bool,
}

impl Charset {
    /// `None` if the server has to be asked.
    pub fn built_in(name: &str) -> Option<Self> {
        Some(match name {
            "utf8mb4" | "utf8mb3" | "utf8" | "binary" => Self::Unchanged,
            "latin1" => Self::Latin1,
            "ucs2" | "utf16" | "utf16le" => Self::Units { width: 2, little_endian: name == "utf16le" },
            "utf32" => Self::Units { width: 4, little_endian: false },
            _ => return None,
        })
    }

    pub fn learn(connection: &mut Connection, name: &str) -> Result<Self> {
        let lengths = connection.query_with::<1>(
            "SELECT CAST(MAXLEN AS CHAR) FROM information_schema.CHARACTER_SETS WHERE CHARACTER_SET_NAME = ?",
            &[name],
        )?;
        let [longest] = lengths
            .into_iter()
            .next()
            .ok_or_else(|| Error::failed(format!("the server has no character set {name}")))?;
        let sequences = [
            "SELECT b FROM byte".to_owned(),
            "SELECT CONCAT(a.b, b.b) FROM byte a, byte b WHERE a.n > 127".to_owned(),
            "SELECT CONCAT(X'8F', a.b, b.b) FROM byte a, byte b WHERE a.n > 160 AND b.n > 160".to_owned(),
            format!("SELECT CONCAT(a.b, b.b) FROM {GB18030_PAIRS} a, {GB18030_PAIRS} b WHERE a.n <= 132"),
        ];
        let sequences = sequences[..longest.parse().unwrap_or(4).min(4)].join(" UNION ALL ");
        let digits = Vec::from_iter((0..16).map(|digit| format!("SELECT {digit} n"))).join(" UNION ALL ");
        let text = format!("CONVERT(b USING {})", crate::wire::quote(name));
        connection.query("SET sql_mode = '', sql_select_limit = DEFAULT")?;
        let rows = connection.query(&format!(
            "WITH digit AS ({digits}), byte AS {BYTE} SELECT HEX(b), CONVERT({text} USING utf8mb4) FROM ({sequences}) s \
             WHERE CHAR_LENGTH({text}) = 1 AND HEX({text}) = HEX(b) LIMIT 1000000"
        ))?;
        let entry = |row: &Vec<String>| {
            Some((u64::from_str_radix(&format!("1{}", row.first()?), 16).ok()?, row.get(1)?.chars().next()?))
        };
        let characters: HashMap<u64, char> = rows.iter().filter_map(entry).collect();
        let keeps_ascii = (0..0x80u8).all(|byte| characters.get(&(0x100 | u64::from(byte))) == Some(&byte.into()));
        Ok(Self::Table(Arc::new(Table { characters, keeps_ascii, is_gb18030: name == "gb18030" })))
    }

    #[inline]
    pub fn to_utf8<'a>(&self, text: &'a [u8], scratch: &'a mut Vec<u8>) -> &'a [u8] {
        let mut push = |c: char| scratch.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes());
        match self {
            Self::Unchanged => return text,
            Self::Latin1 if text.is_ascii() => return text,
            Self::Table(table) if table.keeps_ascii && text.is_ascii() => return text,
            Self::Latin1 => {
                scratch.resize(text.len() * 3, 0);
                let (_, _, written, _) =
                    encoding_rs::WINDOWS_1252.new_decoder_without_bom_handling().decode_to_utf8(text, scratch, true);
                scratch.truncate(written);
            }
            Self::Units { width: 2, little_endian: is_little } => {
                let units =
                    text.chunks(2).map(|unit| if *is_little { little_endian(unit) } else { big_endian(unit) } as u16);
                char::decode_utf16(units).for_each(|c| push(c.unwrap_or('?')));
            }
            Self::Units { width, .. } => {
                text.chunks(*width).for_each(|unit| push(char::from_u32(big_endian(unit) as u32).unwrap_or('?')))
            }
            Self::Table(table) => {
                let mut rest = text;
                while !rest.is_empty() {
                    let (c, length) = table.first(rest).unwrap_or(('?', 1));
                    push(c);
                    rest = &rest[length..];
                }
            }
        }
        scratch
    }
}

impl Table {
    /// The first character and its length. No character's bytes are the start of another's.
    fn first(&self, text: &[u8]) -> Option<(char, usize)> {
        if let (true, &[a @ 0x85..=0xfe, b @ b'0'..=b'9', c @ 0x81..=0xfe, d @ b'0'..=b'9', ..]) =
            (self.is_gb18030, text)
        {
            let number = [(b - b'0', 10), (c - 0x81, 126), (d - b'0', 10)]
                .iter()
                .fold(u32::from(a), |number, (digit, base)| number * base + u32::from(*digit));
            return Some((
                number.checked_sub(0x90 * 12_600).and_then(|number| char::from_u32(0x1_0000 + number)).unwrap_or('?'),
                4,
            ));
        }
        (1..=text.len().min(4)).find_map(|length| {
            self.characters.get(&(1 << (8 * length) | big_endian(&text[..length]))).map(|c| (*c, length))
        })
    }
}
