//! Takes a pipeline's slot and publication away, or hands them to its new name.

use std::sync::Arc;

use tenon_core::{Chore, Context, Error, Identity, Result, SourceCustody, Stop};
use tenon_database::Address;

use crate::instance::Instance;
use crate::names::Names;
use crate::owner::{Made, Note, has_other_readers};
use crate::publication::{self, withdraw};
use crate::slot::Slot;
use crate::wire::{Connection, quote};

const MAY_DROP: &str =
    "SELECT pg_has_role(pubowner, 'USAGE') AND NOT pg_is_in_recovery() FROM pg_publication WHERE pubname = $1";
const NOT_MADE: &str = "which this pipeline did not make";

#[derive(Clone)]
pub struct PostgresCustody {
    instance: Arc<Instance>,
    names: Names,
    slot: Slot,
    identity: Identity,
}

impl PostgresCustody {
    pub fn connect(address: &Address, names: &Names, identity: Identity, stop: &Stop) -> Result<Self> {
        let instance =
            Instance::connect(address.clone(), stop, |connection| names.publication(&identity.pipeline, connection))?;
        let slot = Slot::new(names.slot(&identity.pipeline), instance.clone());
        Ok(Self { instance, names: names.clone(), slot, identity })
    }

    fn ask<T>(&self, question: impl FnOnce(&mut Connection) -> Result<T>) -> Result<T> {
        self.instance.ask(&Stop::default(), |catalog| question(&mut catalog.connection))
    }

    fn chore(&self, what: String, work: impl FnOnce(&Self, &mut Connection) -> Result<()> + Send + 'static) -> Chore {
        let custody = self.clone();
        Chore::new(what, move || custody.ask(|connection| work(&custody, connection)))
    }

    /// A pipeline that could write no note, as on a standby, has only its names to go by.
    fn note(&self, connection: &mut Connection) -> Result<Note> {
        let made = Made {
            publication: self.instance.publication.clone(),
            has_made_slot: self.names.slot.is_none(),
            has_made_publication: self.names.are_derived(),
            ..Default::default()
        };
        Ok(match Note::of(connection, &self.slot.name)? {
            Some(note) if note.made.publication.is_empty() => Note { made, ..note },
            Some(note) => note,
            None => Note { slot: self.slot.name.clone(), owner: self.identity.destination.clone(), made, place: None },
        })
    }

    fn plan_for_publication(&self, made: &Made, connection: &mut Connection) -> Result<Vec<Chore>> {
        let name = made.publication.clone();
        let what = format!("the publication {name}");
        let Some([may_drop]) = connection.query(MAY_DROP, &[&name])?.pop() else { return Ok(Vec::new()) };
        if has_other_readers(connection, &name, &self.slot.name)? {
            return Ok(vec![Chore::kept(format!("{what}, which another pipeline reads"))]);
        }
        if made.has_made_publication && may_drop == "t" {
            let statement = format!("DROP PUBLICATION IF EXISTS {}", quote(&name));
            return Ok(vec![self.chore(what, move |_, connection| connection.script(&statement).map(drop))]);
        }
        let added = publication::listed(connection, &name)?.into_iter().filter(|table| made.added.contains(table));
        let withdrawals = added.map(|table| {
            let name = name.clone();
            self.chore(format!("{} from {what}", table.join(".")), move |_, connection| {
                withdraw(connection, &name, &table)
            })
        });
        Ok(withdrawals.chain([Chore::kept(format!("{what}, {NOT_MADE}"))]).collect())
    }
}

impl SourceCustody for PostgresCustody {
    fn is_running(&self) -> Result<bool> {
        self.ask(|connection| {
            let is_read = self.slot.state(connection)?.is_some_and(|state| state.holder.is_some());
            Ok(is_read || self.instance.has_run(connection, &self.slot.name)?)
        })
    }

    fn plan_drop(&self, is_held: bool) -> Result<Vec<Chore>> {
        self.ask(|connection| {
            let note = self.note(connection)?;
            let slot = self.slot.state(connection)?.map(|_| format!("the slot {}", self.slot.name));
            let is_shown = is_held || (note.place.is_some() && note.owner == self.identity.destination);
            if !is_shown || !note.owner.starts_with(&self.identity.home) {
                return Ok(Vec::from_iter(slot.map(|slot| Chore::kept(format!("{slot}, {NOT_MADE}")))));
            }
            // Without its note, what has the name that Tenon gives would next be taken for Tenon's.
            let needs_note = (slot.is_some() && !note.made.has_made_slot && self.names.slot.is_none())
                || (!note.made.has_made_publication
                    && self.names.are_derived()
                    && connection.query(MAY_DROP, &[&note.made.publication])? == [["t"]]
                    && !has_other_readers(connection, &note.made.publication, &self.slot.name)?);
            let mut chores = Vec::from_iter(slot.map(|slot| match note.made.has_made_slot {
                true => self.chore(slot, |custody, _| custody.slot.remove()),
                false => Chore::kept(format!("{slot}, {NOT_MADE}; it keeps the server's log until it is dropped")),
            }));
            chores.extend(self.plan_for_publication(&note.made, connection)?);
            chores.extend(note.place.filter(|_| !needs_note).map(|place| {
                // It may have gone with its publication by then.
                self.chore(format!("Tenon's comment on {place}"), |custody, connection| {
                    Note::of(connection, &custody.slot.name)?.map_or(Ok(()), |note| note.remove(connection))
                })
            }));
            Ok(chores)
        })
    }

    fn plan_rename(&self, to: &Identity) -> Result<Vec<Chore>> {
        let new = Slot::new(self.names.slot(&to.pipeline), self.instance.clone());
        self.ask(|connection| {
            // It has been renamed already, or the next run says what is missing.
            let Some(state) = self.slot.state(connection)? else { return Ok(Vec::new()) };
            let is_moved = new.name != self.slot.name;
            let in_its_place = Note::of(connection, &new.name)?.filter(|_| is_moved);
            let is_begun = in_its_place.as_ref().is_some_and(|note| note.owner == to.destination);
            let taken = new.state(connection)?.filter(|_| is_moved);
            if taken.as_ref().is_some_and(|taken| !is_begun || taken.confirmed > state.confirmed) {
                return Err(Error::failed(format!("the slot {} exists already", new.name))
                    .with_help("choose another name, or drop the pipeline that has this one"));
            }
            let former = self.note(connection)?;
            if ![&self.identity.home, &to.home].iter().any(|home| former.owner.starts_with(*home)) {
                return Err(Error::failed(format!(
                    "the slot {} belongs to the pipeline {}",
                    self.slot.name, former.owner
                ))
                .with_help("if the sink has moved, run the pipeline once under its former name"));
            }
            let note = match in_its_place {
                Some(note) if is_begun => note,
                stale => {
                    let place = stale.map_or(former.place.clone(), |stale| stale.place);
                    Note { slot: new.name.clone(), owner: to.destination.clone(), made: former.made, place }
                }
            };
            let what = format!("the slot {}", self.slot.name);
            let what = if is_moved { format!("{what}, as {}", new.name) } else { what };
            Ok(vec![self.chore(what, move |custody, connection| {
                note.write(connection).within("its note cannot be written").map_err(|error| {
                    error.with_help("a rename needs the primary, and the role that the pipeline has run as")
                })?;
                if is_moved && taken.is_none() {
                    let names = [&*custody.slot.name, &*new.name];
                    connection.query::<1>("SELECT pg_copy_logical_replication_slot($1, $2, false)", &names)?;
                }
                if is_moved { custody.slot.remove() } else { Ok(()) }
            })])
        })
    }
}
