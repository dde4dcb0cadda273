use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use tenon_core::Error;

/// A server's UUID, and a tag that is usually empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Origin {
    pub uuid: u128,
    pub tag: String,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hex = format!("{:032x}", self.uuid);
        write!(f, "{}-{}-{}-{}-{}", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..])?;
        if self.tag.is_empty() { Ok(()) } else { write!(f, ":{}", self.tag) }
    }
}

/// For each origin, sorted ranges of transaction numbers that neither overlap nor touch. Both ends count.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GtidSet(BTreeMap<Origin, Vec<(u64, u64)>>);

impl GtidSet {
    pub fn insert(&mut self, origin: &Origin, first: u64, last: u64) {
        let Some(ranges) = self.0.get_mut(origin) else {
            self.0.insert(origin.clone(), vec![(first, last)]);
            return;
        };
        let from = ranges.partition_point(|range| range.1.saturating_add(1) < first);
        let to = ranges.partition_point(|range| range.0 <= last.saturating_add(1));
        let merged = ranges[from..to].iter().fold((first, last), |all, one| (all.0.min(one.0), all.1.max(one.1)));
        ranges.splice(from..to, [merged]);
    }

    pub fn contains(&self, origin: &Origin, first: u64, last: u64) -> bool {
        self.0.get(origin).is_some_and(|ranges| ranges.iter().any(|range| range.0 <= first && last <= range.1))
    }

    fn ranges(&self) -> impl Iterator<Item = (&Origin, u64, u64)> {
        self.0.iter().flat_map(|(origin, ranges)| ranges.iter().map(move |range| (origin, range.0, range.1)))
    }

    pub fn covers(&self, other: &Self) -> bool {
        other.ranges().all(|(origin, first, last)| self.contains(origin, first, last))
    }

    pub fn union(&self, other: &Self) -> Self {
        let mut union = self.clone();
        other.ranges().for_each(|(origin, first, last)| union.insert(origin, first, last));
        union
    }

    pub fn intersection(&self, other: &Self) -> Self {
        let mut common = Self::default();
        for (origin, first, last) in self.ranges() {
            let overlaps =
                other.0.get(origin).into_iter().flatten().map(|range| (range.0.max(first), range.1.min(last)));
            overlaps.filter(|(first, last)| first <= last).for_each(|(first, last)| common.insert(origin, first, last));
        }
        common
    }

    /// As COM_BINLOG_DUMP_GTID takes it. Tags need a second format, which only servers that have them read.
    pub fn encode(&self) -> Vec<u8> {
        let count = self.0.len() as u64;
        let tagged = self.0.keys().any(|origin| !origin.tag.is_empty());
        let mut bytes = (if tagged { 1 << 56 | count << 8 | 1 } else { count }).to_le_bytes().to_vec();
        for (origin, ranges) in &self.0 {
            bytes.extend(origin.uuid.to_be_bytes());
            if tagged {
                bytes.push((origin.tag.len() as u8) << 1);
                bytes.extend(origin.tag.bytes());
            }
            bytes.extend((ranges.len() as u64).to_le_bytes());
            bytes.extend(
                ranges.iter().flat_map(|range| [range.0, range.1.saturating_add(1)]).flat_map(u64::to_le_bytes),
            );
        }
        bytes
    }
}

impl FromStr for GtidSet {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let invalid = |_| Error::failed(format!("`{text}` is not a GTID set"));
        let mut set = Self::default();
        for entry in text.split(',').map(str::trim).filter(|entry| !entry.is_empty()) {
            let mut parts = entry.split(':');
            let uuid = u128::from_str_radix(&parts.next().unwrap_or_default().replace('-', ""), 16).map_err(invalid)?;
            let mut origin = Origin { uuid, tag: String::new() };
            for part in parts {
                if part.starts_with(|c: char| c.is_ascii_digit()) {
                    let (first, last) = part.split_once('-').unwrap_or((part, part));
                    let first = first.parse().map_err(invalid)?;
                    set.insert(&origin, first, last.parse::<u64>().map_err(invalid)?.max(first));
                } else {
                    origin.tag = part.to_owned();
                }
            }
        }
        Ok(set)
    }
}

impl fmt::Display for GtidSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (number, (origin, ranges)) in self.0.iter().enumerate() {
            write!(f, "{}{origin}", if number > 0 { "," } else { "" })?;
            for (first, last) in ranges {
                if first == last { write!(f, ":{first}")? } else { write!(f, ":{first}-{last}")? }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    #[test]
    fn reads_what_the_server_prints() {
        let a = "3e11fa47-71ca-11e1-9e33-c80aa9429562";
        let b = "4e11fa47-71ca-11e1-9e33-c80aa9429562";
        let set: GtidSet = format!("{a}:1-5:7:audit:1-2,\n{b}:3").parse().unwrap();
        assert_eq!(set.to_string(), format!("{a}:1-5:7,{a}:audit:1-2,{b}:3"));
    }

    fn set_of(numbers: impl IntoIterator<Item = u64>) -> GtidSet {
        let mut set = GtidSet::default();
        numbers.into_iter().for_each(|number| set.insert(&Origin::default(), number, number));
        set
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn behaves_as_a_set_of_numbers(
            a in prop::collection::vec(1..20u64, 0..30),
            b in prop::collection::vec(1..20u64, 0..8),
        ) {
            let left = set_of(a.clone());
            let right = set_of(b.clone());
            let a = BTreeSet::from_iter(a);
            let b = BTreeSet::from_iter(b);
            prop_assert_eq!(left.union(&right), set_of(&a | &b));
            prop_assert_eq!(left.intersection(&right), set_of(&a & &b));
            prop_assert_eq!(left.covers(&right), a.is_superset(&b));
            prop_assert_eq!(left.to_string().parse::<GtidSet>().unwrap(), left);
        }
    }
}
