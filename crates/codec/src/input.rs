//! From a file or standard input to UTF-8: gzip, byte order marks and other encodings.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::os::unix::fs::FileExt;
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};
use flate2::read::MultiGzDecoder;
use tenon_core::text::encoding::unmarked_utf16;
use tenon_core::{Error, Result, Stop};

const GZIP: &[u8] = &[0x1f, 0x8b];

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

    /// Unzipped, with the first few bytes apart.
    fn into_bytes(self) -> Result<(Vec<u8>, Bytes)> {
        let (start, rest) = peek(match self {
            Self::File(file) => Box::new(file),
            Self::Standard(stop) => Box::new(StandardInput::start(stop)),
        })?;
        match start.starts_with(GZIP) {
            true => peek(Box::new(MultiGzDecoder::new(Cursor::new(start).chain(rest)))),
            false => Ok((start, rest)),
        }
    }

    /// For a format that is read from its end. A pipe or a zipped file is copied to a temporary one.
    pub fn into_file(self) -> Result<File> {
        let mut start = [0; GZIP.len()];
        match self {
            Self::File(file) if file.read_exact_at(&mut start, 0).is_err() || start != GZIP => Ok(file),
            stream => {
                let (start, rest) = stream.into_bytes()?;
                let mut spool = tempfile::tempfile()?;
                io::copy(&mut Cursor::new(start).chain(rest), &mut spool)?;
                Ok(spool)
            }
        }
    }

    /// Also says whether anything showed the encoding. If nothing did, the bytes are as they were.
    pub fn into_text(self, encoding: Option<&str>) -> Result<(Bytes, bool)> {
        let (mut start, rest) = self.into_bytes()?;
        let declared = encoding.and_then(|label| Encoding::for_label(label.as_bytes()));
        let marked = Encoding::for_bom(&start);
        let encoding = marked.map(|(encoding, _)| encoding).or(declared).or(unmarked_utf16(&start));
        if encoding.is_none() && start == b"PK\x03" {
            return Err(Error::failed("it is a workbook or a zip archive").with_help("save it as CSV, or unpack it"));
        }
        let bytes = Box::new(Cursor::new(start.split_off(marked.map_or(0, |(_, length)| length))).chain(rest));
        Ok((transcoded(bytes, encoding.unwrap_or(UTF_8)), encoding.is_some()))
    }
}

pub fn transcoded(bytes: Bytes, encoding: &'static Encoding) -> Bytes {
    if encoding == UTF_8 {
        return bytes;
    }
    let decoder = encoding.new_decoder_without_bom_handling();
    Box::new(Transcoder { bytes: BufReader::new(bytes), decoder, finished: false })
}

fn peek(mut bytes: Bytes) -> Result<(Vec<u8>, Bytes)> {
    let mut start = Vec::new();
    bytes.by_ref().take(3).read_to_end(&mut start)?;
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
