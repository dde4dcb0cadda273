use tenon_core::settings::Format;
use tenon_core::{Error, Result};

use crate::csv::CsvReader;
use crate::envelope::Envelope;
use crate::folders::WithFolders;
use crate::input::Input;
use crate::parquet::ParquetReader;
use crate::reader::FileReader;
use crate::record::JsonReader;
use crate::request::{Request, is_of_a_folder};

pub fn open(input: Input, request: Request<'_>) -> Result<Box<dyn FileReader>> {
    let Request { format, options, columns, folders, .. } = request;
    let reader: Box<dyn FileReader> = match format {
        Format::Json => Box::new(JsonReader::new(input, Envelope::None, options, columns)),
        // Its folders are a topic's, and no part of the table.
        Format::Debezium => return Ok(Box::new(JsonReader::new(input, Envelope::Debezium, options, columns))),
        Format::Csv | Format::Tsv => Box::new(CsvReader::open(input, request)?),
        Format::Parquet if columns.into_iter().flatten().any(|column| !is_of_a_folder(column, folders)) => {
            return Err(Error::failed("`columns` does not apply to Parquet, which has its own types")
                .with_help("remove it, or keep only the columns that come from folders such as year=2031"));
        }
        Format::Parquet => Box::new(ParquetReader::open(input)?),
    };
    Ok(if folders.is_empty() {
        reader
    } else {
        Box::new(WithFolders::new(reader, folders, columns.unwrap_or_default()))
    })
}
