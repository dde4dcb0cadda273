use arrow_array::RecordBatch;
use comfy_table::{Table, presets};
use tenon_core::json::RowEncoder;
use tenon_core::{Context, Error, ErrorKind, Result, suggest, text};
use tenon_spec::{SinkSpec, Spec};

use crate::print;

const TABLE_ROWS: usize = 20;

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Jsonl,
}

pub fn show(spec: &Spec, target: &str, format: Format, limit: Option<usize>) -> Result<()> {
    let SinkSpec::Iceberg { catalog, .. } = &*spec.sink else {
        return Err(Error::spec(spec.sink.span, "`show` reads Iceberg tables, and this pipeline writes none")
            .with_help("read its topics or files with their own tools"));
    };
    let name = find_target(spec, target)?;
    let mut left = limit.unwrap_or(if format == Format::Table { TABLE_ROWS } else { usize::MAX });
    let (mut table, mut header) = (Table::new(), None);
    let read = tenon_iceberg::read_table(tenon_iceberg::connect(catalog)?.as_ref(), name, &mut |rows| {
        let shown = rows.slice(0, rows.num_rows().min(left));
        left -= shown.num_rows();
        header = Some(rows.schema());
        match format {
            Format::Jsonl => print_lines(&shown)?,
            Format::Table => drop(table.add_rows((0..shown.num_rows()).map(|row| cells(&shown, row)))),
        }
        if shown.num_rows() < rows.num_rows() { Err(Error::stopped()) } else { Ok(()) }
    });
    let is_cut = read.as_ref().is_err_and(|error| error.kind() == ErrorKind::Stopped);
    let header = if is_cut { header } else { Some(read.within(name)?) };
    if let Some(header) = header.filter(|_| format == Format::Table) {
        table
            .load_preset(presets::ASCII_BORDERS_ONLY_CONDENSED)
            .set_header(header.fields().iter().map(|field| printable(field.name())));
        print(format!("{table}\n").as_bytes())?;
        if is_cut {
            crate::log::say("there are more rows; -n shows more");
        }
    }
    Ok(())
}

/// The namespace may be left out where that is not ambiguous.
pub fn find_target<'a>(spec: &'a Spec, wanted: &str) -> Result<&'a str> {
    let names = || spec.tables.iter().map(|table| table.target.as_str());
    let by_table: Vec<&str> = names().filter(|name| name.rsplit('.').next() == Some(wanted)).collect();
    match (names().find(|name| *name == wanted), by_table.as_slice()) {
        (Some(name), _) | (None, &[name]) => Ok(name),
        _ => Err(Error::new(ErrorKind::Spec, format!("the spec has no target `{wanted}`"))
            .with_help(suggest(wanted, names()))),
    }
}

fn cells(rows: &RecordBatch, row: usize) -> Vec<String> {
    rows.columns().iter().map(|column| printable(&text::cell(column, row))).collect()
}

/// Control characters in the data must not reach the terminal.
fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() }).collect()
}

fn print_lines(rows: &RecordBatch) -> Result<()> {
    let (encoder, mut lines) = (RowEncoder::new(rows.schema_ref().fields(), rows.columns())?, Vec::new());
    for row in 0..rows.num_rows() {
        encoder.write(row, &mut lines);
        lines.push(b'\n');
    }
    print(&lines)
}
