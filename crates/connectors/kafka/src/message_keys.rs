//! A message's key in the forms that a pipeline needs: for lookups, and for its output.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::BooleanArray;
use arrow_schema::DataType;
use arrow_select::zip::zip;
use tenon_codec::{KeyDecoder, Registered, Registry, framed};
use tenon_core::{ColumnBuilder, Detail, Details, Result, Value};

pub struct MessageKeys {
    decoder: KeyDecoder,
    registry: Option<Arc<dyn Registry>>,
    is_looked_up: bool,
    /// Whether what they say tells a reference's records apart, through changes of the key's schema.
    pub identify_records: bool,
    /// Whether the readers of the output can be expected to have a registry.
    stays_registered: bool,
    /// What the key that was read last says, unless that is the key itself.
    text: Option<Vec<u8>>,
    /// The same for the rows of the batch, as far as the last that has one.
    texts: ColumnBuilder,
    rows: usize,
    plain: Option<Vec<u8>>,
    /// The ids of the keys that stay registered, and those of their schemas that can be registered elsewhere.
    known: Vec<u32>,
    schemas: BTreeMap<u32, Arc<str>>,
}

impl MessageKeys {
    pub fn new(registry: Option<Arc<dyn Registry>>, is_looked_up: bool, stays_registered: bool) -> Self {
        let decoder = KeyDecoder::new(registry.clone());
        Self {
            decoder,
            registry,
            is_looked_up,
            identify_records: false,
            stays_registered,
            text: None,
            texts: ColumnBuilder::new(&DataType::Binary),
            rows: 0,
            plain: None,
            known: Vec::new(),
            schemas: BTreeMap::new(),
        }
    }

    /// Fails if a lookup needs the key, and it cannot be read.
    #[inline]
    pub fn read(&mut self, key: Option<&[u8]>) -> Result<()> {
        self.plain = None;
        self.text = None;
        let Some(key) = key else { return Ok(()) };
        if self.is_looked_up || self.identify_records {
            self.text = match self.decoder.text(key) {
                Err(error) if error.is_of_a_record() && !self.is_looked_up => None,
                text => Some(text?).filter(|text| !std::ptr::eq(*text, key)).map(<[u8]>::to_vec),
            };
        }
        let Some((registry, (id, _))) = self.registry.as_ref().zip(framed(key)) else { return Ok(()) };
        if self.known.contains(&id) || !self.decoder.is_registered(key)? {
            return Ok(());
        }
        if !self.stays_registered {
            self.plain = Some(self.decoder.plain(key)?.to_vec());
            return Ok(());
        }
        if let Some(Registered::Avro(texts)) = registry.schema(id)?
            && let [whole] = &texts[..]
        {
            self.schemas.insert(id, whole.as_str().into());
        }
        self.known.push(id);
        Ok(())
    }

    /// The key that was read last is this row's.
    #[inline]
    pub fn note(&mut self, row: usize) -> Result<()> {
        let Some(text) = &self.text else { return Ok(()) };
        (self.rows..row).for_each(|_| self.texts.push_null());
        self.rows = row + 1;
        self.texts.push(Value::Bytes(text))
    }

    /// A batch whose keys are all their own text needs no `Detail::KeyText`.
    pub fn finish(&mut self, details: &mut Details) -> Result<()> {
        details.key_schemas.clone_from(&self.schemas);
        if let Some(keys) = details.get(Detail::Key).filter(|_| self.rows > 0) {
            (std::mem::take(&mut self.rows)..keys.len()).for_each(|_| self.texts.push_null());
            let texts = self.texts.finish()?;
            let is_decoded = BooleanArray::from_iter((0..texts.len()).map(|row| Some(texts.is_valid(row))));
            details.set(Detail::KeyText, zip(&is_decoded, &texts, keys)?);
        }
        Ok(())
    }

    pub fn for_output<'a>(&'a self, key: &'a [u8]) -> &'a [u8] {
        self.plain.as_deref().unwrap_or(key)
    }
}
