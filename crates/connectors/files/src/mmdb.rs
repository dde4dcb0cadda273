//! A MaxMind database as a reference: a row for each network, and a column for each value of its record.
//!
//! Many networks share a record, so each record is read once. A value's column is named after the way to it, as `city_names_en`.

use std::collections::HashMap;
use std::fmt::Write;
use std::path::PathBuf;
use std::sync::Arc;

use arrow_array::builder::{BooleanBufferBuilder, StringBuilder};
use arrow_array::{ArrayRef, RecordBatch, UInt32Array};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use arrow_select::take::take;
use maxminddb::{LookupResult, MaxMindDbError, Reader};
use serde_json::Value as Json;
use tenon_core::settings::Column;
use tenon_core::{ColumnBuilder, Context, Error, OnBatch, Reference, Result, Stop, Value, Wanted, text, types};

const NETWORK: &str = "network";
/// Records that are keyed by ids would have millions.
const MOST_COLUMNS: usize = 4096;

type Network<'a> = LookupResult<'a, Vec<u8>>;

struct Leaf {
    field: Field,
    /// A JSON pointer into a record.
    pointer: String,
}

pub struct NetworkFile {
    path: PathBuf,
    declared: Option<Vec<Column>>,
    /// Those that `describe` settled on.
    leaves: Vec<Leaf>,
    stop: Stop,
}

fn damaged(error: MaxMindDbError) -> Error {
    Error::failed(format!("it is no whole MaxMind database: {error}")).with_help("unpack it, or download it again")
}

fn record_of(network: &Network<'_>) -> Result<Json> {
    Ok(network.decode().map_err(damaged)?.unwrap_or_default())
}

/// Calls `on_leaf` with the pointer and the type of each value.
fn each_leaf(value: &Json, pointer: &mut String, on_leaf: &mut dyn FnMut(&str, DataType)) {
    let mut inside = |step: &str, inner: &Json| {
        let length = pointer.len();
        pointer.extend(["/", &step.replace('~', "~0").replace('/', "~1")]);
        each_leaf(inner, pointer, on_leaf);
        pointer.truncate(length);
    };
    match value {
        Json::Object(members) => members.iter().for_each(|(name, inner)| inside(name, inner)),
        Json::Array(items) => items.iter().enumerate().for_each(|(at, inner)| inside(&at.to_string(), inner)),
        Json::Bool(_) => on_leaf(pointer, DataType::Boolean),
        Json::Number(number) if number.is_i64() => on_leaf(pointer, DataType::Int64),
        Json::Number(number) if number.is_f64() => on_leaf(pointer, DataType::Float64),
        _ => on_leaf(pointer, DataType::Utf8),
    }
}

fn name_of(pointer: &str) -> String {
    let name = pointer.strip_prefix('/').unwrap_or("value").to_lowercase();
    name.replace(|own: char| !own.is_alphanumeric(), "_")
}

impl Leaf {
    fn push(&self, record: &Json, column: &mut ColumnBuilder) -> Result<()> {
        let written = match record.pointer(&self.pointer) {
            None | Some(Json::Null) => return column.push(Value::Null),
            Some(Json::String(text)) => text.clone(),
            Some(other) => other.to_string(),
        };
        let mut scratch = Vec::new();
        let value = text::parse(written.as_bytes(), self.field.data_type(), &mut scratch).ok_or_else(|| {
            let [written, wanted] = [text::excerpt(written.as_bytes()), types::name(self.field.data_type())];
            Error::failed(format!("column `{}`: `{written}` is not a {wanted}", self.field.name()))
                .with_help("give it another type in `columns`")
        })?;
        column.push(value)
    }
}

impl NetworkFile {
    pub fn new(path: PathBuf, declared: Option<Vec<Column>>, stop: &Stop) -> Self {
        Self { path, declared, leaves: Vec::new(), stop: stop.clone() }
    }

