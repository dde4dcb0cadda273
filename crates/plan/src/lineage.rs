//! Which columns and operators of a table depend on which.

use std::collections::BTreeSet;
use std::sync::Arc;

use tenon_ops::{Lineage, Operator, Step};

/// Operators go by their numbers.
#[derive(Clone)]
pub struct TableLineage(Vec<Lineage>);

/// Some of a table's operators.
pub type Operators = BTreeSet<usize>;

impl TableLineage {
    /// Errs toward more dependence, since a step may not know yet which columns it writes.
    pub fn of_steps(steps: &[Arc<dyn Step>]) -> Self {
        Self(steps.iter().map(|step| step.lineage()).collect())
    }

    pub fn of_operators(operators: &[Arc<dyn Operator>]) -> Self {
        Self(operators.iter().map(|operator| operator.lineage()).collect())
    }

    pub fn of(&self, operator: usize) -> &Lineage {
        &self.0[operator]
    }

    pub fn all(&self) -> impl Iterator<Item = &Lineage> {
        self.0.iter()
    }

    pub fn that(&self, test: impl Fn(&Lineage) -> bool) -> Operators {
        (0..self.0.len()).filter(|&at| test(&self.0[at])).collect()
    }

    /// The operators whose values may stand in this column of the output.
    pub fn writers(&self, column: &str) -> impl Iterator<Item = usize> {
        self.writers_before(self.0.len(), column)
    }

    /// Whether this column of the output may hold a value from one of these operators.
    pub fn is_written_by(&self, operators: &Operators, column: &str) -> bool {
        self.writers(column).any(|writer| operators.contains(&writer))
    }

    fn writers_before(&self, end: usize, column: &str) -> impl Iterator<Item = usize> {
        (0..end).filter(move |&at| self.0[at].may_write(column))
    }

    fn suppliers(&self, operator: usize) -> impl Iterator<Item = usize> {
        self.0[operator].reads.iter().flat_map(move |column| self.writers_before(operator, column))
    }

    /// These, and all that read what they write.
    pub fn downstream(&self, mut operators: Operators) -> Operators {
        for at in 0..self.0.len() {
            if self.suppliers(at).any(|supplier| operators.contains(&supplier)) {
                operators.insert(at);
            }
        }
        operators
    }

    /// These, and all that write what they read.
    pub fn upstream(&self, mut operators: Operators) -> Operators {
        for at in (0..self.0.len()).rev() {
            if operators.contains(&at) {
                operators.extend(self.suppliers(at));
            }
        }
        operators
    }

    /// The columns that are read and can only be the source's.
    pub fn source_columns(&self) -> impl Iterator<Item = &String> {
        let reads = self.0.iter().enumerate().flat_map(|(at, one)| one.reads.iter().map(move |column| (at, column)));
        reads.filter(|(at, column)| self.writers_before(*at, column).next().is_none()).map(|(_, column)| column)
    }

    pub fn is_repaired(&self) -> bool {
        self.0.iter().any(|one| one.is_repaired)
    }

    /// Those whose columns record what a reference held when a row passed.
    pub fn point_in_time(&self) -> Operators {
        self.that(|one| one.may_lag && !one.is_repaired)
    }

    /// Each column that the operators write, with its origin.
    pub fn origins(&self) -> impl Iterator<Item = (&String, &String)> {
        self.0.iter().flat_map(|one| one.writes.iter().zip(&one.origins))
    }

    pub fn reached_by_repair(&self) -> Operators {
        self.downstream(self.that(|one| one.is_repaired))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(operators: &[(&str, &str)]) -> TableLineage {
        let names = |text: &str| text.split_whitespace().map(String::from).collect();
        let one = |(reads, writes): &(&str, &str)| Lineage {
            reads: names(reads),
            writes: names(writes),
            writes_prefixed: writes.strip_suffix('*').map(String::from),
            ..Default::default()
        };
        TableLineage(operators.iter().map(one).collect())
    }

    #[test]
    fn dependence_follows_columns_and_only_forwards() {
        let lineage = table(&[("customer late", "c.*"), ("sku", "price"), ("c.region", "tax"), ("tax", "late")]);
        assert_eq!(lineage.downstream([0].into()), [0, 2, 3].into());
        assert_eq!(lineage.downstream([3].into()), [3].into());
        assert_eq!(lineage.upstream([3].into()), [0, 2, 3].into());
        assert_eq!(Vec::from_iter(lineage.source_columns()), ["customer", "late", "sku"]);
        assert!(lineage.is_written_by(&[0].into(), "c.name") && !lineage.is_written_by(&[0].into(), "price"));
    }
}
