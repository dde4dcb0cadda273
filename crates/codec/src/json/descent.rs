//! Walks down into JSON documents of any size, to the array that holds their records.

use tenon_core::json::{self, MAX_DEPTH, Pointer, SyntaxError, value_end};

/// A wrapper is seldom deeper, and each level is one more scan.
const MOST_WRAPPERS: usize = 4;

pub struct Descent {
    steps: Vec<String>,
    /// Whether the current document is an array of pages, to each of which the steps apply.
    has_pages: bool,
    open: Vec<Container>,
    expects: Expects,
    /// Whether the current document has shown its records.
    is_found: bool,
}

struct Container {
    close: u8,
    is_on_path: bool,
    items: usize,
}

#[derive(Clone, Copy)]
enum Expects {
    /// A member, an item or the end of their container; outside any, a document.
    Entry,
    Value {
        is_on_path: bool,
    },
    Comma,
}

/// Each with its length.
pub enum Token {
    Other(usize),
    Record(usize),
    /// The end of a document that has nothing at the path.
    Lacking,
}

impl Descent {
    /// With no pointer, the document is the array.
    pub fn new(pointer: Option<&str>) -> Self {
        let path = pointer.map(|pointer| Pointer::new(pointer).steps().map(str::to_owned).collect());
        Self {
            steps: path.unwrap_or_default(),
            has_pages: false,
            open: Vec::new(),
            expects: Expects::Entry,
            is_found: false,
        }
    }

    /// The bracket that is owed next, if a document is open.
    pub fn owed(&self) -> Option<u8> {
        self.open.last().map(|container| container.close)
    }

    /// The text starts with something else than space. A failure changes nothing, so it can be tried with more text.
    pub fn next(&mut self, text: &[u8], at_end: bool) -> Result<Token, SyntaxError> {
        let depth = self.open.len();
        let taken = depth.checked_sub(usize::from(self.has_pages));
        let step = taken.and_then(|taken| self.steps.get(taken.checked_sub(1)?));
        let expected = |expected| Err(SyntaxError { offset: 0, expected });
        let whole_value = || match value_end(text, 0)? {
            // A number may go on.
            offset if offset == text.len() && !at_end && text[0] != b'{' => {
                Err(SyntaxError { offset, expected: "more" })
            }
            length => Ok(length),
        };
        let (token, expects) = match (self.expects, self.open.last_mut(), text[0]) {
            (Expects::Value { is_on_path }, _, first) => match (is_on_path && taken == Some(self.steps.len()), first) {
                (true, b'{') => (Token::Record(whole_value().inspect(|_| self.is_found = true)?), Expects::Comma),
                _ if depth == MAX_DEPTH => return expected("at most 128 levels of nesting"),
                (is_there, b'[' | b'{') => {
                    self.is_found |= is_there;
                    self.open.push(Container { close: if first == b'[' { b']' } else { b'}' }, is_on_path, items: 0 });
                    (Token::Other(1), Expects::Entry)
                }
                _ if depth == 0 => return expected("an array or an object"),
                (is_there, _) => {
                    let length = whole_value()?;
                    self.is_found |= is_there && first == b'n';
                    (Token::Other(length), Expects::Comma)
                }
            },
            (_, None, first) => {
                self.has_pages = first == b'[' && self.steps.first().is_some_and(|step| step.parse::<usize>().is_err());
                self.is_found = false;
                (Token::Other(0), Expects::Value { is_on_path: true })
            }
            (_, Some(container), byte) if byte == container.close => {
                self.open.pop();
                (if self.open.is_empty() && !self.is_found { Token::Lacking } else { Token::Other(1) }, Expects::Comma)
            }
            (Expects::Comma, _, b',') => (Token::Other(1), Expects::Entry),
            (Expects::Comma, Some(Container { close: b']', .. }), _) => return expected("`,` or `]`"),
            (Expects::Comma, ..) => return expected("`,` or `}`"),
            (Expects::Entry, Some(Container { close: b']', is_on_path, items }), _) => match step {
                None if taken == Some(0) => (Token::Other(0), Expects::Value { is_on_path: true }),
                None if *is_on_path => (Token::Record(whole_value()?), Expects::Comma),
                step => {
                    let is_on_path = *is_on_path && step.is_some_and(|step| step.parse() == Ok(*items));
                    *items += 1;
                    (Token::Other(0), Expects::Value { is_on_path })
                }
            },
            (Expects::Entry, Some(object), b'"') => {
                let (name, rest) = text.split_at(value_end(text, 0)?);
                let colon = text.len() - rest.trim_ascii_start().len();
                if text.get(colon) != Some(&b':') {
                    return Err(SyntaxError { offset: colon, expected: "`:`" });
                }
                let is_step = |step: &String| json::text_of(name, &mut Vec::new()) == Some(step.as_bytes());
                (Token::Other(colon + 1), Expects::Value { is_on_path: object.is_on_path && step.is_some_and(is_step) })
            }
            (Expects::Entry, ..) => return expected("a name in double quotes"),
        };
        self.expects = expects;
        Ok(token)
    }
}

/// What to write, if this object looks like a wrapper around records.
pub fn records_help(object: &[u8]) -> Option<String> {
    let (_, pointer) = longest_array(object, MOST_WRAPPERS)?;
    let mut quoted = Vec::new();
    json::write_string(pointer.as_bytes(), &mut quoted);
    let is_plain = pointer.chars().all(|c| c.is_alphanumeric() || "/_-".contains(c));
    let written = if is_plain { pointer } else { String::from_utf8_lossy(&quoted).into_owned() };
    Some(format!("if the records are the objects inside it, set `json.records`, as in json: {{records: {written}}}"))
}

/// Of the arrays of objects, with its length in bytes.
fn longest_array(object: &[u8], levels: usize) -> Option<(usize, String)> {
    let arrays = json::members(object).flatten().filter_map(|member| {
        let (length, rest) = match json::items(member.value) {
            Some(mut items) => items.next()?.starts_with(b"{").then(|| (member.value.len(), String::new()))?,
            None => longest_array(member.value, levels.checked_sub(1)?)?,
        };
        let step = String::from_utf8_lossy(&member.plain_name()).replace('~', "~0").replace('/', "~1");
        Some((length, format!("/{step}{rest}")))
    });
    arrays.max_by_key(|(length, _)| *length)
}
