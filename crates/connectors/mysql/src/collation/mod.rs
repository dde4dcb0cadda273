//! Learns a collation from the server, since each server and version has tables of its own.
//!
//! It asks for the weights of every character, and then looks for the sequences that weigh otherwise than their
//! characters. A sample of texts must then come out as the server weighs them, or the collation is refused. The price is
//! about half a second at the start, for each collation that a key has.

mod contractions;
mod scale;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use tenon_core::Result;
use tenon_core::collation::{Collation, Rule, Weights};
use tenon_database::Address;

use self::scale::Scale;
pub use self::scale::{changed_by, collated};
use crate::wire::Connection;

/// Every pair of these is in the sample.
const SAMPLE: &str = "aAcdehlLszZ0 -_\t\u{a0}·áÄåæßñžİ\u{301}\u{306}\u{308}\u{200b}ийЁσςกเ่かカー한漢ﬁ😀";
const LONGER_SAMPLES: [&str; 7] = ["aaa", "ddzs", "ccs", "a  b ", "Strasse 12", "カーーか", "e\u{323}\u{302}x"];

/// By the server and the name.
type Learned = BTreeMap<(String, String), Option<Arc<Collation>>>;

static LEARNED: Mutex<Learned> = Mutex::new(BTreeMap::new());

/// `None` if it compares by bytes.
pub fn named(connection: &mut Connection, server: &Address, name: &str) -> Result<Option<Arc<Collation>>> {
    let mut learned = LEARNED.lock().unwrap_or_else(PoisonError::into_inner);
    let key = (server.to_string(), name.to_owned());
    if let Some(known) = learned.get(&key) {
        return Ok(known.clone());
    }
    let collation = learn(connection, name)?.map(|rule| Arc::new(Collation::new(name, rule)));
    Ok(learned.entry(key).or_insert(collation).clone())
}

fn learn(connection: &mut Connection, name: &str) -> Result<Option<Rule>> {
    // The type of a column of nulls, or a binary string.
    if name == "binary" {
        return Ok(None);
    }
    let mut scale = Scale::new(connection, name)?;
    let ignores_padding = scale.are_equal("a", "a ")?;
    if name.ends_with("_bin") {
        return Ok(ignores_padding.then_some(Rule::Padded));
    }
    let space = scale.weigh(&[" ".to_owned()])?.pop().map(|(_, weights)| weights).unwrap_or_default();
    let mut weights = Weights::new(&space, ignores_padding);
    let mut held = Vec::new();
    // A weight is spelled as the first character that has it.
    let mut characters = scale.weigh_characters()?;
    characters.sort_by_key(|(character, _)| (!character.is_ascii_lowercase(), *character));
    for (character, levels) in characters {
        weights.add(character.encode_utf8(&mut [0; 4]), &levels);
        held.extend(SAMPLE.contains(character).then_some(character));
    }
    if let [(_, one), (_, other)] = &scale.weigh(&["\u{30000}".to_owned(), "\u{f0001}".to_owned()])?[..]
        && one == other
    {
        weights.add_others(one);
    }

    let is_finite = contractions::add_all(&mut scale, &mut weights)?;
    let pairs = held.iter().flat_map(|first| held.iter().map(move |second| String::from_iter([first, second])));
    let sample = scale.weigh(&Vec::from_iter(pairs.chain(LONGER_SAMPLES.map(String::from))))?;
    match sample.iter().find(|(text, levels)| !weights.predicts(text, levels)) {
        None if is_finite => Ok(Some(Rule::Weights(weights))),
        unpredicted => {
            tracing::debug!(name, ?unpredicted, "a collation does not add up");
            Err(Collation::unmatched(name))
        }
    }
}
