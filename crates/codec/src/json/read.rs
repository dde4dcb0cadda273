use std::sync::LazyLock;

use tenon_core::json::Pointer;
use tenon_core::settings::Column;
use tenon_core::{Error, Event, Result, Shape, text};

use super::record::{Decoded, RecordDecoder};
use super::split::Splitter;
use crate::input::Input;
use crate::reader::{Emit, FileReader, Selection, schema_of};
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
}

impl FileReader for JsonReader {
    fn shape(&self) -> Shape {
        self.columns.as_ref().map_or(Shape::Documents, |columns| Shape::Rows(schema_of(columns)))
    }

    fn read(self: Box<Self>, selection: &Selection, emit: Emit<'_>) -> Result<()> {
        let mut decoder = RecordDecoder::new(self.columns.as_deref(), self.enveloped, selection);
        let can_stall = self.input.can_stall();
        let mut records = Splitter::new(Window::new(self.input.into_text(None)?.0));
        let mut first_table = None;
        while let Some((record, line)) = records.next(|| if can_stall { flush(&mut decoder, emit) } else { Ok(()) })? {
            let same_table = if self.enveloped { check_same_table(record, &mut first_table) } else { Ok(()) };
            match same_table.and_then(|()| decoder.push(record)) {
                Ok(Decoded::Changes(_)) if decoder.is_full() => flush(&mut decoder, emit)?,
                Ok(Decoded::Changes(_)) => {}
                Ok(Decoded::Nothing(reason)) => emit(Event::Counted { reason, count: 1 })?,
                Ok(Decoded::Truncate) => flush(&mut decoder, emit).and_then(|()| emit(Event::Truncate))?,
                Err(error) => flush(&mut decoder, emit).and_then(|()| emit(selection.reject(line, record, error)))?,
            }
        }
        for name in decoder.names_never_seen() {
            tracing::warn!("{}: no record has `{name}`; check its spelling, and `format`", selection.file);
        }
        flush(&mut decoder, emit)
    }
}

/// In a dump of several topics, one table's deletes would remove another's rows.
fn check_same_table(record: &[u8], first: &mut Option<Vec<u8>>) -> Result<()> {
    static PLACES: LazyLock<[Pointer; 2]> =
        LazyLock::new(|| ["/source/table", "/payload/source/table"].map(Pointer::new));
    let Some(table) = PLACES.iter().find_map(|place| place.find(record)) else { return Ok(()) };
    match first.get_or_insert_with(|| table.to_vec()) {
        first if first == table => Ok(()),
        first => Err(Error::failed(format!(
            "this change is of the table {}, and the first was of {}",
            text::excerpt(table),
            text::excerpt(first)
        ))
        .with_help("keep each table in a file of its own")),
    }
}

fn flush(decoder: &mut RecordDecoder, emit: Emit<'_>) -> Result<()> {
    decoder.finish()?.map_or(Ok(()), |batch| emit(Event::Changes(batch)))
}
