//! Why keys miss. It reads every key of the reference, so it is for a sample and not for a stream.

use std::collections::HashMap;

use arrow_array::Array;
use tenon_core::{Batch, Result, text};

use super::key::{KeyForm, as_bytes, fold_case};
use super::{Against, Join, Matches};
use crate::{Cause, Miss};

fn is_plain(key: &[u8]) -> bool {
    key.iter().all(|byte| matches!(byte, b' '..=b'~'))
}

impl Join {
    /// One for each event that was looked up and missed.
    pub fn explain_misses(&self, batch: &Batch, matches: &Matches, lookup: Against<'_>) -> Result<Vec<Miss>> {
        let missed = matches.missed();
        if let (Some(_), Ok(events)) = (&self.settings.search, batch.rows()) {
            let values = |event| Vec::from_iter(self.event_values(events, event).map(|(_, value)| value)).join(", ");
            return Ok(missed
                .set_indices()
                .map(|event| Miss { key: Some(values(event).into()), cause: None })
                .collect());
        }
        let written = self.key_texts(batch, &missed)?;
        let keys = as_bytes(&self.event_keys(batch)?.0)?;
        let mut near: HashMap<_, Option<Vec<u8>>> =
            keys.iter().flatten().map(|key| (self.loosely(key), None)).collect();
        let mut look_at =
            |key: &[u8]| near.get_mut(&self.loosely(key)).into_iter().for_each(|found| *found = Some(key.to_vec()));
        match lookup {
            _ if !self.keys.iter().any(|key| key.form.is_text()) || missed.count_set_bits() == 0 => {}
            Against::Image(image, _) => image.byte_keys().for_each(&mut look_at),
            Against::Live(image) | Against::Settled(image) => image.keys().for_each(&mut look_at),
            Against::Sorted(image, _) => image.byte_keys().for_each(&mut look_at),
            Against::AllMiss | Against::AllDropped => {}
        }
        let miss = |event: usize| {
            let key = written.is_valid(event).then(|| written.value(event).to_vec());
            let cause = match keys.is_valid(event).then(|| keys.value(event)) {
                Some(ours) => near[&self.loosely(ours)].as_ref().and_then(|theirs| self.cause(ours, theirs)),
                None if key.is_some() => {
                    Some(Cause::Type(Vec::from_iter(self.keys.iter().map(|key| key.form.type_name())).join(", ")))
                }
                None => None,
            };
            Miss { key, cause }
        };
        Ok(missed.set_indices().map(miss).collect())
    }

    /// The same for keys that a person would take to be one.
    fn loosely(&self, key: &[u8]) -> Vec<Vec<u8>> {
        let loose = |(form, part): (&KeyForm, &[u8])| match text::parse_integer(part.trim_ascii()) {
            // A collation's keys can be read only as far as they are plain ASCII.
            _ if !form.is_text() || (form.collation().is_some() && !is_plain(part)) => part.to_vec(),
            Some(number) => number.to_string().into_bytes(),
            None => fold_case(part.trim_ascii(), &mut Vec::new()).to_vec(),
        };
        self.parts(key).map(loose).collect()
    }

    /// By the first part that differs.
    fn cause(&self, ours: &[u8], theirs: &[u8]) -> Option<Cause> {
        let ((_, ours), (_, theirs)) =
            self.parts(ours).zip(self.parts(theirs)).find(|((_, ours), (_, theirs))| ours != theirs)?;
        let same_letters = |a: &[u8], b: &[u8]| fold_case(a, &mut Vec::new()) == fold_case(b, &mut Vec::new());
        let cause = match (ours.trim_ascii(), theirs.trim_ascii()) {
            (ours, theirs) if ours == theirs => Cause::Padding,
            _ if same_letters(ours, theirs) => Cause::Case,
            (ours, theirs) if same_letters(ours, theirs) => Cause::CaseAndPadding,
            _ => Cause::Number,
        };
        Some(cause(text::excerpt(theirs)))
    }
}
