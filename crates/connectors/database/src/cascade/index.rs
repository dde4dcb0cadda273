//! Traces a parent's key to the rows of the captured table that may have depended on it.

use std::collections::{BTreeSet, HashSet};

use arrow_array::RecordBatch;
use tenon_core::{Op, Result};

use super::graph::{Action, Graph};
use super::links::{Digester, Links};
use super::roster::Roster;

pub struct Index {
    pub roster: Roster,
    /// For each edge.
    digesters: Vec<Digester>,
    /// For each edge of the captured table, the numbers of its rows.
    rows: Vec<Links>,
    /// For two edges along which a delete can go, from the first's key to the second's.
    onward: Vec<(usize, usize, Links)>,
}

/// Where some changes of parents lead.
#[derive(Default)]
pub struct Trace {
    /// By their numbers in the roster.
    pub suspects: BTreeSet<u32>,
    /// The edges along which rows were deleted, and those along which they were changed.
    pub deleting: BTreeSet<usize>,
    pub changing: BTreeSet<usize>,
    visited: HashSet<(usize, u64)>,
}

impl Index {
    pub fn new(graph: &Graph, roster: Roster, digesters: Vec<Digester>) -> Self {
        let edges = || graph.edges.iter().enumerate();
        let deleting = edges().filter(|(_, edge)| edge.key.on_delete == Action::Cascade);
        let onward = deleting.flat_map(|(first, edge)| {
            let next = edges().filter(|(_, next)| next.parent == edge.child && next.key.on_delete != Action::None);
            next.map(move |(second, _)| (first, second, Links::default()))
        });
        Self { roster, digesters, rows: edges().map(|_| Links::default()).collect(), onward: onward.collect() }
    }

    pub fn size(&self) -> usize {
        let links = self.rows.iter().chain(self.onward.iter().map(|(.., links)| links));
        self.roster.held.len() + links.map(Links::len).sum::<usize>()
    }

    pub fn leads_on(&self, edge: usize) -> bool {
        self.onward.iter().any(|(first, ..)| *first == edge)
    }

    /// Notes the foreign keys of those rows of a table that are `wanted`. The captured table's come with their numbers.
    pub fn link(
        &mut self,
        graph: &Graph,
        table: usize,
        rows: &RecordBatch,
        numbers: &[u32],
        is_wanted: impl Fn(usize) -> bool,
    ) -> Result<()> {
        for (at, edge) in graph.edges.iter().enumerate().filter(|(_, edge)| edge.child == table) {
            let Some(digests) = self.digesters[at].digests(rows, &edge.key.columns)? else { continue };
            let keyed = || {
                digests
                    .iter()
                    .enumerate()
                    .filter(|(row, _)| is_wanted(*row))
                    .filter_map(|(row, key)| Some((row, (*key)?)))
            };
            for (row, key) in keyed().filter(|_| table == 0) {
                self.rows[at].add(key, numbers[row].into());
            }
            for (_, next, links) in self.onward.iter_mut().filter(|(first, ..)| *first == at) {
                let Some(own) = self.digesters[*next].digests(rows, &graph.edges[*next].key.referenced)? else {
                    continue;
                };
                for (key, own) in keyed().filter_map(|(row, key)| Some((key, own[row]?))) {
                    links.add(key, own);
                }
            }
        }
        Ok(())
    }

    /// Notes what the target now has for these rows, and returns their numbers.
    pub fn hold(&mut self, rows: &RecordBatch, op_of: impl Fn(usize) -> Op) -> Result<Vec<u32>> {
        let numbers = self.roster.numbers(rows)?;
        for (row, imprint) in self.roster.imprints(rows)?.into_iter().enumerate() {
            self.roster.held[numbers[row] as usize] = (op_of(row) == Op::Insert).then_some(imprint);
        }
        Ok(numbers)
    }

    pub fn referenced(&self, graph: &Graph, edge: usize, parents: &RecordBatch) -> Result<Vec<Option<u64>>> {
        Ok(self.digesters[edge].digests(parents, &graph.edges[edge].key.referenced)?.unwrap_or_default())
    }

    pub fn delete(&self, graph: &Graph, edge: usize, key: u64, trace: &mut Trace) {
        let mut open = vec![(edge, key)];
        while let Some((edge, key)) = open.pop() {
            if !trace.visited.insert((edge, key)) {
                continue;
            }
            match graph.edges[edge].key.on_delete {
                Action::Cascade => trace.deleting.insert(edge),
                _ => trace.changing.insert(edge),
            };
            trace.suspects.extend(self.rows[edge].get(key).map(|number| number as u32));
            for (_, next, links) in self.onward.iter().filter(|(first, ..)| *first == edge) {
                open.extend(links.get(key).map(|own| (*next, own)));
            }
        }
    }

    pub fn rekey(&mut self, graph: &Graph, edge: usize, from: u64, to: Option<u64>, trace: &mut Trace) {
        let action = graph.edges[edge].key.on_update;
        trace.changing.insert(edge);
        trace.suspects.extend(self.rows[edge].get(from).map(|number| number as u32));
        if let (Action::Cascade, Some(to)) = (action, to) {
            let onward = self.onward.iter_mut().filter(|(first, ..)| *first == edge).map(|(.., links)| links);
            onward.chain([&mut self.rows[edge]]).for_each(|links| links.copy(from, to));
            // A delete of the new key has more to reach than when it was last traced.
            trace.visited.clear();
        }
    }
}
