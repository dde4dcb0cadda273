//! The header is the first line that has the columns which the spec names, or else the first that is no title.

use super::line::{Line, table_width, usual, witnesses};
use crate::{Error, Result};

/// `None` if there are only comments.
pub fn find_header<'a>(lines: &'a [Line], names: &[&str]) -> Result<Option<&'a Line>> {
    let width = table_width(lines);
    let usual_reach = usual(witnesses(lines).filter(|line| line.width() == width).map(reach));
    let untitled = (0..lines.len()).find(|&at| !is_title(&lines[at], lines.get(at + 1), width, usual_reach));
    let Some(first) = untitled.or(lines.iter().position(|line| !line.is_comment)) else {
        return Ok(lines.iter().find(|line| line.has_all(names)));
    };
    // One name alone may be a value, in a table that lacks its column.
    let is_sure = |at: usize| {
        names.len() > 1 || at <= first || lines[..at].iter().all(|above| filled(above) < filled(&lines[at]))
    };
    let named = [first].into_iter().chain(0..lines.len()).find(|&at| lines[at].has_all(names) && is_sure(at));
    let (above, line, below) = (&lines[..first], &lines[first], &lines[first + 1..]);
    let doubt = match named {
        Some(at) => return Ok(Some(&lines[at])),
        None if may_be_title(line, below, width) => "may be a title, since a line below it looks more like one",
        None if may_be_row(line, above, below) => "is the first as wide as the table, and may be a row or a title",
        None => return Ok(Some(line)),
    };
    Err(Error::failed(format!("it is not clear which line is the header: line {} {doubt}", line.number))
        .with_help("set `csv.header` to the number of the header's line, even if that is 1, or to false; check `csv.delimiter` too"))
}

/// A title reaches at most half as far as the rows do, or is prose of another width.
fn is_title(line: &Line, next: Option<&Line>, width: usize, usual_reach: usize) -> bool {
    if line.is_comment {
        // Some programs write the header as their last comment.
        let heads = |next: &Line| !next.is_comment && !is_names(next);
        return !(width > 1 && line.width() == width && is_names(line) && next.is_some_and(heads));
    }
    match line.width() == width {
        true => reach(line) * 2 <= usual_reach,
        false => width > 1 && (reach(line) * 2 <= width || line.is_spaced || line.is_remark()),
    }
}

/// Whether a line just below looks more like a header.
fn may_be_title(line: &Line, below: &[Line], width: usize) -> bool {
    let fits = |line: &Line| line.width() == width && is_names(line);
    let Some(rival) = below.iter().take(3).position(fits).filter(|_| width > 1 && !fits(line)) else { return false };
    let is_date_or_gap = |cell: &String| cell.is_empty() || cell.matches(char::is_numeric).count() >= 6;
    // Names such as `2031` and `%` are common above rows of text.
    let rows = &below[rival + 1..];
    let stands_out = !rows.is_empty() && !rows.iter().any(fits);
    stands_out || line.width() != width || line.is_spaced || line.cells[1..].iter().any(is_date_or_gap)
}

/// Whether what is above could be the table's start, and no title.
fn may_be_row(line: &Line, above: &[Line], below: &[Line]) -> bool {
    let Some(title) = above.iter().rfind(|line| !line.is_comment) else { return false };
    let starts_with_word =
        |line: &Line| line.cells.iter().find(|cell| !cell.is_empty()).is_some_and(|cell| is_word(cell));
    let is_more_title = |next: &Line| line.width() > 2 && filled(next) == 1 && starts_with_word(next);
    if !starts_with_word(line) || below.first().is_none_or(is_more_title) {
        return true;
    }
    let stands_out = is_names(line) && below.iter().any(has_value);
    match filled(title) {
        _ if title.number + 1 < line.number || title.is_remark() => false,
        1 if above.len() > below.len() + 1 => !stands_out,
        1 => line.is_spaced || (line.width() == 2 && !below.iter().any(has_value)),
        _ => !stands_out || !(title.is_spaced || has_value(title)),
    }
}

