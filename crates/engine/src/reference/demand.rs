use std::sync::Arc;
use std::time::Instant;

use tenon_core::{Error, Result, Wanted, counted};
use tenon_ops::Loading;
use tenon_ops::lookup::Slot;

use crate::patience::Patience;
use crate::status::{Meter, ReferenceStatus};

/// What the steps that share a reference need of it, and what it has given them.
pub struct Demand {
    pub wanted: Wanted,
    /// The strictest of the steps' settings.
    pub loading: Loading,
    pub slots: Vec<Arc<Slot>>,
    pub name: String,
    pub meter: Meter<ReferenceStatus>,
    pub is_loaded: bool,
    /// For the first load.
    pub patience: Patience,
}

impl Demand {
    /// Counts rows toward the first load.
    pub fn record_read(&self, rows: usize) {
        self.meter.with(|reference| {
            if let Some(load) = &mut reference.load {
                load.rows += rows as u64;
            }
        });
    }

    pub fn record_load(&mut self, rows: usize) {
        self.is_loaded = true;
        self.meter.with(|reference| {
            reference.loads += 1;
            reference.load = None;
            reference.updated = Some(Instant::now());
        });
        tracing::info!(reference = self.name, rows, "reference {}: loaded {}", self.name, counted(rows as u64, "row"));
    }
}

pub fn check_max_rows(loading: &Loading, rows: usize) -> Result<()> {
    match loading.max_rows {
        most if rows > most => Err(Error::failed(format!("it has more than {most} rows, which is its `maxRows`"))
            .with_help("narrow the reference, or raise `maxRows` if it fits in memory")),
        _ => Ok(()),
    }
}

pub fn check_min_rows(loading: &Loading, rows: usize) -> Result<()> {
    match loading.min_rows {
        least if rows < least => Err(Error::failed(format!("it has {rows} rows, and its `minRows` is {least}"))
            .with_help("check that the reference is complete")),
        _ => Ok(()),
    }
}
