//! The clients that all of a sink's tables share, so that those do not multiply with the tables.

use std::sync::{Arc, Mutex, Weak};

use tenon_core::{Result, Stop, lock};
use tenon_spec::Overview;

use crate::admin::Admin;
use crate::positions::Positions;
use crate::producer::Producer;
use crate::settings::Cluster;

/// Up to this many tables have a producer each.
const FEW_TABLES: usize = 8;
const SHARED_PRODUCERS: usize = 4;

pub struct Hub {
    pub admin: Admin,
    pub positions: Positions,
    producers: [Arc<SharedProducer>; SHARED_PRODUCERS],
}

/// One table at a time has it, for one whole transaction.
pub struct SharedProducer {
    pub name: String,
    /// `None` until a table fences its target, and after a failure that it cannot go on from.
    pub producer: Mutex<Option<Producer>>,
}

/// It lasts for as long as any table uses it.
#[derive(Clone, Default)]
pub struct HubCell(Arc<Mutex<Weak<Hub>>>);

impl HubCell {
    pub fn get(&self, cluster: &Cluster, overview: &Overview, stop: &Stop) -> Result<Arc<Hub>> {
        let mut cell = lock(&self.0);
        if let Some(hub) = cell.upgrade() {
            return Ok(hub);
        }
        // Another spec with the same `pipeline` may be writing other topics.
        let destination = crc32fast::hash(overview.destination.as_bytes());
        let producers = std::array::from_fn(|number| {
            let name = format!("{}/shared-{destination:08x}-{number}", overview.pipeline);
            Arc::new(SharedProducer { name, producer: Mutex::default() })
        });
        let admin = Admin::connect(cluster, &overview.group, stop.root())?;
        let hub = Arc::new(Hub { admin, positions: Positions::default(), producers });
        *cell = Arc::downgrade(&hub);
        Ok(hub)
    }
}

impl Hub {
    /// For the table with this id, if it is one of many.
    pub fn producer_for(&self, id: &str, tables: usize) -> Option<Arc<SharedProducer>> {
        (tables > FEW_TABLES)
            .then(|| self.producers[crc32fast::hash(id.as_bytes()) as usize % SHARED_PRODUCERS].clone())
    }
}
