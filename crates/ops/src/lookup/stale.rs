use arrow_array::ArrayRef;

/// The keys of a reference whose rows in the target may be out of date.
#[derive(Clone, Default)]
pub struct Stale {
    pub all: bool,
    pub digests: Vec<u32>,
    /// The traced parts of the same keys, in pieces.
    pub values: Vec<Vec<ArrayRef>>,
}

impl Stale {
    pub const ALL: Self = Self { all: true, digests: Vec::new(), values: Vec::new() };

    pub fn is_empty(&self) -> bool {
        !self.all && self.digests.is_empty()
    }

    pub fn add(&mut self, more: Self) {
        if self.all || more.all {
            *self = Self::ALL;
        } else {
            self.digests.extend(more.digests);
            self.values.extend(more.values);
        }
    }
}
