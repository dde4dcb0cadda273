//! Typed access to the YAML tree. A getter that returns `None` has recorded why, so callers read every
//! field first and use `?` last.

use std::cell::RefCell;
use std::collections::HashSet;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tenon_core::settings::Name;
use tenon_core::{Error, ErrorKind, Result, Span, suggest};

use crate::expand::{Environment, expand};
use crate::yaml::{Content, Node};

pub struct Reader<'a> {
    folder: &'a Path,
    environment: Environment<'a>,
    problems: RefCell<Vec<Error>>,
    warnings: RefCell<Vec<Error>>,
}

impl<'a> Reader<'a> {
    pub fn new(folder: &'a Path, environment: Environment<'a>) -> Self {
        Self { folder, environment, problems: RefCell::default(), warnings: RefCell::default() }
    }

    pub fn value(&'a self, node: &'a Node, key: &'a str) -> Value<'a> {
        Value { reader: self, node, key }
    }

    pub fn report(&self, span: Span, message: impl Display, help: impl Display) {
        self.problems.borrow_mut().push(Error::spec(span, message).with_help(help));
    }

    pub fn warn(&self, span: Span, message: impl Display, help: impl Display) {
        self.warnings.borrow_mut().push(Error::spec(span, message).with_help(help));
    }

    /// Relative paths start at the spec's folder.
    pub fn resolve(&self, path: impl AsRef<Path>) -> PathBuf {
        self.folder.join(path)
    }

    pub fn report_repeats<'n>(&self, names: impl IntoIterator<Item = &'n Name>, help: &str) {
        let mut seen = HashSet::new();
        for name in names.into_iter().filter(|name| !seen.insert(&name.value)) {
            self.report(name.span, format!("`{name}` appears twice"), help);
        }
    }

    pub fn finish(&self) -> (Vec<Error>, Vec<Error>) {
        (self.problems.take(), self.warnings.take())
    }
}

#[derive(Clone, Copy)]
pub struct Value<'a> {
    pub reader: &'a Reader<'a>,
    node: &'a Node,
    key: &'a str,
}

impl<'a> Value<'a> {
    pub fn span(self) -> Span {
        self.node.span
    }

    pub fn is_map(self) -> bool {
        matches!(self.node.content, Content::Map(_))
    }

    pub fn refuse<T>(self, message: impl Display, help: impl Display) -> Option<T> {
        self.reader.report(self.span(), message, help);
        None
    }

    fn expected<T>(self, what: &str, example: &str) -> Option<T> {
        self.refuse(format!("`{}` must be {what}", self.key), format!("write it like {example}"))
    }

    pub fn checked<T>(self, result: Result<T>) -> Option<T> {
        let record =
            |error: Error| self.reader.problems.borrow_mut().push(error.with_kind(ErrorKind::Spec).at(self.span()));
        result.map_err(record).ok()
    }

    pub fn text_or_empty(self) -> Option<String> {
        match &self.node.content {
            Content::Text(text) => self.checked(expand(text, self.reader.environment)),
            _ => self.expected("text", &format!("{}: \"some text\"", self.key)),
        }
    }

    pub fn text(self) -> Option<String> {
        let text = self.text_or_empty()?;
        if text.is_empty() {
            return self.refuse(format!("`{}` is empty", self.key), "give it a value");
        }
        Some(text)
    }

    pub fn name(self) -> Option<Name> {
        Some(Name { value: self.text()?, span: self.span() })
    }

    pub fn choice<T: Copy>(self, choices: &[(&str, T)]) -> Option<T> {
        let text = self.text()?;
        choices.iter().find(|(name, _)| *name == text).map(|(_, choice)| *choice).or_else(|| {
            self.refuse(
                format!("unknown `{}` `{text}`", self.key),
                suggest(&text, choices.iter().map(|(name, _)| *name)),
            )
        })
    }

    pub fn flag(self) -> Option<bool> {
        self.text()?.to_lowercase().parse().ok().or_else(|| self.expected("true or false", "true"))
    }

    pub fn count(self, range: RangeInclusive<u64>) -> Option<u64> {
        let count = self.text()?.replace('_', "").parse().ok().filter(|count| range.contains(count));
        count.or_else(|| {
            let what = format!("a whole number from {} to {}", range.start(), range.end());
            self.expected(&what, "200000, with no commas")
        })
    }

