//! What a table's properties say of how its files are written. One that Tenon cannot honour is refused.

use iceberg::spec::{NestedField, TableMetadata};
use parquet::basic::{BrotliLevel, Compression, GzipLevel, ZstdLevel};
use parquet::file::properties::{EnabledStatistics, WriterPropertiesBuilder};
use parquet::schema::types::ColumnPath;
use tenon_codec::parquet::usual_properties;
use tenon_core::{Error, Result};

use crate::metrics::Mode;
use crate::properties::{Lookup, Properties};
use crate::schema::Columns;

const DEFAULT_METRICS: &str = "write.metadata.metrics.default";
const COLUMN_METRICS: &str = "write.metadata.metrics.column.";
const USUAL_METRICS: Mode = Mode::Truncate(16);
const USUAL_MEASURED_COLUMNS: usize = 100;

pub struct WriteSettings<'a> {
    metadata: &'a TableMetadata,
    properties: &'a Properties,
}

fn refusal(name: &str, properties: &Properties, help: &str) -> Error {
    let value = properties.text(name).unwrap_or_default();
    Error::failed(format!("it has the property `{name}` = `{value}`, which Tenon cannot honour")).with_help(help)
}

/// Whether both have the same settings.
pub fn are_alike(one: &TableMetadata, other: &TableMetadata) -> bool {
    let is_in = |one: &Properties, other: &Properties| {
        let mut settings = one.iter().filter(|(name, _)| name.starts_with("write.") || name.starts_with("encryption."));
        settings.all(|(name, value)| other.get(name) == Some(value))
    };
    is_in(one.properties(), other.properties()) && is_in(other.properties(), one.properties())
}

impl<'a> WriteSettings<'a> {
    pub fn of(metadata: &'a TableMetadata) -> Result<Self> {
        let properties = metadata.properties();
        let refuse = |name: &str, help| Err(refusal(name, properties, help));
        if properties.text("encryption.key-id").is_some() {
            return refuse("encryption.key-id", "Tenon writes no encrypted files; use the store's own encryption");
        }
        if properties.text("write.location-provider.impl").is_some() {
            return refuse("write.location-provider.impl", "replace it with `write.data.path`");
        }
        if properties.text("write.format.default").is_some_and(|format| !format.eq_ignore_ascii_case("parquet")) {
            return refuse("write.format.default", "set it to parquet");
        }
        for (name, mode) in properties {
            if (name == DEFAULT_METRICS || name.starts_with(COLUMN_METRICS)) && Mode::parse(mode).is_none() {
                return refuse(name, "set it to none, counts, truncate(N) or full");
            }
        }
        let settings = Self { metadata, properties };
        settings.compression(false).and(settings.compression(true)).map(|_| settings)
    }

    /// Properties go by a column's name, and what they hide must stay hidden when it is renamed.
    fn names_of<'f>(&'f self, field: &'f NestedField) -> impl Iterator<Item = &'f String> {
        let earlier = self.metadata.schemas_iter().filter_map(|schema| schema.field_by_id(field.id));
        earlier.map(|earlier| &earlier.name).filter(|name| **name != field.name).chain([&field.name])
    }

    /// One for each of the columns.
    pub fn metrics(&self, columns: &Columns) -> Vec<Mode> {
        let mode = |name: &str| self.properties.text(name).and_then(Mode::parse);
        let measured = self.properties.number("write.metadata.metrics.max-inferred-column-defaults");
        let all = self.metadata.current_schema().as_struct().fields();
        let first = &all[..all.len().min(measured.unwrap_or(USUAL_MEASURED_COLUMNS))];
        // A column that the next commit adds is not among them yet.
        let room = measured.unwrap_or(USUAL_MEASURED_COLUMNS).saturating_sub(all.len());
        let is_among_first = |field: &NestedField| match usize::try_from(field.id - self.metadata.last_column_id()) {
            Ok(place @ 1..) => place <= room || Columns::lineage().iter().any(|lineage| lineage.id == field.id),
            _ => first.iter().any(|one| one.id == field.id),
        };
        let of_field = |field: &NestedField| {
            let own = self.names_of(field).filter_map(|name| mode(&format!("{COLUMN_METRICS}{name}"))).min();
            let chosen = own.or_else(|| mode(DEFAULT_METRICS));
            chosen.unwrap_or_else(|| if is_among_first(field) { USUAL_METRICS } else { Mode::None })
        };
        columns.fields.iter().map(|field| of_field(field)).collect()
    }

