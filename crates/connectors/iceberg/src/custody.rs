//! A pipeline's tables, apart from any run. They are found by their positions, in the namespaces that its spec writes to.

use std::collections::BTreeSet;
use std::sync::Arc;

use iceberg::TableUpdate;
use iceberg::spec::TableMetadata;
use tenon_core::{Chore, Error, ErrorKind, Estate, NOT_CREATED, Position, Result, SinkCustody};

use crate::catalog::{Catalog, Committed, split_name};
use crate::properties::Lookup;
use crate::remote::requirements;
use crate::{in_parallel, position};

/// Set by the table's creation, to `target` or `mirror`. This is a stored format.
pub const CREATED: &str = "tenon.created";
pub const AS_MIRROR: &str = "mirror";
pub const AS_TARGET: &str = "target";

pub struct LakeCustody(pub Arc<dyn Catalog>);

struct Owned {
    name: String,
    metadata: Arc<TableMetadata>,
    position: Position,
}

impl Owned {
    fn is_mirror(&self, estate: &Estate) -> bool {
        self.metadata.properties().text(CREATED).map_or(estate.mirrors.contains(&self.name), |role| role == AS_MIRROR)
    }
}

impl LakeCustody {
    fn owned(&self, estate: &Estate) -> Result<Vec<Owned>> {
        let named = BTreeSet::from_iter(estate.targets.iter().chain(&estate.mirrors).cloned());
        let mut names = named.clone();
        for namespace in BTreeSet::from_iter(named.iter().chain(&estate.templates).map(|name| split_name(name).0)) {
            match self.0.list(namespace) {
                Err(error) if error.kind() == ErrorKind::Failed => {
                    tracing::warn!("only the tables that the spec has now are looked at in {namespace}: {error}")
                }
                listed => names.extend(listed?),
            }
        }
        let found = in_parallel(Vec::from_iter(names), |name| {
            let look = || {
                let Some(table) = self.0.load(&name)? else { return Ok(None) };
                // One that was rolled back has the position of that time, if that is still known.
                let position = position::read(&table.metadata).or_else(|_| position::newest(&table.metadata))?;
                let position = position.filter(|position| position.contract.pipeline == estate.pipeline);
                Ok(position.map(|position| Owned { name: name.clone(), metadata: table.metadata, position }))
            };
            look().or_else(|error: Error| match error.kind() {
                // It may be anybody's.
                ErrorKind::Failed if !named.contains(&name) => Ok(None),
                _ => Err(error.within(&name)),
            })
        })?;
        let (mut owned, others): (Vec<_>, Vec<_>) = found
            .into_iter()
            .flatten()
            .partition(|found| !found.is_mirror(estate) && estate.has_target(&found.name, &found.position));
        let serves =
            |mirror: &str, target: &str| mirror.strip_prefix(target).is_some_and(|rest| rest.starts_with("__"));
        let targets = Vec::from_iter(owned.iter().map(|own| own.name.clone()).chain(estate.targets.iter().cloned()));
        owned.extend(
            others
                .into_iter()
                .filter(|other| other.is_mirror(estate) && targets.iter().any(|own| serves(&other.name, own))),
        );
        Ok(owned)
    }

    fn update(&self, what: String, Owned { name, metadata, .. }: Owned, update: TableUpdate) -> Chore {
        let catalog = self.0.clone();
        Chore::new(what, move || match catalog.commit(&name, &requirements(&metadata, &[]), &[update])? {
            Committed::Landed(_) => Ok(()),
            Committed::Conflict(reason) => {
                Err(Error::failed(reason).with_help("stop what writes it, and run this again"))
            }
        })
    }
}

impl SinkCustody for LakeCustody {
    fn position(&self, _: &str, target: &str) -> Result<Option<Position>> {
        self.0.load(target)?.map_or(Ok(None), |table| position::read(&table.metadata))
    }

    fn plan_drop(&self, estate: &Estate, with_targets: bool) -> Result<Vec<Chore>> {
        let mut chores = Vec::new();
        for owned in self.owned(estate)? {
            let name = owned.name.clone();
            let created = owned.metadata.properties().text(CREATED);
            let is_mirror = owned.is_mirror(estate);
            if is_mirror || (with_targets && created.is_some()) {
                let catalog = self.0.clone();
                let what = format!("the {} {name}", if is_mirror { "mirror" } else { "table" });
                chores.push(Chore::new(what, move || catalog.remove(&name)));
                continue;
            }
            chores.push(Chore::kept(if with_targets {
                format!("the table {name}, {NOT_CREATED}")
            } else {
                format!("the table {name}")
            }));
            if let Some(removal) = position::removal(&owned.metadata) {
                chores.push(self.update(format!("the position of {name}"), owned, removal));
            }
        }
        Ok(chores)
    }

    fn plan_rename(&self, estate: &Estate, to: &str) -> Result<Vec<Chore>> {
        let rename = |mut owned: Owned| {
            owned.position.contract.pipeline = to.to_owned();
            let update = position::replacement(&owned.position, &owned.metadata)?;
            Ok(self.update(format!("the table {}", owned.name), owned, update))
        };
        self.owned(estate)?.into_iter().map(rename).collect()
    }
}
