use std::fmt::Display;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Result, json};

/// The members of a position that belong to its source, which alone knows their meaning.
///
/// Two names are agreed on. A source has the member `copy` while a copy is owed or under way, and see `FILE_LOG`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Bookmark {
    /// As JSON, with a comma before each. Text is cheap to clone and compare, and is stored again to the letter.
    members: Arc<str>,
    is_copying: bool,
    pub(super) has_file_log: bool,
}

impl Bookmark {
    /// Long text that mostly grows at its end, so that a sink may store it once for many positions. If a sink no longer
    /// has an old position's text, that member is not a string.
    pub const FILE_LOG: &str = "fileLog";

    /// From a struct, whose fields are then a stored format.
    pub fn new(own: &impl Serialize) -> Result<Self> {
        Self::within(&serde_json::to_string(own).map_err(Error::failed)?, &[])
    }

    /// All members of an object but the `others`.
    pub(super) fn within(object: &str, others: &[&str]) -> Result<Self> {
        let mut members = Vec::with_capacity(object.len());
        let mut is_copying = false;
        let mut has_file_log = false;
        for member in json::members(object.trim().as_bytes()) {
            let member = member?;
            if !others.iter().any(|name| member.is_named(name.as_bytes())) {
                is_copying |= member.is_named(b"copy");
                has_file_log |= member.is_named(Self::FILE_LOG.as_bytes());
                for part in [b",", member.name, b":", member.value] {
                    members.extend_from_slice(part);
                }
            }
        }
        Ok(Self { members: String::from_utf8_lossy(&members).into(), is_copying, has_file_log })
    }

    pub(super) fn added_to(&self, object: &str) -> String {
        format!("{}{}}}", object.strip_suffix('}').unwrap_or(object), self.members)
    }

    pub fn read<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(&format!("{{{}}}", self.members.trim_start_matches(','))).map_err(damaged)
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    pub fn is_copying(&self) -> bool {
        self.is_copying
    }
}

pub(super) fn damaged(cause: impl Display) -> Error {
    Error::failed(format!("the stored position is damaged: {cause}"))
}
