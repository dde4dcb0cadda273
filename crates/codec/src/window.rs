use std::io::{ErrorKind, Read};

use tenon_core::{Error, Result};

use crate::input::Bytes;

pub const MAX_RECORD_BYTES: usize = 64 << 20;
/// A transcoder needs room for a whole character.
const LEAST_ROOM: usize = 8;

/// The unread text of an input. It grows until one record fits.
pub struct Window {
    input: Bytes,
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    pub at_end: bool,
    /// The line on which the unread text starts.
    pub line: u64,
}

impl Window {
    pub fn new(input: Bytes) -> Self {
        Self { input, buffer: vec![0; 256 << 10], start: 0, end: 0, at_end: false, line: 1 }
    }

    #[inline]
    pub fn text(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    #[inline]
    pub fn consume(&mut self, bytes: usize, lines: u64) {
        self.start += bytes;
        self.line += lines;
    }

    /// Reads on until this many bytes are unread, or to the end.
    pub fn fill(&mut self, bytes: usize) -> Result<()> {
        while !self.at_end && self.text().len() < bytes {
            self.extend()?;
        }
        Ok(())
    }

    /// Reads more, or sets `at_end`.
    pub fn extend(&mut self) -> Result<()> {
        let unread = self.end - self.start;
        if unread > MAX_RECORD_BYTES {
            return Err(Error::failed(format!("line {}: a record is larger than 64 MiB", self.line))
                .with_help("look for a quote or a bracket that is never closed; if a JSON document holds the records, point to them with `json.records`"));
        }
        self.buffer.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, unread);
        self.buffer.resize(self.buffer.len().max(unread * 2 + LEAST_ROOM), 0);
        // A long record is scanned again after each call, so each call at least doubles it.
        let enough = if unread > 64 << 10 { (unread * 2).min(MAX_RECORD_BYTES + 1) } else { unread + 1 };
        while self.end < enough && !self.at_end {
            match self.input.read(&mut self.buffer[self.end..]) {
                Ok(0) => self.at_end = true,
                Ok(read) => self.end += read,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }
}
