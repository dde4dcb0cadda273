//! Finds the members that each event meets.

use std::ops::Range;

use arrow_array::{Array, ArrayRef, UInt32Array, new_null_array};
use arrow_buffer::BooleanBuffer;
use arrow_select::interleave::interleave;
use tenon_core::{Keys, Result};
use tenon_sql::Direction;

use super::SortedImage;
use super::run::{Place, Run};
use crate::lookup::gather::gather;

/// Later than every transaction.
pub const NOW: i64 = i64::MAX - 1;
/// More pairs than this are not held at once, unless they are one event's.
const MOST_PAIRS: usize = if cfg!(test) { 5 } else { 1 << 16 };

/// A batch of events, as the index sees them.
pub struct Probes<'a> {
    pub keys: &'a Keys,
    pub asked: BooleanBuffer,
    /// `None` where they have no such end.
    pub from: Option<&'a [i128]>,
    pub to: Option<&'a [i128]>,
    /// The last transaction that each sees.
    pub as_of: &'a dyn Fn(usize) -> i64,
}

/// How many of an event's members are wanted.
#[derive(Clone, Copy)]
pub enum Reach {
    All,
    Any(usize),
    /// At least so many from one end, and all that start where one of those does.
    Nearest(Direction, usize),
}

#[derive(Default)]
pub struct Pairs {
    pub events: Vec<usize>,
    /// Where the places of each event begin, and where those of the last end.
    pub offsets: Vec<usize>,
    pub places: Vec<Place>,
    /// For each event, whether it may meet more.
    pub has_more: Vec<bool>,
}

impl Pairs {
    pub fn ranges(&self) -> impl Iterator<Item = Range<usize>> {
        self.offsets.windows(2).map(|ends| ends[0]..ends[1])
    }

    pub fn has_rivals(&self) -> bool {
        self.ranges().any(|range| range.len() > 1)
    }

    /// `choose` takes the pairs of one event by their numbers, and leaves those that stay in their new order.
    pub fn rearrange(&mut self, mut choose: impl FnMut(&mut Vec<usize>)) {
        let mut places = Vec::with_capacity(self.places.len());
        let mut offsets = vec![0];
        let mut own = Vec::new();
        for range in self.ranges() {
            own.extend(range);
            choose(&mut own);
            places.extend(own.drain(..).map(|pair| self.places[pair]));
            offsets.push(places.len());
        }
        self.places = places;
        self.offsets = offsets;
    }
}

/// One run, with the rows of each event's key that lie on the right side of the end that the walk begins at.
struct Walk<'a> {
    run: &'a Run,
    rows: Vec<Range<usize>>,
}

impl<'a> Walk<'a> {
    fn new(run: &'a Run, probes: &Probes<'_>, events: &[usize], direction: Direction) -> Self {
        let groups = run.groups_of(probes.keys, &probes.asked);
        let mut rows = Vec::from_iter(events.iter().map(|&event| groups[event].clone()));
        let is_up = direction == Direction::Up;
        if let Some(places) = if is_up { probes.from } else { probes.to } {
            let cuts = run.starts.first_after(&rows, |at| places[events[at]].saturating_sub(is_up.into()));
            for (rows, cut) in rows.iter_mut().zip(cuts) {
                *if is_up { &mut rows.start } else { &mut rows.end } = cut;
            }
        }
        run.ends.fetch_last(&rows);
        Self { run, rows }
    }

    #[inline]
    fn start(&self, row: usize) -> i128 {
        self.run.starts.exact.get(row).copied().unwrap_or(0)
    }

    /// The next row that meets an event whose other end is `limit`.
    #[inline]
    fn next(&self, rows: &mut Range<usize>, direction: Direction, limit: Option<i128>) -> Option<usize> {
        let Run { starts, ends, longer, .. } = self.run;
        match (direction, limit) {
            (Direction::Up, _) => rows.next().filter(|&row| limit.is_none_or(|to| starts.compare(row, to).is_le())),
            (Direction::Down, None) => rows.next_back(),
            (Direction::Down, Some(from)) if ends.is_empty() => {
                rows.next_back().filter(|&row| starts.compare(row, from).is_ge())
            }
            (Direction::Down, Some(from)) => loop {
                let row = rows.next_back()?;
                if ends.compare(row, from).is_ge() {
                    return Some(row);
                }
                rows.end = *longer.get(row)? as usize;
            },
        }
    }
}

