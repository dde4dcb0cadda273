//! A validating scanner. It assumes that its input is UTF-8, which callers check a block at a time.

use std::borrow::Cow;

use crate::Error;

pub const MAX_DEPTH: usize = 128;
const AN_OBJECT: &str = "an object";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SyntaxError {
    pub offset: usize,
    pub expected: &'static str,
}

impl From<SyntaxError> for Error {
    fn from(error: SyntaxError) -> Self {
        if error.expected == AN_OBJECT {
            return Error::failed("invalid JSON record: it is not an object")
                .with_help("write one object for each record");
        }
        Error::failed(format!("invalid JSON at byte {}: expected {}", error.offset + 1, error.expected))
    }
}

type Scan<T> = Result<T, SyntaxError>;

#[cold]
fn expected<T>(offset: usize, expected: &'static str) -> Scan<T> {
    Err(SyntaxError { offset, expected })
}

/// Python and JavaScript print these where JSON has no word.
#[cold]
fn no_value<T>(text: &[u8], at: usize, what: &'static str) -> Scan<T> {
    let is_here = |word: &&str| text.get(at..).is_some_and(|rest| rest.starts_with(word.as_bytes()));
    match ["NaN", "Infinity"].iter().any(is_here) {
        true => expected(at, "a number, and JSON has no NaN or Infinity: write null, or put the word in quotes"),
        false => expected(at, what),
    }
}

#[inline(always)]
pub(super) fn skip_space(text: &[u8], mut at: usize) -> usize {
    while let Some(b' ' | b'\t' | b'\r' | b'\n') = text.get(at) {
        at += 1;
    }
    at
}

/// The first quote, backslash or control character from `at` on, found eight bytes at a time.
#[inline(always)]
pub(super) fn next_special(text: &[u8], mut at: usize) -> usize {
    const ONES: u64 = u64::MAX / 255;
    while let Some(chunk) = text.get(at..).and_then(<[u8]>::first_chunk) {
        let word = u64::from_le_bytes(*chunk);
        let below = |word: u64, limit: u64| word.wrapping_sub(ONES * limit) & !word;
        let found = (below(word ^ (ONES * 0x22), 1) | below(word ^ (ONES * 0x5c), 1) | below(word, 0x20)) & (ONES << 7);
        if found != 0 {
            return at + found.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    while text.get(at).is_some_and(|&byte| byte != b'"' && byte != b'\\' && byte >= 0x20) {
        at += 1;
    }
    at
}

/// The end of the string whose opening quote is at `at`, and whether it has escapes.
#[inline(always)]
fn string_end(text: &[u8], mut at: usize) -> Scan<(usize, bool)> {
    let mut escaped = false;
    at += 1;
    loop {
        at = next_special(text, at);
        at += match text.get(at) {
            Some(b'"') => return Ok((at + 1, escaped)),
            Some(b'\\') => match text.get(at + 1) {
                Some(b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't') => 2,
                Some(b'u') if hex_unit(&text[at + 2..]).is_some() => 6,
                _ => return expected(at, "a valid escape"),
            },
            _ => return expected(at, "a closing quote"),
        };
        escaped = true;
    }
}

fn hex_unit(text: &[u8]) -> Option<u16> {
    text.get(..4)?.iter().try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16))
}

/// The items of a valid array, or `None` for any other value.
pub fn items(value: &[u8]) -> Option<impl Iterator<Item = &[u8]>> {
    let mut rest = value.strip_prefix(b"[")?;
    Some(std::iter::from_fn(move || {
        let start = rest.trim_ascii_start();
        let (item, after) = start.split_at(value_end(start, 0).ok()?);
        rest = after.trim_ascii_start().get(1..)?;
        Some(item)
    }))
}

#[inline(always)]
fn digits_end(text: &[u8], start: usize) -> Scan<usize> {
    let mut at = start;
    while text.get(at).is_some_and(u8::is_ascii_digit) {
        at += 1;
    }
    if at > start { Ok(at) } else { no_value(text, at, "a digit") }
}

#[inline(always)]
fn number_end(text: &[u8], mut at: usize) -> Scan<usize> {
    at += usize::from(text.get(at) == Some(&b'-'));
    at = if text.get(at) == Some(&b'0') { at + 1 } else { digits_end(text, at)? };
    if text.get(at) == Some(&b'.') {
        at = digits_end(text, at + 1)?;
    }
    if let Some(b'e' | b'E') = text.get(at) {
        at = digits_end(text, at + 1 + usize::from(matches!(text.get(at + 1), Some(b'+' | b'-'))))?;
    }
    Ok(at)
}

/// Checks the value that starts at `at`, or after space there, and returns its end.
pub fn value_end(text: &[u8], at: usize) -> Scan<usize> {
    nested_value_end(text, skip_space(text, at), 0)
}

#[inline(always)]
pub(super) fn nested_value_end(text: &[u8], at: usize, depth: usize) -> Scan<usize> {
    match text.get(at) {
        Some(b'"') => Ok(string_end(text, at)?.0),
        Some(b'-' | b'0'..=b'9') => number_end(text, at),
        Some(b'{' | b'[') => container_end(text, at, depth + 1),
        Some(b'n') if text[at..].starts_with(b"null") => Ok(at + 4),
        Some(b't') if text[at..].starts_with(b"true") => Ok(at + 4),
        Some(b'f') if text[at..].starts_with(b"false") => Ok(at + 5),
        _ => no_value(text, at, "a value"),
    }
}

