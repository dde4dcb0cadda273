//! Which files a name, a glob or a folder stands for.

use std::collections::{HashSet, VecDeque};
use std::fs::DirEntry;
use std::io;
use std::path::{Path, PathBuf};

use tenon_core::{Context, Error, Result};

/// Such a table keeps files whose rows it no longer has.
const TABLE_LOGS: [(&str, &str); 2] = [("_delta_log", "Delta"), (".hoodie", "Hudi")];

/// Where relative names start.
pub struct InputFolder {
    path: PathBuf,
    /// What the pipeline writes, which a glob must not pick up on the next run.
    outputs: Vec<PathBuf>,
}

impl InputFolder {
    pub fn new(path: PathBuf, outputs: &[PathBuf]) -> Self {
        Self { path, outputs: outputs.to_vec() }
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    /// By their names under the folder, in order. There may be none.
    pub fn list(&self, pattern: &str) -> Result<Vec<String>> {
        let outputs = Vec::from_iter(self.outputs.iter().filter_map(|path| path.canonicalize().ok()));
        let is_output = |path: &Path| path.canonicalize().is_ok_and(|path| outputs.contains(&path));
        let path = self.join(pattern);
        if is_output(&path) {
            return Err(Error::failed(format!("the pipeline would overwrite its input {}", path.display()))
                .with_help("choose another target"));
        }
        if path.exists() && !path.is_dir() {
            return Ok(vec![pattern.to_owned()]);
        }
        let mut files = if path.is_dir() { self.below(pattern)? } else { self.matches(Path::new(pattern))? };
        // Spark leaves the last beside its files.
        files.retain(|name| {
            self.join(name).is_file() && !is_output(&self.join(name)) && !Path::new(name).ends_with("_SUCCESS")
        });
        files.sort();
        Ok(files)
    }

    fn below(&self, folder: &str) -> Result<Vec<String>> {
        for (log, format) in TABLE_LOGS {
            if self.join(folder).join(log).exists() {
                return Err(Error::failed(format!("{folder} is a {format} table, whose files hold old rows too"))
                    .with_help("export its rows with an engine that reads it"));
            }
        }
        let root = self.root()?;
        let mut files = Vec::new();
        let mut seen = HashSet::new();
        // Links wait at the back, so that a file beside `latest` is listed once, and under its own name.
        let mut waiting = VecDeque::from([PathBuf::from_iter(Path::new(folder).iter().filter(|part| *part != "."))]);
        while let Some(name) = waiting.pop_front() {
            let path = root.join(&name);
            if !path.canonicalize().is_ok_and(|real| seen.insert(real)) {
                continue;
            }
            if !path.is_dir() {
                files.push(name.to_string_lossy().into_owned());
                continue;
            }
            let mut entries =
                path.read_dir().and_then(Iterator::collect::<io::Result<Vec<_>>>).within(path.display())?;
            entries.sort_by_key(DirEntry::file_name);
            for entry in entries.iter().filter(|entry| is_data(entry.file_name().as_encoded_bytes())) {
                match entry.file_type()?.is_symlink() {
                    true => waiting.push_back(name.join(entry.file_name())),
                    false => waiting.push_front(name.join(entry.file_name())),
                }
            }
        }
        Ok(files)
    }

    fn root(&self) -> Result<PathBuf> {
        self.path.join(".").canonicalize().within(self.path.display())
    }

    fn matches(&self, pattern: &Path) -> Result<Vec<String>> {
        let folder = self.root()?;
        let glob = Path::new(&glob::Pattern::escape(&folder.to_string_lossy())).join(pattern);
        let visible = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        let found = glob::glob_with(&glob.to_string_lossy(), visible).map_err(Error::failed)?;
        let name = |path: PathBuf| path.strip_prefix(&folder).unwrap_or(&path).to_string_lossy().into_owned();
        found.map(|path| path.map(name).map_err(Error::failed)).collect()
    }
}

/// Not hidden, and not what Spark and Hive keep beside the data.
fn is_data(name: &[u8]) -> bool {
    !name.starts_with(b".") && (!name.starts_with(b"_") || name.contains(&b'='))
}
