use tenon_core::settings::{Column, Format};
use tenon_core::{Error, Result};

use crate::csv::CsvReader;
use crate::envelope::Envelope;
use crate::input::Input;
use crate::options::FileOptions;
use crate::parquet::ParquetReader;
use crate::reader::{FileReader, Names};
use crate::record::JsonReader;

pub fn open(
    input: Input,
    format: Format,
    options: &FileOptions,
    columns: Option<&[Column]>,
    named: &Names,
) -> Result<Box<dyn FileReader>> {
    Ok(match format {
        Format::Json => Box::new(JsonReader::new(input, Envelope::None, columns)),
        Format::Debezium => Box::new(JsonReader::new(input, Envelope::Debezium, columns)),
        Format::Csv => Box::new(CsvReader::open(input, None, &options.csv, columns, named)?),
        Format::Tsv => Box::new(CsvReader::open(input, Some(b'\t'), &options.csv, columns, named)?),
        Format::Parquet if columns.is_some() => {
            return Err(
                Error::failed("`columns` does not apply to Parquet, which has its own types").with_help("remove it")
            );
        }
        Format::Parquet => Box::new(ParquetReader::open(input)?),
    })
}
