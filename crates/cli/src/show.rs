use arrow_array::RecordBatch;
use tenon_core::json::RowEncoder;
use tenon_core::{Context, Error, ErrorKind, Result, Scan, suggest};
use tenon_plan::Plan;

use crate::display::{self, print};

const TABLE_ROWS: usize = 20;

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Jsonl,
}

pub fn show(plan: &Plan, target: Option<&str>, format: Format, limit: Option<usize>) -> Result<()> {
    let sink = scanner(plan, "show")?;
    let name = match (target, plan.tables.as_slice()) {
        (Some(target), _) => find_target(plan, target)?,
        (None, [only]) => only.main.target.as_str(),
        (None, _) => {
            let names = Vec::from_iter(plan.target_names()).join(", ");
            return Err(
                Error::new(ErrorKind::Spec, "the spec has several targets").with_help(format!("name one of {names}"))
            );
        }
    };
    let mut left = limit.unwrap_or(if format == Format::Table { TABLE_ROWS } else { usize::MAX });
    let mut table = Vec::new();
    let mut header = None;
    let read = sink.scan(name, None, &mut |rows| {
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
            crate::log::say(&format!("it has no rows; a running pipeline commits every {:?}", plan.commit_interval));
        }
    }
    Ok(())
}

/// The namespace may be left out where that is not ambiguous.
pub fn find_target<'a>(plan: &'a Plan, wanted: &str) -> Result<&'a str> {
    let names = || plan.target_names();
    let by_table: Vec<&str> = names().filter(|name| name.rsplit('.').next() == Some(wanted)).collect();
    match (names().find(|name| *name == wanted), by_table.as_slice()) {
        (Some(name), _) | (None, &[name]) => Ok(name),
        _ => Err(Error::new(ErrorKind::Spec, format!("the spec has no target `{wanted}`"))
            .with_help(suggest(wanted, names()))),
    }
}

pub fn scanner<'a>(plan: &'a Plan, command: &str) -> Result<&'a dyn Scan> {
    plan.sink.spec.scanner().ok_or_else(|| {
        let sinks = plan.connectors.sinks_that(|can| can.be_scanned);
        Error::spec(plan.sink.span, format!("`{command}` reads {sinks} tables, and this pipeline writes none"))
            .with_help("read its topics or files with their own tools")
    })
}

fn print_lines(rows: &RecordBatch) -> Result<()> {
    let encoder = RowEncoder::new(rows.schema_ref().fields(), rows.columns())?;
    let mut lines = Vec::new();
    for row in 0..rows.num_rows() {
        encoder.write(row, &mut lines);
        lines.push(b'\n');
    }
    print(&lines)
}
