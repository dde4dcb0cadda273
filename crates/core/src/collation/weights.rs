//! A collation that gives weights to characters, as the Unicode Collation Algorithm does.
//!
//! Each level (letters, accents, case) has its own weights, and two texts are equal if theirs are at every level. Only
//! equality matters here, so each weight is replaced by a short code: the ASCII character that has it, if one does.

use std::collections::HashMap;

/// A text's weights at each level.
pub type Levels = Vec<Vec<u8>>;

/// The characters that have a place in a table: the first three planes, and the invisible ones of the fifteenth.
const LOW_PLANES: usize = 0x3_0000;
const TAGS: std::ops::Range<usize> = 0xE_0000..0xE_0200;

/// No code starts with any of these.
const END_OF_LEVEL: u8 = 0x7f;
const UNWEIGHED: u8 = 0xfe;
const NOT_ONE_BYTE: u8 = 0xff;

pub struct Weights {
    levels: Vec<Level>,
    /// For each place, its character's entry in the levels, or zero.
    entries: Vec<u32>,
    /// The entry of the characters that have no place, or zero if each equals only itself.
    others: u32,
    /// By their first character: texts that weigh otherwise than their characters, the longest first.
    contractions: HashMap<char, Vec<(String, u32)>>,
    ignores_padding: bool,
}

struct Level {
    /// The bytes of one weight.
    width: usize,
    /// Where each entry's codes start, and then where the last one's end.
    starts: Vec<u32>,
    coded: Vec<u8>,
    codes: HashMap<Vec<u8>, Vec<u8>>,
    /// The one code of each ASCII character that starts no contraction.
    ascii: [u8; 256],
}

impl Weights {
    /// The code points that `add` can take alone.
    pub const RANGES: [std::ops::Range<usize>; 2] = [0..LOW_PLANES, TAGS];

    /// A space has one weight at each level.
    pub fn new(space: &Levels, ignores_padding: bool) -> Self {
        let level = |space: &Vec<u8>| Level {
            width: space.len().max(1),
            starts: vec![0, 0],
            coded: Vec::new(),
            codes: HashMap::from([(space.clone(), b" ".to_vec())]),
            ascii: [NOT_ONE_BYTE; 256],
        };
        Self {
            levels: space.iter().map(level).collect(),
            entries: vec![0; LOW_PLANES + TAGS.len()],
            others: 0,
            contractions: HashMap::new(),
            ignores_padding,
        }
    }

    /// Takes the characters first, and then any contractions.
    pub fn add(&mut self, text: &str, weights: &Levels) {
        let mut characters = text.chars();
        let Some(first) = characters.next() else { return };
        let is_alone = characters.next().is_none();
        let entry = self.push(weights, Some(first).filter(|first| is_alone && first.is_ascii_graphic()));
        if !is_alone {
            let known = self.contractions.entry(first).or_default();
            known.insert(known.partition_point(|(other, _)| other.len() > text.len()), (text.to_owned(), entry));
        } else if let Some(place) = place_of(first) {
            self.entries[place] = entry;
        }
        for level in self.levels.iter_mut().filter(|_| first.is_ascii()) {
            level.ascii[first as usize] = match level.coded(entry) {
                &[code] if is_alone => code,
                _ => NOT_ONE_BYTE,
            };
        }
    }

    /// Some collations give one weight to all the characters outside `RANGES`.
    pub fn add_others(&mut self, weights: &Levels) {
        self.others = self.push(weights, None);
    }

    /// Whether the text comes out with these weights.
    pub fn predicts(&self, text: &str, weights: &Levels) -> bool {
        self.levels.iter().enumerate().all(|(at, level)| {
            let mut ours = Vec::new();
            self.write_level(level, text, &mut ours);
            let theirs = weights.get(at).into_iter().flat_map(|weights| weights.chunks(level.width));
            let theirs = theirs.map(|weight| level.codes.get(weight).cloned()).collect::<Option<Vec<_>>>();
            theirs.is_some_and(|theirs| self.unpadded(&theirs.concat()) == self.unpadded(&ours))
        })
    }

    fn push(&mut self, weights: &Levels, spelled: Option<char>) -> u32 {
        for (at, level) in self.levels.iter_mut().enumerate() {
            level.push(weights.get(at).map_or(&[], Vec::as_slice), spelled);
        }
        self.levels.first().map_or(0, |level| level.starts.len() as u32 - 2)
    }

