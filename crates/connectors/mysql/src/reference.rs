use std::sync::Arc;

use arrow_schema::{DataType, SchemaRef};
use tenon_core::collation::Collation;
use tenon_core::sql::Among;
use tenon_core::types::TextKind;
use tenon_core::{Context, ErrorKind, Finder, Name, OnBatch, Reference, Result, Stop, Wanted};
use tenon_database::{Address, Kept};

use crate::collation;
use crate::query::PreparedQuery;

/// MariaDB's plan has fewer, with no `filtered` after `rows`.
const MYSQL_PLAN_COLUMNS: usize = 12;

/// A query, run on a new connection at every load.
#[derive(Clone)]
pub struct MysqlReference {
    address: Address,
    query: Name,
    wanted: Wanted,
    is_lenient: bool,
    stop: Stop,
}

impl MysqlReference {
    pub fn boxed(address: Address, query: Name, stop: &Stop) -> Box<dyn Reference> {
        Box::new(Self { address, query, wanted: Wanted::All, is_lenient: false, stop: stop.clone() })
    }

    /// A value that its type cannot hold is null, and no error.
    pub fn lenient(address: Address, query: Name, stop: &Stop) -> Box<dyn Reference> {
        Box::new(Self { address, query, wanted: Wanted::All, is_lenient: true, stop: stop.clone() })
    }

    fn prepare(&self) -> Result<PreparedQuery> {
        let mut query =
            PreparedQuery::open(&self.address, &self.query, &self.wanted, &self.stop).within(&self.address)?;
        query.is_lenient = self.is_lenient;
        Ok(query)
    }
}

impl Reference for MysqlReference {
    fn describe(&mut self, wanted: &Wanted, _row_limit: usize) -> Result<SchemaRef> {
        self.wanted = wanted.clone();
        Ok(self.prepare()?.schema)
    }

    fn collation(&mut self, column: &str) -> Result<Option<Arc<Collation>>> {
        let mut query = self.prepare()?;
        let field = query.schema.field_with_name(column)?;
        if *field.data_type() != DataType::Utf8 || TextKind::of(field).is_some() {
            return Ok(None);
        }
        let name = query.collation_of(column).map_err(|error| match error.kind() {
            ErrorKind::Failed => {
                Collation::unmatched(&format!("a collation that it does not tell ({})", error.message()))
            }
            _ => error,
        })?;
        collation::named(&mut query.connection, &self.address, &name)
    }

    fn finder(&self) -> Option<Box<dyn Finder>> {
        Some(Box::new(MysqlFinder { reference: self.clone(), kept: Kept::default() }))
    }

    /// The planner's guess for the first table that it would read.
    fn estimate_rows(&mut self) -> Option<u64> {
        let plan = self.prepare().ok()?.connection.query(&format!("EXPLAIN FORMAT=TRADITIONAL {}", self.query)).ok()?;
        match &plan.first()?[..] {
            [.., rows, _, _] if plan[0].len() == MYSQL_PLAN_COLUMNS => rows.parse().ok(),
            [.., rows, _] => rows.parse().ok(),
            _ => None,
        }
    }

    fn load(&mut self, row_limit: usize, on_batch: OnBatch<'_>) -> Result<()> {
        self.prepare()?.read_all(row_limit, on_batch)
    }
}

struct MysqlFinder {
    reference: MysqlReference,
    kept: Kept<PreparedQuery>,
}

impl Finder for MysqlFinder {
    fn find(&mut self, among: &[Among], on_batch: OnBatch<'_>) -> Result<bool> {
        self.kept.ask(|query| query.connection.ping(), || self.reference.prepare(), |query| query.find(among, on_batch))
    }

    /// On a new connection, since the query's columns may have changed.
    fn read_all(&mut self, on_batch: OnBatch<'_>) -> Result<()> {
        self.reference.load(usize::MAX, on_batch)
    }
}