impl SortedImage {
    /// Hands over the pairs of these events, in pieces. One that is not asked has none.
    pub(super) fn pairs(
        &self,
        probes: &Probes<'_>,
        events: &[usize],
        reach: Reach,
        on_pairs: &mut dyn FnMut(Pairs) -> Result<()>,
    ) -> Result<()> {
        let (direction, wanted, takes_ties) = match reach {
            Reach::All => (Direction::Down, usize::MAX, false),
            Reach::Any(count) => (Direction::Down, count, false),
            Reach::Nearest(direction, count) => (direction, count, true),
        };
        let walks = Vec::from_iter(self.runs.iter().map(|run| Walk::new(run, probes, events, direction)));
        let is_farther = |start: i128, than: i128| if direction == Direction::Up { start > than } else { start < than };
        let mut pairs = Pairs { offsets: vec![0], ..Default::default() };
        for (at, &event) in events.iter().enumerate() {
            let limit = if direction == Direction::Up { probes.to } else { probes.from }.map(|ends| ends[event]);
            let as_of = (probes.as_of)(event);
            let first = pairs.places.len();
            // Past it, some run has members that were not looked at.
            let mut frontier = None;
            for (number, walk) in walks.iter().enumerate() {
                let mut rows = walk.rows[at].clone();
                let enough = pairs.places.len().saturating_add(wanted);
                let mut last = 0;
                while let Some(row) = walk.next(&mut rows, direction, limit) {
                    if pairs.places.len() >= enough && !(takes_ties && walk.run.starts.are_equal(row, last)) {
                        let last = if takes_ties && walks.len() > 1 { walk.start(last) } else { 0 };
                        frontier = frontier.filter(|nearest| is_farther(last, *nearest)).or(Some(last));
                        break;
                    }
                    let life = walk.run.life(row);
                    if life.born <= as_of && as_of < life.died {
                        pairs.places.push((number, row));
                        last = row;
                    }
                }
            }
            if let Some(frontier) = frontier.filter(|_| takes_ties && walks.len() > 1) {
                pairs
                    .places
                    .extract_if(first.., |(run, row)| is_farther(walks[*run].start(*row), frontier))
                    .for_each(drop);
            }
            pairs.events.push(event);
            pairs.offsets.push(pairs.places.len());
            pairs.has_more.push(frontier.is_some());
            if pairs.places.len() >= MOST_PAIRS || at + 1 == events.len() {
                on_pairs(std::mem::replace(&mut pairs, Pairs { offsets: vec![0], ..Default::default() }))?;
            }
        }
        Ok(())
    }

    /// One of the members' columns. There must be some run.
    pub(super) fn gather(&self, column: usize, places: &[Place]) -> Result<ArrayRef> {
        match &self.runs[..] {
            [only] => {
                gather(&only.columns[column], &UInt32Array::from_iter_values(places.iter().map(|(_, row)| *row as u32)))
            }
            runs => Ok(interleave(&Vec::from_iter(runs.iter().map(|run| run.columns[column].as_ref())), places)?),
        }
    }

    /// The same for the first member of each event, and null for one that has none.
    pub(super) fn gather_first(&self, column: usize, pairs: &Pairs) -> Result<ArrayRef> {
        let firsts = pairs.ranges().map(|mut range| range.next().map(|pair| pairs.places[pair]));
        if let [only] = &self.runs[..] {
            return gather(&only.columns[column], &firsts.map(|place| place.map(|(_, row)| row as u32)).collect());
        }
        let null = new_null_array(self.runs[0].columns[column].data_type(), 1);
        let columns = Vec::from_iter(
            self.runs.iter().map(|run| &run.columns[column]).chain([&null]).map(|own| own as &dyn Array),
        );
        Ok(interleave(&columns, &Vec::from_iter(firsts.map(|place| place.unwrap_or((self.runs.len(), 0)))))?)
    }
}
