//! Finds the records of JSON Lines, of one array, or of values printed over several lines.

use memchr::{memchr, memchr_iter, memchr2};
use tenon_core::json::value_end;
use tenon_core::{Error, Result};

use crate::window::Window;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Layout {
    Unknown,
    /// Only in lines can a reader find its way past a record that does not parse.
    Lines,
    LinesEndingInCr,
    Values,
    ArrayStart,
    ArrayItems,
    ArrayClosed,
}

pub struct Splitter {
    window: Window,
    layout: Layout,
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
    pub fn new(window: Window) -> Self {
        Self { window, layout: Layout::Unknown, returned: (0, 0) }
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
        let in_array = matches!(self.layout, Layout::ArrayStart | Layout::ArrayItems);
        let (skipped, next_layout) = match (self.layout, text.first()) {
            (_, None) if !at_end => return Ok(Step::NeedMore),
            (_, None) if in_array => return Err(self.broken(0, "`]`")),
            (_, None) => return Ok(Step::End),
            (layout, Some(b' ' | b'\t' | b'\r' | b'\n')) => (1, layout),
            (Layout::Lines, _) => {
                let length = memchr(b'\n', text).map(|end| end + 1).or(at_end.then_some(text.len()));
                return Ok(length.map_or(Step::NeedMore, |length| Step::Record { length, lines: 1 }));
            }
            (Layout::LinesEndingInCr, _) => {
                let length = memchr2(b'\r', b'\n', text).or(at_end.then_some(text.len()));
                return Ok(length.map_or(Step::NeedMore, |length| Step::Record { length, lines: 0 }));
            }
            (Layout::Unknown, _) => match detect(text, at_end) {
                None => return Ok(Step::NeedMore),
                Some(layout) => (usize::from(layout == Layout::ArrayStart), layout),
            },
            (Layout::ArrayStart | Layout::ArrayItems, Some(b']')) => (1, Layout::ArrayClosed),
            (Layout::ArrayItems, Some(b',')) => (1, Layout::ArrayStart),
            (Layout::ArrayItems, _) => return Err(self.broken(0, "`,` or `]`")),
            (Layout::ArrayClosed, _) => return Err(self.broken(0, "nothing after the array")),
            (Layout::Values | Layout::ArrayStart, _) => return self.value(),
        };
        let is_lone_cr = self.layout == Layout::LinesEndingInCr && text[0] == b'\r' && text.get(1) != Some(&b'\n');
        let lines = u64::from(skipped == 1 && (text[0] == b'\n' || is_lone_cr));
        self.window.consume(skipped, lines);
        self.layout = next_layout;
        Ok(Step::Skip)
    }

    fn value(&mut self) -> Result<Step> {
        let text = self.window.text();
        // The scanner may stop at the start of a word or an escape that the window cuts short.
        let near_end = |offset: usize| !self.window.at_end && memchr(b'\n', &text[offset.min(text.len())..]).is_none();
        match value_end(text, 0) {
            Ok(length) if length == text.len() && !self.window.at_end => Ok(Step::NeedMore),
            Ok(length) => {
                let lines = memchr_iter(b'\n', &text[..length]).count() as u64;
                self.layout = if self.layout == Layout::Values { Layout::Values } else { Layout::ArrayItems };
                Ok(Step::Record { length, lines })
            }
            Err(error) if near_end(error.offset) => Ok(Step::NeedMore),
            Err(error) => Err(self.broken(error.offset, error.expected)),
        }
    }

    fn broken(&self, offset: usize, expected: &str) -> Error {
        let text = self.window.text();
        let line = self.window.line + memchr_iter(b'\n', &text[..offset.min(text.len())]).count() as u64;
        Error::failed(format!("line {line}: invalid JSON: expected {expected}"))
            .with_help("mend the file, which may be cut short; only JSON Lines can be read on past a broken record")
    }
}

/// `None` until enough text has come to tell.
fn detect(text: &[u8], at_end: bool) -> Option<Layout> {
    if text[0] == b'[' {
        // A list of other things than objects is more likely a bad first line than a file of records.
        return match text[1..].trim_ascii_start().first() {
            None if !at_end => None,
            None | Some(b'{' | b']') => Some(Layout::ArrayStart),
            Some(_) => Some(Layout::Lines),
        };
    }
    let line_end = memchr2(b'\r', b'\n', text).or(at_end.then_some(text.len()))?;
    let spans_lines = text[..line_end].trim_ascii() == b"{" || value_end(text, 0).is_ok_and(|end| end > line_end);
    match text[line_end..].iter().find(|&&byte| byte != b'\r') {
        _ if spans_lines => Some(Layout::Values),
        None if !at_end => None,
        None | Some(b'\n') => Some(Layout::Lines),
        Some(_) => Some(Layout::LinesEndingInCr),
    }
}
