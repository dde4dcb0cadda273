//! The foreign keys by which a change of another table can reach a captured one.

use tenon_core::{Context, Result};

use crate::{Definition, Table};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    None,
    Cascade,
    SetNull,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ForeignKey {
    pub name: String,
    pub columns: Vec<String>,
    /// With its namespace.
    pub parent: [String; 2],
    pub referenced: Vec<String>,
    pub on_delete: Action,
    pub on_update: Action,
}

/// A foreign key between two of a graph's tables, with only those of its actions that can reach the first.
#[derive(Clone, PartialEq)]
pub struct Edge {
    pub child: usize,
    pub parent: usize,
    pub key: ForeignKey,
}

pub struct Graph {
    /// The captured table is the first.
    pub names: Vec<[String; 2]>,
    /// For each of them. The first has none here, and nor has one that does not exist.
    pub definitions: Vec<Option<Definition>>,
    pub edges: Vec<Edge>,
}

pub fn overlap(a: &[String], b: &[String]) -> bool {
    a.iter().any(|name| b.contains(name))
}

impl Graph {
    pub fn of(
        table: &Table,
        keys_of: impl Fn(&[String; 2]) -> Result<Option<Vec<ForeignKey>>>,
        definition_of: impl Fn(&Table) -> Result<Definition>,
    ) -> Result<Self> {
        let own = [table.namespace.clone(), table.name.clone()];
        let mut keys = vec![keys_of(&own)?.unwrap_or_default()];
        let mut graph = Self { names: vec![own], definitions: vec![None], edges: Vec::new() };
        // What matters of a table's keys depends on what matters of its children's, which may be in a circle with it.
        loop {
            let mut edges = Vec::new();
            for child in 0..keys.len() {
                let mattering = keys[child].iter().filter_map(|key| graph.what_matters(table, child, key));
                for key in Vec::from_iter(mattering) {
                    let parent = graph.names.iter().position(|name| *name == key.parent).unwrap_or(keys.len());
                    if parent == keys.len() {
                        let place = format!("the foreign key `{}` cascades from {}", key.name, key.parent.join("."));
                        let own = keys_of(&key.parent).within(place)?;
                        let definition = own.as_ref().map(|_| definition_of(&table.relative(&key.parent)));
                        graph.definitions.push(definition.transpose()?);
                        graph.names.push(key.parent.clone());
                        keys.push(own.unwrap_or_default());
                    }
                    edges.push(Edge { child, parent, key });
                }
            }
            if edges == graph.edges {
                return Ok(graph);
            }
            graph.edges = edges;
        }
    }

    fn what_matters(&self, table: &Table, child: usize, key: &ForeignKey) -> Option<ForeignKey> {
        let deletes = child == 0 || self.to(child).any(|edge| edge.key.on_delete != Action::None);
        let changes =
            self.rekeys(child, &key.columns) || (child == 0 && key.columns.iter().any(|name| table.keeps(name)));
        let only_if = |matters: bool, action: Action| if matters { action } else { Action::None };
        let on_delete = only_if(if key.on_delete == Action::Cascade { deletes } else { changes }, key.on_delete);
        // A delete is traced by the key that the rows have by then.
        let moves_links = on_delete != Action::None && key.on_update == Action::Cascade;
        let on_update = only_if(changes || moves_links, key.on_update);
        (on_delete != Action::None || on_update != Action::None).then(|| ForeignKey {
            on_delete,
            on_update,
            ..key.clone()
        })
    }

    /// The foreign keys that refer to a table.
    pub fn to(&self, parent: usize) -> impl Iterator<Item = &Edge> {
        self.edges.iter().filter(move |edge| edge.parent == parent)
    }

    /// Whether a change of these columns of a table cascades further.
    pub fn rekeys(&self, table: usize, columns: &[String]) -> bool {
        self.to(table).any(|edge| edge.key.on_update != Action::None && overlap(&edge.key.referenced, columns))
    }

    /// Those of a table's columns that are in any of the foreign keys, on either side.
    pub fn columns_of(&self, table: usize) -> impl Iterator<Item = &String> {
        let own = self.edges.iter().filter(move |edge| edge.child == table).flat_map(|edge| &edge.key.columns);
        own.chain(self.to(table).flat_map(|edge| &edge.key.referenced))
    }
}
