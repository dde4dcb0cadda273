//! A name finds its column exactly, or else but for case, or else but for the marks between words.

use std::collections::HashMap;

const SPELLINGS: [fn(&str) -> String; 3] = [str::to_owned, str::to_lowercase, |name| {
    name.to_lowercase().replace(|c: char| c.is_whitespace() || "_-#".contains(c), "")
}];

/// For each of the spellings, the places of each name.
pub struct NameIndex([HashMap<String, Vec<usize>>; 3]);

impl NameIndex {
    pub fn new<'a>(names: impl IntoIterator<Item = &'a String>) -> Self {
        let mut index = Self(Default::default());
        for (at, name) in names.into_iter().enumerate() {
            for (places, spell) in index.0.iter_mut().zip(SPELLINGS) {
                places.entry(spell(name)).or_default().push(at);
            }
        }
        index
    }

    pub fn find(&self, name: &str) -> &[usize] {
        self.0.iter().zip(SPELLINGS).find_map(|(places, spell)| places.get(&spell(name))).map_or(&[], Vec::as_slice)
    }
}
