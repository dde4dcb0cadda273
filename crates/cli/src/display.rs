//! Rows and numbers for a person to read.

use std::io::Write;

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use comfy_table::{Table, presets};
use tenon_core::{Error, Result, text};

pub fn table(schema: &Schema, batches: &[RecordBatch]) -> String {
    let mut table = Table::new();
    table
        .load_preset(presets::ASCII_BORDERS_ONLY_CONDENSED)
        .set_header(schema.fields().iter().map(|field| printable(field.name())));
    for rows in batches {
        let cells = |row| Vec::from_iter(rows.columns().iter().map(|column| printable(&text::cell(column, row))));
        table.add_rows((0..rows.num_rows()).map(cells));
    }
    format!("{table}\n")
}

/// Control characters in the data must not reach the terminal.
pub fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// It is never rounded to all or to none.
pub fn percent(part: u64, whole: u64) -> String {
    let share = 100.0 * part as f64 / whole.max(1) as f64;
    format!("{:.1}%", if part == 0 || part == whole { share } else { share.clamp(0.1, 99.9) })
}

/// A reader that has seen enough, such as `head`, is a stop and not a failure.
pub fn print(data: &[u8]) -> Result<()> {
    std::io::stdout().write_all(data).map_err(|error| match error.kind() {
        std::io::ErrorKind::BrokenPipe => Error::stopped(),
        _ => error.into(),
    })
}
