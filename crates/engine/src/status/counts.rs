use tenon_ops::Tally;

#[derive(Clone, Debug, Default)]
pub struct Counts {
    pub read: u64,
    /// Those that the target could not take.
    pub refused: u64,
    /// One for each operator.
    pub tallies: Vec<Tally>,
}

impl Counts {
    pub fn written(&self) -> u64 {
        self.read - self.refused - self.tallies.iter().map(Tally::left_out).sum::<u64>()
    }

    pub fn tally(&self, operator: usize) -> Tally {
        self.tallies.get(operator).copied().unwrap_or_default()
    }

    pub fn add(&mut self, more: &Self) {
        self.read += more.read;
        self.refused += more.refused;
        self.tallies.resize(self.tallies.len().max(more.tallies.len()), Tally::default());
        for (total, more) in self.tallies.iter_mut().zip(&more.tallies) {
            *total += *more;
        }
    }
}
