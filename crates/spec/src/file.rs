use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use codespan_reporting::diagnostic::{Diagnostic, Label};
use codespan_reporting::files::SimpleFile;
use codespan_reporting::term;
use tenon_core::{Error, Result, Span};

use crate::expand::Environment;
use crate::mask::mask;
use crate::reader::{SpecReader, Value};
use crate::script::Included;
use crate::{text, yaml};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Error,
    Warning,
}

/// The text of a spec, kept so that problems found later can quote it.
pub struct SpecFile {
    path: PathBuf,
    text: String,
    /// The text as diagnostics quote it.
    masked: OnceLock<String>,
    included: Included,
}

impl SpecFile {
    pub fn new(path: impl Into<PathBuf>, text: impl Into<String>) -> Self {
        Self { path: path.into(), text: text.into(), masked: OnceLock::new(), included: Included::default() }
    }

    pub fn read(path: &Path) -> Result<Self> {
        Ok(Self::new(path, text::read_text(path)?))
    }

    /// Has `read` make something of the YAML, and returns that with the warnings. Fails with every problem that was
    /// reported, in the order of the file.
    pub fn parse<T>(
        &self,
        environment: Environment<'_>,
        read: impl FnOnce(Value<'_>) -> Option<T>,
    ) -> Result<(T, Vec<Error>)> {
        let root = yaml::parse(&self.text)?;
        let reader =
            SpecReader::new(self.path.parent().unwrap_or(Path::new("")), &self.text, &self.included, environment);
        let made = read(reader.root(&root));
        let (mut problems, warnings) = reader.finish();
        problems.sort_by_key(|problem| problem.span().map(|span| span.start));
        problems.dedup_by(|a, b| a.span() == b.span() && a.message() == b.message());
        Error::all(problems)?;
        Ok((made.ok_or_else(|| Error::spec(root.span, "the spec is incomplete"))?, warnings))
    }

    /// The file that a problem is in: the offset of its start, its path, and its text without secrets.
    fn file_of(&self, problem: &Error) -> (usize, PathBuf, Cow<'_, str>) {
        match problem.span().and_then(|span| self.included.at(span.start)) {
            Some((start, path, text)) => (start, path, mask(&text).into()),
            None => (0, self.path.clone(), self.masked.get_or_init(|| mask(&self.text)).into()),
        }
    }

    /// Without the value of any variable of a query.
    pub fn message_of(&self, problem: &Error) -> String {
        self.included.variables.hide(problem.message(), problem.span().unwrap_or_default(), &self.file_of(problem).2)
    }

    /// The message, the line that it is about, and the fix.
    pub fn render(&self, severity: Severity, problem: &Error) -> String {
        let (offset, path, masked) = self.file_of(problem);
        let masked = &*masked;
        let within = |Span { start, end }| Span { start: start - offset, end: end.saturating_sub(offset) };
        let mut diagnostic = match severity {
            Severity::Error => Diagnostic::error(),
            Severity::Warning => Diagnostic::warning(),
        };
        diagnostic.message = self.message_of(problem);
        diagnostic.labels.extend(problem.span().map(|span| Label::primary((), first_line(masked, within(span)))));
        diagnostic.notes.extend(problem.help().map(|help| format!("help: {help}")));
        let file = SimpleFile::new(path.display().to_string(), masked);
        term::emit_into_string(&term::Config::default(), &file, &diagnostic)
            .map_or_else(|_| problem.to_string(), |text| text.trim_end().to_owned())
    }
}

fn first_line(text: &str, span: Span) -> std::ops::Range<usize> {
    let start = text.floor_char_boundary(span.start);
    let quoted = text.get(start..text.ceil_char_boundary(span.end).max(start)).unwrap_or_default();
    start..start + quoted.lines().next().map_or(0, str::len)
}
