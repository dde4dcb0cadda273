//! A file has one decimal mark: the stated one, or else the one that its numbers show. Other marks stand between thousands.

use crate::text::parse_integer;

const GROUP_MARKS: [char; 7] = ['.', ',', ' ', '\u{a0}', '\u{202f}', '\'', '’'];

pub struct DecimalMark {
    mark: Option<char>,
    /// Whether the mark also decides `1.234` and `1,234`.
    is_sure: bool,
    /// For `1.234` otherwise.
    may_assume_point: bool,
    plain: String,
    swapped: Vec<u8>,
}

/// Why a cell gives no number.
pub enum Unread {
    Doubtful,
    OtherMark,
    NoNumber,
}

impl DecimalMark {
    /// `shown` are the marks of the first numbers. Semicolons are used where the mark is a comma; in other files, one
    /// stray `1,5` must not make thousands of `1.234`.
    pub fn new(stated: Option<char>, shown: &[char], delimiter: u8) -> Self {
        let agreed = shown.first().copied().filter(|first| shown.iter().all(|mark| mark == first));
        let is_sure = stated.is_some() || agreed.is_some_and(|mark| mark == '.' || delimiter == b';');
        Self {
            mark: stated.or(agreed),
            is_sure,
            may_assume_point: shown.is_empty() && delimiter != b';',
            plain: String::new(),
            swapped: Vec::new(),
        }
    }

    /// The quick way, for a number with no marks between thousands. It is right if it parses.
    #[inline(always)]
    pub fn pointed<'a>(&'a mut self, cell: &'a [u8]) -> Option<&'a [u8]> {
        match self.mark {
            Some('.') => Some(cell),
            _ if cell.contains(&b'.') => None,
            Some(_) if self.is_sure || !matches!(cell.trim_ascii(), [.., b',', _, _, _]) => {
                self.swapped.clear();
                self.swapped.extend(cell.iter().map(|&byte| if byte == b',' { b'.' } else { byte }));
                Some(&self.swapped)
            }
            _ => Some(cell),
        }
    }

    /// The number with a decimal point, and no other marks.
    pub fn respell(&mut self, number: &str, is_integer: bool) -> Result<&str, Unread> {
        let is_assumed = could_be_either(number) && !self.is_sure;
        if is_assumed && (is_integer || !self.may_assume_point || number.contains(',') || self.mark == Some(',')) {
            return Err(Unread::Doubtful);
        }
        self.mark = self.mark.or(is_assumed.then_some('.')).or_else(|| shown_mark(number, is_integer));
        match respell(number, self.mark.unwrap_or('.'), &mut self.plain) {
            Some(()) => Ok(&self.plain),
            None => Err(shown_mark(number, false).map_or(Unread::NoNumber, |_| Unread::OtherMark)),
        }
    }
}

/// The last point or comma is the decimal mark, unless it is repeated. `None` if the number would read with either.
pub fn shown_mark(number: &str, is_integer: bool) -> Option<char> {
    let last = number.chars().rfind(|c| matches!(c, '.' | ',')).filter(|_| !could_be_either(number))?;
    let mark = if (number.matches(last).count() == 1) == (last == '.') { '.' } else { ',' };
    let mut plain = String::new();
    respell(number, mark, &mut plain)?;
    let fits = if is_integer { parse_integer(plain.as_bytes()).is_some() } else { plain.parse::<f64>().is_ok() };
    fits.then_some(mark)
}

/// Such as `1,234` and `1.234`.
fn could_be_either(number: &str) -> bool {
    let digits = split_sign(number).1;
    ['.', ','].into_iter().any(|mark| digits.matches(mark).count() == 1 && is_grouped(digits, mark))
}

fn split_sign(number: &str) -> (&str, &str) {
    match number.strip_prefix(['-', '−']) {
        Some(digits) => ("-", digits),
        None => number.strip_prefix('+').map_or(("", number), |digits| ("+", digits)),
    }
}

fn is_grouped(whole: &str, mark: char) -> bool {
    !whole.starts_with('0')
        && whole.split(mark).enumerate().all(|(at, group)| {
            (group.len() == 3 || (at == 0 && (1..3).contains(&group.len())))
                && group.bytes().all(|b| b.is_ascii_digit())
        })
}

/// Writes the number with a decimal point and no other marks. `None` if its marks are out of place.
fn respell(number: &str, decimal_mark: char, plain: &mut String) -> Option<()> {
    let (sign, digits) = split_sign(number);
    let (whole, fraction) = digits.split_once(decimal_mark).map_or((digits, None), |(a, b)| (a, Some(b)));
    let group_mark = whole.chars().find(|c| GROUP_MARKS.contains(c));
    if group_mark.is_some_and(|mark| !is_grouped(whole, mark)) || fraction.is_some_and(|f| f.contains(GROUP_MARKS)) {
        return None;
    }
    plain.replace_range(.., sign);
    plain.extend(whole.chars().filter(|&c| Some(c) != group_mark));
    plain.extend(fraction.into_iter().flat_map(|fraction| [".", fraction]));
    Some(())
}
