//! Where each document's members are, noted while it is checked, so that a join need not scan it again.
//!
//! The documents of a stream nearly always have the same names in the same order. So the text between the values of a
//! batch's first document is a template: another that fits it is valid if its values are, and has those names.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt32Type;
use arrow_array::{Array, ArrayRef, BinaryArray, StructArray, UInt32Array};
use arrow_buffer::{BooleanBufferBuilder, NullBuffer};
use arrow_schema::{DataType, Field};

use super::scan::{SyntaxError, members, nested_value_end};
use crate::{Detail, Details, Result};

const MOST_MEMBERS: usize = 64;
/// A span is its start and its end, in 16 bits each.
const LONGEST: usize = u16::MAX as usize;

pub struct Outliner {
    template: Vec<Slot>,
    /// What follows the last value.
    ending: Vec<u8>,
    fits: BooleanBufferBuilder,
}

struct Slot {
    name: String,
    /// The text from the end of the last value to the start of this one.
    lead: Vec<u8>,
    /// Its first bytes as a number, with their mask, since a call of `memcmp` costs more than the value's scan.
    head: (u128, u128),
    spans: Vec<u32>,
}

impl Default for Outliner {
    fn default() -> Self {
        Self { template: Vec::new(), ending: Vec::new(), fits: BooleanBufferBuilder::new(0) }
    }
}

impl Slot {
    fn new(name: &[u8], lead: &[u8]) -> Self {
        let number = |byte: &dyn Fn(u8) -> u8| {
            u128::from_le_bytes(std::array::from_fn(|at| lead.get(at).map_or(0, |&own| byte(own))))
        };
        let head = (number(&|byte| byte), number(&|_| u8::MAX));
        Self { name: String::from_utf8_lossy(name).into_owned(), lead: lead.to_vec(), head, spans: Vec::new() }
    }

    #[inline(always)]
    fn leads(&self, text: &[u8]) -> bool {
        match text.first_chunk() {
            Some(chunk) if self.lead.len() <= chunk.len() => u128::from_le_bytes(*chunk) & self.head.1 == self.head.0,
            _ => text.starts_with(&self.lead),
        }
    }
}

impl Outliner {
    /// Checks an object, and notes nothing if it fails. The text must be UTF-8.
    #[inline]
    pub fn push(&mut self, object: &[u8]) -> Result<(), SyntaxError> {
        if self.fits.is_empty() {
            self.learn(object).inspect_err(|_| self.template.clear())?;
        }
        let fits = self.fit(object).is_some();
        if !fits {
            let checked = members(object).finish();
            let documents = self.fits.len() + usize::from(checked.is_ok());
            self.template.iter_mut().for_each(|slot| slot.spans.resize(documents, 0));
            checked?;
        }
        self.fits.append(fits);
        Ok(())
    }

    fn learn(&mut self, object: &[u8]) -> Result<(), SyntaxError> {
        let mut all = members(object);
        let mut last_end = 0;
        self.template.clear();
        while let Some(member) = all.next().transpose()? {
            if self.template.len() == MOST_MEMBERS || all.offset() > LONGEST {
                self.template.clear();
                return Ok(());
            }
            self.template.push(Slot::new(&member.plain_name(), &object[last_end..all.offset() - member.value.len()]));
            last_end = all.offset();
        }
        self.ending = object[last_end..].to_vec();
        all.finish()
    }

    #[inline]
    fn fit(&mut self, object: &[u8]) -> Option<()> {
        (object.len() <= LONGEST && !self.template.is_empty()).then_some(())?;
        let mut end = 0;
        for slot in &mut self.template {
            let start = slot.leads(&object[end..]).then_some(end + slot.lead.len())?;
            end = nested_value_end(object, start, 1).ok()?;
            slot.spans.push((start << 16 | end) as u32);
        }
        object[end..].iter().eq(&self.ending).then_some(())
    }

    /// Adds the outline of the objects since the last call, and starts another.
    pub fn finish(&mut self, details: &mut Details) -> Result<()> {
        let column = |slot: Slot| {
            (Field::new(slot.name, DataType::UInt32, false), Arc::new(UInt32Array::from(slot.spans)) as ArrayRef)
        };
        let ((fields, columns), fits): ((Vec<_>, Vec<_>), _) =
            (self.template.drain(..).map(column).unzip(), self.fits.finish());
        if !fields.is_empty() {
            details.set(
                Detail::Outline,
                Arc::new(StructArray::try_new(fields.into(), columns, Some(NullBuffer::new(fits)))?),
            );
        }
        Ok(())
    }
}

