//! What a file's name says about its contents.

use tenon_codec::{CsvOptions, FileOptions};
use tenon_core::settings::Format;
use tenon_core::{Error, Result};

/// Standard input or output.
pub const STANDARD_STREAM: &str = "-";

#[derive(Clone, Copy)]
pub enum Compression {
    Gzip,
    Zstd,
}

const COMPRESSIONS: [(&str, Compression); 3] =
    [(".gz", Compression::Gzip), (".zst", Compression::Zstd), (".zstd", Compression::Zstd)];

pub fn compression_of(name: &str) -> Option<Compression> {
    let name = name.to_lowercase();
    COMPRESSIONS.into_iter().find(|(ending, _)| name.ends_with(ending)).map(|(_, compression)| compression)
}

pub fn without_compression(name: &str) -> &str {
    COMPRESSIONS.iter().find_map(|(ending, _)| name.strip_suffix(ending)).unwrap_or(name)
}

/// In lower case, and before that of a compression.
pub fn extension(name: &str) -> String {
    without_compression(&name.to_lowercase())
        .rsplit_once('.')
        .map(|(_, extension)| extension.to_owned())
        .unwrap_or_default()
}

/// The extension decides; `format` settles what it leaves open.
pub fn format_of(name: &str, options: &FileOptions) -> Result<Format> {
    Ok(match (extension(name).as_str(), options.format) {
        ("csv", _) => Format::Csv,
        ("tsv", _) => Format::Tsv,
        ("parquet", _) => Format::Parquet,
        ("json" | "jsonl" | "ndjson", Some(Format::Debezium)) => Format::Debezium,
        ("json" | "jsonl" | "ndjson", _) => Format::Json,
        ("xls" | "xlsx", _) => return Err(Error::failed(format!("`{name}` is a workbook")).with_help("use CSV")),
        (_, Some(format)) => format,
        _ if options.csv != CsvOptions::default() => Format::Csv,
        _ if name == STANDARD_STREAM || options.json_records.is_some() => Format::Json,
        _ => {
            return Err(Error::failed(format!("the name `{name}` does not say what format the file has"))
                .with_help("end it in .jsonl, .json, .csv, .tsv or .parquet, set `format`, or leave it out with a glob such as **/*.csv"));
        }
    })
}

/// Standard output follows the input, unless the sink says otherwise.
pub fn output_format(name: &str, options: &FileOptions, input: Option<Format>) -> Result<Format> {
    match input {
        Some(format) if name == STANDARD_STREAM && options.format.is_none() => Ok(format),
        _ => format_of(name, options),
    }
}
