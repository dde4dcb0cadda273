//! The sink on the embedded catalog. The end-to-end tests read its tables with other engines.

mod model;
mod workers;

use std::sync::{Arc, Mutex};

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array, RecordBatch};
use iceberg::spec::{MAIN_BRANCH, SnapshotReference, SnapshotRetention, TableMetadata};
use iceberg::{TableRequirement, TableUpdate};

use tempfile::TempDir;
use tenon_core::settings::{CatalogSettings, IcebergSettings, PartitionField, WriteMode};
use tenon_core::{Batch, Contract, Data, Error, Op, Progress, Result, Shape, Sink, Stop, Target};

use crate::catalog::{NewTable, Table};
use crate::{Catalog, IcebergSink, connect, read_table};

const NAME: &str = "shop.or/ders";

fn warehouse() -> (TempDir, Arc<dyn Catalog>) {
    let folder = tempfile::tempdir().unwrap();
    let catalog = connect(&CatalogSettings::Embedded { folder: folder.path().into() }).unwrap();
    (folder, catalog)
}

fn batch(changes: &[(Op, i64, i64)]) -> Batch {
    let column = |values: Vec<i64>| Arc::new(Int64Array::from(values)) as ArrayRef;
    let (ids, values) = changes.iter().map(|&(_, id, value)| (id, value)).unzip();
    let rows = RecordBatch::try_from_iter([("id", column(ids)), ("depot.zone", column(values))]).unwrap();
    Batch::new(Data::Rows(rows), changes.iter().map(|change| change.0).collect())
}

fn start(catalog: &Arc<dyn Catalog>) -> (IcebergSink, Progress) {
    start_with(catalog, IcebergSettings::default(), None)
}

fn target() -> Target {
    let Data::Rows(rows) = batch(&[]).data else { panic!("documents") };
    let contract = Contract {
        pipeline: "p".into(),
        table: None,
        write_mode: WriteMode::Upsert,
        primary_key: vec!["id".into()],
        joins: Vec::new(),
    };
    let shape = Shape::Rows(rows.schema());
    Target {
        name: NAME.into(),
        shape,
        contract,
        changing_columns: 0,
        key: Vec::new(),
        marks_ops: false,
        endless: true,
        create: true,
    }
}

fn start_with(
    catalog: &Arc<dyn Catalog>,
    settings: IcebergSettings,
    partition_by: Option<Vec<PartitionField>>,
) -> (IcebergSink, Progress) {
    let mut sink = IcebergSink::new(catalog.clone(), target(), settings, partition_by, &Stop::default()).unwrap();
    let progress = sink.recover().unwrap().unwrap();
    (sink, progress)
}

fn at(step: usize) -> Progress {
    Progress { files: [(step.to_string(), String::new())].into(), ..Default::default() }
}

fn put(sink: &mut IcebergSink, id: i64, value: i64, step: usize) -> Result<bool> {
    sink.write(&batch(&[(Op::Update, id, value)]))?;
    sink.commit(&at(step))
}

fn rows(catalog: &Arc<dyn Catalog>) -> Vec<(i64, i64)> {
    let mut found = Vec::new();
    let mut collect = |rows: RecordBatch| {
        let column = |at: usize| rows.column(at).as_primitive::<Int64Type>().values().to_vec();
        found.extend(column(0).into_iter().zip(column(1)));
        Ok(())
    };
    read_table(catalog.as_ref(), NAME, &mut collect).unwrap();
    found.sort_unstable();
    found
}

fn metadata(catalog: &Arc<dyn Catalog>) -> Arc<TableMetadata> {
    catalog.load(NAME).unwrap().unwrap().metadata
}

#[test]
fn a_replaced_writer_cannot_commit_or_come_back() {
    let (_folder, catalog) = warehouse();
    let (mut first, _) = start(&catalog);
    put(&mut start(&catalog).0, 1, 2, 1).unwrap();
    assert!(put(&mut first, 1, 1, 1).unwrap_err().message().contains("replaced"));
    assert!(first.recover().unwrap_err().message().contains("replaced"));
    assert_eq!(rows(&catalog), [(1, 2)]);
}

#[test]
fn a_quiet_target_advances_without_a_snapshot_and_a_rollback_takes_the_position_back() {
    let (_folder, catalog) = warehouse();
    let (mut sink, _) = start(&catalog);
    put(&mut sink, 1, 1, 1).unwrap();
    let first = metadata(&catalog).current_snapshot_id().unwrap();
    put(&mut sink, 1, 2, 2).unwrap();
    sink.commit(&at(3)).unwrap();
    assert_eq!(metadata(&catalog).snapshots().len(), 3);
    assert_eq!(start(&catalog).1, at(3));

    let reference = SnapshotReference::new(first, SnapshotRetention::branch(None, None, None));
    catalog.commit(NAME, &[], &[TableUpdate::SetSnapshotRef { ref_name: MAIN_BRANCH.into(), reference }]).unwrap();
    assert_eq!((start(&catalog).1, rows(&catalog)), (at(1), vec![(1, 1)]));
}

/// Answers the next commits with an error, having applied them or not.
struct Unreliable(Arc<dyn Catalog>, Mutex<Vec<bool>>);

impl Catalog for Unreliable {
    fn load(&self, name: &str) -> Result<Option<Table>> {
        self.0.load(name)
    }

    fn create(&self, name: &str, table: &NewTable) -> Result<()> {
        self.0.create(name, table)
    }

    fn commit(
        &self,
        name: &str,
        requirements: &[TableRequirement],
        updates: &[TableUpdate],
    ) -> Result<Option<TableMetadata>> {
        match self.1.lock().unwrap().pop() {
            None => self.0.commit(name, requirements, updates),
            Some(true) => self.0.commit(name, requirements, updates).and(Err(Error::transient("504"))),
            Some(false) => Err(Error::transient("504")),
        }
    }
}

#[test]
fn a_commit_whose_answer_is_lost_lands_once() {
    let (_folder, catalog) = warehouse();
    let unreliable = Arc::new(Unreliable(catalog.clone(), Mutex::default()));
    let (mut sink, _) = start(&(unreliable.clone() as Arc<dyn Catalog>));
    for (id, applied) in [(1, true), (2, false)] {
        unreliable.1.lock().unwrap().push(applied);
        put(&mut sink, id, 7, id as usize).unwrap();
    }
    assert_eq!((rows(&catalog), metadata(&catalog).snapshots().len()), (vec![(1, 7), (2, 7)], 3));
}
