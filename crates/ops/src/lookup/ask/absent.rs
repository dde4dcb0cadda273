//! The keys that a database has said it lacks.
//!
//! An answer holds for every event that came before it. A key may appear afterwards, so a later event asks once more at
//! once, and from then on an answer is believed for several times as long as the key has been absent.

use std::hash::BuildHasher;
use std::time::Instant;

use foldhash::quality::RandomState;
use hashbrown::HashMap;

/// About 20 MiB of them.
const MOST_KEYS: usize = if cfg!(test) { 100 } else { 1 << 18 };
const BELIEF: u32 = 3;

struct Answers {
    first: Instant,
    last: Instant,
}

/// By a digest of the key, so that long keys cost no more.
#[derive(Default)]
pub struct Absent(HashMap<u64, Answers, RandomState>);

impl Absent {
    pub fn has(&self, key: &[u8], event: Instant) -> bool {
        let answers = self.0.get(&self.0.hasher().hash_one(key));
        answers.is_some_and(|Answers { first, last }| event <= *last + (*last - *first) * BELIEF)
    }

    pub fn add(&mut self, key: &[u8], asked: Instant) {
        if self.0.len() >= MOST_KEYS {
            self.0.clear();
        }
        let digest = self.0.hasher().hash_one(key);
        self.0.entry(digest).or_insert(Answers { first: asked, last: asked }).last = asked;
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_key_that_stays_absent_is_asked_for_ever_more_rarely() {
        let start = Instant::now();
        let mut absent = Absent::default();
        let mut asked = Vec::new();
        for second in 0..1000 {
            let now = start + Duration::from_secs(second);
            if !absent.has(b"7", now) {
                absent.add(b"7", now);
                asked.push(second);
            }
        }
        assert_eq!(asked, [0, 1, 5, 21, 85, 341]);
    }

    #[test]
    fn ever_new_keys_take_bounded_memory() {
        let mut absent = Absent::default();
        for key in 0..10_000u32 {
            absent.add(&key.to_le_bytes(), Instant::now());
            assert!(absent.0.len() <= MOST_KEYS);
        }
    }
}
