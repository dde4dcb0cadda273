//! An operator that the plan has never heard of.

use std::fmt;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch};
use tenon_core::settings::WriteMode;
use tenon_core::{Batch, Data, Op, Reshape, Result, Shape, Stop};
use tenon_ops::{Lineage, Operator, Outcome, Pass, View};

use crate::{Chain, check_target_keeps_inputs};

fn rows() -> RecordBatch {
    let column = Arc::new(Int64Array::from(vec![1, 2, 3])) as ArrayRef;
    RecordBatch::try_from_iter([("a", column.clone()), ("b", column)]).unwrap()
}

/// Drops the first row of each batch, and keeps these columns.
#[derive(Clone)]
struct Trim(Vec<usize>, Lineage);

impl fmt::Display for Trim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("trim")
    }
}

impl Operator for Trim {
    fn output(&self) -> Shape {
        Shape::Rows(rows().project(&self.0).unwrap().schema())
    }

    fn lineage(&self) -> Lineage {
        self.1.clone()
    }

    fn apply(&self, batch: Batch, _: Pass<'_>) -> Result<(Batch, Outcome)> {
        let dropped = Some((0..batch.len()).map(|row| row == 0).collect());
        Ok((
            Batch { data: Data::Rows(batch.rows()?.project(&self.0)?), ..batch },
            Outcome { dropped, ..Default::default() },
        ))
    }

    fn reshape(&self, _: &Reshape) -> Result<Arc<dyn Operator>> {
        Ok(Arc::new(self.clone()))
    }
}

fn chain(columns: &[usize], lineage: Lineage) -> Chain {
    Chain::new(Shape::Rows(rows().schema()), vec![Arc::new(Trim(columns.into(), lineage))])
}

#[test]
fn the_loop_drops_and_counts_its_rows_as_the_write_mode_says() {
    for (mode, ops) in
        [(WriteMode::Append, &[Op::Insert; 2][..]), (WriteMode::Upsert, &[Op::Delete, Op::Insert, Op::Insert])]
    {
        let stop = Stop::default();
        let pass = Pass::new(View::AsOfEvent, mode, &stop);
        let (output, outcomes) = chain(&[1], Lineage::default()).run(Batch::inserts(rows()), pass).unwrap();
        assert_eq!((&output.ops[..], outcomes[0].tally.left_out()), (ops, 1));
    }
}

#[test]
fn a_repaired_table_may_lose_no_column() {
    let repaired = Lineage { is_repaired: true, ..Default::default() };
    assert!(check_target_keeps_inputs(&chain(&[1], Lineage::default())).is_ok());
    assert!(check_target_keeps_inputs(&chain(&[0, 1], repaired.clone())).is_ok());
    assert!(check_target_keeps_inputs(&chain(&[0], repaired.clone())).is_err());
    assert!(check_target_keeps_inputs(&chain(&[0, 1], Lineage { writes: vec!["a".into()], ..repaired })).is_err());
}
