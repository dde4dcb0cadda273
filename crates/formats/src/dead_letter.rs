use std::fs::File;
use std::io::{BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use tenon_core::{BadRecord, Context, DeadLetter, Result};

use crate::durable;

/// Adds one JSON line for each bad record to a file, which it creates at the first.
pub struct DeadLetterFile {
    path: PathBuf,
    file: Option<BufWriter<File>>,
}

impl DeadLetterFile {
    pub fn new(path: PathBuf) -> Self {
        Self { path, file: None }
    }
}

fn open(path: &Path) -> std::io::Result<BufWriter<File>> {
    durable::create_folder_of(path)?;
    let mut file = File::options().read(true).append(true).create(true).open(path)?;
    durable::sync_folder_of(path)?;
    // A crash may have left half a line, which must not spoil the next.
    let mut last = [b'\n'];
    if file.seek(SeekFrom::End(-1)).is_ok() && file.read(&mut last)? == 1 && last != [b'\n'] {
        file.write_all(b"\n")?;
    }
    Ok(BufWriter::new(file))
}

impl DeadLetter for DeadLetterFile {
    fn write(&mut self, record: &BadRecord) -> Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            closed => closed.insert(open(&self.path).within(self.path.display())?),
        };
        let mut line = json!({"position": record.position, "error": record.error.to_string()});
        match std::str::from_utf8(&record.bytes) {
            Ok(text) => line["record"] = text.into(),
            Err(_) => line["recordBase64"] = BASE64_STANDARD.encode(&record.bytes).into(),
        }
        writeln!(file, "{line}").within(self.path.display())
    }

    fn flush(&mut self) -> Result<()> {
        let Some(file) = &mut self.file else { return Ok(()) };
        file.flush().and_then(|()| file.get_ref().sync_data()).within(self.path.display())
    }
}
