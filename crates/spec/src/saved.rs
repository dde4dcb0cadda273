//! A spec as an editor saved it: its encoding, its line ends and its tabs.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};
use tenon_core::text::encoding::{Evidence, unmarked_utf16};
use tenon_core::{Context, Error, ErrorKind, Result};

use crate::yaml;

const MAX_BYTES: u64 = 1 << 20;

/// With a warning if the encoding had to be worked out.
pub fn read_text(path: &Path) -> Result<(String, Option<Error>)> {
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

pub fn decode(bytes: &[u8]) -> Result<(String, Option<Error>)> {
    let advise = |message: &str| Error::failed(message).with_help("save it as UTF-8");
    let marked = Encoding::for_bom(bytes).map(|(encoding, _)| encoding).or(unmarked_utf16(bytes));
    let encoding =
        marked.unwrap_or_else(|| if Evidence::of(bytes, true) == Evidence::Windows1252 { WINDOWS_1252 } else { UTF_8 });
    match encoding.decode_with_bom_removal(bytes) {
        (text, false) if !text.contains('\0') => Ok((
            text.replace("\r\n", "\n").replace('\r', "\n"),
            (encoding == WINDOWS_1252).then(|| advise("the spec is not UTF-8, and is read as windows-1252")),
        )),
        _ => Err(advise("it is not UTF-8 or UTF-16")),
    }
}

/// YAML forbids tabs as indentation, since their width is unknown. They can pass where the width makes no difference.
pub fn without_tabs(text: String) -> String {
    if !text.contains('\t') || yaml::parse(&text).is_ok() {
        return text;
    }
    let widths = [2, 4, 8].map(|width| text.split_inclusive('\n').map(|line| expand(line, width)).collect::<String>());
    let mut readings = widths.into_iter().filter_map(|text| Some((yaml::parse(&text).ok()?, text)));
    let first = readings.next().filter(|(first, _)| readings.all(|(other, _)| other == *first));
    first.map_or(text, |(_, expanded)| expanded)
}

fn expand(line: &str, width: usize) -> String {
    let content = line.trim_start_matches([' ', '\t']);
    let indentation = line[..line.len() - content.len()].bytes();
    let column = indentation.fold(0, |column, byte| column + if byte == b'\t' { width - column % width } else { 1 });
    " ".repeat(column) + content
}
