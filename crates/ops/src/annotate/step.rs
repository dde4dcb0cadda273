use std::sync::Arc;

use tenon_core::{Name, Result, Shape};
use tenon_spec::{Ends, Form, Key, Section, Value, all};

use super::fact::{FACTS, Fact};
use super::operator::{Annotate, lineage_of};
use crate::{Binding, Lineage, Needs, Operator, Step, StepKind};

const OP_COLUMN: &str = "_op";

pub const METADATA: StepKind = StepKind {
    keys: &[Key::new("metadata", Form::List(&Form::Section(KEYS)), "Facts about each change to add.")],
    read,
};

const KEYS: &[Key] = &[
    Key::new("from", Form::Choice(&FACTS), "What the column holds.").required("write {from: op, as: _op}"),
    Key::new("as", Form::Text, "The column's name.").or_else("`from` after an underscore"),
];

/// Each fact with the name of its column. Every table has this step, since it may turn out to need `_op`.
struct Metadata(Vec<(Fact, Name)>);

fn read(table: &Section<'_>, _: Ends<'_>) -> Option<Vec<Arc<dyn Step>>> {
    let facts = table.get("metadata").map_or(Some(Vec::new()), |list| all(list.list()?.into_iter().map(fact)))?;
    table.reader().report_repeats(facts.iter().map(|(_, name)| name), "give each column a name of its own");
    Some(vec![Arc::new(Metadata(facts))])
}

fn fact(value: Value<'_>) -> Option<(Fact, Name)> {
    let entry = value.section(KEYS)?;
    let (fact, from) = entry.read("from", |from| Some((from.choice(&FACTS)?, from.name()?)))?;
    Some((fact, entry.read("as", Value::name).unwrap_or_else(|| Name { value: format!("_{from}"), ..from })))
}

impl Step for Metadata {
    fn lineage(&self) -> Lineage {
        lineage_of(&self.0)
    }

    fn bind(&self, input: &Shape, binding: &Binding<'_>) -> Result<Arc<dyn Operator>> {
        let mut facts = self.0.clone();
        if binding.marks_ops && !facts.iter().any(|(fact, _)| *fact == Fact::Op) {
            facts.push((Fact::Op, Name { value: OP_COLUMN.to_owned(), span: binding.source_table.span }));
        }
        Ok(Arc::new(Annotate::new(facts, binding.source_table, input)?))
    }

    fn needs(&self) -> Needs {
        Needs { details: self.0.iter().filter_map(|(fact, _)| fact.optional_detail()).collect(), ..Default::default() }
    }
}
