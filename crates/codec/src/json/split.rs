//! Finds the records of JSON Lines, of values printed over several lines, or of an array in a document.

use memchr::{memchr, memchr_iter, memchr2};
use tenon_core::json::{SyntaxError, value_end};
use tenon_core::{Error, Result};

use super::descent::{Descent, Token};
use crate::window::Window;

/// The scanner stops at the start of a word or an escape that is cut short, and none is longer.
const LONGEST_WORD: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Layout {
    Unknown,
    /// Only in lines can a reader find its way past a record that does not parse.
    Lines,
    LinesEndingInCr,
    Values,
    Inside,
}

pub struct Splitter {
    window: Window,
    layout: Layout,
    pointer: Option<String>,
    descent: Descent,
    /// The bytes and lines of the record last returned.
    returned: (usize, u64),
}

enum Step {
    Record { length: usize, lines: u64 },
    Skip,
    NeedMore,
    End,
}

impl Splitter {
    /// `pointer` is `json.records`.
    pub fn new(window: Window, pointer: Option<&str>) -> Self {
        let layout = if pointer.is_some() { Layout::Inside } else { Layout::Unknown };
        Self { window, layout, pointer: pointer.map(str::to_owned), descent: Descent::new(pointer), returned: (0, 0) }
    }

    /// The next record and its line. `before_read` runs ahead of each read.
    #[inline]
    pub fn next(&mut self, mut before_read: impl FnMut() -> Result<()>) -> Result<Option<(&[u8], u64)>> {
        self.window.consume(self.returned.0, self.returned.1);
        loop {
            match self.step()? {
                Step::Record { length, lines } => {
                    self.returned = (length, lines);
                    return Ok(Some((self.window.text()[..length].trim_ascii_end(), self.window.line)));
                }
                Step::Skip => {}
                Step::NeedMore => before_read().and_then(|()| self.window.extend())?,
                Step::End => return Ok(None),
            }
        }
    }

    #[inline]
    fn step(&mut self) -> Result<Step> {
        let text = self.window.text();
        let at_end = self.window.at_end;
        Ok(match (self.layout, text.first()) {
            (_, None) if !at_end => Step::NeedMore,
            (_, None) => match self.descent.owed() {
                Some(close) => return Err(self.broken(0, &format!("`{}`", char::from(close)))),
                None => Step::End,
            },
            (layout, Some(&space @ (b' ' | b'\t' | b'\r' | b'\n'))) => {
                let is_lone_cr = layout == Layout::LinesEndingInCr && space == b'\r' && text.get(1) != Some(&b'\n');
                self.window.consume(1, u64::from(space == b'\n' || is_lone_cr));
                Step::Skip
            }
            (Layout::Lines, _) => {
                let length = memchr(b'\n', text).map(|end| end + 1).or(at_end.then_some(text.len()));
                length.map_or(Step::NeedMore, |length| Step::Record { length, lines: 1 })
            }
            (Layout::LinesEndingInCr, _) => {
                let length = memchr2(b'\r', b'\n', text).or(at_end.then_some(text.len()));
                length.map_or(Step::NeedMore, |length| Step::Record { length, lines: 0 })
            }
            (Layout::Unknown, _) => detect(text, at_end).map_or(Step::NeedMore, |layout| {
                self.layout = layout;
                Step::Skip
            }),
            (Layout::Values | Layout::Inside, _) => return self.token(),
        })
    }

    fn token(&mut self) -> Result<Step> {
        let text = self.window.text();
        let at_end = self.window.at_end;
        let token = match self.layout {
            Layout::Inside => self.descent.next(text, at_end),
            _ => value_end(text, 0).map(Token::Record),
        };
        let lines = |length: usize| memchr_iter(b'\n', &text[..length]).count() as u64;
        match token {
            Ok(Token::Record(length)) if self.layout == Layout::Values && length == text.len() && !at_end => {
                Ok(Step::NeedMore)
            }
            Ok(Token::Record(length)) => Ok(Step::Record { length, lines: lines(length) }),
            Ok(Token::Other(length)) => {
                self.window.consume(length, lines(length));
                Ok(Step::Skip)
            }
            Ok(Token::Lacking) => {
                let pointer = self.pointer.as_deref().unwrap_or_default();
                Err(Error::failed(format!("line {}: the document has no records at `{pointer}`", self.window.line))
                    .with_help("correct `json.records`, which is a JSON pointer such as /data/items"))
            }
            Err(error) if !at_end && is_cut_short(text, error) => Ok(Step::NeedMore),
            Err(error) => Err(self.broken(error.offset, error.expected)),
        }
    }

    fn broken(&self, offset: usize, expected: &str) -> Error {
        let text = self.window.text();
        let line = self.window.line + memchr_iter(b'\n', &text[..offset.min(text.len())]).count() as u64;
        Error::failed(format!("line {line}: invalid JSON: expected {expected}"))
            .with_help("fix the file, which may be cut short; only JSON Lines can be read on past a broken record")
    }
}

/// Whether more text could mend it.
fn is_cut_short(text: &[u8], error: SyntaxError) -> bool {
    let rest = text.get(error.offset..).unwrap_or_default();
    rest.len() < LONGEST_WORD && !rest.contains(&b'\n')
}

/// `None` until enough text has come to tell.
fn detect(text: &[u8], at_end: bool) -> Option<Layout> {
    if text[0] == b'[' {
        // A list of other things than objects is more likely a bad first line than a file of records.
        return match text[1..].trim_ascii_start().first() {
            None if !at_end => None,
            None | Some(b'{' | b']') => Some(Layout::Inside),
            Some(_) => Some(Layout::Lines),
        };
    }
    let line_end = memchr2(b'\r', b'\n', text).or(at_end.then_some(text.len()))?;
    let lines_in =
        |text: &[u8]| text.split(|byte| b"\r\n".contains(byte)).filter(|line| !line.trim_ascii().is_empty()).count();
    let spans_lines = match value_end(text, 0) {
        _ if text[..line_end].trim_ascii() == b"{" => true,
        Ok(end) => end > line_end,
        // A record that was cut off can take the next line for its value, but not two.
        Err(error) if lines_in(&text[..error.offset.min(text.len())]) > 2 => true,
        Err(error) if !at_end && is_cut_short(text, error) => return None,
        Err(_) => false,
    };
    match text[line_end..].iter().find(|&&byte| byte != b'\r') {
        _ if spans_lines => Some(Layout::Values),
        None if !at_end => None,
        None | Some(b'\n') => Some(Layout::Lines),
        Some(_) => Some(Layout::LinesEndingInCr),
    }
}
