use tenon_core::json;
use tenon_core::settings::{Column, Format};

use crate::options::FileOptions;

/// What the spec and a file's path say about it.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub format: Format,
    pub options: &'a FileOptions,
    pub columns: Option<&'a [Column]>,
    pub names: &'a Names,
    pub folders: &'a [FolderColumn],
}

/// The columns that a CSV header is searched for, besides the declared ones.
#[derive(Clone, Debug, Default)]
pub struct Names {
    /// By the spec.
    pub used: Vec<String>,
    /// From an earlier file or load, whose spelling stays.
    pub known: Vec<String>,
}

/// A column whose value is in the file's path, as in `zone=north/part-0.parquet`.
#[derive(Clone, Debug, PartialEq)]
pub struct FolderColumn {
    pub name: String,
    pub value: Option<String>,
}

impl FolderColumn {
    pub(crate) fn is_read_by(&self, column: &Column) -> bool {
        *column.from.as_ref().unwrap_or(&column.name.value) == self.name
    }

    pub(crate) fn as_json(&self) -> Vec<u8> {
        let mut written = Vec::new();
        match &self.value {
            Some(value) => json::write_string(value.as_bytes(), &mut written),
            None => written.extend_from_slice(b"null"),
        }
        written
    }
}

pub fn is_of_a_folder(column: &Column, folders: &[FolderColumn]) -> bool {
    folders.iter().any(|folder| folder.is_read_by(column))
}