    #[inline]
    pub(super) fn write_key(&self, text: &[u8], key: &mut Vec<u8>) {
        for (at, level) in self.levels.iter().enumerate() {
            if at > 0 {
                key.push(END_OF_LEVEL);
            }
            let start = key.len();
            key.extend(text.iter().map(|byte| level.ascii[usize::from(*byte)]));
            if key[start..].contains(&NOT_ONE_BYTE) {
                key.truncate(start);
                self.write_level(level, &String::from_utf8_lossy(text), key);
            }
            key.truncate(start + self.unpadded(&key[start..]).len());
        }
    }

    fn write_level(&self, level: &Level, mut text: &str, key: &mut Vec<u8>) {
        while let Some(first) = text.chars().next() {
            let mut contractions = self.contractions.get(&first).into_iter().flatten();
            let (length, entry) = match contractions.find(|(whole, _)| text.starts_with(whole)) {
                Some((whole, entry)) => (whole.len(), *entry),
                None => (first.len_utf8(), place_of(first).map_or(self.others, |place| self.entries[place])),
            };
            if entry == 0 {
                key.push(UNWEIGHED);
                key.extend_from_slice(&long_code(first as usize));
            }
            key.extend_from_slice(level.coded(entry));
            text = &text[length..];
        }
    }

    #[inline]
    fn unpadded<'a>(&self, mut codes: &'a [u8]) -> &'a [u8] {
        while let (true, [rest @ .., b' ']) = (self.ignores_padding, codes) {
            codes = rest;
        }
        codes
    }
}

impl Level {
    fn push(&mut self, weights: &[u8], spelled: Option<char>) {
        for weight in weights.chunks(self.width) {
            if !self.codes.contains_key(weight) {
                let own = spelled.filter(|_| weights.len() == self.width);
                let code = own.map_or_else(|| long_code(self.codes.len()).to_vec(), |own| vec![own as u8]);
                self.codes.insert(weight.to_vec(), code);
            }
            self.coded.extend_from_slice(&self.codes[weight]);
        }
        self.starts.push(self.coded.len() as u32);
    }

    #[inline]
    fn coded(&self, entry: u32) -> &[u8] {
        &self.coded[self.starts[entry as usize] as usize..self.starts[entry as usize + 1] as usize]
    }
}

/// None of its bytes is ASCII.
fn long_code(number: usize) -> [u8; 3] {
    [14, 7, 0].map(|shift| 0x80 | (number >> shift) as u8)
}

#[inline]
fn place_of(character: char) -> Option<usize> {
    match character as usize {
        low @ ..LOW_PLANES => Some(low),
        high => TAGS.contains(&high).then(|| high - TAGS.start + LOW_PLANES),
    }
}

#[cfg(test)]
mod tests {
    use crate::collation::{Collation, Rule};

    use super::*;

    #[test]
    fn texts_are_equal_when_their_weights_are_at_every_level() {
        let mut weights = Weights::new(&vec![vec![1], vec![1]], true);
        let table: [(&str, &[u8], &[u8]); 9] = [
            (" ", &[1], &[1]),
            ("a", &[2], &[1]),
            ("A", &[2], &[1]),
            ("s", &[3], &[1]),
            ("ß", &[3, 3], &[1, 1]),
            ("á", &[2], &[1, 2]),
            ("\u{301}", &[], &[2]),
            ("å", &[4], &[1]),
            ("aa", &[4], &[1]),
        ];
        for (text, letters, accents) in table {
            weights.add(text, &vec![letters.to_vec(), accents.to_vec()]);
        }
        assert!(weights.predicts("aaa", &vec![vec![4, 2], vec![1, 1]]));
        assert!(!weights.predicts("aa", &vec![vec![2, 2], vec![1, 1]]));
        let collation = Collation::new("test", Rule::Weights(weights));
        let are_equal = |(a, b): (&str, &str)| collation.key(a.as_bytes()) == collation.key(b.as_bytes());
        assert!([("As", "as  "), ("ß", "ss"), ("á", "A\u{301}"), ("aas", "ås"), ("", " ")].into_iter().all(are_equal));
        assert!(![("á", "a"), (" a", "a"), ("Aa", "aa"), ("x", "y"), ("😀", "😁")].into_iter().any(are_equal));
    }
}
