use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use codespan_reporting::diagnostic::{Diagnostic, Label};
use codespan_reporting::files::SimpleFile;
use codespan_reporting::term;
use tenon_core::{Context, Error, ErrorKind, Result, Span};

use crate::expand::Environment;
use crate::mask::mask;
use crate::reader::Reader;
use crate::{Spec, sections, yaml};

const MAX_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Error,
    Warning,
}

/// The text of a spec, kept so that problems found later can quote it.
pub struct SpecFile {
    path: PathBuf,
    text: String,
}

impl SpecFile {
    pub fn new(path: impl Into<PathBuf>, text: impl Into<String>) -> Self {
        Self { path: path.into(), text: text.into() }
    }

    pub fn read(path: &Path) -> Result<Self> {
        Ok(Self::new(path, read_text(path)?))
    }

    /// Fails with every problem, in the order of the file.
    pub fn parse(&self, environment: Environment<'_>) -> Result<Spec> {
        let root = yaml::parse(&self.text)?;
        let reader = Reader::new(self.path.parent().unwrap_or(Path::new("")), environment);
        let spec = sections::pipeline(reader.value(&root, "the spec"));
        let (mut problems, warnings) = reader.finish();
        problems.sort_by_key(|problem| problem.span().map(|span| span.start));
        problems.dedup_by(|a, b| a.span() == b.span() && a.message() == b.message());
        Error::all(problems)?;
        spec.map(|spec| Spec { warnings, ..spec }).ok_or_else(|| Error::spec(root.span, "the spec is incomplete"))
    }

    /// The message, the line that it is about, and the fix.
    pub fn render(&self, severity: Severity, problem: &Error) -> String {
        let masked = mask(&self.text);
        let mut diagnostic = match severity {
            Severity::Error => Diagnostic::error(),
            Severity::Warning => Diagnostic::warning(),
        };
        diagnostic.message = problem.message().to_owned();
        diagnostic.labels.extend(problem.span().map(|span| Label::primary((), first_line(&masked, span))));
        diagnostic.notes.extend(problem.help().map(|help| format!("help: {help}")));
        let file = SimpleFile::new(self.path.display().to_string(), &masked);
        term::emit_into_string(&term::Config::default(), &file, &diagnostic)
            .map_or_else(|_| problem.to_string(), |text| text.trim_end().to_owned())
    }
}

pub fn read_text(path: &Path) -> Result<String> {
    let read = || {
        let mut bytes = Vec::new();
        File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
        if bytes.len() as u64 > MAX_BYTES {
            return Err(Error::failed("it may be at most 1 MiB"));
        }
        match encoding_rs::UTF_8.decode(&bytes) {
            (text, _, false) if !text.contains('\0') => Ok(text.replace("\r\n", "\n")),
            _ => Err(Error::failed("it is not UTF-8, or UTF-16 with a byte order mark").with_help("save it as UTF-8")),
        }
    };
    read().within(path.display()).map_err(|error| error.with_kind(ErrorKind::Spec))
}

fn first_line(text: &str, span: Span) -> std::ops::Range<usize> {
    let start = span.start.min(text.len());
    let quoted = text.get(start..span.end.max(start)).unwrap_or_default();
    start..start + quoted.lines().next().map_or(0, str::len)
}
