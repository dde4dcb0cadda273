//! How many rows some files have, roughly, for a progress bar.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

use tenon_codec::parquet::ParquetReader;
use tenon_codec::{FileOptions, Input};
use tenon_core::settings::Format;

use crate::naming::{compression_of, format_of};

const SAMPLE_BYTES: u64 = 256 << 10;

/// It takes all to be like the start of the first. A pipe is left alone, since it can be read only once.
pub fn rows_in(files: &[PathBuf], options: &FileOptions) -> Option<u64> {
    let size = |path: &PathBuf| path.metadata().ok().filter(|found| found.is_file()).map(|found| found.len());
    let total = files.iter().map(size).sum::<Option<u64>>()?;
    let first = files.first()?;
    let file = File::open(first).ok()?;
    let name = first.to_string_lossy();
    let (rows, bytes) = match format_of(&name, options).ok()? {
        _ if compression_of(&name).is_some() => return None,
        Format::Parquet => (ParquetReader::open(Input::File(file)).ok()?.rows(), size(first)?),
        _ => {
            let mut sample = Vec::new();
            file.take(SAMPLE_BYTES).read_to_end(&mut sample).ok()?;
            (memchr::memchr_iter(b'\n', &sample).count() as u64, sample.len() as u64)
        }
    };
    (rows > 0).then(|| (total as f64 * rows as f64 / bytes as f64) as u64)
}
