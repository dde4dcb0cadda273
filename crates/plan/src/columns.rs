//! Where a target's columns come from, and so what an edit of the spec means for the rows that have landed.
//!
//! A position records each column's origin, such as `enrich customers.name`. One origin under two names is a rename. A
//! database's own columns have none here, since its log can change them.

use arrow_schema::SchemaRef;
use tenon_core::settings::SourceTable;
use tenon_core::{Edits, Origins, Shape};
use tenon_ops::lookup::Select;

use crate::Chain;

const JOINED: &str = "enrich ";
const OF_THE_SOURCE: &str = "source ";

#[derive(Clone)]
pub struct Columns {
    pub origins: Origins,
    input: Shape,
    source: SourceTable,
    /// How the columns of the steps are named by default.
    prefixes: Vec<String>,
    /// How the origins of a step start, with all the columns of its reference.
    references: Vec<(String, SchemaRef)>,
    /// Those starts, of the steps that select every column.
    takes_all: Vec<String>,
    /// From and to.
    renamed_origins: Vec<(String, String)>,
}

impl Columns {
    /// `is_described` if the source's columns are a database's.
    pub fn of(chain: &Chain, source: &SourceTable, is_described: bool, references: &[(String, SchemaRef)]) -> Self {
        let own = chain.input.columns().filter(|_| !is_described).into_iter().flat_map(|schema| schema.fields());
        let own = own.map(|field| {
            let declared = source.columns.iter().flatten().find(|column| column.name.value == *field.name());
            let from = declared.and_then(|column| column.from.as_ref()).unwrap_or(field.name());
            (field.name().clone(), format!("{OF_THE_SOURCE}{}", from.trim_start_matches('/')))
        });
        let made = chain.lineage.origins().map(|(name, origin)| (name.clone(), origin.clone()));
        let steps = chain.slots().map(|(_, slot)| slot.settings()).filter(|step| step.join_type.projects());
        let takes_all =
            chain.slots().map(|(_, slot)| slot.settings()).filter(|step| matches!(step.select, Select::All));
        Self {
            origins: own.chain(made).collect(),
            input: chain.input.clone(),
            source: source.clone(),
            prefixes: steps.map(|step| step.output_name("")).filter(|prefix| !prefix.is_empty()).collect(),
            references: references.iter().map(|(step, all)| (format!("{JOINED}{step}."), all.clone())).collect(),
            takes_all: takes_all.map(|step| format!("{JOINED}{}.", step.table)).collect(),
            renamed_origins: Vec::new(),
        }
    }

    /// Takes note of the columns that were renamed in a step's reference.
    pub fn follow_renames(&mut self, step: &str, renamed: &[(String, String)]) {
        let origin = |column: &String| format!("{JOINED}{step}.{column}");
        self.renamed_origins.extend(renamed.iter().map(|(from, to)| (origin(from), origin(to))));
    }

    /// What a column's origin is called today. If its reference has lost that, and the spec has another of the same
    /// reference under the column's name, it was renamed there and the landed values still hold.
    fn today<'a>(&'a self, name: &str, origin: &'a String) -> &'a String {
        if let Some((_, to)) = self.renamed_origins.iter().find(|(from, _)| from == origin) {
            return to;
        }
        let is_heir = |heir: &&String| {
            self.references.iter().any(|(step, all)| {
                heir.starts_with(step) && origin.strip_prefix(step).is_some_and(|column| all.index_of(column).is_err())
            })
        };
        self.origins.get(name).filter(is_heir).unwrap_or(origin)
    }

    /// For a position that has no origins, from the target's columns. One that the spec lacks is taken to be Tenon's only
    /// if it has a step's prefix, and the only one with those values.
    pub fn guess(&self, stored: &[String]) -> Origins {
        if stored.is_empty() {
            return self.origins.clone();
        }
        let mut guessed = self.origins.clone();
        guessed.retain(|name, _| stored.contains(name));
        for name in stored.iter().filter(|name| self.prefixes.iter().any(|prefix| name.starts_with(prefix))) {
            let origin = format!("{JOINED}{name}");
            if !guessed.contains_key(name) && !guessed.values().any(|known| *known == origin) {
                guessed.insert(name.clone(), origin);
            }
        }
        guessed
    }

