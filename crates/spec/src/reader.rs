//! Typed access to the YAML tree. A getter that returns `None` has recorded why, so callers read every
//! field first and use `?` last.

use std::cell::RefCell;
use std::collections::HashSet;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tenon_core::{Error, ErrorKind, Name, Result, Span, suggest};

use crate::expand::{Environment, expand};
use crate::key::{Absent, Form, Key};
use crate::script::{Included, Script};
use crate::text::read_text;
use crate::yaml::{Content, Node};

pub struct SpecReader<'a> {
    folder: &'a Path,
    text: &'a str,
    included: &'a Included,
    environment: Environment<'a>,
    problems: RefCell<Vec<Error>>,
    warnings: RefCell<Vec<Error>>,
}

impl<'a> SpecReader<'a> {
    pub(crate) fn new(folder: &'a Path, text: &'a str, included: &'a Included, environment: Environment<'a>) -> Self {
        Self { folder, text, included, environment, problems: RefCell::default(), warnings: RefCell::default() }
    }

    pub(crate) fn root(&'a self, node: &'a Node) -> Value<'a> {
        Value { reader: self, span: node.span, held: Held::of(node), key: "the spec", form: Form::Text }
    }

    pub fn report(&self, span: Span, message: impl Display, help: impl Display) {
        self.report_error(Error::spec(span, message).with_help(help));
    }

    pub fn report_error(&self, problem: Error) {
        self.problems.borrow_mut().push(problem);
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

    pub(crate) fn finish(&self) -> (Vec<Error>, Vec<Error>) {
        (self.problems.take(), self.warnings.take())
    }
}

#[derive(Clone, Copy)]
pub struct Value<'a> {
    pub reader: &'a SpecReader<'a>,
    span: Span,
    held: Held<'a>,
    key: &'a str,
    form: Form,
}

