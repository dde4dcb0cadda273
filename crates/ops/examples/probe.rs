//! Times the join alone, for `bench/run probe`: `probe REFERENCE.arrow EVENTS.arrow [collated]`.

use std::error::Error;
use std::fs::File;
use std::sync::Arc;
use std::time::Instant;

use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch};
use arrow_ipc::reader::FileReader;
use arrow_select::concat::concat_batches;
use tenon_core::collation::{Collation, Rule, Weights};
use tenon_core::settings::WriteMode;
use tenon_core::{BATCH_ROWS, Batch, Data, Shape};
use tenon_ops::Tally;
use tenon_ops::lookup::{Against, Duplicates, Image, Join, JoinSettings, JoinType, KeyPair, Merge, OnChange, Select};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn read(path: Option<String>) -> Result<RecordBatch, Box<dyn Error>> {
    let reader = FileReader::try_new(File::open(path.ok_or("usage: probe REFERENCE.arrow EVENTS.arrow")?)?, None)?;
    // A lone batch would not be copied, and its columns would each count the whole file as theirs.
    let empty = RecordBatch::new_empty(reader.schema());
    Ok(concat_batches(&reader.schema(), &reader.chain([Ok(empty)]).collect::<Result<Vec<_>, _>>()?)?)
}

/// Of the shape that a server's `_ci` collation has: one level, with two bytes for a weight.
fn case_insensitive() -> Collation {
    let weight = |character: char| {
        let upper = character.to_uppercase().next().unwrap_or(character);
        vec![(upper as u16).to_be_bytes().to_vec()]
    };
    let mut weights = Weights::new(&weight(' '), true);
    for character in '\0'..='\u{ffff}' {
        weights.add(character.encode_utf8(&mut [0; 4]), &weight(character));
    }
    Collation::new("case-insensitive", Rule::Weights(weights))
}

fn main() -> Result<(), Box<dyn Error>> {
    let reference = read(std::env::args().nth(1))?;
    let events = read(std::env::args().nth(2))?;
    let collation = std::env::args().nth(3).map(|_| Arc::new(case_insensitive()));
    let settings = JoinSettings {
        table: "customers".into(),
        on: vec![KeyPair { collation, ..KeyPair::new("customer_id".into(), "id".into()) }],
        select: Select::Columns(vec!["name".into(), "tier".into()]),
        renames: Vec::new(),
        join_type: JoinType::Left,
        merge: Merge::Prefix,
        ignore_case: false,
        duplicates: Duplicates::Fail,
        within: None,
        search: None,
        rekey: false,
        on_change: OnChange::Ignore,
        traced: Vec::new(),
    };
    let join = Join::new(settings, &Shape::Rows(events.schema()), reference.schema_ref())?;

    let started = Instant::now();
    let image = Image::build(&join, &reference)?;
    let built = started.elapsed();
    let mut tally = Tally::default();
    let mut rows = 0;
    let mut name_bytes = 0;
    for start in (0..events.num_rows()).step_by(BATCH_ROWS) {
        let batch = Batch::inserts(events.slice(start, BATCH_ROWS.min(events.num_rows() - start)));
        let matches = join.probe(&batch, Against::Image(&image, None))?;
        let (merged, outcome) = join.merge(batch, matches, None)?;
        tally += outcome.tally;
        if let Data::Rows(joined) = outcome.drop_rows(merged, WriteMode::Append)?.data {
            let offsets = joined["customers.name"].as_string::<i32>().offsets();
            (rows, name_bytes) =
                (rows + joined.num_rows(), name_bytes + i64::from(offsets[joined.num_rows()] - offsets[0]));
        }
    }
    let reference_bytes = reference.columns().iter().map(|column| column.to_data().get_slice_memory_size());
    let figures = serde_json::json!({
        "build_seconds": built.as_secs_f64(),
        "probe_seconds": (started.elapsed() - built).as_secs_f64(),
        "rows": rows,
        "hits": tally.hits,
        "name_bytes": name_bytes,
        "reference_bytes": reference_bytes.sum::<Result<usize, _>>()?,
        "image_bytes": image.memory_size(),
    });
    println!("{figures}");
    Ok(())
}
