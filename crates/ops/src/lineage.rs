use tenon_core::Span;

/// What one operator reads and writes. The default is a function of its input that changes nothing.
///
/// A step gives this before it is bound, when it knows only what it may write. Its operator then gives what it does.
#[derive(Clone, Debug, Default)]
pub struct Lineage {
    /// Where the spec asks for it.
    pub span: Span,
    /// The columns on which its work depends. The message key counts as a column.
    pub reads: Vec<String>,
    pub writes: Vec<String>,
    /// For each column that a bound operator writes, what tells its values from all others under any name.
    pub origins: Vec<String>,
    /// It may also write any column whose name starts with this.
    pub writes_prefixed: Option<String>,
    pub drops_rows: bool,
    /// Whether a change of its reference has the target's rows passed through it again.
    pub is_repaired: bool,
    /// Whether a target may rightly hold what it gave earlier, and would not give now.
    pub may_lag: bool,
    /// Whether its columns describe a change and not a row, so that no later pass can give them again.
    pub describes_change: bool,
}

impl Lineage {
    pub fn may_write(&self, column: &str) -> bool {
        self.writes.iter().any(|written| written == column)
            || self.writes_prefixed.as_ref().is_some_and(|prefix| column.starts_with(prefix))
    }
}
