//! The text of a spec's file.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs::UTF_8;
use tenon_core::{Context, Error, ErrorKind, Result};

const MAX_BYTES: u64 = 1 << 20;

pub fn read_text(path: &Path) -> Result<String> {
    let read = || {
        let mut bytes = Vec::new();
        File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
        if bytes.len() as u64 > MAX_BYTES {
            return Err(Error::failed("it may be at most 1 MiB"));
        }
        decode(&bytes)
    };
    read().within(path.display()).map_err(|error| error.with_kind(ErrorKind::Spec))
}

/// UTF-8, unless it has a byte order mark.
pub fn decode(bytes: &[u8]) -> Result<String> {
    match UTF_8.decode(bytes) {
        (text, _, false) if !text.contains('\0') => Ok(text.replace("\r\n", "\n").replace('\r', "\n")),
        _ => Err(Error::failed("it is not UTF-8").with_help("save it as UTF-8")),
    }
}
