//! Batches into the bytes of one file.

use std::io::Write;
use std::sync::Arc;

use arrow_schema::SchemaRef;
use flate2::write::GzEncoder;
use tenon_codec::parquet::{ParquetWriter, usual_properties};
use tenon_codec::{CsvEncoder, CsvOptions, Provenance, RecordEncoder};
use tenon_core::settings::Format;
use tenon_core::{Batch, Data, Error, Result, Shape, TargetPlan};

use crate::naming::{Compression, compression_of};

/// Text is written in pieces that are still in the cache.
const PIECE_BYTES: usize = 128 << 10;

#[derive(Clone)]
pub struct Encoding {
    kind: Kind,
    compression: Option<Compression>,
    csv: CsvOptions,
    delimiter: u8,
}

#[derive(Clone)]
enum Kind {
    /// In Debezium's envelopes, if they have a provenance.
    Json(Option<Provenance>),
    Csv(Arc<CsvEncoder>, SchemaRef),
    Parquet(SchemaRef),
}

impl Encoding {
    pub fn new(format: Format, csv: &CsvOptions, target: &TargetPlan) -> Result<Self> {
        let compression = compression_of(&target.name);
        let delimiter = if format == Format::Tsv { b'\t' } else { b',' };
        let kind = match (format, &target.shape) {
            (Format::Json | Format::Debezium, _) => {
                Kind::Json((format == Format::Debezium).then(|| Provenance::of(target)))
            }
            (_, Shape::Documents) => {
                return Err(Error::failed("CSV and Parquet need typed columns, and these events are JSON documents")
                    .with_help("declare the table's `columns`, as in {id: long, note: string}"));
            }
            (Format::Parquet, _) if compression.is_some() => {
                return Err(Error::failed("Parquet is compressed already").with_help("end the name in .parquet"));
            }
            (Format::Parquet, Shape::Rows(schema)) => Kind::Parquet(schema.clone()),
            (Format::Csv | Format::Tsv, Shape::Rows(schema)) => {
                Kind::Csv(Arc::new(CsvEncoder::new(schema, delimiter, csv)?), schema.clone())
            }
        };
        Ok(Self { kind, compression, csv: csv.clone(), delimiter })
    }

    /// Takes other columns, and returns whether they need another file.
    pub fn reshape(&mut self, columns: &SchemaRef) -> Result<bool> {
        match &mut self.kind {
            Kind::Csv(_, schema) | Kind::Parquet(schema) if schema == columns => return Ok(false),
            Kind::Json(_) => return Ok(false),
            Kind::Parquet(schema) => *schema = columns.clone(),
            Kind::Csv(encoder, schema) => {
                (*encoder, *schema) = (Arc::new(CsvEncoder::new(columns, self.delimiter, &self.csv)?), columns.clone());
            }
        }
        Ok(true)
    }

    pub fn is_parquet(&self) -> bool {
        matches!(self.kind, Kind::Parquet(_))
    }

    /// Whether a TRUNCATE leaves a record.
    pub fn is_enveloped(&self) -> bool {
        matches!(self.kind, Kind::Json(Some(_)))
    }
}

pub struct Encoder {
    kind: Kind,
    output: Output,
    text: Vec<u8>,
}

type Out = Box<dyn Write + Send>;

enum Output {
    Plain(Out),
    Gzip(Box<GzEncoder<Out>>),
    Zstd(zstd::Encoder<'static, Out>),
    Parquet(Box<ParquetWriter<Out>>),
}

impl Encoder {
    /// `first` is the batch that will be written first, if there is one.
    pub fn new(encoding: &Encoding, out: Out, first: Option<&Batch>) -> Result<Self> {
        let output = match (&encoding.kind, first.map(|batch| &batch.data)) {
            (Kind::Parquet(schema), first) => {
                let sample = if let Some(Data::Rows(rows)) = first { rows.columns() } else { &[] };
                Output::Parquet(Box::new(ParquetWriter::new(out, schema.clone(), sample, usual_properties())?))
            }
            _ => match encoding.compression {
                Some(Compression::Gzip) => Output::Gzip(Box::new(GzEncoder::new(out, flate2::Compression::fast()))),
                Some(Compression::Zstd) => Output::Zstd(zstd::Encoder::new(out, 1)?),
                None => Output::Plain(out),
            },
        };
        let mut text = Vec::new();
        if let Kind::Csv(csv, schema) = &encoding.kind {
            csv.write_header(schema, &mut text)?;
        }
        Ok(Self { kind: encoding.kind.clone(), output, text })
    }

    pub fn write(&mut self, batch: &Batch) -> Result<()> {
        match (&self.kind, &batch.data, &mut self.output) {
            (Kind::Json(provenance), ..) => {
                let provenance = provenance.clone();
                let records = RecordEncoder::new(batch, provenance.as_ref())?;
                let mut row = 0;
                while row < batch.len() {
                    row = records.write_lines(row, PIECE_BYTES, &mut self.text);
                    self.write_text()?;
                }
            }
            (Kind::Csv(csv, _), Data::Rows(rows), _) => csv.write(rows, &mut self.text)?,
            (_, Data::Rows(rows), Output::Parquet(parquet)) => parquet.write(rows.columns())?,
            _ => return Err(Error::failed("a batch does not have the shape of its target")),
        }
        self.write_text()
    }

    pub fn truncate(&mut self) -> Result<()> {
        if let Kind::Json(Some(provenance)) = &self.kind {
            self.text.extend(RecordEncoder::truncation(provenance));
            self.text.push(b'\n');
        }
        self.write_text()
    }

    fn write_text(&mut self) -> Result<()> {
        match &mut self.output {
            Output::Plain(out) => out.write_all(&self.text)?,
            Output::Gzip(out) => out.write_all(&self.text)?,
            Output::Zstd(out) => out.write_all(&self.text)?,
            Output::Parquet(_) => {}
        }
        self.text.clear();
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        self.write_text()?;
        match self.output {
            Output::Plain(mut out) => out.flush()?,
            Output::Gzip(out) => out.finish()?.flush()?,
            Output::Zstd(out) => out.finish()?.flush()?,
            Output::Parquet(mut parquet) => parquet.finish().map(|_| parquet.output().flush())??,
        }
        Ok(())
    }
}
