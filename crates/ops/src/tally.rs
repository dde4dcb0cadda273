/// What one operator did with its events. Deletes pass through, and are in none of these.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub hits: u64,
    pub misses: u64,
    /// The misses whose key was null, absent or not of the right type.
    pub keyless: u64,
    /// Before its reference had loaded.
    pub dropped_cold: u64,
    /// All others that it dropped. The loop counts these.
    pub dropped: u64,
    /// Sent round again, and so neither a hit nor a miss yet.
    pub resent: u64,
}

impl Tally {
    /// The events that did not get past the operator.
    pub fn left_out(&self) -> u64 {
        self.dropped + self.dropped_cold + self.resent
    }
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, more: Self) {
        self.hits += more.hits;
        self.misses += more.misses;
        self.keyless += more.keyless;
        self.dropped += more.dropped;
        self.dropped_cold += more.dropped_cold;
        self.resent += more.resent;
    }
}
