//! Whose a slot is, and what that pipeline has made. A second user would advance the slot past what the first still needs.
//!
//! A slot takes no comment, so its note is one on the publication. A role that does not own that writes it on an empty
//! large object, which is all that any role may create. This is a stored format: a heading with the owner, and a line
//! of JSON.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use tenon_core::{Error, Result, TableName};

use crate::slot::State;
use crate::wire::{Connection, quote};

const HEADING: &str = "Tenon, note 1: the slot ";
const OWNED: &str = " belongs to ";
const NOTES: &str = "SELECT objoid, (SELECT pubname FROM pg_publication WHERE oid = objoid AND classoid = 'pg_publication'::regclass), \
    description FROM pg_description WHERE classoid IN ('pg_publication'::regclass, 'pg_largeobject'::regclass) AND objoid >= 16384 \
    AND starts_with(description, $1)";
const MAY_COMMENT: &str = "SELECT count(*) FROM pg_publication WHERE pubname = $1 AND pg_has_role(pubowner, 'USAGE') \
    AND obj_description(oid, 'pg_publication') IS NULL";

#[derive(Clone, PartialEq)]
pub struct Note {
    pub slot: String,
    /// The pipeline and where it writes.
    pub owner: String,
    pub made: Made,
    /// What it is a comment on, as a statement names that. `None` until it is written.
    pub place: Option<String>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Made {
    /// The log is decoded with the catalog of its time, so a renamed pipeline has to keep this name.
    pub publication: String,
    pub has_made_slot: bool,
    pub has_made_publication: bool,
    /// The tables that it has put into a publication which it did not make.
    pub added: BTreeSet<TableName>,
}

impl Note {
    /// Of all slots.
    pub fn all(connection: &mut Connection) -> Result<Vec<Self>> {
        let parse = |[oid, publication, text]: [String; 3]| {
            let (slot, rest) = text.strip_prefix(HEADING)?.split_once(OWNED)?;
            let parts =
                rest.rsplit_once('\n').and_then(|(owner, json)| Some((owner, serde_json::from_str(json).ok()?)));
            let (owner, made) = parts.unwrap_or((rest, Made::default()));
            let place = if publication.is_empty() {
                format!("LARGE OBJECT {oid}")
            } else {
                format!("PUBLICATION {}", quote(&publication))
            };
            Some(Self { slot: slot.to_owned(), owner: owner.to_owned(), made, place: Some(place) })
        };
        Ok(connection.query(NOTES, &[HEADING])?.into_iter().filter_map(parse).collect())
    }

    pub fn of(connection: &mut Connection, slot: &str) -> Result<Option<Self>> {
        Ok(Self::all(connection)?.into_iter().find(|note| note.slot == slot))
    }

    pub fn write(&self, connection: &mut Connection) -> Result<()> {
        let publication = &self.made.publication;
        let place = match &self.place {
            Some(place) => place.clone(),
            None if connection.values(MAY_COMMENT, &[publication])? == ["0"] => {
                format!("LARGE OBJECT {}", connection.values::<1>("SELECT lo_create(0)", &[])?[0])
            }
            None => format!("PUBLICATION {}", quote(publication)),
        };
        let made = serde_json::to_string(&self.made).map_err(Error::failed)?;
        let text = format!("{HEADING}{}{OWNED}{}\n{made}", self.slot, self.owner);
        let [text] = connection.values("SELECT quote_literal($1::text)", &[&text])?;
        connection.script(&format!("COMMENT ON {place} IS {text}")).map(drop)
    }

    pub fn remove(&self, connection: &mut Connection) -> Result<()> {
        match self.place.as_ref().map(|place| (place, place.strip_prefix("LARGE OBJECT "))) {
            Some((_, Some(oid))) => connection.query::<1>("SELECT lo_unlink($1::oid)", &[oid]).map(drop),
            Some((place, None)) => connection.script(&format!("COMMENT ON {place} IS NULL")).map(drop),
            None => Ok(()),
        }
    }
}

/// Whether another slot that still exists is read through this publication.
pub fn has_other_readers(connection: &mut Connection, publication: &str, slot: &str) -> Result<bool> {
    let slots = connection.query::<1>("SELECT slot_name FROM pg_replication_slots", &[])?.concat();
    let is_other =
        |note: &Note| note.slot != slot && note.made.publication == publication && slots.contains(&note.slot);
    Ok(Note::all(connection)?.iter().any(is_other))
}

/// For a pipeline whose targets hold nothing, and so cannot show that the slot is theirs.
pub fn check_owns(connection: &mut Connection, slot: &str, state: &State, destination: &str) -> Result<()> {
    let other = match (Note::of(connection, slot)?, &state.holder) {
        (Some(note), _) if note.owner != destination => format!("the pipeline {}", note.owner),
        (None, Some((pid, _))) => format!("the server's process {pid}"),
        _ => return Ok(()),
    };
    Err(Error::failed(format!("the slot {slot} belongs to {other}, which would lose changes to this one")).with_help(format!(
        "give this one another `pipeline` or `slotName`; if that one has ended for good, as after a rename of its only target, run: SELECT pg_drop_replication_slot('{slot}');"
    )))
}
