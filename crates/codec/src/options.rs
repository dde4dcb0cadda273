use tenon_core::settings::Format;

/// How files are encoded, where their names and contents do not say.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FileOptions {
    pub format: Option<Format>,
    pub csv: CsvOptions,
    /// A JSON pointer to the records, if they lie inside a document.
    pub json_records: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CsvOptions {
    pub delimiter: Option<u8>,
    pub encoding: Option<String>,
    pub quote: Option<Quoting>,
    pub header: HeaderLine,
    /// What a line that is no row starts with.
    pub comment: Option<String>,
    /// How many lines at the end are no rows.
    pub footer: usize,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quoting {
    With(u8),
    /// Many files with tabs are never quoted. So a quote there is text, unless it encloses a cell on one line.
    WithinLine,
    Never,
}

impl Default for CsvOptions {
    fn default() -> Self {
        Self {
            delimiter: None,
            encoding: None,
            quote: None,
            header: HeaderLine::Detected,
            comment: None,
            footer: 0,
            decimal_mark: None,
            null: None,
            escape_formulas: true,
        }
    }
}
