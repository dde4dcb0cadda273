//! Leaves out the last lines of a text. A footer need not be CSV, so they go before anything is split.

use std::io::{self, Read};

use tenon_core::Error;

use super::sample::is_blank;
use crate::input::Bytes;
use crate::window::MAX_RECORD_BYTES;

pub struct WithoutFooter {
    text: Bytes,
    lines: usize,
    /// What has been read and not passed on. It is no footer as far as `free`.
    held: Vec<u8>,
    free: usize,
}

impl WithoutFooter {
    pub fn new(text: Bytes, lines: usize) -> Self {
        Self { text, lines, held: Vec::new(), free: 0 }
    }

    /// If the text ended here. Blank lines at its very end do not count.
    fn footer_start(&self) -> usize {
        let held = &self.held;
        let end = held.iter().rposition(|byte| !is_blank(&[*byte])).unwrap_or(0);
        let breaks = memchr::memrchr2_iter(b'\r', b'\n', &held[..end]);
        breaks.filter(|&at| held[at..at + 2] != *b"\r\n").nth(self.lines - 1).map_or(0, |at| at + 1)
    }
}

impl Read for WithoutFooter {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.free == 0 {
            let length = self.text.read(out)?;
            if length == 0 {
                return Ok(0);
            }
            if self.held.len() > MAX_RECORD_BYTES {
                return Err(Error::failed("the footer is larger than 64 MiB").with_help("correct `csv.footer`").into());
            }
            self.held.extend_from_slice(&out[..length]);
            self.free = self.footer_start();
        }
        let length = (&self.held[..self.free]).read(out)?;
        self.held.drain(..length);
        self.free -= length;
        Ok(length)
    }
}
