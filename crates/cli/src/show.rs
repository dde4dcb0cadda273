use std::sync::Arc;

use arrow_array::RecordBatch;

use tenon_core::json::RowEncoder;
use tenon_core::{Context, Error, ErrorKind, Result, suggest};
use tenon_iceberg::Catalog;
use tenon_spec::{SinkSpec, Spec};

use crate::{display, print};

const TABLE_ROWS: usize = 20;

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Jsonl,
}

pub fn show(spec: &Spec, target: Option<&str>, format: Format, limit: Option<usize>) -> Result<()> {
    let catalog = catalog_of(spec, "show")?;
    let name = match (target, spec.tables.as_slice()) {
        (Some(target), _) => find_target(spec, target)?,
        (None, [only]) => only.target.as_str(),
        (None, tables) => {
            let names = Vec::from_iter(tables.iter().map(|table| table.target.as_str())).join(", ");
            return Err(
                Error::new(ErrorKind::Spec, "the spec has several targets").with_help(format!("name one of {names}"))
            );
        }
    };
    let mut left = limit.unwrap_or(if format == Format::Table { TABLE_ROWS } else { usize::MAX });
    let (mut table, mut header) = (Vec::new(), None);
    let read = tenon_iceberg::read_table(catalog.as_ref(), name, &mut |rows| {
        let shown = rows.slice(0, rows.num_rows().min(left));
        left -= shown.num_rows();
        header = Some(rows.schema());
        match format {
            Format::Jsonl => print_lines(&shown)?,
            Format::Table => table.push(shown.clone()),
        }
        if shown.num_rows() < rows.num_rows() { Err(Error::stopped()) } else { Ok(()) }
    });
    let is_cut = read.as_ref().is_err_and(|error| error.kind() == ErrorKind::Stopped);
    let header = if is_cut { header } else { Some(read.within(name)?) };
    if let Some(header) = header.filter(|_| format == Format::Table) {
        print(display::table(&header, &table).as_bytes())?;
        if is_cut {
            crate::log::say("there are more rows; -n shows more");
        } else if table.iter().all(|rows| rows.num_rows() == 0) {
            crate::log::say(&format!("it has no rows; a running pipeline commits every {:?}", spec.commit_interval));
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

pub fn catalog_of(spec: &Spec, command: &str) -> Result<Arc<dyn Catalog>> {
    match &*spec.sink {
        SinkSpec::Iceberg { catalog, .. } => tenon_iceberg::connect(catalog),
        _ => {
            Err(Error::spec(spec.sink.span, format!("`{command}` reads Iceberg tables, and this pipeline writes none"))
                .with_help("read its topics or files with their own tools"))
        }
    }
}

fn print_lines(rows: &RecordBatch) -> Result<()> {
    let (encoder, mut lines) = (RowEncoder::new(rows.schema_ref().fields(), rows.columns())?, Vec::new());
    for row in 0..rows.num_rows() {
        encoder.write(row, &mut lines);
        lines.push(b'\n');
    }
    print(&lines)
}
