//! How a worker knows the others of its pipeline: by the client id that it has in the consumer group.

use std::collections::BTreeSet;

use tenon_spec::Overview;

#[derive(Clone, Default)]
pub struct Badge {
    /// Of the pipeline's name, its sink and its first target.
    destination: String,
    /// A digest of each table's id.
    tables: BTreeSet<String>,
}

fn digest(text: &str) -> String {
    format!("{:08x}", crc32fast::hash(text.as_bytes()))
}

impl Badge {
    pub fn of(overview: &Overview) -> Self {
        let tables = overview.table_ids.iter().map(|id| digest(id)).collect();
        Self { destination: format!("tenon-{}", digest(&overview.destination)), tables }
    }

    /// After the id that the user has chosen, if any.
    pub fn client_id(&self, chosen: Option<&str>) -> String {
        let parts = chosen.into_iter().chain([&*self.destination]).chain(self.tables.iter().map(String::as_str));
        Vec::from_iter(parts).join("-")
    }

    /// While a change of the spec reaches one worker after another, some have tables that others lack.
    pub fn is_shared_by(&self, client_id: &str) -> bool {
        client_id.split_once(&self.destination).is_some_and(|(_, tables)| {
            let theirs = BTreeSet::from_iter(tables.split('-').skip(1).map(str::to_owned));
            theirs.is_subset(&self.tables) || theirs.is_superset(&self.tables)
        })
    }
}
