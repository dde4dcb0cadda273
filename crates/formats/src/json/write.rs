use arrow_array::BinaryArray;
use memchr::memchr2;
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
        let (before, after) = match self.ops[row] {
            _ if !self.enveloped => ("", ""),
            Op::Insert => (r#"{"before":null,"after":"#, r#","op":"c"}"#),
            Op::Update => (r#"{"before":null,"after":"#, r#","op":"u"}"#),
            Op::Delete => (r#"{"before":"#, r#","after":null,"op":"d"}"#),
        };
        out.extend_from_slice(before.as_bytes());
        match &self.objects {
            Objects::Documents(documents) => out.extend_from_slice(documents.value(row)),
            Objects::Rows(rows) => rows.write(row, out),
        }
        out.extend_from_slice(after.as_bytes());
    }

    pub fn write_lines(&self, out: &mut Vec<u8>) {
        for row in 0..self.ops.len() {
            let start = out.len();
            self.write(row, out);
            if matches!(self.objects, Objects::Documents(_)) && memchr2(b'\n', b'\r', &out[start..]).is_some() {
                // Valid JSON has no line break inside a string, so this removes only space.
                let printed = out.split_off(start);
                out.extend(printed.split(|byte| b"\r\n".contains(byte)).flat_map(<[u8]>::trim_ascii));
            }
            out.push(b'\n');
        }
    }
}
