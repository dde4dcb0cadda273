//! Whose a slot is. A second user would advance it past what the first still needs.
//!
//! A slot takes no comment, so the note of its owner is one on the publication. A role that does not own that writes it on
//! an empty large object, which is all that any role may create. This is a stored format.

use tenon_core::{Error, ErrorKind, Result};

use crate::slot::State;
use crate::wire::{Connection, quote};

const NOTES: &str = "SELECT classoid = 'pg_publication'::regclass, objoid, description FROM pg_description \
    WHERE classoid IN ('pg_publication'::regclass, 'pg_largeobject'::regclass) AND objoid >= 16384 AND starts_with(description, $1)";
const MAY_COMMENT: &str = "SELECT count(*) FROM pg_publication WHERE pubname = $1 AND pg_has_role(pubowner, 'USAGE') \
    AND obj_description(oid, 'pg_publication') IS NULL";

pub struct Owner {
    slot: String,
    /// The pipeline and where it writes.
    destination: String,
}

impl Owner {
    pub fn new(slot: &str, destination: &str) -> Self {
        Self { slot: slot.to_owned(), destination: destination.to_owned() }
    }

    fn heading(&self) -> String {
        format!("Tenon, note 1: the slot {} belongs to ", self.slot)
    }

    /// For a pipeline whose targets hold nothing, and so cannot show that the slot is theirs.
    pub fn check(&self, connection: &mut Connection, state: &State) -> Result<()> {
        let heading = self.heading();
        let note = connection.query::<3>(NOTES, &[&heading])?.pop();
        let other = match (note.as_ref().and_then(|[.., note]| note.strip_prefix(&heading)), &state.holder) {
            (Some(owner), _) if owner != self.destination => format!("the pipeline {owner}"),
            (None, Some((pid, _))) => format!("the server's process {pid}"),
            _ => return Ok(()),
        };
        let slot = &self.slot;
        Err(Error::failed(format!("the slot {slot} belongs to {other}, which would lose changes to this one")).with_help(format!(
            "give this one another `pipeline` or `slotName`; if that one has ended for good, as after a rename of its only target, run: SELECT pg_drop_replication_slot('{slot}');"
        )))
    }

    /// A standby, or a role that may not write, leaves no note.
    pub fn note(&self, connection: &mut Connection, publication: &str) -> Result<()> {
        let note = self.heading() + &self.destination;
        let mut write = || {
            let object = match connection.query::<3>(NOTES, &[&self.heading()])?.pop() {
                Some([.., written]) if written == note => return Ok(()),
                Some([on_publication, oid, _]) if on_publication != "t" => format!("LARGE OBJECT {oid}"),
                None if connection.values(MAY_COMMENT, &[publication])? == ["0"] => {
                    format!("LARGE OBJECT {}", connection.values::<1>("SELECT lo_create(0)", &[])?[0])
                }
                _ => format!("PUBLICATION {}", quote(publication)),
            };
            let [text] = connection.values("SELECT quote_literal($1::text)", &[&note])?;
            connection.script(&format!("COMMENT ON {object} IS {text}")).map(drop)
        };
        write().or_else(|error| if error.kind() == ErrorKind::Failed { Ok(()) } else { Err(error) })
    }
}
