//! Functions of text. They count characters, and match bytes exactly.

use tenon_core::catalog::{Case, Integer, TextType};
use tenon_core::{Name, Result};

use super::library::{Library, give, wrong_type};
use crate::expr::Expr;
use crate::kernel::{Fault, Kernel, flags, slices, texts, wholes};
use crate::types::{Claim, Text, Type};

const MOST_BYTES: usize = 16 << 20;
const TOO_LONG: Fault = "a text would have more than 16 MiB";

#[derive(Clone, Copy, PartialEq)]
pub enum Ends {
    Start,
    End,
    Both,
}

/// The characters from one place up to another, counted from zero.
fn between(text: &str, start: i128, end: i128) -> &str {
    let place = |text: &str, count: i128| match usize::try_from(count.max(0)) {
        Ok(count) if count < text.len() => text.char_indices().nth(count).map_or(text.len(), |(at, _)| at),
        _ => text.len(),
    };
    let rest = &text[place(text, start)..];
    &rest[..place(rest, end.saturating_sub(start.max(0)))]
}

fn length(text: &str) -> i128 {
    text.chars().count() as i128
}

/// Whether it is binary, or has one byte for each character.
fn compares_bytes(collation: &str) -> bool {
    let wide = ["utf", "ucs2", "big5", "gb", "sjis", "ujis", "euc", "cp932"];
    collation.ends_with("_bin") || !wide.iter().any(|charset| collation.starts_with(charset))
}

fn count_type() -> Type {
    Type::Int(Integer::signed(32))
}

