//! From a file or standard input to UTF-8: compression, byte order marks and stated encodings.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::os::unix::fs::FileExt;
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};
use flate2::read::MultiGzDecoder;
use tenon_core::{Error, Result, Stop};

const MAGIC_BYTES: usize = 4;
pub const ENCODING_HELP: &str =
    "save it as UTF-8, or name a CSV file's encoding in `csv.encoding`, such as windows-1252 or utf-16le";

pub type Bytes = Box<dyn Read + Send>;

pub enum Input {
    File(File),
    Standard(Stop),
}

impl Input {
    /// Whether a read can wait for someone else, so that what has been decoded should be sent on first.
    pub fn can_stall(&self) -> bool {
        matches!(self, Self::Standard(_))
    }

    /// Decompressed, with the first few bytes apart.
    fn into_bytes(self) -> Result<(Vec<u8>, Bytes)> {
        let (start, rest) = peek(match self {
            Self::File(file) => Box::new(file),
            Self::Standard(stop) => Box::new(StandardInput::start(stop)),
        })?;
        match Compression::of(&start) {
            Some(Compression::Gzip) => peek(Box::new(MultiGzDecoder::new(Cursor::new(start).chain(rest)))),
            Some(Compression::Zstd) => peek(Box::new(zstd::Decoder::new(Cursor::new(start).chain(rest))?)),
            None => Ok((start, rest)),
        }
    }

    /// For a format that is read from its end. A pipe or a compressed file is copied to a temporary one.
    pub fn into_file(self) -> Result<File> {
        let mut start = [0; MAGIC_BYTES];
        match self {
            Self::File(file) if file.read_exact_at(&mut start, 0).is_err() || Compression::of(&start).is_none() => {
                Ok(file)
            }
            stream => {
                let (start, rest) = stream.into_bytes()?;
                let mut spool = tempfile::tempfile()?;
                io::copy(&mut Cursor::new(start).chain(rest), &mut spool)?;
                Ok(spool)
            }
        }
    }

    /// UTF-8 passes unchecked, so that a reader can set aside the one record that is not.
    pub fn into_text(self, stated: Option<&str>) -> Result<Bytes> {
        let (mut start, rest) = self.into_bytes()?;
        let stated = stated.and_then(|label| Encoding::for_label(label.as_bytes()));
        let (encoding, mark_bytes) = Encoding::for_bom(&start).unwrap_or((stated.unwrap_or(UTF_8), 0));
        if start == b"PK\x03\x04" {
            return Err(Error::failed("it is a workbook or a zip archive").with_help("save it as CSV, or unpack it"));
        }
        // UTF-16 that is mostly ASCII would pass for UTF-8.
        if encoding.is_ascii_compatible() && start.contains(&0) {
            return Err(Error::failed(format!("it has zero bytes, so it is not {} text", encoding.name()))
                .with_help(ENCODING_HELP));
        }
        let bytes = Cursor::new(start.split_off(mark_bytes)).chain(rest);
        if encoding == UTF_8 {
            return Ok(Box::new(bytes));
        }
        let decoder = encoding.new_decoder_without_bom_handling();
        Ok(Box::new(Transcoder { bytes: BufReader::new(Box::new(bytes)), decoder, finished: false }))
    }
}

enum Compression {
    Gzip,
    Zstd,
}

impl Compression {
    fn of(start: &[u8]) -> Option<Self> {
        match start {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            // The second is a frame to skip, with which `pzstd` starts.
            [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => Some(Self::Zstd),
            _ => None,
        }
    }
}

fn peek(mut bytes: Bytes) -> Result<(Vec<u8>, Bytes)> {
    let mut start = Vec::new();
    bytes.by_ref().take(MAGIC_BYTES as u64).read_to_end(&mut start)?;
    Ok((start, bytes))
}

/// Fails on bytes that the encoding does not have, where most transcoders put a replacement character.
struct Transcoder {
    bytes: BufReader<Bytes>,
    decoder: Decoder,
    finished: bool,
}

impl Read for Transcoder {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while !self.finished {
            let bytes = self.bytes.fill_buf()?;
            self.finished = bytes.is_empty();
            let (result, read, written) = self.decoder.decode_to_utf8_without_replacement(bytes, out, self.finished);
            self.bytes.consume(read);
            if let DecoderResult::Malformed(..) = result {
                let message = format!("it is not valid {}", self.decoder.encoding().name());
                return Err(Error::failed(message).with_help("check `csv.encoding`, or save it as UTF-8").into());
            }
            if written > 0 {
                return Ok(written);
            }
        }
        Ok(0)
    }
}

/// Standard input behind a thread, since a read of it cannot be interrupted to stop.
struct StandardInput {
    chunks: Receiver<io::Result<Vec<u8>>>,
    current: Cursor<Vec<u8>>,
    stop: Stop,
}

impl StandardInput {
    fn start(stop: Stop) -> Self {
        let (sender, chunks) = sync_channel(4);
        std::thread::spawn(move || {
            let mut input = BufReader::with_capacity(1 << 20, io::stdin());
            loop {
                let chunk = input.fill_buf().map(<[u8]>::to_vec);
                let length = chunk.as_ref().map_or(0, Vec::len);
                input.consume(length);
                if sender.send(chunk).is_err() || length == 0 {
                    return;
                }
            }
        });
        Self { chunks, current: Cursor::default(), stop }
    }
}

impl Read for StandardInput {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.current.fill_buf()?.is_empty() {
            self.stop.check()?;
            match self.chunks.recv_timeout(Stop::POLL) {
                Ok(chunk) => self.current = Cursor::new(chunk?),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
        self.current.read(out)
    }
}
