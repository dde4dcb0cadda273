use tenon_core::{Error, Result};

#[cold]
pub fn malformed() -> Error {
    Error::failed("MySQL sent data that does not follow its protocol")
}

#[inline(always)]
pub fn little_endian(bytes: &[u8]) -> u64 {
    match *bytes {
        [a, b, c, d, e, f, g, h] => u64::from_le_bytes([a, b, c, d, e, f, g, h]),
        [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
        _ => bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)),
    }
}

#[inline(always)]
pub fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

/// The unread part of a packet or an event.
#[derive(Clone, Copy)]
pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    #[inline(always)]
    pub fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        let (taken, rest) = self.0.split_at_checked(length).ok_or_else(malformed)?;
        self.0 = rest;
        Ok(taken)
    }

    #[inline(always)]
    pub fn byte(&mut self) -> Result<u8> {
        Ok(self.take(1)?[0])
    }

    /// A little-endian integer of `width` bytes.
    #[inline(always)]
    pub fn int(&mut self, width: usize) -> Result<u64> {
        self.take(width).map(little_endian)
    }

    /// A length-encoded integer.
    #[inline(always)]
    pub fn length(&mut self) -> Result<usize> {
        Ok(match self.byte()? {
            0xfc => self.int(2)? as usize,
            0xfd => self.int(3)? as usize,
            0xfe => self.int(8)? as usize,
            small => small.into(),
        })
    }

    /// A length-encoded string.
    #[inline(always)]
    pub fn bytes(&mut self) -> Result<&'a [u8]> {
        let length = self.length()?;
        self.take(length)
    }

    pub fn text(&mut self) -> Result<String> {
        Ok(String::from_utf8_lossy(self.bytes()?).into_owned())
    }

    /// Bytes whose length stands before them in `width` bytes.
    #[inline(always)]
    pub fn prefixed(&mut self, width: usize) -> Result<&'a [u8]> {
        let length = self.int(width)?;
        self.take(length as usize)
    }
}

pub const MAX_EVENT_BYTES: u64 = 1 << 30;
