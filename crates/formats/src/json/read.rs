use tenon_core::json::{self, Pointer};
use tenon_core::settings::Column;
use tenon_core::{Error, Event, Op, Result, Shape};

use super::debezium::{self, Envelope};
use super::decode::{Decoder, pointer_of};
use super::split::Splitter;
use crate::input::Input;
use crate::reader::{Emit, Reader, Selection, schema_of};
use crate::window::Window;

/// Reads nothing until `read`, since its shape comes from the spec.
pub struct JsonReader {
    input: Input,
    enveloped: bool,
    columns: Option<Vec<Column>>,
}

impl JsonReader {
    pub fn new(input: Input, enveloped: bool, columns: Option<&[Column]>) -> Self {
        Self { input, enveloped, columns: columns.map(<[Column]>::to_vec) }
    }

    fn key_pointers(&self, selection: &Selection) -> Vec<Pointer> {
        let declared = |name: &String| self.columns.iter().flatten().find(|column| column.name.value == *name);
        selection.key.iter().map(|name| declared(name).map_or_else(|| Pointer::member(name), pointer_of)).collect()
    }
}

impl Reader for JsonReader {
    fn shape(&self) -> Shape {
        self.columns.as_ref().map_or(Shape::Documents, |columns| Shape::Rows(schema_of(columns)))
    }

    fn read(self: Box<Self>, selection: &Selection, emit: Emit<'_>) -> Result<()> {
        let (key, can_stall) = (self.key_pointers(selection), self.input.can_stall());
        let mut decoder = Decoder::new(self.columns.as_deref(), selection);
        // Tries the second half of a key change first, so that a bad record changes nothing.
        let mut trial = Decoder::new(self.columns.as_deref(), selection);
        let mut records = Splitter::new(Window::new(self.input.into_text(None)?));
        while let Some((record, line)) = records.next(|| if can_stall { flush(&mut decoder, emit) } else { Ok(()) })? {
            let decoded = match simdutf8::basic::from_utf8(record) {
                Err(_) => Err(Error::failed("the text is not UTF-8").with_help("save the file as UTF-8")),
                Ok(_) if self.enveloped => push_envelope(record, &key, &mut decoder, &mut trial),
                Ok(_) => decoder.push(Op::Insert, record).map(|()| None),
            };
            match decoded.unwrap_or_else(|error| Some(selection.reject(line, record, error))) {
                Some(counted @ Event::Counted { .. }) => emit(counted)?,
                Some(event) => flush(&mut decoder, emit).and_then(|()| emit(event))?,
                None if decoder.is_full() => flush(&mut decoder, emit)?,
                None => {}
            }
        }
        flush(&mut decoder, emit)
    }
}

fn flush(decoder: &mut Decoder, emit: Emit<'_>) -> Result<()> {
    decoder.finish()?.map_or(Ok(()), |batch| emit(Event::Changes(batch)))
}

fn push_envelope(record: &[u8], key: &[Pointer], decoder: &mut Decoder, trial: &mut Decoder) -> Result<Option<Event>> {
    if record != b"null" {
        json::members(record).finish()?;
    }
    match debezium::open(record, key)? {
        Envelope::Row(op, row) => decoder.push(op, row)?,
        Envelope::KeyChange { before, after } => {
            trial.push(Op::Insert, after)?;
            trial.finish()?;
            decoder.push(Op::Delete, before)?;
            decoder.push(Op::Insert, after)?;
        }
        Envelope::Truncate => return Ok(Some(Event::Truncate)),
        Envelope::NoChange(reason) => return Ok(Some(Event::Counted { reason, count: 1 })),
    }
    Ok(None)
}
