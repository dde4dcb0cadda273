//! Two untyped keys compare as text, so `41` misses `41.0`. This notices such misses, and says so once.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryArray, UInt32Array};
use arrow_buffer::BooleanBuffer;
use arrow_select::take::take;
use tenon_core::{Result, text};

use super::{Image, Join};

/// The misses that a join looks into, in all, so that a stream of them costs nothing for long.
const MOST_EXAMINED: usize = 4096;

impl Join {
    /// A warning, if one of the misses would have hit with its number written another way.
    pub(super) fn near_miss(&self, image: &Image, keys: &[ArrayRef], missed: &BooleanBuffer) -> Result<Option<String>> {
        let room = MOST_EXAMINED.saturating_sub(self.examined_misses.load(Ordering::Relaxed));
        for (part, pair) in self.settings.on.iter().enumerate().filter(|(part, _)| self.keys[*part].form.is_untyped()) {
            let written = |event: u32| match keys[part].as_string_opt::<i32>() {
                Some(keys) => keys.value(event as usize).as_bytes(),
                None => keys[part].as_binary::<i32>().value(event as usize),
            };
            let events = missed
                .set_indices_u32()
                .take(room)
                .inspect(|_| _ = self.examined_misses.fetch_add(1, Ordering::Relaxed));
            let (events, others): (Vec<u32>, Vec<String>) =
                events.flat_map(|event| spellings(written(event)).into_iter().map(move |other| (event, other))).unzip();
            if events.is_empty() {
                continue;
            }
            let events = UInt32Array::from(events);
            let mut tried = keys.iter().map(|key| take(key, &events, None)).collect::<Result<Vec<_>, _>>()?;
            tried[part] = Arc::new(BinaryArray::from_iter_values(&others));
            let rows = image.probe(&tried, &BooleanBuffer::new_set(events.len()))?;
            if let Some(at) = (0..rows.len()).find(|&at| rows.is_valid(at)) {
                self.examined_misses.store(MOST_EXAMINED, Ordering::Relaxed);
                return Ok(Some(format!(
                    "reference {}: the key `{}` misses its `{}`, since keys with no type compare as text; \
                     if they are numbers, declare columns: {{{}: long}} in its `source`",
                    self.settings.table,
                    text::excerpt(written(events.value(at))),
                    others[at],
                    pair.reference
                )));
            }
        }
        Ok(None)
    }
}

/// How other programs write a whole number.
fn spellings(key: &[u8]) -> Vec<String> {
    let Some(number) = text::parse_integer(key.trim_ascii()) else { return Vec::new() };
    [("", ""), ("", ".0"), ("", ".00"), ("", " "), (" ", "")]
        .map(|(before, after)| format!("{before}{number}{after}"))
        .into()
}
