//! A position's log of input files, which a table keeps once. These names are part of the stored format.
//!
//! The log mostly grows at its end. So each position has only a length and a hash, by which it finds its log at the
//! start of the newest.

use serde::{Deserialize, Serialize};
use tenon_core::{Bookmark, Error, Result, json};
use xxhash_rust::xxh3::xxh3_64;

use crate::properties::Properties;

const PROPERTY: &str = "tenon.position.file-log";

#[derive(PartialEq, Serialize, Deserialize)]
struct Stub {
    length: usize,
    hash: String,
}

impl Stub {
    fn of(log: &str) -> Self {
        Self { length: log.len(), hash: format!("{:016x}", xxh3_64(log.as_bytes())) }
    }
}

/// The text before the member's value, the value, and the text after it.
fn split(position: &str) -> Option<[&str; 3]> {
    let mut members = json::members(position.as_bytes());
    let member = members.by_ref().flatten().find(|member| member.is_named(Bookmark::FILE_LOG.as_bytes()))?;
    let (start, after) = position.split_at(members.offset());
    let (before, value) = start.split_at(start.len() - member.value.len());
    Some([before, value, after])
}

/// The position with a stub for its log, and the property to store beside it.
pub fn take_out(position: String, stored: &Properties) -> Result<(String, Option<(String, String)>)> {
    let Some([before, value, after]) = split(&position) else { return Ok((position, None)) };
    let Ok(log) = serde_json::from_str::<String>(value) else { return Ok((position, None)) };
    let stub = serde_json::to_string(&Stub::of(&log)).map_err(Error::failed)?;
    // After a rollback the rest stays, so that the rollback can be undone.
    let kept = stored.get(PROPERTY).filter(|longer| longer.starts_with(&log)).cloned().unwrap_or(log);
    Ok(([before, &stub, after].concat(), Some((PROPERTY.to_owned(), kept))))
}

/// The stub stays if its log has been rewritten since. The source then decides what it can do without.
pub fn put_back(position: &str, stored: &Properties) -> String {
    let whole = || {
        let [before, value, after] = split(position)?;
        let stub: Stub = serde_json::from_str(value).ok()?;
        let log = stored.get(PROPERTY)?.get(..stub.length).filter(|log| Stub::of(log) == stub)?;
        Some([before, &serde_json::to_string(log).ok()?, after].concat())
    };
    whole().unwrap_or_else(|| position.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_position_finds_its_log_unless_that_was_rewritten() {
        let position = |log: &str| format!(r#"{{"version":3,"fileLog":"{log}","more":1}}"#);
        let stored = |log: &str, before: &Properties| Properties::from_iter(take_out(position(log), before).unwrap().1);
        let (old, _) = take_out(position("ab"), &Properties::new()).unwrap();
        assert_eq!(old, r#"{"version":3,"fileLog":{"length":2,"hash":"a873719c24d5735c"},"more":1}"#);

        let longer = stored("abcd", &Properties::new());
        assert_eq!(put_back(&old, &longer), position("ab"));
        assert_eq!(stored("ab", &longer), longer);
        assert_eq!(put_back(&old, &stored("axcd", &longer)), old);
    }
}