    pub fn duration(self, shortest: Duration) -> Option<Duration> {
        const LONGEST: Duration = Duration::from_secs(3650 * 86_400);
        match humantime::parse_duration(&self.text()?) {
            Ok(duration) if (shortest..=LONGEST).contains(&duration) => Some(duration),
            Ok(_) => self.expected(&format!("from {shortest:?} to ten years"), "500ms, 5m or 1h30m"),
            Err(_) => self.expected("a duration with its unit", "500ms, 5m or 1h30m"),
        }
    }

    pub fn path(self) -> Option<PathBuf> {
        let text = self.text()?;
        let path = text.strip_prefix("file://").unwrap_or(&text);
        if path.contains("://") {
            return self.refuse(format!("`{}` must be a local path", self.key), "give a path, or a file:// URI");
        }
        if path.starts_with("~/") {
            return self.refuse("`~` is not expanded here", "write ${HOME}");
        }
        Some(self.reader.resolve(path))
    }

    pub fn list(self) -> Option<Vec<Value<'a>>> {
        match &self.node.content {
            Content::List(items) => Some(items.iter().map(|node| Value { node, ..self }).collect()),
            Content::Map(_) => self.refuse(format!("`{}` must be a list", self.key), "start each entry with `- `"),
            _ => self.expected("a list", "[a, b]"),
        }
    }

    /// One or more distinct names. A single one needs no brackets.
    pub fn names(self) -> Option<Vec<Name>> {
        self.names_by(Value::name)
    }

    pub fn names_by(self, read: fn(Self) -> Option<Name>) -> Option<Vec<Name>> {
        let items = if matches!(self.node.content, Content::Text(_)) { vec![self] } else { self.list()? };
        let names = all(items.into_iter().map(read))?;
        self.reader.report_repeats(&names, "remove one");
        if names.is_empty() {
            return self.refuse(format!("`{}` is empty", self.key), "name at least one");
        }
        Some(names)
    }

    /// A map whose keys are the user's own.
    pub fn entries(self) -> Option<Vec<(&'a Name, Value<'a>)>> {
        let Content::Map(entries) = &self.node.content else { return self.expected("a map", "{key: value}") };
        self.reader.report_repeats(entries.iter().map(|(key, _)| key), "remove one");
        Some(entries.iter().map(|(key, node)| (key, self.reader.value(node, key))).collect())
    }

    /// A map with these keys.
    pub fn section(self, known: &'a [&'a str]) -> Option<Section<'a>> {
        let mut section = Section { whole: self, entries: self.entries()?, misspelt: Vec::new() };
        for (key, _) in section.entries.iter().filter(|(key, _)| !known.contains(&key.as_str())) {
            if let Some((start, _)) = key.split_once([':', '=', ' ']) {
                // What follows may be a secret.
                self.reader.report(key.span, format!("`{start}` is not followed by `: `"), "write key: value");
            } else {
                let help = suggest(key, known.iter().copied());
                section.misspelt.extend(known.iter().filter(|known| help == format!("did you mean `{known}`?")));
                self.reader.report(key.span, format!("unknown key `{key}`"), help);
            }
        }
        Some(section)
    }
}

pub struct Section<'a> {
    whole: Value<'a>,
    entries: Vec<(&'a Name, Value<'a>)>,
    /// Keys that were suggested for a typo, and so need not be reported as missing too.
    misspelt: Vec<&'a str>,
}

impl<'a> Section<'a> {
    /// A key with no value counts as absent.
    pub fn get(&self, key: &str) -> Option<Value<'a>> {
        let found = self.entries.iter().find(|(name, _)| name.value == key).map(|(_, value)| *value);
        found.filter(|value| !matches!(value.node.content, Content::Null))
    }

    pub fn require(&self, key: &str, help: impl Display) -> Option<Value<'a>> {
        if self.get(key).is_none() && !self.misspelt.contains(&key) {
            let span = self.entries.first().map_or(self.whole.span(), |(first, _)| first.span);
            self.whole.reader.report(span, format!("`{key}` is missing"), help);
        }
        self.get(key)
    }

    /// Reports keys that would have no effect here.
    pub fn forbid(&self, keys: &[&str], reason: &str) {
        for (key, _) in self.entries.iter().filter(|(key, _)| keys.contains(&key.as_str())) {
            self.whole.reader.report(key.span, format!("`{key}` does not apply {reason}"), "remove it");
        }
    }
}

/// Unlike `collect`, goes on past the first `None`, so that every item reports its problems.
pub fn all<T>(items: impl Iterator<Item = Option<T>>) -> Option<Vec<T>> {
    items.collect::<Vec<_>>().into_iter().collect()
}