    /// Calls `on_network` until it says that it has seen enough, and tells it whether the network is the first with its record.
    fn read(&self, on_network: &mut dyn FnMut(Network<'_>, bool) -> Result<bool>) -> Result<()> {
        let mut read = || {
            let bytes = std::fs::read(&self.path)
                .map_err(|error| Error::from(error).with_help("a relative path starts at the spec's folder"))?;
            let mut seen = BooleanBufferBuilder::new(0);
            seen.append_n(bytes.len() + 1, false);
            let reader = Reader::from_source(bytes).map_err(damaged)?;
            // A tree whose branches join again would go on for ever.
            let most = (reader.metadata().node_count as usize + 1) * 16;
            for (count, network) in reader.networks(Default::default()).map_err(damaged)?.enumerate() {
                if count > most {
                    return Err(
                        Error::failed("its tree has far more networks than nodes").with_help("download it again")
                    );
                }
                let network = network.map_err(damaged)?;
                let place = network.offset().unwrap_or(usize::MAX).min(seen.len() - 1);
                let is_first = !seen.get_bit(place);
                seen.set_bit(place, true);
                if !on_network(network, is_first)? {
                    break;
                }
            }
            Ok(())
        };
        read().within(self.path.display())
    }

    /// In the order in which they first appear.
    fn leaves(&self) -> Result<Vec<Leaf>> {
        let mut leaves = Vec::<Leaf>::new();
        let mut places = HashMap::<String, usize>::new();
        self.read(&mut |network, is_first| {
            if !is_first {
                return Ok(true);
            }
            each_leaf(&record_of(&network)?, &mut String::new(), &mut |pointer, data_type| match places.get(pointer) {
                Some(&at) if *leaves[at].field.data_type() == data_type => {}
                Some(&at) => {
                    let is_number = data_type.is_numeric() && leaves[at].field.data_type().is_numeric();
                    leaves[at].field.set_data_type(if is_number { DataType::Float64 } else { DataType::Utf8 })
                }
                None => {
                    let mut name = name_of(pointer);
                    while name == NETWORK || leaves.iter().any(|leaf| *leaf.field.name() == name) {
                        name.push('_');
                    }
                    places.insert(pointer.to_owned(), leaves.len());
                    leaves.push(Leaf { field: Field::new(name, data_type, true), pointer: pointer.to_owned() });
                }
            });
            if leaves.len() > MOST_COLUMNS {
                return Err(Error::failed(format!("its records have more than {MOST_COLUMNS} values"))
                    .with_help("declare `columns`"));
            }
            self.stop.check().map(|()| true)
        })?;
        Ok(leaves)
    }

    fn schema(leaves: &[Leaf]) -> SchemaRef {
        let fields =
            [Field::new(NETWORK, DataType::Utf8, true)].into_iter().chain(leaves.iter().map(|leaf| leaf.field.clone()));
        Schema::new(Vec::from_iter(fields)).into()
    }
}

impl Reference for NetworkFile {
    fn describe(&mut self, wanted: &Wanted, _row_limit: usize) -> Result<SchemaRef> {
        let declared = |column: &Column| Leaf {
            field: Field::new(&column.name.value, column.data_type.clone(), true),
            pointer: column
                .from
                .clone()
                .filter(|from| from.starts_with('/'))
                .unwrap_or_else(|| format!("/{}", column.from.as_ref().unwrap_or(&column.name.value))),
        };
        self.leaves = match &self.declared {
            Some(columns) => {
                self.read(&mut |_, _| Ok(false))?;
                columns.iter().filter(|column| column.name.value != NETWORK).map(declared).collect()
            }
            None => self.leaves()?,
        };
        let all = Self::schema(&self.leaves);
        self.leaves.retain(|leaf| wanted.includes(leaf.field.name()));
        Ok(all)
    }

    fn load(&mut self, row_limit: usize, on_batch: OnBatch<'_>) -> Result<()> {
        let mut columns = Vec::from_iter(self.leaves.iter().map(|leaf| ColumnBuilder::new(leaf.field.data_type())));
        let mut numbers = HashMap::<_, u32, foldhash::fast::RandomState>::default();
        let mut records = Vec::new();
        let mut networks = StringBuilder::new();
        self.read(&mut |network, is_first| {
            if is_first {
                numbers.insert(network.offset(), numbers.len() as u32);
                let record = record_of(&network)?;
                self.leaves.iter().zip(&mut columns).try_for_each(|(leaf, column)| leaf.push(&record, column))?;
                self.stop.check()?;
            }
            write!(networks, "{}", network.network().map_err(damaged)?).map_err(Error::failed)?;
            networks.append_value("");
            records.push(network.offset());
            Ok(records.len() < row_limit)
        })?;
        let columns = columns.iter_mut().map(ColumnBuilder::finish).collect::<Result<Vec<_>>>()?;
        let records = UInt32Array::from_iter(records.iter().map(|offset| numbers.get(offset).copied()));
        let mut all = vec![Arc::new(networks.finish()) as ArrayRef];
        for column in &columns {
            all.push(take(column, &records, None)?);
        }
        on_batch(RecordBatch::try_new(Self::schema(&self.leaves), all)?)
    }
}
