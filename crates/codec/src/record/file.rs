//! A file of JSON records.

use tenon_core::settings::Column;
use tenon_core::{Count, Error, Event, Result, Shape, Stop};

use super::decoder::RecordDecoder;
use super::describe::Describer;
use super::parts::{Decoded, Record, RecordFormat};
use crate::envelope::Envelope;
use crate::input::Input;
use crate::json::Splitter;
use crate::options::FileOptions;
use crate::reader::{Emit, FileReader, Selection, emit_count, schema_of};
use crate::window::Window;

/// Tombstones and bad records may come before the first that has a schema.
const MOST_WITHOUT_SCHEMA: usize = 100;

/// Reads nothing until `read`, since its shape comes from the spec.
pub struct JsonReader {
    input: Input,
    envelope: Envelope,
    pointer: Option<String>,
    columns: Option<Vec<Column>>,
}

impl JsonReader {
    pub fn new(input: Input, envelope: Envelope, options: &FileOptions, columns: Option<&[Column]>) -> Self {
        Self { input, envelope, pointer: options.json_records.clone(), columns: columns.map(<[Column]>::to_vec) }
    }
}

/// Shows the describer all of a file's schemas, or with `only_first` that one. A fault is left for the reader to find.
pub fn describe_file(
    input: Input,
    options: &FileOptions,
    describer: &mut Describer,
    only_first: bool,
    stop: &Stop,
) -> Result<()> {
    let mut records = Splitter::new(Window::new(input.into_text(None)?), options.json_records.as_deref());
    let mut left = Some(MOST_WITHOUT_SCHEMA);
    while let Ok(Some((record, _))) = records.next(|| stop.check()) {
        left = if describer.add(Record::of(record))? { None } else { left.map(|left| left - 1) };
        if left.map_or(only_first, |left| left == 0) {
            break;
        }
    }
    stop.check()
}

impl FileReader for JsonReader {
    fn shape(&self) -> Shape {
        self.columns.as_ref().map_or(Shape::Documents, |columns| Shape::Rows(schema_of(columns)))
    }

    fn read(self: Box<Self>, selection: &Selection, emit: Emit<'_>) -> Result<()> {
        let mut decoder = RecordDecoder::new(RecordFormat::json(self.envelope), self.columns.as_deref(), selection);
        let can_stall = self.input.can_stall();
        let mut records = Splitter::new(Window::new(self.input.into_text(None)?), self.pointer.as_deref());
        while let Some((record, line)) = records.next(|| if can_stall { flush(&mut decoder, emit) } else { Ok(()) })? {
            match decoder.push(Record::of(record)) {
                Ok(Decoded::Changes(_)) if decoder.is_full() => flush(&mut decoder, emit)?,
                Ok(Decoded::Changes(_)) => {}
                Ok(Decoded::Nothing(reason)) => emit(Event::Counted { reason, count: 1 })?,
                Ok(Decoded::Truncate) => flush(&mut decoder, emit).and_then(|()| emit(Event::Truncate))?,
                Ok(Decoded::NewColumns(_)) => {
                    return Err(Error::failed(format!(
                        "line {line} has columns that were not there when the run began"
                    ))
                    .with_help("run it again"));
                }
                Err(error) if error.is_of_a_record() => {
                    flush(&mut decoder, emit).and_then(|()| emit(selection.reject(line, record, error)))?
                }
                Err(error) => return Err(error.within(format_args!("line {line}"))),
            }
        }
        for name in decoder.names_never_seen() {
            tracing::warn!(
                "{}: no record has `{name}`; check its spelling, `format` and `json.records`",
                selection.file
            );
        }
        flush(&mut decoder, emit)
    }
}

fn flush(decoder: &mut RecordDecoder, emit: Emit<'_>) -> Result<()> {
    emit_count(Count::CutTimes, decoder.cut_times(), emit)?;
    decoder.finish()?.map_or(Ok(()), |batch| emit(Event::Changes(batch)))
}
