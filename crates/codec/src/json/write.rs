use arrow_array::BinaryArray;
use memchr::{memchr, memchr_iter};
use tenon_core::json::RowEncoder;
use tenon_core::{Batch, Data, Op, Result};

/// Writes each change of a batch as JSON, in a Debezium envelope if `enveloped`.
pub struct RecordEncoder<'a> {
    objects: Objects<'a>,
    ops: &'a [Op],
    enveloped: bool,
}

enum Objects<'a> {
    Documents(&'a BinaryArray),
    Rows(RowEncoder<'a>),
}

impl<'a> RecordEncoder<'a> {
    pub const TRUNCATE: &'static [u8] = br#"{"before":null,"after":null,"op":"t"}"#;

    pub fn new(batch: &'a Batch, enveloped: bool) -> Result<Self> {
        let objects = match &batch.data {
            Data::Documents(documents) => Objects::Documents(documents),
            Data::Rows(rows) => Objects::Rows(RowEncoder::new(rows.schema_ref().fields(), rows.columns())?),
        };
        Ok(Self { objects, ops: &batch.ops, enveloped })
    }

    #[inline]
    pub fn write(&self, row: usize, out: &mut Vec<u8>) {
        if !self.enveloped {
            return self.write_object(row, out);
        }
        let (before, after) = match self.ops[row] {
            Op::Insert => (r#"{"before":null,"after":"#, r#","op":"c"}"#),
            Op::Update => (r#"{"before":null,"after":"#, r#","op":"u"}"#),
            Op::Delete => (r#"{"before":"#, r#","after":null,"op":"d"}"#),
        };
        out.extend_from_slice(before.as_bytes());
        self.write_object(row, out);
        out.extend_from_slice(after.as_bytes());
    }

    #[inline]
    fn write_object(&self, row: usize, out: &mut Vec<u8>) {
        match &self.objects {
            Objects::Documents(documents) => out.extend_from_slice(documents.value(row)),
            Objects::Rows(rows) => rows.write(row, out),
        }
    }

    /// Adds lines from the row `first` on, until `out` has `enough` bytes. Returns the next row.
    pub fn write_lines(&self, first: usize, enough: usize, out: &mut Vec<u8>) -> usize {
        let mut row = first;
        let start = out.len();
        while row < self.ops.len() && out.len() < enough {
            self.write(row, out);
            out.push(b'\n');
            row += 1;
        }
        let lines = &out[start..];
        if memchr_iter(b'\n', lines).count() > row - first || memchr(b'\r', lines).is_some() {
            out.truncate(start);
            (first..row).for_each(|row| self.write_unprinted(row, out));
        }
        row
    }

    /// Valid JSON has no line break inside a string, so this removes only space.
    fn write_unprinted(&self, row: usize, out: &mut Vec<u8>) {
        let mut printed = Vec::new();
        self.write(row, &mut printed);
        out.extend(printed.split(|byte| b"\r\n".contains(byte)).flat_map(<[u8]>::trim_ascii));
        out.push(b'\n');
    }
}
