use arrow_schema::DataType;
use memchr::{memchr, memchr_iter};
use tenon_core::json::write_string;
use tenon_core::{Batch, Detail, JsonObjects, Op, Result, Value, now_millis, text};

use super::KeyEncoder;
use crate::envelope::Provenance;

/// Writes each change of a batch as JSON.
pub struct RecordEncoder<'a> {
    objects: JsonObjects<'a>,
    batch: &'a Batch,
    envelopes: Option<Envelopes<'a>>,
}

struct Envelopes<'a> {
    ops: Box<dyn Fn(usize) -> &'static str + 'a>,
    keys: KeyEncoder<'a>,
    source: Vec<u8>,
    now: i64,
}

/// From after the rows, up to the source's time.
fn source_of(provenance: &Provenance) -> Vec<u8> {
    let mut source = br#","source":{"#.to_vec();
    for (name, value) in Provenance::NAMES.iter().zip(&provenance.names) {
        source.extend(format!(r#""{name}":"#).bytes());
        write_string(value.as_bytes(), &mut source);
        source.push(b',');
    }
    source.extend_from_slice(br#""ts_ms":"#);
    source
}

fn end_envelope(source: &[u8], time: i64, op: &str, now: i64, out: &mut Vec<u8>) {
    out.extend_from_slice(source);
    text::write_value(Value::Int(time), &DataType::Int64, out);
    for part in [r#"},"op":""#, op, r#"","ts_ms":"#] {
        out.extend_from_slice(part.as_bytes());
    }
    text::write_value(Value::Int(now), &DataType::Int64, out);
    out.push(b'}');
}

impl<'a> RecordEncoder<'a> {
    /// With a `provenance`, it writes Debezium's envelopes.
    pub fn new(batch: &'a Batch, provenance: Option<&'a Provenance>) -> Result<Self> {
        let envelopes = match provenance {
            Some(provenance) => Some(Envelopes {
                ops: Box::new(provenance.ops(batch)),
                keys: KeyEncoder::new(batch, &provenance.key, true)?,
                source: source_of(provenance),
                now: now_millis(),
            }),
            None => None,
        };
        Ok(Self { objects: batch.data.json()?, batch, envelopes })
    }

    pub fn truncation(provenance: &Provenance) -> Vec<u8> {
        let mut envelope = br#"{"before":null,"after":null"#.to_vec();
        end_envelope(&source_of(provenance), now_millis(), "t", now_millis(), &mut envelope);
        envelope
    }

    #[inline]
    pub fn write(&self, row: usize, out: &mut Vec<u8>) {
        let Some(Envelopes { ops, source, now, .. }) = &self.envelopes else { return self.objects.write(row, out) };
        out.extend_from_slice(br#"{"before":"#);
        self.write_before(row, out);
        out.extend_from_slice(br#","after":"#);
        match self.batch.ops[row] {
            Op::Delete => out.extend_from_slice(b"null"),
            _ => self.objects.write(row, out),
        }
        end_envelope(source, self.batch.details.numbers(Detail::Time)(row).unwrap_or(*now), ops(row), *now, out);
    }

    /// Readers refuse an update that has no old row, so failing that it has the key.
    pub(crate) fn write_before(&self, row: usize, out: &mut Vec<u8>) {
        match (self.batch.ops[row], self.batch.details.bytes(Detail::Before)(row)) {
            (Op::Insert, _) => out.extend_from_slice(b"null"),
            (Op::Delete, _) => self.objects.write(row, out),
            (Op::Update, Some(old)) => out.extend_from_slice(old),
            (Op::Update, None) => {
                let mut scratch = Vec::new();
                let key = self.envelopes.as_ref().and_then(|envelopes| envelopes.keys.key(row, &mut scratch));
                out.extend_from_slice(key.unwrap_or(b"{}"));
            }
        }
    }

    /// Adds lines from the row `first` on, until `out` has `enough` bytes. Returns the next row.
    pub fn write_lines(&self, first: usize, enough: usize, out: &mut Vec<u8>) -> usize {
        let mut row = first;
        let start = out.len();
        while row < self.batch.len() && out.len() < enough {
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
