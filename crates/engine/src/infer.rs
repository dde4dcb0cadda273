//! A `columns` block guessed from a sample of documents. It is only ever shown, for a person to check.

use std::sync::mpsc;
use std::time::Duration;

use arrow_schema::DataType;
use tenon_core::settings::{Format, SourceTable, WriteMode};
use tenon_core::{Data, Error, Event, Feed, Result, Shape, Start, Stop, json, text, types};
use tenon_plan::{Plan, TablePlan};
use tenon_spec::Overview;

use crate::patience::Patience;

const SAMPLE_DOCUMENTS: usize = 1000;
const SAMPLE_TIME: Duration = Duration::from_secs(3);
const MOST_COLUMNS: usize = 200;

/// The error for documents on their way to a sink that takes none.
pub fn needs_columns(plan: &Plan, whole: &TablePlan, overview: &Overview, stop: &Stop) -> Error {
    let table = &whole.main.source;
    let help = match columns_block(plan, table, overview, &stop.child()) {
        Some(block) if plan.source.spec.format_of(table) == Some(Format::Debezium) => format!(
            "have Debezium send schemas, or add these types from a sample to the table. Without a schema, a decimal \
             looks like a string and a date like a long: give those their types and a `format`\n{block}"
        ),
        Some(block) => format!("check these types, which come from a sample, and add them to the table:\n{block}"),
        None => "declare the table's `columns`, as in {id: long, note: string}".to_owned(),
    };
    let target = match plan.sink.kind.can.take_documents {
        _ if whole.query.is_some() => "a query",
        true => "the target's format",
        false => plan.sink.kind.about.title,
    };
    Error::spec(table.name.span, format!("{target} needs typed columns, and these events are JSON documents"))
        .with_help(help)
}

/// For each of a plan's tables, the block that it needs, or `None` if its source has columns of its own.
pub fn guess_columns(plan: &Plan) -> Result<Vec<Option<String>>> {
    let stop = &Stop::default();
    let overview = &plan.overview(true);
    let mut source = Patience::new(plan, true, stop).retry(|| plan.source.spec.connect(overview, stop))?;
    let guess = |table: &SourceTable| match source.add_table(table)?.shape {
        Shape::Rows(_) => Ok(None),
        Shape::Documents => columns_block(plan, table, overview, &stop.child()).map(Some).ok_or_else(|| {
            Error::failed(format!("{} has no JSON object from which to guess its columns", table.name))
                .with_help("wait for one, or write the spec by hand")
        }),
    };
    plan.tables.iter().map(|table| &table.main.source).map(guess).collect()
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
    columns: Members,
}

type Members = Vec<(String, Guess)>;

/// What has held all values of a column or a part of one.
enum Guess {
    OnlyNulls,
    /// The best first. With none, it is a string.
    Plain(Vec<DataType>),
    List(Box<Guess>),
    Struct(Members),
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
        add_members(&mut self.columns, document, 0);
    }

    fn to_yaml(&self) -> String {
        let scalar = |text: &str| {
            let mut quoted = Vec::new();
            json::write_string(text.as_bytes(), &mut quoted);
            let is_plain = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "_(,)<>".contains(c));
            if is_plain { text.to_owned() } else { String::from_utf8_lossy(&quoted).into_owned() }
        };
        let line = |(name, guess): &(String, Guess)| {
            format!("\n  {}: {}", scalar(name), scalar(&types::name(&guess.data_type())))
        };
        self.columns.iter().map(line).fold("columns:".to_owned(), |block, line| block + &line)
    }
}

fn add_members(members: &mut Members, object: &[u8], depth: usize) {
    for member in json::members(object).flatten() {
        let name = String::from_utf8_lossy(&member.plain_name()).into_owned();
        if members.len() < MOST_COLUMNS && !members.iter().any(|(known, _)| *known == name) {
            members.push((name.clone(), Guess::OnlyNulls));
        }
        if let Some((_, guess)) = members.iter_mut().find(|(known, _)| *known == name) {
            guess.add(member.value, depth);
        }
    }
}

impl Guess {
    fn add(&mut self, value: &[u8], depth: usize) {
        if let (Self::OnlyNulls, Some(first)) = (&self, value.first()) {
            *self = match first {
                b'n' => return,
                b'[' if depth < types::MAX_DEPTH => Self::List(Box::new(Self::OnlyNulls)),
                b'{' if depth < types::MAX_DEPTH => Self::Struct(Vec::new()),
                _ => Self::Plain(fitting_types(value)),
            };
        }
        match (&mut *self, value.first()) {
            (_, Some(b'n')) => {}
            (Self::List(item), Some(b'[')) => {
                json::items(value).into_iter().flatten().for_each(|one| item.add(one, depth + 1))
            }
            (Self::Struct(members), Some(b'{')) => add_members(members, value, depth + 1),
            (Self::Plain(known), _) => {
                let fitting = fitting_types(value);
                known.retain(|candidate| fitting.contains(candidate));
            }
            _ => *self = Self::Plain(Vec::new()),
        }
    }

    fn data_type(&self) -> DataType {
        match self {
            Self::Plain(fitting) if !fitting.is_empty() => fitting[0].clone(),
            Self::List(item) => types::list(item.data_type()),
            // An object with more names than that is keyed by its data, and a struct would leave most of them out.
            Self::Struct(members) if (1..MOST_COLUMNS).contains(&members.len()) => {
                types::structure(members.iter().map(|(name, guess)| (name, guess.data_type())))
            }
            _ => DataType::Utf8,
        }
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
    candidates.retain(|candidate| {
        let parse = |text: &[u8]| text::parse(text, candidate, &mut Vec::new()).map(|value| value.as_int());
        parse(&text).is_some() || text::parse_finer(&text, |cut| parse(cut)?).is_some()
    });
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
        sample.add(br#"{"id":null,"sum":2.5,"mixed":"x","tags":[1],"to":{"zip":null,"lines":[{"n":1},{"m":true}]}}"#);
        let expected = "columns:\n  id: long\n  sum: double\n  at: timestamptz\n  on: date\n  \
            \"a b\": string\n  mixed: string\n  ok: boolean\n  tags: list<long>\n  \
            to: \"struct<zip: string, lines: list<struct<n: long, m: boolean>>>\"";
        assert_eq!(sample.to_yaml(), expected);
    }
}