    pub fn edits_since(&self, before: &Origins) -> Edits {
        let before =
            Origins::from_iter(before.iter().map(|(name, origin)| (name.clone(), self.today(name, origin).clone())));
        let mut new = Vec::from_iter(self.origins.iter().filter(|(name, origin)| before.get(*name) != Some(origin)));
        let mut edits = Edits::default();
        for (old, origin) in before.iter().filter(|(name, origin)| self.origins.get(*name) != Some(origin)) {
            let is_sources = origin.starts_with(OF_THE_SOURCE);
            // Under `merge: table` a step writes over a column of the source, which stays when the step lets go of it.
            let is_own = |name: &str| is_sources || !self.input.has_column(name);
            match new.iter().position(|(name, own)| *own == origin && is_own(name) && is_own(old)) {
                Some(at) => edits.renamed.push((old.clone(), new.remove(at).0.clone())),
                None if !is_own(old) => edits.filled.extend((!self.origins.contains_key(old)).then(|| old.clone())),
                // A file may only lack it today.
                None if is_sources && (self.input.has_column(old) || self.would_keep(old)) => {}
                None if self.is_lost_by_reference(old, origin) => {}
                None => edits.dropped.push(old.clone()),
            }
        }
        let joined = new.into_iter().filter(|(_, origin)| origin.starts_with(JOINED));
        edits.filled.extend(joined.map(|(name, _)| name.clone()));
        edits
    }

    /// The columns that `select: ["*"]` took and that their references lack today. Nobody asked for them to go.
    pub fn lost_by_references(&self, before: &Origins) -> Origins {
        let lost = before.iter().filter(|(name, origin)| self.is_lost_by_reference(name, self.today(name, origin)));
        lost.map(|(name, origin)| (name.clone(), origin.clone())).collect()
    }

    fn is_lost_by_reference(&self, name: &str, origin: &String) -> bool {
        self.takes_all.iter().any(|step| origin.starts_with(step))
            && !self.origins.contains_key(name)
            && !self.origins.values().any(|own| own == origin)
    }

    fn would_keep(&self, column: &str) -> bool {
        self.source.columns.is_none() && self.source.keeps(column)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn origins(pairs: &[(&str, &str)]) -> Origins {
        pairs.iter().map(|(name, column)| ((*name).to_owned(), format!("{JOINED}c.{column}"))).collect()
    }

    fn columns(pairs: &[(&str, &str)]) -> Columns {
        Columns {
            origins: origins(pairs),
            input: Shape::Documents,
            source: Default::default(),
            prefixes: vec!["c.".into()],
            references: Vec::new(),
            takes_all: Vec::new(),
            renamed_origins: Vec::new(),
        }
    }

    fn edits(filled: &[&str], renamed: &[(&str, &str)], dropped: &[&str]) -> Edits {
        let names = |names: &[&str]| names.iter().map(|name| (*name).to_owned()).collect();
        let renamed = renamed.iter().map(|(from, to)| ((*from).to_owned(), (*to).to_owned())).collect();
        Edits { filled: names(filled), renamed, dropped: names(dropped) }
    }

    #[test]
    fn a_column_goes_by_its_origin_and_not_its_name() {
        let before = origins(&[("a", "name"), ("b", "tier"), ("c", "email")]);
        let now = columns(&[("a", "tier"), ("b", "name"), ("c", "phone")]);
        assert_eq!(now.edits_since(&before), edits(&["c"], &[("a", "b"), ("b", "a")], &["c"]));
        assert!(now.edits_since(&now.origins).is_empty());
    }

    #[test]
    fn a_column_that_its_reference_has_renamed_keeps_its_values() {
        let before = origins(&[("price", "cost"), ("c.zone", "zone")]);
        let mut now = columns(&[("price", "amount"), ("c.area", "area")]);
        now.references.push((format!("{JOINED}c."), arrow_schema::Schema::empty().into()));
        now.follow_renames("c", &[("zone".into(), "area".into())]);
        assert_eq!(now.edits_since(&before), edits(&[], &[("c.zone", "c.area")], &[]));
    }

    #[test]
    fn without_origins_only_a_column_with_a_steps_prefix_is_touched() {
        let now = columns(&[("who", "name"), ("c.tier", "tier"), ("town", "city")]);
        let stored = ["id", "c.name", "c.email", "c.city", "town", "theirs"].map(String::from);
        assert_eq!(now.edits_since(&now.guess(&stored)), edits(&["c.tier"], &[("c.name", "who")], &["c.email"]));
    }
}
