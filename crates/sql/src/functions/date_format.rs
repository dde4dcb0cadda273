//! `to_char` and `DATE_FORMAT`.

use chrono::Weekday;
use tenon_core::Result;

use super::calendar::{DAY, Day, HOUR, MINUTE, SECOND, without_year_zero};
use super::dates::Part;
use super::library::{Library, append, constant_text};
use crate::expr::Expr;
use crate::kernel::texts;

const MONTHS: &[&str] = &[
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
const DAYS: &[&str] = &["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

#[derive(Clone, Copy)]
enum Piece {
    Literal(char),
    /// With the least digits.
    Number(Part, usize),
    /// The part says which. It is cut to the first length, and padded to the second.
    Name(&'static [&'static str], Part, usize, usize),
}

const fn month(most: usize, least: usize) -> Piece {
    Piece::Name(MONTHS, |day, _| day.month() - 1, most, least)
}

const fn weekday(most: usize, least: usize) -> Piece {
    Piece::Name(DAYS, |day, _| day.days_since(Weekday::Sun), most, least)
}

const HALF: Piece = Piece::Name(&["AM", "PM"], |_, micros| micros / (12 * HOUR), 2, 0);
const HOUR_OF_HALF: Part = |_, micros| (micros / HOUR + 11) % 12 + 1;

/// Each with its spellings in Postgres and in MySQL.
const PIECES: &[(&[&str], &[&str], Piece)] = &[
    (&["YYYY", "yyyy"], &["%Y"], Piece::Number(|day, _| without_year_zero(day.year()).abs(), 4)),
    (&["YY", "yy"], &["%y"], Piece::Number(|day, _| without_year_zero(day.year()).abs() % 100, 2)),
    (&["IYYY"], &["%x"], Piece::Number(|day, _| without_year_zero(day.iso_year()).abs(), 4)),
    (&["IW"], &["%v"], Piece::Number(|day, _| day.iso_week(), 2)),
    (&["Q"], &[], Piece::Number(|day, _| (day.month() + 2) / 3, 1)),
    (&["MM", "mm"], &["%m"], Piece::Number(|day, _| day.month(), 2)),
    (&["FMMM"], &["%c"], Piece::Number(|day, _| day.month(), 1)),
    (&["DDD"], &["%j"], Piece::Number(|day, _| day.day_of_year(), 3)),
    (&["DD", "dd"], &["%d"], Piece::Number(|day, _| day.day(), 2)),
    (&["FMDD"], &["%e"], Piece::Number(|day, _| day.day(), 1)),
    (&["ID"], &[], Piece::Number(|day, _| day.days_since(Weekday::Mon) + 1, 1)),
    (&[], &["%w"], Piece::Number(|day, _| day.days_since(Weekday::Sun), 1)),
    (&["HH24", "hh24"], &["%H"], Piece::Number(|_, micros| micros / HOUR, 2)),
    (&[], &["%k"], Piece::Number(|_, micros| micros / HOUR, 1)),
    (&["HH12", "HH"], &["%h", "%I"], Piece::Number(HOUR_OF_HALF, 2)),
    (&[], &["%l"], Piece::Number(HOUR_OF_HALF, 1)),
    (&["MI", "mi"], &["%i"], Piece::Number(|_, micros| micros / MINUTE % 60, 2)),
    (&["SSSSS", "SSSS"], &[], Piece::Number(|_, micros| micros / SECOND, 1)),
    (&["SS", "ss"], &["%s", "%S"], Piece::Number(|_, micros| micros / SECOND % 60, 2)),
    (&["MS"], &[], Piece::Number(|_, micros| micros % SECOND / 1000, 3)),
    (&["US"], &["%f"], Piece::Number(|_, micros| micros % SECOND, 6)),
    (&["AM", "PM"], &["%p"], HALF),
    (&["Month"], &[], month(9, 9)),
    (&["FMMonth"], &["%M"], month(9, 0)),
    (&["Mon"], &["%b"], month(3, 0)),
    (&["Day"], &[], weekday(9, 9)),
    (&["FMDay"], &["%W"], weekday(9, 0)),
    (&["Dy"], &["%a"], weekday(3, 0)),
    (&[], &["%%"], Piece::Literal('%')),
];

impl Library<'_> {
    pub fn format_date(&self, time: Expr, pattern: Expr) -> Result<Expr> {
        let pieces = self.pieces(constant_text(&pattern, "the format")?).ok_or_else(|| {
            let help = format!("use {}", Vec::from_iter(self.spellings().map(|(spelling, _)| spelling)).join(" "));
            pattern.refusal("Tenon does not know every part of this format", help)
        })?;
        let kernel = texts(move |row, out| {
            // An empty format gives null.
            let local = row.whole(0).filter(|_| !pieces.is_empty())?;
            let part_of = |part: Part| part(Day::new(local.div_euclid(DAY)), local.rem_euclid(DAY));
            for piece in &pieces {
                match *piece {
                    Piece::Literal(own) => out.push(own),
                    Piece::Number(part, width) => append(out, format_args!("{:0width$}", part_of(part))),
                    Piece::Name(names, part, most, least) => {
                        append(out, format_args!("{:least$.most$}", names[part_of(part) as usize]))
                    }
                }
            }
            Some(())
        });
        Ok(Expr::function("date_format", self.text_type(), [self.as_local(time)?], kernel))
    }

    fn spellings(&self) -> impl Iterator<Item = (&'static str, Piece)> {
        let pieces =
            PIECES.iter().filter(|(.., piece)| self.session.has_english_months || !matches!(piece, Piece::Name(..)));
        pieces.flat_map(|(postgres, mysql, piece)| {
            if self.is_mysql() { mysql } else { postgres }.iter().map(|own| (*own, *piece))
        })
    }

    fn pieces(&self, mut pattern: &str) -> Option<Vec<Piece>> {
        let mut pieces = Vec::new();
        while let Some(first) = pattern.chars().next() {
            let length = if let Some((spelling, piece)) = self.spellings().find(|(own, _)| pattern.starts_with(own)) {
                pieces.push(piece);
                spelling.len()
            } else if self.is_mysql() && pattern.starts_with("%T") {
                pieces.extend(self.pieces("%H:%i:%s")?);
                2
            } else if first == '"' && !self.is_mysql() {
                let (quoted, _) = pattern[1..].split_once('"').filter(|(quoted, _)| !quoted.contains('\\'))?;
                pieces.extend(quoted.chars().map(Piece::Literal));
                quoted.len() + 2
            } else {
                let may_be_a_part =
                    if self.is_mysql() { first == '%' } else { first.is_ascii_alphabetic() || first == '\\' };
                pieces.push(Some(Piece::Literal(first)).filter(|_| !may_be_a_part)?);
                first.len_utf8()
            };
            pattern = &pattern[length..];
        }
        Some(pieces)
    }
}
