//! Applies the differences that binlog_row_value_options=PARTIAL_JSON logs in place of a document.

use tenon_core::{Result, json::text_of};

use super::json::{self, MAX_DEPTH, Printer};
use crate::wire::{Cursor, malformed};

const REPLACE: u8 = 0;
const INSERT: u8 = 1;
const REMOVE: u8 = 2;

/// A document, taken apart only along the paths that change.
enum Node<'a> {
    Stored(u8, Cursor<'a>),
    /// The members of an array have no keys.
    Open {
        is_object: bool,
        members: Vec<(Vec<u8>, Node<'a>)>,
    },
}

enum Leg {
    Key(Vec<u8>),
    Index(usize),
    FromLast(usize),
}

pub fn write(before: &[u8], differences: &[u8], out: &mut Vec<u8>) -> Result<()> {
    let mut document = Node::of(before);
    let mut rest = Cursor(differences);
    while !rest.0.is_empty() {
        let operation = rest.byte()?;
        let path = parse_path(rest.bytes()?).ok_or_else(malformed)?;
        let value = if operation == REMOVE { None } else { Some(Node::of(rest.bytes()?)) };
        match (operation, value, path.split_last()) {
            (REPLACE, Some(value), _) => *document.seek(&path)? = value,
            (INSERT | REMOVE, value, Some((last, parents))) => document.seek(parents)?.edit(last, value)?,
            _ => return Err(malformed()),
        }
    }
    document.print(&mut Printer::new(before.len() + differences.len(), out), 0)
}

impl<'a> Node<'a> {
    fn of(document: &'a [u8]) -> Self {
        let (kind, value) = json::split(document);
        Self::Stored(kind, value)
    }

    fn open(&mut self) -> Result<()> {
        if let Self::Stored(kind, value) = *self
            && let Some(is_object) = json::is_object(kind)
        {
            let mut members = Vec::new();
            json::each_member(kind, value.0, |key, kind, value| {
                members.push((key.unwrap_or_default().to_vec(), Self::Stored(kind, value)));
                Ok(())
            })?;
            *self = Self::Open { is_object, members };
        }
        Ok(())
    }

    fn seek(&mut self, path: &[Leg]) -> Result<&mut Self> {
        let Some((leg, rest)) = path.split_first() else { return Ok(self) };
        self.open()?;
        // What is not an array counts as one that holds only itself.
        if matches!(leg, Leg::Index(0) | Leg::FromLast(0)) && !matches!(self, Self::Open { is_object: false, .. }) {
            return self.seek(rest);
        }
        let (members, place) = self.find(leg)?;
        members[place.map_err(|_| malformed())?].1.seek(rest)
    }

    /// Its members, with the place of the one that the leg names, or else the place where that would go.
    #[expect(clippy::type_complexity)]
    fn find(&mut self, leg: &Leg) -> Result<(&mut Vec<(Vec<u8>, Self)>, Result<usize, usize>)> {
        let Self::Open { is_object, members } = self else { return Err(malformed()) };
        let place = match (leg, *is_object) {
            // The server sorts keys by their length first.
            (Leg::Key(key), true) => members.binary_search_by_key(&(key.len(), key), |(key, _)| (key.len(), key)),
            (Leg::Index(at), false) => Some(*at).filter(|at| *at < members.len()).ok_or(members.len()),
            (Leg::FromLast(back), false) => members.len().checked_sub(back.saturating_add(1)).ok_or(0),
            _ => return Err(malformed()),
        };
        Ok((members, place))
    }

    /// Inserts the value, or with none removes what is there.
    fn edit(&mut self, leg: &Leg, value: Option<Self>) -> Result<()> {
        self.open()?;
        let (members, place) = self.find(leg)?;
        match (value, leg, place) {
            (None, _, Ok(at)) => drop(members.remove(at)),
            (Some(value), Leg::Key(key), Err(at)) => members.insert(at, (key.clone(), value)),
            (Some(value), Leg::Index(_) | Leg::FromLast(_), Ok(at) | Err(at)) => {
                members.insert(at, (Vec::new(), value))
            }
            _ => return Err(malformed()),
        }
        Ok(())
    }

    fn print(&self, printer: &mut Printer<'_>, depth: usize) -> Result<()> {
        match self {
            Self::Stored(kind, value) => printer.value(*kind, *value, depth),
            Self::Open { is_object, members } => printer.enclose(*is_object, |printer| {
                members.iter().try_for_each(|(key, member)| {
                    printer.start_member(is_object.then_some(key))?;
                    member.print(printer, depth + 1)
                })
            }),
        }
    }
}

/// Such as `$.a."b c"[3][last-1]`.
fn parse_path(text: &[u8]) -> Option<Vec<Leg>> {
    let mut rest = text.strip_prefix(b"$")?;
    let mut legs = Vec::new();
    while !rest.is_empty() && legs.len() < MAX_DEPTH {
        let length = match rest {
            [b'.', b'"', quoted @ ..] => {
                let mut is_escaped = false;
                let end = quoted.iter().position(|&byte| {
                    let ends = byte == b'"' && !is_escaped;
                    is_escaped = byte == b'\\' && !is_escaped;
                    ends
                })?;
                legs.push(Leg::Key(text_of(&rest[1..end + 3], &mut Vec::new())?.to_vec()));
                end + 3
            }
            [b'.', name @ ..] => {
                let end = name.iter().position(|byte| b".[".contains(byte)).unwrap_or(name.len());
                legs.push(Leg::Key(name[..end].to_vec()));
                end + 1
            }
            [b'[', inside @ ..] => {
                let index = std::str::from_utf8(&inside[..inside.iter().position(|&byte| byte == b']')?]).ok()?;
                legs.push(match index.strip_prefix("last") {
                    Some("") => Leg::FromLast(0),
                    Some(back) => Leg::FromLast(back.strip_prefix('-')?.parse().ok()?),
                    None => Leg::Index(index.parse().ok()?),
                });
                index.len() + 2
            }
            _ => return None,
        };
        rest = &rest[length..];
    }
    rest.is_empty().then_some(legs)
}
