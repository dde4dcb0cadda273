//! A long text in a spec or in a file beside it, such as a query, into which a diagnostic can point.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use tenon_core::{Result, Span};

use crate::expand::{Environment, expand};

/// The files that a spec names. Each has a range of offsets of its own, after those of the spec.
#[derive(Default)]
pub(crate) struct Included {
    files: Mutex<Vec<(usize, PathBuf, String)>>,
    pub variables: Variables,
}

impl Included {
    /// Returns the offset at which it starts.
    pub fn add(&self, end_of_spec: usize, path: PathBuf, text: String) -> usize {
        let mut files = self.files.lock().unwrap_or_else(PoisonError::into_inner);
        let start = files.last().map_or(end_of_spec, |(start, _, text)| start + text.len()) + 1;
        files.push((start, path, text));
        start
    }

    /// The one that has this offset, with its start.
    pub fn at(&self, offset: usize) -> Option<(usize, PathBuf, String)> {
        self.files.lock().unwrap_or_else(PoisonError::into_inner).iter().rfind(|(start, ..)| *start <= offset).cloned()
    }
}

/// Where scripts use variables, whose values may be secrets such as a salt.
#[derive(Default)]
pub(crate) struct Variables(Mutex<Vec<usize>>);

impl Variables {
    fn add(&self, offset: usize) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push(offset);
    }

    /// A message about a place that has one may quote, between backticks, only what is `written` in the file.
    pub fn hide(&self, message: &str, span: Span, written: &str) -> String {
        let offsets = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if !offsets.iter().any(|offset| (span.start..span.end).contains(offset)) {
            return message.to_owned();
        }
        let written = written.to_lowercase();
        let is_shown = |at: usize, piece: &str| at.is_multiple_of(2) || written.contains(&piece.to_lowercase());
        let pieces =
            message.split('`').enumerate().map(|(at, piece)| if is_shown(at, piece) { piece } else { "${...}" });
        Vec::from_iter(pieces).join("`")
    }
}

pub struct Script {
    pub text: String,
    /// For each byte of the text and for its end, the offset that a `Span` has for it.
    pub places: Vec<usize>,
}

impl Script {
    /// For all of a file that starts at this offset.
    pub(crate) fn whole(text: String, start: usize) -> Self {
        Self { places: (start..=start + text.len()).collect(), text }
    }

    /// YAML has taken quotes, escapes and indentation from what is `written` at `start`, and kept the order of the rest.
    pub(crate) fn within(text: &str, written: &str, start: usize) -> Self {
        let mut places = Vec::new();
        let mut at = usize::from(written.starts_with(['"', '\'']));
        for byte in text.bytes() {
            let rest = written.as_bytes().get(at..).unwrap_or_default();
            let found = rest.iter().position(|own| *own == byte).filter(|_| !byte.is_ascii_whitespace());
            at += found.unwrap_or(0);
            places.push(start + at);
            at += usize::from(found.is_some());
        }
        places.push(start + at);
        Self { text: text.to_owned(), places }
    }

    /// A variable's value has the place of its name.
    pub(crate) fn expanded(self, environment: Environment<'_>, variables: &Variables) -> Result<Self> {
        let mut expanded = Self { text: String::new(), places: Vec::new() };
        let mut at = 0;
        for piece in self.text.split_inclusive('}') {
            let value = expand(piece, environment)?;
            let kept = piece.find("${").map_or(piece.len(), |start| start.min(value.len()));
            if value != piece {
                variables.add(self.places[at + kept]);
            }
            expanded.text += &value;
            expanded.places.extend(&self.places[at..at + kept]);
            expanded.places.resize(expanded.text.len(), self.places[at + kept]);
            at += piece.len();
        }
        expanded.places.push(self.places[at]);
        Ok(expanded)
    }
}
