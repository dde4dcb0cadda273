//! A `columns` block guessed from a sample of documents. It is only ever shown, for a person to check.

use std::sync::mpsc;
use std::time::Duration;

use arrow_schema::DataType;
use tenon_core::settings::{Format, SourceTable, WriteMode};
use tenon_core::{Data, Error, Event, Feed, Result, Start, Stop, json, text, types};
use tenon_plan::Plan;
use tenon_spec::Overview;

const SAMPLE_DOCUMENTS: usize = 1000;
const SAMPLE_TIME: Duration = Duration::from_secs(3);
const MOST_COLUMNS: usize = 200;

/// The error for documents on their way to a sink that takes none.
pub fn needs_columns(plan: &Plan, table: &SourceTable, overview: &Overview, stop: &Stop) -> Error {
    let help = match columns_block(plan, table, overview, &stop.child()) {
        Some(block) if plan.source.spec.format_of(table) == Some(Format::Debezium) => format!(
            "have Debezium send schemas, or add these types from a sample to the table. Without a schema, a decimal \
             looks like a string and a date like a long: give those their types and a `format`\n{block}"
        ),
        Some(block) => format!("check these types, which come from a sample, and add them to the table:\n{block}"),
        None => "declare the table's `columns`, as in {id: long, note: string}".to_owned(),
    };
    let target = if plan.sink.kind.can.take_documents { "the target's format" } else { plan.sink.kind.about.title };
    Error::spec(table.name.span, format!("{target} needs typed columns, and these events are JSON documents"))
        .with_help(help)
}

/// `None` if no document came in time.
fn columns_block(plan: &Plan, table: &SourceTable, overview: &Overview, stop: &Stop) -> Option<String> {
    let mut sample = Sample::default();
    let mut source = plan.source.spec.connect(overview, stop).ok()?;
    source.add_table(table).ok()?;
    std::thread::scope(|scope| {
        let (_reading, finished) = mpsc::channel::<()>();
        scope.spawn(move || finished.recv_timeout(SAMPLE_TIME).inspect_err(|_| stop.raise()));
        // However it ends, what it gave is the sample.
        let _ = source.run(&[Start::alone(None, WriteMode::Append)], &mut sample, stop);
    });
    (!sample.columns.is_empty()).then(|| sample.to_yaml())
}

#[derive(Default)]
struct Sample {
    documents: usize,
    /// Each name with the types that have held all of its values, the best first.
    columns: Vec<(Vec<u8>, Option<Vec<DataType>>)>,
}

impl Feed for Sample {
    fn send(&mut self, _: usize, event: Event) -> Result<()> {
        if let Event::Changes(batch) = event
            && let Data::Documents(documents) = batch.data
        {
            documents.iter().flatten().take(SAMPLE_DOCUMENTS).for_each(|document| self.add(document));
        }
        if self.documents >= SAMPLE_DOCUMENTS { Err(Error::stopped()) } else { Ok(()) }
    }
}

impl Sample {
    fn add(&mut self, document: &[u8]) {
        self.documents += 1;
        for member in json::members(document).flatten() {
            if self.columns.len() < MOST_COLUMNS && !self.columns.iter().any(|(name, _)| member.is_named(name)) {
                self.columns.push((member.plain_name().into_owned(), None));
            }
            if let Some((_, known)) =
                self.columns.iter_mut().find(|(name, _)| member.is_named(name) && member.value != b"null")
            {
                let fitting = fitting_types(member.value);
                known.get_or_insert_with(|| fitting.clone()).retain(|candidate| fitting.contains(candidate));
            }
        }
    }

    fn to_yaml(&self) -> String {
        let line = |(name, fitting): &(Vec<u8>, Option<Vec<DataType>>)| {
            let mut key = name.clone();
            if name.is_empty() || !name.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_') {
                key.clear();
                json::write_string(name, &mut key);
            }
            let data_type = fitting.iter().flatten().next().unwrap_or(&DataType::Utf8);
            format!("\n  {}: {}", String::from_utf8_lossy(&key), types::name(data_type))
        };
        self.columns.iter().map(line).fold("columns:".to_owned(), |block, line| block + &line)
    }
}

/// Any value fits a string, so that is not listed.
fn fitting_types(value: &[u8]) -> Vec<DataType> {
    let mut candidates = match value.first() {
        Some(b'"') => vec![types::timestamptz(), types::TIMESTAMP, DataType::Date32],
        Some(b't' | b'f') => vec![DataType::Boolean],
        Some(b'{' | b'[') => Vec::new(),
        _ if value.iter().any(|byte| b".eE".contains(byte)) => vec![DataType::Float64],
        _ => vec![DataType::Int64, DataType::Decimal128(38, 0), DataType::Float64],
    };
    let text = json::text_of(value, &mut Vec::new()).unwrap_or_default().to_vec();
    candidates.retain(|candidate| text::parse(&text, candidate, &mut Vec::new()).is_some());
    // A bare date also parses as midnight.
    candidates.sort_by_key(|candidate| *candidate != DataType::Date32);
    candidates
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_column_gets_the_narrowest_type_that_holds_all_its_values() {
        let mut sample = Sample::default();
        sample.add(br#"{"id":1,"sum":2,"at":"2031-03-04T09:00:00Z","on":"2031-03-04","a b":null,"mixed":1,"ok":true}"#);
        sample.add(br#"{"id":null,"sum":2.5,"mixed":"x","tags":[1]}"#);
        let expected = "columns:\n  id: long\n  sum: double\n  at: timestamptz\n  on: date\n  \
            \"a b\": string\n  mixed: string\n  ok: boolean\n  tags: string";
        assert_eq!(sample.to_yaml(), expected);
    }
}
