use arrow_array::ArrayRef;
use tenon_core::Stretch;

/// The keys of a reference whose rows in the target may be out of date.
#[derive(Clone, Default)]
pub struct Stale {
    pub all: bool,
    pub digests: Vec<u32>,
    /// If the join has an anchor, only the rows in these are.
    pub stretches: Vec<Stretch>,
    /// The traced parts of the same keys, in pieces. Under an anchor, the two ends of each one's stretch follow.
    pub values: Vec<Vec<ArrayRef>>,
}

impl Stale {
    pub const ALL: Self = Self { all: true, digests: Vec::new(), stretches: Vec::new(), values: Vec::new() };

    pub fn is_empty(&self) -> bool {
        !self.all && self.digests.is_empty()
    }

    pub fn add(&mut self, more: Self) {
        if self.all || more.all {
            *self = Self::ALL;
        } else {
            self.digests.extend(more.digests);
            self.stretches.extend(more.stretches);
            self.values.extend(more.values);
        }
    }

    /// Sorts them, and leaves nothing twice.
    pub fn put_in_order(&mut self) {
        self.digests.sort_unstable();
        self.digests.dedup();
        self.stretches.retain(|own| !own.positions.is_empty());
        self.stretches
            .sort_unstable_by(|a, b| a.digest.cmp(&b.digest).then(a.positions.start().total_cmp(b.positions.start())));
        self.stretches.dedup_by(|next, last| {
            let overlaps = next.digest == last.digest && next.positions.start() <= last.positions.end();
            if overlaps {
                last.positions = *last.positions.start()..=last.positions.end().max(*next.positions.end());
            }
            overlaps
        });
    }

    /// For one that is in order.
    pub fn has_stretch_at(&self, digest: u32, position: f64) -> bool {
        let at = self.stretches.partition_point(|own| (own.digest, *own.positions.end()) < (digest, position));
        self.stretches.get(at).is_some_and(|own| own.digest == digest && own.positions.contains(&position))
    }
}
