//! The slot and the publication of a pipeline.

use tenon_core::Result;

use crate::owner::Note;
use crate::wire::Connection;

const LONGEST_NAME: usize = 63;

/// As a spec has them.
#[derive(Clone)]
pub struct Names {
    pub slot: Option<String>,
    pub publication: Option<String>,
}

fn derived(pipeline: &str) -> String {
    let plain = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '_' };
    format!("tenon_{pipeline}").chars().map(plain).take(LONGEST_NAME).collect()
}

impl Names {
    pub fn slot(&self, pipeline: &str) -> String {
        self.slot.clone().unwrap_or_else(|| derived(pipeline))
    }

    /// A renamed pipeline has the one that its slot's note names.
    pub fn publication(&self, pipeline: &str, connection: &mut Connection) -> Result<String> {
        if let Some(named) = &self.publication {
            return Ok(named.clone());
        }
        let noted = Note::of(connection, &self.slot(pipeline))?.map(|note| note.made.publication);
        Ok(noted.filter(|noted| noted.starts_with("tenon_")).unwrap_or_else(|| derived(pipeline)))
    }

    /// If so, nobody else has a use for either. Under another slot, the same pipeline may be running with other tables.
    pub fn are_derived(&self) -> bool {
        self.slot.is_none() && self.publication.is_none()
    }
}
