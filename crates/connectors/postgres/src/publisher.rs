//! Brings the publication into line with an attempt's tables, and notes what that has made.

use tenon_core::{ErrorKind, Result, Stop};
use tenon_database::Standing;

use crate::instance::Instance;
use crate::lsn::Lsn;
use crate::names::Names;
use crate::owner::{Made, Note, has_other_readers};
use crate::publication::Publication;
use crate::slot::Slot;
use crate::wire::Connection;

pub struct Publisher<'a> {
    pub instance: &'a Instance,
    pub slot: &'a Slot,
    pub publication: &'a Publication,
    pub names: &'a Names,
    pub destination: &'a str,
    /// Whether tables that are not among the attempt's still need their place in the publication.
    pub has_paused: bool,
    pub stop: &'a Stop,
}

impl Publisher<'_> {
    /// The log is decoded with the catalog of its time, so this has to come before the slot is created.
    pub fn publish(&self, connection: &mut Connection, tables: &[Standing<'_, Lsn>], has_slot: bool) -> Result<()> {
        let earlier = Note::of(connection, &self.slot.name)?;
        let publication = self.publication.name.clone();
        let known = earlier.as_ref().map(|note| note.made.clone()).filter(|made| made.publication == publication);
        // A pipeline that ran before there were notes has made what has the names that Tenon gives.
        let has_run = tables.iter().any(|(_, tracked)| tracked.is_some());
        let mut made = known.unwrap_or_else(|| Made {
            has_made_slot: has_run && self.names.slot.is_none(),
            has_made_publication: has_run && self.names.are_derived(),
            publication,
            ..Default::default()
        });
        made.has_made_slot |= !has_slot;
        let wanted = self.publication.publish(connection, tables, &mut made);
        if wanted.as_ref().is_err_and(|error| error.kind() != ErrorKind::Failed) {
            return wanted.map(drop);
        }
        let place = earlier.as_ref().and_then(|note| note.place.clone());
        let note = Note { slot: self.slot.name.clone(), owner: self.destination.to_owned(), made, place };
        // A standby, or a role that may not write, leaves no note.
        match if earlier.as_ref() == Some(&note) {
            Ok(())
        } else {
            self.instance.ask(self.stop, |own| note.write(&mut own.connection))
        } {
            Err(error) if error.kind() != ErrorKind::Failed => return Err(error),
            _ => {}
        }
        let wanted = wanted?;
        let is_alone =
            self.names.are_derived() && !has_other_readers(connection, &self.publication.name, &self.slot.name)?;
        if is_alone && !self.has_paused { self.publication.withdraw_all_but(connection, &wanted) } else { Ok(()) }
    }
}
