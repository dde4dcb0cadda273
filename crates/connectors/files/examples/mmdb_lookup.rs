//! The peer of `bench/run network`: `mmdb_lookup EVENTS.parquet CITIES.mmdb [OUTPUT_FOLDER]`.
//!
//! It looks up each event's address with the `maxminddb` crate, on every core. With no folder it writes nothing.

use std::error::Error;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::thread;

use arrow_array::builder::StringBuilder;
use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, RecordBatch};
use maxminddb::{Reader, path};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

fn located(events: &RecordBatch, database: &Reader<Vec<u8>>) -> Result<RecordBatch> {
    let (mut countries, mut cities) = (StringBuilder::new(), StringBuilder::new());
    for address in events["ip"].as_string::<i32>().iter().flatten() {
        let found = database.lookup(address.parse()?)?;
        countries.append_option(found.decode_path::<&str>(&path!["country", "iso_code"])?);
        cities.append_option(found.decode_path::<&str>(&path!["city", "names", "en"])?);
    }
    let added: [(&str, ArrayRef); 2] = [("country", Arc::new(countries.finish())), ("city", Arc::new(cities.finish()))];
    let own = ["id", "ip", "bytes"].map(|name| (name, events[name].clone()));
    Ok(RecordBatch::try_from_iter_with_nullable(own.into_iter().chain(added).map(|(name, all)| (name, all, true)))?)
}

fn take_share(share: usize, shares: usize, events: &str, database: &Reader<Vec<u8>>, out: Option<&Path>) -> Result<()> {
    let file = ParquetRecordBatchReaderBuilder::try_new(File::open(events)?)?;
    let groups = (share..file.metadata().num_row_groups()).step_by(shares).collect();
    let mut writer = None;
    for events in file.with_row_groups(groups).with_batch_size(8192).build()? {
        let rows = std::hint::black_box(located(&events?, database)?);
        let Some(folder) = out else { continue };
        let writer = match &mut writer {
            Some(writer) => writer,
            None => {
                let settings = WriterProperties::builder().set_compression(Compression::ZSTD(Default::default()));
                let part = File::create(folder.join(format!("{share}.parquet")))?;
                writer.insert(ArrowWriter::try_new(part, rows.schema(), Some(settings.build()))?)
            }
        };
        writer.write(&rows)?;
    }
    writer.map(ArrowWriter::close).transpose()?;
    Ok(())
}

fn main() -> Result<()> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let [events, database, out @ ..] = &arguments[..] else {
        return Err("usage: mmdb_lookup EVENTS.parquet CITIES.mmdb [OUTPUT_FOLDER]".into());
    };
    let (database, out) = (&Reader::open_readfile(database)?, out.first().map(Path::new));
    let shares = thread::available_parallelism()?.get();
    thread::scope(|scope| {
        let threads = (0..shares).map(|share| scope.spawn(move || take_share(share, shares, events, database, out)));
        Vec::from_iter(threads).into_iter().try_for_each(|thread| thread.join().map_err(|_| "a thread panicked")?)
    })
}
