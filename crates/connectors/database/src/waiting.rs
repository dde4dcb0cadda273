//! Keeps a table's events until their transaction ends, since a table that it follows may yet change in it.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use arrow_array::RecordBatch;
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::SchemaRef;
use tenon_core::{Batch, Context, Data, Detail, Error, Event, Op, Result};

/// The rest goes to a scratch file.
const MEMORY_BYTES: usize = 8 << 20;

#[derive(Default)]
pub struct Waiting {
    events: Vec<Kept>,
    bytes: usize,
    scratch: Option<(File, u64)>,
}

enum Kept {
    InMemory(Event),
    /// The file has the details as further columns.
    OnDisk {
        place: Range<u64>,
        schema: SchemaRef,
        ops: Vec<Op>,
        details: Vec<Detail>,
    },
}

impl Waiting {
    pub fn push(&mut self, event: Event) -> Result<()> {
        self.bytes += event.memory_size();
        let kept = match event {
            Event::Changes(Batch { data: Data::Rows(rows), ops, details })
                if self.bytes > MEMORY_BYTES && !ops.is_empty() =>
            {
                let columns = rows.columns().iter().chain(details.iter().map(|(_, column)| column));
                let whole = RecordBatch::try_from_iter(columns.map(|column| ("", column.clone())))?;
                let place = self.write(&whole).within("a scratch file in TMPDIR")?;
                Kept::OnDisk {
                    place,
                    schema: rows.schema(),
                    ops,
                    details: details.iter().map(|(detail, _)| detail).collect(),
                }
            }
            event => Kept::InMemory(event),
        };
        self.events.push(kept);
        Ok(())
    }

    fn write(&mut self, rows: &RecordBatch) -> Result<Range<u64>> {
        let mut stream = StreamWriter::try_new(Vec::new(), rows.schema_ref())?;
        stream.write(rows)?;
        let bytes = stream.into_inner()?;
        let (file, end) = match &mut self.scratch {
            Some(scratch) => scratch,
            none => none.insert((tempfile::tempfile()?, 0)),
        };
        file.write_all_at(&bytes, *end)?;
        *end += bytes.len() as u64;
        Ok(*end - bytes.len() as u64..*end)
    }

    pub fn release(self, send: impl Fn(Event) -> Result<()>) -> Result<()> {
        let lost = || Error::failed("a scratch file in TMPDIR has lost its rows");
        self.events.into_iter().try_for_each(|kept| match kept {
            Kept::InMemory(event) => send(event),
            Kept::OnDisk { place, schema, ops, details } => {
                let mut bytes = vec![0; (place.end - place.start) as usize];
                self.scratch.as_ref().ok_or_else(lost)?.0.read_exact_at(&mut bytes, place.start)?;
                let whole = StreamReader::try_new(&bytes[..], None)?.next().ok_or_else(lost)??;
                let (columns, others) = whole.columns().split_at(schema.fields().len());
                let mut batch = Batch::new(Data::Rows(RecordBatch::try_new(schema, columns.to_vec())?), ops);
                details.into_iter().zip(others).for_each(|(detail, column)| batch.details.set(detail, column.clone()));
                send(Event::Changes(batch))
            }
        })
    }
}