impl Library<'_> {
    /// A function of some texts and then some integers, whose result has the collation of the texts.
    fn of_texts(&self, name: &'static str, mut args: Vec<Expr>, texts: usize, kernel: Kernel) -> Result<Expr> {
        let counts = args.split_off(texts.min(args.len()));
        let mut args = self.as_texts(args)?;
        let ty = args[0].ty.clone();
        args.extend(counts.into_iter().map(|count| self.as_integer(count)).collect::<Result<Vec<_>>>()?);
        Ok(Expr::function(name, ty, args, kernel))
    }

    pub(super) fn as_texts(&self, args: Vec<Expr>) -> Result<Vec<Expr>> {
        self.unify(args.into_iter().map(|arg| self.as_text(arg)).collect::<Result<_>>()?)
    }

    /// `citext` has its own, which ignore case.
    fn searching(&self, args: Vec<Expr>) -> Result<Vec<Expr>> {
        match args.iter().find(|arg| arg.ty.text().is_some_and(|text| text.kind == TextType::Caseless)) {
            Some(arg) => Err(arg.refusal("Tenon cannot search a citext in this way", "cast it to text")),
            None => Ok(args),
        }
    }

    /// A `char(n)` with its padding, as the functions that take one see it.
    pub(super) fn with_padding(&self, text: Expr) -> Result<Expr> {
        match text.ty.text().map(|own| own.kind) {
            Some(TextType::Padded(Some(width))) => self.pad(Ends::End, vec![text, self.integer(width.into())]),
            Some(TextType::Padded(None)) => {
                Err(text.refusal("the padding of this char is not known", "cast it to text"))
            }
            _ => Ok(text),
        }
    }

    pub fn collate(&self, text: Expr, collation: &Name) -> Result<Expr> {
        self.catalog.is_binary(collation).map_err(|error| error.at(collation.span))?;
        let text = if text.ty.text().is_some() { text } else { self.as_text(text)? };
        let kind = text.ty.text().map_or(TextType::Text, |own| own.kind);
        Ok(text.retyped(Type::Text(Text { kind, collation: collation.as_str().into(), claim: Claim::Explicit })))
    }

    /// `CONVERT(... USING utf8mb4)`.
    pub fn in_unicode(&self, text: Expr) -> Result<Expr> {
        Ok(self.as_text(text)?.retyped(Type::Text(Text { claim: Claim::Column, ..self.default_text() })))
    }

    pub fn change_case(&self, case: Case, text: Expr) -> Result<Expr> {
        let text = self.as_text(text)?;
        let letters = self.letters_of(&text, case)?;
        let of_ascii =
            Vec::from_iter(('\0'..='\x7f').map(|own| letters.changed.get(&own).cloned().unwrap_or(own.into())));
        let kernel = texts(move |row, out| {
            let text = row.text(0)?;
            // Only its neighbours say which sigma is meant.
            let lowered = (letters.has_final_sigma && text.contains('Σ')).then(|| text.to_lowercase());
            for letter in lowered.as_deref().unwrap_or(text).chars() {
                match of_ascii.get(letter as usize).or_else(|| letters.changed.get(&letter)) {
                    Some(changed) => out.push_str(changed),
                    None => out.push(letter),
                }
            }
            Some(())
        });
        Ok(Expr::function(if case == Case::Lower { "lower" } else { "upper" }, text.ty.clone(), [text], kernel))
    }

    pub fn count_characters(&self, text: Expr) -> Result<Expr> {
        if text.ty == Type::Bytes {
            return self.count_bytes(text);
        }
        Ok(Expr::function("length", count_type(), [self.as_text(text)?], wholes(|row| row.text(0).map(length))))
    }

    pub fn count_bytes(&self, text: Expr) -> Result<Expr> {
        let bytes = self.as_bytes(self.with_padding(text)?)?;
        Ok(Expr::function("length", count_type(), [bytes], wholes(|row| Some(row.bytes(0)?.len() as i128))))
    }

    /// As Postgres's `concat` takes each argument.
    fn as_output(&self, value: Expr) -> Result<Expr> {
        match value.ty {
            Type::Bool if !self.is_mysql() => {
                Ok(value.implicit(self.text_type(), slices(|row| Some(if row.flag(0)? { "t" } else { "f" }))))
            }
            _ => self.printed(self.with_padding(value)?),
        }
    }

    /// Postgres leaves nulls out, and MySQL gives null.
    pub fn concat(&self, args: Vec<Expr>) -> Result<Expr> {
        let args = args.into_iter().map(|arg| self.as_output(arg)).collect::<Result<_>>()?;
        self.joined(args, !self.is_mysql())
    }

    /// `||`.
    pub fn append(&self, left: Expr, right: Expr) -> Result<Expr> {
        let is_text = |side: &Expr| side.ty.is_open() || side.ty.text().is_some();
        let is_other = |side: &&Expr| matches!(side.ty, Type::Json { is_binary: true } | Type::Bytes);
        if let Some(other) =
            [&left, &right].into_iter().find(is_other).or((!is_text(&left) && !is_text(&right)).then_some(&left))
        {
            return Err(wrong_type(other, "a text"));
        }
        self.joined(vec![self.printed(left)?, self.printed(right)?], false)
    }

    fn joined(&self, args: Vec<Expr>, skips_nulls: bool) -> Result<Expr> {
        let kernel = texts(move |row, out| {
            for at in 0..row.arguments() {
                out.push_str(row.text(at).or(skips_nulls.then_some(""))?);
            }
            Some(())
        });
        self.of_texts("concat", args, usize::MAX, kernel)
    }

    pub fn concat_with(&self, mut args: Vec<Expr>) -> Result<Expr> {
        let items = args.split_off(1).into_iter().map(|arg| self.as_output(arg));
        args.extend(items.collect::<Result<Vec<_>>>()?);
        let kernel = texts(|row, out| {
            let separator = row.text(0)?;
            for (at, item) in (1..row.arguments()).filter_map(|at| row.text(at)).enumerate() {
                out.extend([if at > 0 { separator } else { "" }, item]);
            }
            Some(())
        });
        self.of_texts("concat_ws", args, usize::MAX, kernel)
    }

    pub fn substring(&self, args: Vec<Expr>) -> Result<Expr> {
        if let Some(pattern) = args[1..].iter().find(|arg| arg.ty == Type::Unknown) {
            return Err(wrong_type(pattern, "an integer"));
        }
        let is_mysql = self.is_mysql();
        let may_fail = !is_mysql && args.get(2).is_some_and(|count| count.as_whole().is_none_or(|count| count < 0));
        let kernel = texts(move |row, out| {
            let text = row.text(0)?;
            let count = if row.arguments() > 2 { row.whole(2)? } else { i128::MAX };
            let start = match row.whole(1)? {
                _ if count < 0 && !is_mysql => return Some(Err("a substring has a negative length")),
                // MySQL counts back from the end, and gives nothing from before the start.
                place @ ..=0 if is_mysql => Some(length(text) + place).filter(|start| *start >= 0).unwrap_or(i128::MAX),
                place => place - 1,
            };
            out.push_str(between(text, start, start.saturating_add(count)));
            Some(Ok(()))
        });
        self.of_texts("substring", args, 1, Kernel { may_fail, ..kernel })
    }

    /// `left` or `right`. For a negative count, Postgres gives all but so many.
    pub fn take(&self, end: Ends, args: Vec<Expr>) -> Result<Expr> {
        let is_mysql = self.is_mysql();
        let kernel = slices(move |row| {
            let text = row.text(0)?;
            let count = row.whole(1).map(|count| if count < 0 && !is_mysql { length(text) + count } else { count })?;
            Some(if end == Ends::Start {
                between(text, 0, count)
            } else {
                between(text, length(text) - count, i128::MAX)
            })
        });
        self.of_texts(if end == Ends::Start { "left" } else { "right" }, args, 1, kernel)
    }

    /// Postgres removes any of the second's characters, and MySQL the second as a whole.
    pub fn trim(&self, ends: Ends, args: Vec<Expr>) -> Result<Expr> {
        let is_mysql = self.is_mysql();
        let kernel = slices(move |row| {
            let mut text = row.text(0)?;
            let removed = if row.arguments() > 1 { row.text(1)? } else { " " };
            let is_removed = |own: char| removed.contains(own);
            if ends != Ends::End {
                text = if is_mysql { text.trim_start_matches(removed) } else { text.trim_start_matches(is_removed) };
            }
            if ends != Ends::Start {
                text = if is_mysql { text.trim_end_matches(removed) } else { text.trim_end_matches(is_removed) };
            }
            Some(text)
        });
        self.of_texts("trim", args, 2, kernel)
    }

    pub fn replace(&self, args: Vec<Expr>) -> Result<Expr> {
        let args = self.as_texts(self.searching(args)?)?;
        // MariaDB looks at the third only once it has to, which under some collations is after a first search.
        let is_mariadb = self.is_mariadb();
        let searches_first = is_mariadb && compares_bytes(&self.collation_of(&args[0])?);
        let kernel = texts(move |row, out| {
            let [text, old] = [row.text(0)?, row.text(1)?];
            if (is_mariadb && old.is_empty()) || (searches_first && !text.contains(old)) {
                return Some(give(out, text));
            }
            let new = row.text(2)?;
            if old.is_empty() {
                return Some(give(out, text));
            }
            for (at, kept) in text.split(old).enumerate() {
                out.extend([if at > 0 { new } else { "" }, kept]);
                if out.len() > MOST_BYTES.max(text.len()) {
                    return Some(Err(TOO_LONG));
                }
            }
            Some(Ok(()))
        });
        let may_grow = args[2].as_text().zip(args[1].as_text()).is_none_or(|(new, old)| new.len() > old.len());
        self.of_texts("replace", args, 3, Kernel { may_fail: may_grow, ..kernel })
    }

    pub fn position(&self, text: Expr, part: Expr) -> Result<Expr> {
        let args = self.as_texts(self.searching(vec![text, part])?)?;
        if self.is_mysql() {
            self.check_is_binary(&args[0], "search text")?;
        }
        let kernel = wholes(|row| {
            let text = row.text(0)?;
            Some(text.find(row.text(1)?).map_or(0, |at| length(&text[..at]) + 1))
        });
        Ok(Expr::function("position", count_type(), args, kernel))
    }

    pub fn starts_with(&self, args: Vec<Expr>) -> Result<Expr> {
        Ok(Expr::function(
            "starts_with",
            Type::Bool,
            self.as_texts(args)?,
            flags(|row| Some(row.text(0)?.starts_with(row.text(1)?))),
        ))
    }

    /// `lpad` or `rpad`, which also cut.
    pub fn pad(&self, end: Ends, mut args: Vec<Expr>) -> Result<Expr> {
        let filler = args.get(2).cloned().unwrap_or_else(|| Expr::text(" ", self.text_type()));
        let may_fail = args[1].as_whole().is_none_or(|count| count > MOST_BYTES as i128 / 4);
        args = vec![args[0].clone(), filler, args[1].clone()];
        let is_mysql = self.is_mysql();
        let is_mariadb = self.is_mariadb();
        let kernel = texts(move |row, out| {
            let [text, filler] = [row.text(0)?, row.text(1)?];
            let count = row.whole(2).filter(|count| *count >= 0 || !is_mysql)?;
            let lacking = count - length(text);
            if lacking > 0 && filler.is_empty() && is_mysql {
                return (!is_mariadb).then_some(Ok(()));
            } else if lacking > MOST_BYTES as i128 / 4 {
                return Some(Err(TOO_LONG));
            }
            out.push_str(if end == Ends::End { between(text, 0, count) } else { "" });
            out.extend(filler.chars().cycle().take(lacking.max(0) as usize));
            out.push_str(if end == Ends::Start { between(text, 0, count) } else { "" });
            Some(Ok(()))
        });
        self.of_texts("pad", args, 2, Kernel { may_fail, ..kernel })
    }

    pub fn reverse(&self, args: Vec<Expr>) -> Result<Expr> {
        self.of_texts("reverse", args, 1, texts(|row, out| row.text(0).map(|text| out.extend(text.chars().rev()))))
    }

    pub fn repeat(&self, args: Vec<Expr>) -> Result<Expr> {
        let kernel = texts(|row, out| {
            let text = row.text(0)?;
            let count =
                row.whole(1).map(|count| if text.is_empty() { 0 } else { count.clamp(0, i32::MAX.into()) as usize })?;
            Some(if text.len() * count > MOST_BYTES { Err(TOO_LONG) } else { give(out, &text.repeat(count)) })
        });
        self.of_texts("repeat", args, 1, kernel)
    }

    pub fn split_part(&self, args: Vec<Expr>) -> Result<Expr> {
        let may_fail = args[2].as_whole().is_none_or(|place| place == 0);
        let kernel = texts(|row, out| {
            let [text, separator] = [row.text(0)?, row.text(1)?];
            let parts = || text.splitn(if separator.is_empty() { 1 } else { usize::MAX }, separator);
            let at = match row.whole(2)? {
                0 => return Some(Err("the parts of a text are counted from 1")),
                place @ 1.. => place - 1,
                place => parts().count() as i128 + place,
            };
            out.extend(usize::try_from(at).ok().and_then(|at| parts().nth(at)));
            Some(Ok(()))
        });
        self.of_texts("split_part", self.searching(args)?, 2, Kernel { may_fail, ..kernel })
    }

    pub fn substring_index(&self, args: Vec<Expr>) -> Result<Expr> {
        let kernel = slices(|row| {
            let [text, separator] = [row.text(0)?, row.text(1)?];
            let count = row.whole(2)?;
            let places = || text.match_indices(separator).map(|(at, _)| at);
            let nth = |nth: i128| places().nth(usize::try_from(nth).ok()?);
            Some(match count {
                _ if count == 0 || separator.is_empty() => "",
                1.. => nth(count - 1).map_or(text, |at| &text[..at]),
                _ => nth(places().count() as i128 + count).map_or(text, |at| &text[at + separator.len()..]),
            })
        });
        self.of_texts("substring_index", args, 2, kernel)
    }
}
