use tenon_core::json::RowEncoder;
use tenon_core::{Batch, Data, Op, Result};

/// One line for each change, in a Debezium envelope if `enveloped`.
pub fn write_lines(batch: &Batch, enveloped: bool, out: &mut Vec<u8>) -> Result<()> {
    match &batch.data {
        Data::Documents(documents) => {
            out.reserve(documents.value_data().len() + batch.len());
            each_line(&batch.ops, enveloped, out, |row, out| out.extend_from_slice(documents.value(row)));
        }
        Data::Rows(rows) => {
            let encoder = RowEncoder::new(rows.schema_ref().fields(), rows.columns())?;
            each_line(&batch.ops, enveloped, out, |row, out| encoder.write(row, out));
        }
    }
    Ok(())
}

fn each_line(ops: &[Op], enveloped: bool, out: &mut Vec<u8>, write_row: impl Fn(usize, &mut Vec<u8>)) {
    for (row, op) in ops.iter().enumerate() {
        let (before, after) = match op {
            _ if !enveloped => ("", ""),
            Op::Insert => (r#"{"before":null,"after":"#, r#","op":"c"}"#),
            Op::Update => (r#"{"before":null,"after":"#, r#","op":"u"}"#),
            Op::Delete => (r#"{"before":"#, r#","after":null,"op":"d"}"#),
        };
        out.extend_from_slice(before.as_bytes());
        write_row(row, out);
        out.extend_from_slice(after.as_bytes());
        out.push(b'\n');
    }
}

pub fn write_truncate(out: &mut Vec<u8>) {
    out.extend_from_slice(b"{\"before\":null,\"after\":null,\"op\":\"t\"}\n");
}