/// A column of spans for each member. A document that does not fit is null.
pub struct Outline<'a>(&'a StructArray);

impl<'a> Outline<'a> {
    pub fn of(details: &'a Details) -> Option<Self> {
        details.get(Detail::Outline)?.as_struct_opt().map(Self)
    }

    #[inline]
    pub fn covers(&self, document: usize) -> bool {
        self.0.is_valid(document)
    }

    /// Without quotes or escapes.
    pub fn names(&self) -> Vec<&'a [u8]> {
        self.0.fields().iter().map(|field| field.name().as_bytes()).collect()
    }

    pub fn documents(&self) -> impl Iterator<Item = usize> {
        (0..self.0.len()).filter(|&document| self.covers(document))
    }

    /// A reader of the last member of this name in the documents that are covered, if they have one.
    pub fn values_of<'d>(
        &self,
        name: &str,
        documents: &'d BinaryArray,
    ) -> Option<impl Fn(usize) -> &'d [u8] + use<'a, 'd>> {
        let at = self.0.fields().iter().rposition(|field| field.name() == name)?;
        let spans = self.0.column(at).as_primitive::<UInt32Type>().values();
        Some(move |document: usize| {
            &documents.value(document)[(spans[document] >> 16) as usize..spans[document] as u16 as usize]
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const NAMES: [&str; 3] = ["a", "b", "a name of more than sixteen bytes"];

    /// Few enough forms that documents often fit one another, and sometimes nearly.
    fn any_object() -> impl Strategy<Value = String> {
        let names = prop_oneof![
            12 => Just(vec![NAMES[0], NAMES[2], NAMES[1]]),
            2 => prop::collection::vec(prop::sample::select(vec![NAMES[0], NAMES[1], "\\u0061"]), 0..4),
        ];
        let value = prop_oneof![
            20 => prop::sample::select(vec!["1", "-2.5e3", "null", r#""x\",\"b\":1""#, r#"{"a":[7]}"#]),
            1 => prop::sample::select(vec![" 1", "1 ", "01", "", "\"", "1}", "[1"]),
        ];
        let ending = prop_oneof![10 => Just("}"), 1 => prop::sample::select(vec!["", " }", "}}", ",}"])];
        (names, prop::collection::vec(value, 3), ending).prop_map(|(names, values, ending)| {
            let members = names.iter().zip(values).map(|(name, value)| format!("\"{name}\":{value}"));
            format!("{{{}{ending}", Vec::from_iter(members).join(","))
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn it_judges_and_finds_as_a_scan_does(objects in prop::collection::vec(any_object(), 1..12)) {
            let mut outliner = Outliner::default();
            let mut details = Details::default();
            for object in &objects {
                prop_assert_eq!(outliner.push(object.as_bytes()), members(object.as_bytes()).finish());
            }
            outliner.finish(&mut details).unwrap();
            let valid = Vec::from_iter(objects.iter().filter(|object| members(object.as_bytes()).finish().is_ok()));
            let documents = BinaryArray::from_iter_values(valid);
            let Some(outline) = Outline::of(&details) else { return Ok(()) };
            prop_assert_eq!(outline.0.len(), documents.len());
            for (at, name) in outline.documents().flat_map(|at| NAMES.map(|name| (at, name))) {
                let found = outline.values_of(name, &documents).map(|value_in| value_in(at));
                prop_assert_eq!(found, crate::json::Pointer::member(name).find(documents.value(at)));
            }
        }
    }

    #[test]
    fn documents_that_are_alike_are_covered_and_long_ones_are_not() {
        let mut outliner = Outliner::default();
        let mut details = Details::default();
        let long = format!(r#"{{"a":"{}"}}"#, "x".repeat(LONGEST));
        [r#"{"a":1}"#, r#"{"b":1}"#, &long, r#"{"a":"x"}"#]
            .iter()
            .for_each(|one| outliner.push(one.as_bytes()).unwrap());
        outliner.finish(&mut details).unwrap();
        assert_eq!(Vec::from_iter(Outline::of(&details).unwrap().documents()), [0, 3]);
    }
}