fn reach(line: &Line) -> usize {
    line.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
}

fn filled(line: &Line) -> usize {
    line.cells.iter().filter(|cell| !cell.is_empty()).count()
}

fn has_value(line: &Line) -> bool {
    line.cells.iter().any(|cell| !cell.is_empty() && !is_word(cell))
}

fn is_word(cell: &str) -> bool {
    cell.chars().find(|c| c.is_alphanumeric()).is_some_and(char::is_alphabetic)
}

/// The first may be empty, as above the index that pandas and R write.
fn is_names(line: &Line) -> bool {
    !line.is_spaced && line.cells.iter().skip(usize::from(line.cells[0].is_empty())).all(|cell| is_word(cell))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `|` ends a line, and `//` starts a comment. 0 stands for a refusal.
    fn header_line(text: &str, names: &[&str]) -> u64 {
        let lines = (1..).zip(text.split('|')).filter(|(_, line)| !line.is_empty()).map(|(number, line)| Line {
            number,
            cells: line.split(',').map(|cell| cell.trim().to_owned()).collect(),
            is_spaced: line.contains(", "),
            is_comment: line.starts_with("//"),
        });
        find_header(&Vec::from_iter(lines), names).map_or(0, |header| header.unwrap().number)
    }

    #[test]
    fn a_table_without_a_title_starts_with_its_header() {
        for text in [
            "id,zone|7,a",
            "id",
            "note|a|b",
            ",value|0,1.5",
            ",a,b|x,y,z",
            "region,2030|north,5",
            "id, zone|7,a",
            "a,|1,",
            "#a,b|x,y",
            "id,name,,|1,ann,,|2,bob,,|Total,two,people,",
            "name,,|ann,,|bob,,||,,Source",
            "path|a|b|c|x,y,z",
            "name,2fa|ann,yes|bob,no",
            "country,2019|France,n/a",
            "0,1|ann,bob",
        ] {
            assert_eq!(header_line(text, &[]), 1, "{text}");
        }
    }

    #[test]
    fn titles_and_comments_are_passed() {
        for (text, line) in [
            ("Depots|March 2031|id,zone|7,north", 3),
            ("Depots||id,zone,rent|7,,|8,n,3", 3),
            ("Depots,,|id,name,zone|a,b,c", 2),
            ("Sales, March 2031|id,name,rent|7,a,1", 2),
            ("Source,WDI,||Updated,2031-03-04,||Name,Code,1960,1961,1962,|Aruba,ABW,1,2,3,", 5),
            ("# About, and more|#|#ISO,Name,Area|AD,Andorra,468", 3),
            ("//about|//ISO,Area|AD,468", 2),
            ("//a,b|id,zone|7,north", 2),
        ] {
            assert_eq!(header_line(text, &[]), line, "{text}");
        }
    }

    #[test]
    fn a_doubt_is_refused_unless_names_settle_it() {
        for text in [
            "Where,,Cost|id,name,rent|7,a,1",
            "Report,2031-03-04|id,name|7,a",
            "Sales, March|id,name|7,a",
            "Names|id,name|a,b",
        ] {
            assert_eq!([header_line(text, &[]), header_line(text, &["id", "name"])], [0, 2], "{text}");
        }
        assert_eq!(["name|Smith, Jo|Jones, Al", "rent|12,5|13,5"].map(|text| header_line(text, &[])), [0, 0]);
        assert_eq!(
            ["Table,,|Deaths,Sex,Year|Office,,|,a,b|1,2,3", "id,zone|a,b,c,d|e,f,g,h"]
                .map(|text| header_line(text, &[])),
            [0, 0]
        );
        for text in
            ["name, city|ann,rome,|bob,oslo,", "year,2020|ann,x,y,z|bob,a,b,c", "path|x,y,z", "p|a|b|c|x,y,z|u,v,w"]
        {
            assert_eq!(header_line(text, &[]), 0, "{text}");
        }
        assert_eq!(header_line("key,value|id,1|zone,2", &["id"]), 1);
    }
}