fn container_end(text: &[u8], mut at: usize, depth: usize) -> Scan<usize> {
    if depth > MAX_DEPTH {
        return expected(at, "at most 128 levels of nesting");
    }
    if text[at] == b'{' {
        let mut members = Members { text, at, depth, state: State::First };
        while members.advance()?.is_some() {}
        return Ok(members.at);
    }
    at = skip_space(text, at + 1);
    if text.get(at) == Some(&b']') {
        return Ok(at + 1);
    }
    loop {
        at = skip_space(text, nested_value_end(text, at, depth)?);
        match text.get(at) {
            Some(b',') => at = skip_space(text, at + 1),
            Some(b']') => return Ok(at + 1),
            _ => return expected(at, "`,` or `]`"),
        }
    }
}

/// One member of an object, as it was written.
#[derive(Clone, Copy, Debug)]
pub struct Member<'a> {
    /// With its quotes.
    pub name: &'a [u8],
    pub value: &'a [u8],
    escaped: bool,
}

impl<'a> Member<'a> {
    /// Without quotes or escapes.
    #[inline]
    pub fn plain_name(&self) -> Cow<'a, [u8]> {
        let written = &self.name[1..self.name.len() - 1];
        let unescaped = self.escaped.then(|| unescape(written, &mut Vec::new()).map(<[u8]>::to_vec)).flatten();
        unescaped.map_or(Cow::Borrowed(written), Cow::Owned)
    }

    /// Compares after unescaping.
    #[inline(always)]
    pub fn is_named(&self, name: &[u8]) -> bool {
        if self.escaped {
            return *self.plain_name() == *name;
        }
        self.name.len() == name.len() + 2 && &self.name[1..=name.len()] == name
    }
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    First,
    Later,
    Done,
}

/// The members of an object, checked as they are read.
pub struct Members<'a> {
    text: &'a [u8],
    at: usize,
    depth: usize,
    state: State,
}

#[inline]
pub fn members(object: &[u8]) -> Members<'_> {
    Members { text: object, at: 0, depth: 1, state: State::First }
}

impl<'a> Members<'a> {
    /// Where the member last read ends.
    pub fn offset(&self) -> usize {
        self.at
    }

    /// Checks the rest of the object, and that only space follows it.
    #[inline]
    pub fn finish(mut self) -> Scan<()> {
        while self.advance()?.is_some() {}
        let end = skip_space(self.text, self.at);
        if end == self.text.len() { Ok(()) } else { expected(end, "nothing after the object") }
    }

    #[inline(always)]
    fn advance(&mut self) -> Scan<Option<Member<'a>>> {
        let text = self.text;
        let mut at = skip_space(text, self.at);
        match (std::mem::replace(&mut self.state, State::Done), text.get(at)) {
            (State::Later, Some(b',')) => at = skip_space(text, at + 1),
            (State::Later, Some(b'}')) => {
                self.at = at + 1;
                return Ok(None);
            }
            (State::Later, _) => return expected(at, "`,` or `}`"),
            (State::First, Some(b'{')) => {
                at = skip_space(text, at + 1);
                if text.get(at) == Some(&b'}') {
                    self.at = at + 1;
                    return Ok(None);
                }
            }
            (State::First, _) => return expected(at, AN_OBJECT),
            (State::Done, _) => return Ok(None),
        }
        if text.get(at) != Some(&b'"') {
            return expected(at, "a name in double quotes");
        }
        let (name_end, escaped) = string_end(text, at)?;
        let colon = skip_space(text, name_end);
        if text.get(colon) != Some(&b':') {
            return expected(colon, "`:`");
        }
        let value_start = skip_space(text, colon + 1);
        self.at = nested_value_end(text, value_start, self.depth)?;
        self.state = State::Later;
        Ok(Some(Member { name: &text[at..name_end], value: &text[value_start..self.at], escaped }))
    }
}

impl<'a> Iterator for Members<'a> {
    type Item = Scan<Member<'a>>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        self.advance().transpose()
    }
}

/// The text of a scanned value: a string unescaped, and anything else as it was written.
/// `None` for half a surrogate pair, which no text can hold.
#[inline]
pub fn text_of<'a>(value: &'a [u8], scratch: &'a mut Vec<u8>) -> Option<&'a [u8]> {
    let [b'"', content @ .., b'"'] = value else { return Some(value) };
    if next_special(content, 0) == content.len() { Some(content) } else { unescape(content, scratch) }
}

fn unescape<'a>(mut rest: &[u8], out: &'a mut Vec<u8>) -> Option<&'a [u8]> {
    out.clear();
    while let Some(at) = memchr::memchr(b'\\', rest) {
        out.extend_from_slice(&rest[..at]);
        rest = &rest[at..];
        let (character, length) = match *rest.get(1)? {
            b'b' => ('\x08', 2),
            b'f' => ('\x0c', 2),
            b'n' => ('\n', 2),
            b'r' => ('\r', 2),
            b't' => ('\t', 2),
            b'u' => {
                let second = rest.get(6..).and_then(|next| hex_unit(next.strip_prefix(b"\\u")?));
                let character = char::decode_utf16([hex_unit(&rest[2..])?].into_iter().chain(second)).next()?.ok()?;
                (character, 6 * character.len_utf16())
            }
            other => (char::from(other), 2),
        };
        out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        rest = &rest[length..];
    }
    out.extend_from_slice(rest);
    Some(out)
}
