use tenon_core::settings::Format;

/// How files are encoded, where their names and contents do not say.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FileOptions {
    pub format: Option<Format>,
    pub csv: CsvOptions,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CsvOptions {
    pub delimiter: Option<u8>,
    pub encoding: Option<String>,
    pub header: HeaderLine,
    /// A point or a comma.
    pub decimal_mark: Option<char>,
    /// Unquoted text that means null, besides an empty cell.
    pub null: Option<String>,
    pub escape_formulas: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HeaderLine {
    Detected,
    At(u64),
    Absent,
}

impl Default for CsvOptions {
    fn default() -> Self {
        Self {
            delimiter: None,
            encoding: None,
            header: HeaderLine::Detected,
            decimal_mark: None,
            null: None,
            escape_formulas: true,
        }
    }
}