    /// The name of a Parquet setting. Delete files may have their own.
    fn name(&self, setting: &str, for_deletes: bool) -> String {
        let own = format!("write.delete.parquet.{setting}");
        if for_deletes && self.properties.contains_key(&own) { own } else { format!("write.parquet.{setting}") }
    }

    fn compression(&self, for_deletes: bool) -> Result<Compression> {
        let codec = self.name("compression-codec", for_deletes);
        let level_name = self.name("compression-level", for_deletes);
        let level = self.properties.number::<u32>(&level_name);
        let chosen = match self.properties.text(&codec).unwrap_or("zstd").to_lowercase().as_str() {
            "zstd" => {
                level.map_or(Ok(ZstdLevel::default()), |level| ZstdLevel::try_new(level as i32)).map(Compression::ZSTD)
            }
            "gzip" => level.map_or(Ok(GzipLevel::default()), GzipLevel::try_new).map(Compression::GZIP),
            "brotli" => level.map_or(Ok(BrotliLevel::default()), BrotliLevel::try_new).map(Compression::BROTLI),
            "snappy" => Ok(Compression::SNAPPY),
            // Parquet has deprecated Hadoop's framing of it, which several engines cannot read.
            "lz4" | "lz4_raw" => Ok(Compression::LZ4_RAW),
            "uncompressed" | "none" => Ok(Compression::UNCOMPRESSED),
            _ => {
                return Err(refusal(
                    &codec,
                    self.properties,
                    "set it to zstd, snappy, gzip, lz4, brotli or uncompressed",
                ));
            }
        };
        chosen.map_err(|_| refusal(&level_name, self.properties, "choose a level that the codec has"))
    }

    pub fn parquet(&self, columns: &Columns, metrics: &[Mode], for_deletes: bool) -> Result<WriterPropertiesBuilder> {
        let size = |setting| self.properties.number::<usize>(&self.name(setting, for_deletes)).filter(|size| *size > 0);
        let mut parquet = usual_properties()
            .set_compression(self.compression(for_deletes)?)
            .set_max_row_group_bytes(size("row-group-size-bytes"));
        if let Some(bytes) = size("page-size-bytes") {
            parquet = parquet.set_data_page_size_limit(bytes);
        }
        if let Some(rows) = size("page-row-limit") {
            parquet = parquet.set_data_page_row_count_limit(rows);
        }
        if let Some(bytes) = size("dict-size-bytes") {
            parquet = parquet.set_dictionary_page_size_limit(bytes);
        }
        // The bounds in a manifest are taken from the file's, which are otherwise cut at 64 bytes.
        if metrics.iter().any(|mode| matches!(mode, Mode::Full | Mode::Truncate(17..))) {
            parquet = parquet.set_statistics_truncate_length(None);
        }
        for (field, stored) in columns.fields.iter().zip(columns.parquet.fields()).filter(|_| !for_deletes) {
            let flag = |setting| {
                let flags = self
                    .names_of(field)
                    .map(|name| self.properties.flag(&format!("write.parquet.{setting}.column.{name}")));
                flags.flatten().min()
            };
            let path = || ColumnPath::from(stored.name().as_str());
            if flag("bloom-filter-enabled") == Some(true) {
                parquet = parquet.set_column_bloom_filter_enabled(path(), true);
            }
            if flag("stats-enabled") == Some(false) {
                parquet = parquet.set_column_statistics_enabled(path(), EnabledStatistics::None);
            }
        }
        Ok(parquet)
    }
}