/// What a node has, or a default.
#[derive(Clone, Copy)]
enum Held<'a> {
    Null,
    Text(&'a str),
    List(&'a [Node]),
    Map(&'a [(Name, Node)]),
}

impl<'a> Held<'a> {
    fn of(node: &'a Node) -> Self {
        match &node.content {
            Content::Null => Self::Null,
            Content::Text(text) => Self::Text(text),
            Content::List(items) => Self::List(items),
            Content::Map(entries) => Self::Map(entries),
        }
    }
}

impl<'a> Value<'a> {
    pub fn span(self) -> Span {
        self.span
    }

    fn child(self, key: &'a str, node: &'a Node) -> Self {
        Self { span: node.span, held: Held::of(node), key, ..self }
    }

    /// Stands in for a section that the spec leaves out, so that all its keys have their defaults.
    pub fn empty_section(self) -> Self {
        Self { held: Held::Map(&[]), ..self }
    }

    pub fn is_map(self) -> bool {
        matches!(self.held, Held::Map(_))
    }

    pub fn refuse<T>(self, message: impl Display, help: impl Display) -> Option<T> {
        self.reader.report(self.span(), message, help);
        None
    }

    fn expected<T>(self, what: &str, example: &str) -> Option<T> {
        self.refuse(format!("`{}` must be {what}", self.key), format!("write it like {example}"))
    }

    pub fn checked<T>(self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.reader.report_error(error.with_kind(ErrorKind::Spec).at(self.span()))).ok()
    }

    pub fn text_or_empty(self) -> Option<String> {
        match self.held {
            Held::Text(text) => self.checked(expand(text, self.reader.environment)),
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

    pub fn script(self) -> Option<Script> {
        self.text()?;
        let Held::Text(text) = self.held else { return None };
        let written = self.reader.text.get(self.span.start..self.span.end).unwrap_or_default();
        self.checked(
            Script::within(text, written, self.span.start)
                .expanded(self.reader.environment, &self.reader.included.variables),
        )
    }

    /// The text of the file at this path.
    pub fn script_in_file(self) -> Option<Script> {
        let path = self.path()?;
        let text = self.checked(read_text(&path))?;
        let start = self.reader.included.add(self.reader.text.len(), path, text.clone());
        self.checked(Script::whole(text, start).expanded(self.reader.environment, &self.reader.included.variables))
    }

    pub fn name(self) -> Option<Name> {
        Some(Name { value: self.text()?, span: self.span() })
    }

    pub fn choice<T: Clone>(self, choices: &[(&str, T)]) -> Option<T> {
        let text = self.text()?;
        choices.iter().find(|(name, _)| *name == text).map(|(_, choice)| choice.clone()).or_else(|| {
            self.refuse(
                format!("unknown `{}` `{text}`", self.key),
                suggest(&text, choices.iter().map(|(name, _)| *name)),
            )
        })
    }

    pub fn flag(self) -> Option<bool> {
        self.text()?.to_lowercase().parse().ok().or_else(|| self.expected("true or false", "true"))
    }

    /// Within the bounds that its key has.
    pub fn count(self) -> Option<u64> {
        self.count_within(if let Form::Count(least, most) = self.form { least..=most } else { 0..=u64::MAX })
    }

    pub fn count_within(self, range: RangeInclusive<u64>) -> Option<u64> {
        let count = self.text()?.replace('_', "").parse().ok().filter(|count| range.contains(count));
        count.or_else(|| {
            let what = format!("a whole number from {} to {}", range.start(), range.end());
            self.expected(&what, "200000, with no commas")
        })
    }

    pub fn duration(self) -> Option<Duration> {
        const LONGEST: Duration = Duration::from_secs(3650 * 86_400);
        let shortest = if let Form::Duration(shortest) = self.form { shortest } else { Duration::ZERO };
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
        match self.held {
            Held::List(items) => Some(items.iter().map(|node| self.child(self.key, node)).collect()),
            Held::Map(_) => self.refuse(format!("`{}` must be a list", self.key), "start each entry with `- `"),
            _ => self.expected("a list", "[a, b]"),
        }
    }

    /// One or more distinct names. A single one needs no brackets.
    pub fn names(self) -> Option<Vec<Name>> {
        self.names_by(Value::name)
    }

    pub fn names_by(self, read: fn(Self) -> Option<Name>) -> Option<Vec<Name>> {
        let items = if matches!(self.held, Held::Text(_)) { vec![self] } else { self.list()? };
        let names = all(items.into_iter().map(read))?;
        self.reader.report_repeats(&names, "remove one");
        if names.is_empty() {
            return self.refuse(format!("`{}` is empty", self.key), "name at least one");
        }
        Some(names)
    }

    /// A map whose keys are the user's own.
    pub fn entries(self) -> Option<Vec<(&'a Name, Value<'a>)>> {
        let Held::Map(entries) = self.held else { return self.expected("a map", "{key: value}") };
        self.reader.report_repeats(entries.iter().map(|(key, _)| key), "remove one");
        Some(entries.iter().map(|(key, node)| (key, self.child(key, node))).collect())
    }

    /// A map with these keys.
    pub fn section(self, keys: &[Key]) -> Option<Section<'a>> {
        let mut section = Section { whole: self, keys: keys.to_vec(), entries: self.entries()?, misspelt: Vec::new() };
        let mut seen = HashSet::new();
        let known = Vec::from_iter(keys.iter().map(|key| key.name).filter(|name| seen.insert(*name)));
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
    keys: Vec<Key>,
    entries: Vec<(&'a Name, Value<'a>)>,
    /// Keys that were suggested for a typo, and so need not be reported as missing too.
    misspelt: Vec<&'a str>,
}

impl<'a> Section<'a> {
    pub fn reader(&self) -> &'a SpecReader<'a> {
        self.whole.reader
    }

    pub fn span(&self) -> Span {
        self.whole.span
    }

    fn key(&self, name: &str) -> Option<&Key> {
        let key = self.keys.iter().find(|key| key.name == name);
        debug_assert!(key.is_some(), "`{name}` is not in this section's table of keys");
        key
    }

    /// What the spec itself says. A key with no value counts as absent.
    pub fn get(&self, name: &str) -> Option<Value<'a>> {
        let form = self.key(name)?.form;
        let (_, value) = self.entries.iter().find(|(written, _)| written.value == name)?;
        Some(Value { form, ..*value }).filter(|value| !matches!(value.held, Held::Null))
    }

    /// Falls back on the key's default, after a problem too, so that other keys can still be checked against it.
    pub fn read<T>(&self, name: &str, read: impl Fn(Value<'a>) -> Option<T>) -> Option<T> {
        let key = self.key(name)?;
        match key.absent {
            Absent::Required(help) => self.require(name, help).and_then(read),
            Absent::Is(text) => {
                let default = Value { held: Held::Text(text), key: key.name, form: key.form, ..self.whole };
                self.get(name).and_then(&read).or_else(|| read(default))
            }
            Absent::Nothing | Absent::Derived(_) => self.get(name).and_then(read),
        }
    }

    /// The same section for one kind of thing, which has these of its keys. It reports the others.
    pub fn narrowed(self, keys: Vec<Key>, reason: &str) -> Self {
        let others = self.keys.iter().map(|key| key.name).filter(|name| keys.iter().all(|key| key.name != *name));
        self.forbid(&Vec::from_iter(others), reason);
        Self { keys, ..self }
    }

    /// Takes these keys out, into a section of their own.
    pub fn split_off(&mut self, keys: &[Key]) -> Self {
        let entries = self.entries.extract_if(.., |(name, _)| keys.iter().any(|key| key.name == name.value)).collect();
        Self { whole: self.whole, keys: keys.to_vec(), entries, misspelt: self.misspelt.clone() }
    }

    /// For a key that only some specs need.
    pub fn require(&self, key: &str, help: impl Display) -> Option<Value<'a>> {
        if self.get(key).is_none() && !self.misspelt.contains(&key) {
            let span = self.entries.first().map_or(self.whole.span(), |(first, _)| first.span);
            self.whole.reader.report(span, format!("`{key}` is missing"), help);
        }
        self.get(key)
    }

    pub fn forbid_all_but(&self, kept: &[&str], reason: &str) {
        self.forbid(&Vec::from_iter(self.keys.iter().map(|key| key.name).filter(|name| !kept.contains(name))), reason);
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
