//! The sink on the embedded catalog. The end-to-end tests read its tables with other engines.

mod model;
mod workers;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array, RecordBatch};
use iceberg::spec::{MAIN_BRANCH, SnapshotReference, SnapshotRetention, TableMetadata};
use iceberg::{TableRequirement, TableUpdate};

use tempfile::TempDir;
use tenon_core::settings::WriteMode;
use tenon_core::{
    Batch, Boundary, Change, Commit, Contract, Data, Error, Op, Opened, Progress, Result, Shape, Stop, Target,
    TargetPlan, Writer,
};

use crate::catalog::{Catalog, Committed, NewTable, Table, connect};
use crate::live_rows::read_table;
use crate::settings::{CatalogSettings, IcebergSettings, Maintenance, PartitionField};
use crate::target::IcebergTarget;

const NAME: &str = "shop.or/ders";

fn warehouse() -> (TempDir, Arc<dyn Catalog>) {
    let folder = tempfile::tempdir().unwrap();
    let catalog = connect(&CatalogSettings::Embedded { folder: folder.path().into() }, &Stop::default()).unwrap();
    (folder, catalog)
}

fn batch(changes: &[(Op, i64, i64)]) -> Batch {
    let column = |values: Vec<i64>| Arc::new(Int64Array::from(values)) as ArrayRef;
    let (ids, values) = changes.iter().map(|&(_, id, value)| (id, value)).unzip();
    let rows = RecordBatch::try_from_iter([("id", column(ids)), ("depot.zone", column(values))]).unwrap();
    Batch::new(Data::Rows(rows), changes.iter().map(|change| change.0).collect())
}

fn settings(format_version: u8, keep_snapshots: Option<usize>, delete_after: Duration) -> IcebergSettings {
    let maintenance = Maintenance {
        compact: true,
        expire: true,
        keep_snapshots,
        keep_for: None,
        most_snapshots: 2000,
        delete_after,
        orphans_after: None,
    };
    IcebergSettings { format_version, target_file_size: None, maintenance: Some(maintenance) }
}

fn new_run(catalog: &Arc<dyn Catalog>) -> IcebergTarget {
    let settings = settings(2, None, Duration::from_secs(3600));
    IcebergTarget::new(catalog.clone(), target(), settings, None, &Stop::default()).unwrap()
}

fn open(run: &mut IcebergTarget) -> Result<(Box<dyn Writer + '_>, Progress)> {
    run.fence(None)?.open().map(|Opened { writer, progress }| (writer, progress.unwrap()))
}

fn target() -> TargetPlan {
    let Data::Rows(rows) = batch(&[]).data else { panic!("documents") };
    let contract = Contract {
        follows_key: false,
        pipeline: "p".into(),
        table: None,
        write_mode: WriteMode::Upsert,
        primary_key: vec!["id".into()],
        joins: Vec::new(),
    };
    let shape = Shape::Rows(rows.schema());
    TargetPlan {
        source: "orders".into(),
        gains_columns: false,
        retention: None,
        followed_columns: Vec::new(),
        name: NAME.into(),
        shape,
        contract,
        changing_columns: 0,
        key: Vec::new(),
        marks_ops: false,
        endless: true,
        create: true,
        counter: Default::default(),
    }
}

fn at(step: usize) -> Progress {
    Progress::at(&serde_json::json!({"step": step})).unwrap()
}

fn put(writer: &mut dyn Writer, id: i64, value: i64, step: usize) -> Result<Commit> {
    writer.write(Change::Rows(&batch(&[(Op::Update, id, value)])))?;
    writer.commit(Boundary::Checkpoint(&at(step)))
}

fn rows(catalog: &Arc<dyn Catalog>) -> Vec<(i64, i64)> {
    let mut found = Vec::new();
    let mut collect = |rows: RecordBatch| {
        let column = |at: usize| rows.column(at).as_primitive::<Int64Type>().values().to_vec();
        found.extend(column(0).into_iter().zip(column(1)));
        Ok(())
    };
    read_table(catalog.as_ref(), NAME, None, &mut collect).unwrap();
    found.sort_unstable();
    found
}

fn metadata(catalog: &Arc<dyn Catalog>) -> Arc<TableMetadata> {
    catalog.load(NAME).unwrap().unwrap().metadata
}

#[test]
fn a_replaced_writer_cannot_commit_or_come_back() {
    let (_folder, catalog) = warehouse();
    let mut first = new_run(&catalog);
    let (mut writer, _) = open(&mut first).unwrap();
    put(open(&mut new_run(&catalog)).unwrap().0.as_mut(), 1, 2, 1).unwrap();
    assert!(put(writer.as_mut(), 1, 1, 1).unwrap_err().message().contains("replaced"));
    drop(writer);
    assert!(open(&mut first).err().unwrap().message().contains("replaced"));
    assert_eq!(rows(&catalog), [(1, 2)]);
}

#[test]
fn a_quiet_target_advances_without_a_snapshot_and_a_rollback_takes_the_position_back() {
    let (_folder, catalog) = warehouse();
    let mut run = new_run(&catalog);
    let (mut writer, _) = open(&mut run).unwrap();
    put(writer.as_mut(), 1, 1, 1).unwrap();
    let first = metadata(&catalog).current_snapshot_id().unwrap();
    put(writer.as_mut(), 1, 2, 2).unwrap();
    writer.commit(Boundary::Checkpoint(&at(3))).unwrap();
    assert_eq!(metadata(&catalog).snapshots().len(), 3);
    assert_eq!(open(&mut new_run(&catalog)).unwrap().1, at(3));

    let reference = SnapshotReference::new(first, SnapshotRetention::branch(None, None, None));
    catalog.commit(NAME, &[], &[TableUpdate::SetSnapshotRef { ref_name: MAIN_BRANCH.into(), reference }]).unwrap();
    assert_eq!((open(&mut new_run(&catalog)).unwrap().1, rows(&catalog)), (at(1), vec![(1, 1)]));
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

    fn list(&self, _: &str) -> Result<Vec<String>> {
        unreachable!("a writer lists nothing")
    }

    fn remove(&self, _: &str) -> Result<()> {
        unreachable!("a writer removes nothing")
    }

    fn commit(&self, name: &str, requirements: &[TableRequirement], updates: &[TableUpdate]) -> Result<Committed> {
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
    let mut run = new_run(&(unreliable.clone() as Arc<dyn Catalog>));
    let (mut writer, _) = open(&mut run).unwrap();
    for (id, applied) in [(1, true), (2, false)] {
        unreliable.1.lock().unwrap().push(applied);
        put(writer.as_mut(), id, 7, id as usize).unwrap();
    }
    assert_eq!((rows(&catalog), metadata(&catalog).snapshots().len()), (vec![(1, 7), (2, 7)], 3));
}
