//! Text whose encoding nobody has stated. It passes untouched until its first byte outside ASCII, which decides.

use std::io::{self, Cursor, Read};
use std::sync::{Arc, OnceLock};

use encoding_rs::WINDOWS_1252;
use memchr::memchr2;
use tenon_core::Error;
use tenon_core::text::encoding::{Evidence, could_be_windows_1252};

use crate::input::{Bytes, transcoded};

const SAMPLE_BYTES: usize = 256 << 10;

/// What the text has turned out to be, once it is known.
#[derive(Clone, Default)]
pub struct Finding(Arc<OnceLock<Evidence>>);

impl Finding {
    pub fn is_windows_1252(&self) -> bool {
        self.0.get() == Some(&Evidence::Windows1252)
    }

    #[cold]
    pub fn not_utf8(&self) -> Error {
        match self.0.get() {
            Some(Evidence::Resembles(guess)) => {
                let name = guess.name().to_lowercase();
                Error::failed(format!("the text is not UTF-8, and may be {name}"))
                    .with_help(format!("name its encoding, as in csv: {{encoding: {name}}}; for Western text, `csv.encoding` is windows-1252"))
            }
            Some(_) => mixed("the text is not UTF-8, though other parts of the file are"),
            None => Error::failed("the text is not UTF-8").with_help("check `csv.encoding`, or save it as UTF-8"),
        }
    }
}

fn mixed(message: &str) -> Error {
    Error::failed(message).with_help("save it all in one encoding; if it already is, name that in `csv.encoding`")
}

pub struct Unlabelled {
    pub bytes: Bytes,
    pub can_stall: bool,
    pub finding: Finding,
}

impl Read for Unlabelled {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let length = self.bytes.read(out)?;
        if self.finding.0.get().is_some() || out[..length].is_ascii() {
            return Ok(length);
        }
        let mut sample = out[..length].to_vec();
        let mut is_whole = false;
        let first = sample.iter().position(|byte| !byte.is_ascii()).unwrap_or(0);
        // A pipe may have no more to give than the rest of this line.
        let is_enough =
            |sample: &[u8]| sample.len() >= SAMPLE_BYTES || (self.can_stall && memchr2(b'\r', b'\n', sample).is_some());
        while !is_whole && !is_enough(&sample[first..]) {
            let length = self.bytes.read(out)?;
            sample.extend_from_slice(&out[..length]);
            is_whole = length == 0;
        }
        // The letters before the first odd byte are evidence too.
        self.finding.0.get_or_init(|| Evidence::of(&sample[first.saturating_sub(100)..], is_whole));
        let bytes = Box::new(Cursor::new(sample).chain(std::mem::replace(&mut self.bytes, Box::new(io::empty()))));
        self.bytes = match self.finding.is_windows_1252() {
            true => transcoded(Box::new(StillWindows1252 { bytes, recent: Vec::new() }), WINDOWS_1252),
            false => bytes,
        };
        self.bytes.read(out)
    }
}

/// Any bytes decode as Windows-1252, so a part in UTF-8 further on would be garbled without a word.
struct StillWindows1252 {
    bytes: Bytes,
    /// The last read, after as much of the one before as a character can straddle.
    recent: Vec<u8>,
}

impl Read for StillWindows1252 {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let length = self.bytes.read(out)?;
        self.recent.drain(..self.recent.len().saturating_sub(3));
        self.recent.extend_from_slice(&out[..length]);
        match could_be_windows_1252(&self.recent) {
            true => Ok(length),
            false => Err(mixed("it starts as windows-1252, and goes on in another encoding").into()),
        }
    }
}
