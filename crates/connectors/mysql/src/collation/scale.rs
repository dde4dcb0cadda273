//! Has the server weigh texts under one collation.

use tenon_core::Result;
use tenon_core::collation::{Levels, Weights};
use tenon_core::sql::Literal;

use crate::wire::{Connection, Cursor, malformed, quote};

/// Between two characters it has no weight, and keeps them from being one.
const GRAPHEME_JOINER: &str = "\u{34f}";
const TEXTS_A_QUERY: usize = 500;
const CHARACTERS: &str = "(SELECT CONVERT(CHAR(page.n + place.n USING utf32) USING utf8mb4) t FROM page, place)";

/// A text in the collation's character set, and under it.
pub fn collated(expression: &str, collation: &str) -> String {
    let charset = collation.split('_').next().unwrap_or_default();
    format!("CONVERT({expression} USING {}) COLLATE {}", quote(charset), quote(collation))
}

fn literal(text: &str) -> String {
    format!("_utf8mb4 X'{}'", Literal::hex(text.as_bytes()))
}

/// What `CHARACTERS` needs before it.
fn with_code_points() -> String {
    let numbers = |numbers: &mut dyn Iterator<Item = usize>| {
        Vec::from_iter(numbers.map(|number| format!("SELECT {number} n"))).join(" UNION ALL ")
    };
    let is_surrogate = |page: &usize| char::from_u32(*page as u32).is_none();
    let pages = numbers(
        &mut Weights::RANGES.into_iter().flat_map(|range| range.step_by(512)).filter(|page| !is_surrogate(page)),
    );
    format!("WITH page AS ({pages}), place AS ({}) ", numbers(&mut (0..512)))
}

/// The characters that `LOWER` or `UPPER` changes under a collation, each with what it becomes.
pub fn changed_by(connection: &mut Connection, function: &str, collation: &str) -> Result<Vec<[String; 2]>> {
    let text = collated("t", collation);
    let [own, changed] =
        [text.clone(), format!("{function}({text})")].map(|text| format!("CONVERT({text} USING utf8mb4)"));
    let is_changed = format!("HEX({own}) = HEX(t) AND HEX({changed}) <> HEX(t)");
    connection.query_with(
        &format!("{}SELECT t, {changed} FROM {CHARACTERS} texts WHERE {is_changed}", with_code_points()),
        &[],
    )
}

/// With the one column `t`.
fn table_of(texts: &[String]) -> String {
    format!("({})", Vec::from_iter(texts.iter().map(|text| format!("SELECT {} t", literal(text)))).join(" UNION ALL "))
}

pub struct Scale<'a> {
    connection: &'a mut Connection,
    collation: &'a str,
    /// What follows the text in each call of `WEIGHT_STRING`. MariaDB has to be asked for each level.
    levels: Vec<String>,
}

impl<'a> Scale<'a> {
    pub fn new(connection: &'a mut Connection, collation: &'a str) -> Result<Self> {
        let [version] = connection.values("SELECT VERSION()")?;
        let mut scale = Self { connection, collation, levels: vec![String::new()] };
        if version.contains("MariaDB") {
            scale.levels = Vec::from_iter((1..=3).map(|level| format!(" LEVEL {level}")));
            // A level that it lacks is empty, or the last one again.
            let (_, letter) = scale.weigh(&["A".to_owned()])?.pop().ok_or_else(malformed)?;
            let mut is_own = (0..).map(|at| !letter[at].is_empty() && !letter[..at].contains(&letter[at]));
            scale.levels.retain(|_| is_own.next() == Some(true));
        }
        Ok(scale)
    }

    pub fn are_equal(&mut self, a: &str, b: &str) -> Result<bool> {
        let [a, b] = [a, b].map(|text| collated(&literal(text), self.collation));
        Ok(self.connection.values(&format!("SELECT {a} = {b}"))? == ["1"])
    }

    /// Those that its character set can hold.
    pub fn weigh(&mut self, texts: &[String]) -> Result<Vec<(String, Levels)>> {
        let mut weighed = Vec::new();
        for texts in texts.chunks(TEXTS_A_QUERY) {
            self.weigh_table("", &table_of(texts), |text, levels| weighed.push((text.to_owned(), levels)))?;
        }
        Ok(weighed)
    }

    pub fn weigh_characters(&mut self) -> Result<Vec<(char, Levels)>> {
        let mut weighed = Vec::new();
        self.weigh_table(&with_code_points(), CHARACTERS, |text, levels| {
            weighed.extend(text.chars().next().map(|first| (first, levels)))
        })?;
        Ok(weighed)
    }

    fn weigh_table(&mut self, with: &str, table: &str, mut on_text: impl FnMut(&str, Levels)) -> Result<()> {
        let text = collated("t", self.collation);
        let weights = String::from_iter(self.levels.iter().map(|level| format!(", WEIGHT_STRING({text}{level})")));
        let statement = self.connection.prepare(&format!(
            "{with}SELECT t{weights} FROM {table} texts WHERE HEX(CONVERT({text} USING utf8mb4)) = HEX(t)"
        ))?;
        self.connection.execute(statement, &[])?;
        while let Some(row) = self.connection.next_row()? {
            let mut row = Cursor(row);
            if row.take(2)? != [0, 0] {
                return Err(malformed());
            }
            let text = row.text()?;
            let levels = self.levels.iter().map(|_| row.bytes().map(<[u8]>::to_vec)).collect::<Result<Levels>>()?;
            on_text(&text, if self.collation.contains("_0900_") { split_levels(&levels.concat()) } else { levels });
        }
        Ok(())
    }

    /// The texts, of one of `firsts` and one of `seconds`, in which the two weigh otherwise together than apart.
    pub fn contractions(&mut self, firsts: &[String], seconds: &[String]) -> Result<Vec<String>> {
        let together = collated("CONCAT(a.t, b.t)", self.collation);
        let apart = collated(&format!("CONCAT(a.t, {}, b.t)", literal(GRAPHEME_JOINER)), self.collation);
        let [firsts, seconds] = [firsts, seconds].map(table_of);
        let sql = format!("SELECT CONCAT(a.t, b.t) FROM {firsts} a, {seconds} b WHERE {together} <> {apart}");
        Ok(self.connection.query(&sql)?.concat())
    }

    /// Only the collations of the Unicode Collation Algorithm can be searched for them.
    pub fn can_find_contractions(&mut self) -> Result<bool> {
        self.are_equal("xy", &format!("x{GRAPHEME_JOINER}y"))
    }
}

/// MySQL puts a weight of zero between the levels.
fn split_levels(weights: &[u8]) -> Levels {
    weights.as_chunks::<2>().0.split(|weight| *weight == [0, 0]).map(|level| level.as_flattened().to_vec()).collect()
}
