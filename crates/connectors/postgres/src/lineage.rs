//! Works out how a table's columns changed, from a log that gives only their names and types.
//!
//! A column keeps its number for life, numbers rise, and the log lists columns in their order. So the catalog
//! settles most cases. Where it has moved on too far to be sure, the column counts as rewritten, and an upsert
//! target is copied again.

use arrow_schema::Schema;
use tenon_core::{Error, RESYNC, Result};
use tenon_database::{Alteration, ColumnOrigin, Definition, SourceColumn, Tracked};

use crate::lsn::Lsn;

/// A column's name and type, as the log describes it.
pub type Described = (String, (u32, i32));

/// The number of a column that the catalog no longer had when the log showed it.
const UNKNOWN: i16 = 0;

pub fn origin(column: &SourceColumn) -> ColumnOrigin {
    column.origin.clone().unwrap_or_default()
}

fn number(column: &SourceColumn) -> i16 {
    origin(column).number
}

/// A rewrite alone, as by VACUUM FULL, changes no value.
pub fn agree(tracked: &Definition, catalog: &Definition) -> bool {
    let essence = |column: &SourceColumn| (column.name.clone(), ColumnOrigin { storage: 0, ..origin(column) });
    tracked.columns.iter().map(essence).eq(catalog.columns.iter().map(essence))
}

/// Whether a column that comes from nowhere may in truth have had values sent under an old one.
fn is_doubtful(old: &[SourceColumn], name: &str) -> bool {
    old.iter().any(|old| old.name == name || number(old) == UNKNOWN)
}

fn place(old: &[SourceColumn], column: &SourceColumn) -> Option<usize> {
    old.iter().position(|old| {
        if number(old) == UNKNOWN {
            old.name == column.name && origin(old).type_id == origin(column).type_id
        } else {
            number(old) == number(column)
        }
    })
}

pub fn first_origin(definition: &Definition) -> ColumnOrigin {
    definition.columns.first().map(origin).unwrap_or_default()
}

/// Whether these columns are the same ones in both. A rewrite of their values is found apart.
pub fn have_same(tracked: &Definition, catalog: &Definition, columns: &Schema) -> bool {
    columns.fields().iter().all(|field| {
        let [before, now] = [tracked, catalog].map(|definition| {
            let column = origin(definition.columns.iter().find(|column| column.name == *field.name())?);
            Some((column.table[0], column.number, column.type_id))
        });
        before == now
    })
}

pub fn check_is_same_table(tracked: &Tracked<Lsn>, catalog: &Definition) -> Result<()> {
    match first_origin(&tracked.definition).table[0] == first_origin(catalog).table[0] {
        true => Ok(()),
        false => Err(tracked.table.outgrow("another table has taken its name")),
    }
}

pub fn check_unbroken(tracked: &Tracked<Lsn>, catalog: &Definition) -> Result<()> {
    check_is_same_table(tracked, catalog)?;
    match first_origin(&tracked.definition).table == first_origin(catalog).table {
        true => Ok(()),
        false => {
            Err(Error::failed("it has been out of the publication, so changes may have been missed").with_help(RESYNC))
        }
    }
}

/// The change from the columns that the log has shown to those that the catalog has.
pub fn to_catalog(tracked: &Definition, catalog: Definition) -> Alteration {
    let old = &tracked.columns;
    let before = first_origin(tracked);
    let now = first_origin(&catalog);
    let lineage = Vec::from_iter(catalog.columns.iter().map(|column| place(old, column)));
    let rewritten = catalog.columns.iter().zip(&lineage).enumerate().filter(|(_, (column, from))| {
        let version = from.map_or(0, |from| origin(&old[from]).version);
        (version != origin(column).version && before.storage != now.storage)
            || (version == 0 && catalog.filled.contains(&column.name))
            || (from.is_none() && is_doubtful(old, &column.name))
            // It was there, generated and unpublished.
            || (version == 0 && old.iter().any(|old| origin(old).version != 0 && number(old) > number(column)))
    });
    let rewritten = rewritten.map(|(at, _)| at).collect();
    Alteration { definition: catalog, lineage, rewritten, ..Default::default() }
}

/// The change to the columns that the log gave for the transaction `xid`, if there is one.
pub fn to_described(
    tracked: &Definition,
    described: &[Described],
    catalog: &[SourceColumn],
    xid: u32,
    mut type_name: impl FnMut((u32, i32)) -> Result<String>,
) -> Result<Option<Alteration>> {
    let old = &tracked.columns;
    let table = first_origin(tracked);
    let catalog =
        if catalog.first().is_some_and(|first| origin(first).table[0] == table.table[0]) { catalog } else { &[] };
    let is_as_before =
        described.iter().cloned().eq(old.iter().map(|column| (column.name.clone(), origin(column).type_id)));
    let is_later =
        |column: &SourceColumn| place(old, column).is_none() && origin(column).version.wrapping_sub(xid) as i32 > 0;
    let is_as_now = described.iter().map(|(name, _)| name).eq(catalog.iter().map(|column| &column.name));
    let found = match is_as_now && !(is_as_before && catalog.iter().any(is_later)) {
        true => Vec::from_iter(catalog.iter().zip(described).map(|(column, (_, type_id))| match is_later(column) {
            true => (None, Some(column).filter(|_| origin(column).type_id == *type_id), false),
            false => (place(old, column), Some(column), true),
        })),
        false if is_as_before => return Ok(None),
        false => align(old, described, catalog),
    };
    if is_as_before && found.iter().enumerate().all(|(at, (from, ..))| *from == Some(at)) {
        return Ok(None);
    }

    let mut alteration = Alteration::default();
    alteration.definition.contents.clone_from(&tracked.contents);
    for (at, ((name, type_id), (from, now, is_sure))) in described.iter().zip(found).enumerate() {
        let before = from.map(|from| &old[from]);
        let declared_type = match before.into_iter().chain(now).find(|known| origin(known).type_id == *type_id) {
            Some(known) => known.declared_type.clone(),
            None => type_name(*type_id)?,
        };
        let number = now.or(before).map_or(UNKNOWN, number);
        let version = before.map_or(0, |before| origin(before).version);
        let origin = Some(ColumnOrigin { number, version, type_id: *type_id, ..table.clone() });
        alteration.definition.columns.push(SourceColumn {
            name: name.clone(),
            declared_type,
            origin,
            ..Default::default()
        });
        alteration.lineage.push(from);
        alteration.rewritten.extend((!is_sure || (from.is_none() && is_doubtful(old, name))).then_some(at));
    }
    Ok(Some(alteration))
}

/// A described column's old place, its entry in the catalog, and whether that is more than a guess.
type Found<'a> = (Option<usize>, Option<&'a SourceColumn>, bool);

/// For columns that are neither the old ones nor today's. An old column that is still there must be among them.
fn align<'a>(old: &'a [SourceColumn], described: &[Described], catalog: &'a [SourceColumn]) -> Vec<Found<'a>> {
    let olds = (0..old.len()).map(|from| (Some(from), catalog.iter().find(|column| place(old, column) == Some(from))));
    let mut last = old.iter().map(number).max().unwrap_or(0);
    let added = catalog.iter().filter(move |column| number(column) > last && place(old, column).is_none());
    let added = added.map(|column| (None, Some(column)));
    let candidates = Vec::from_iter(olds.chain(added));
    let mut rest = &candidates[..];
    let found = described.iter().map(|(name, type_id)| {
        let is_named = |&(from, now): &(Option<usize>, Option<&SourceColumn>)| {
            from.map(|from| &old[from]).into_iter().chain(now).any(|column| column.name == *name)
        };
        let is_exactly = |column: &SourceColumn| column.name == *name && origin(column).type_id == *type_id;
        let is_replaced = |from: Option<usize>| {
            !from.is_some_and(|from| is_exactly(&old[from]))
                && candidates.iter().any(|(from, now)| from.is_none() && now.is_some_and(is_exactly))
        };
        // One that is gone today was gone by then, unless only it can account for this name.
        while let [first @ (from, None), later @ ..] = rest
            && (!is_named(first) || is_replaced(*from))
            && (later.iter().any(is_named) || later.iter().all(|(from, now)| from.is_none() || now.is_none()))
        {
            rest = later;
        }
        // A gap in the numbers may be a column that has come and gone, which this could be.
        let is_next = |now: &SourceColumn| number(now) == last + 1;
        match rest {
            [first @ (from, now), later @ ..]
                if from.is_some() || now.is_some_and(|now| is_next(now) || origin(now).type_id == *type_id) =>
            {
                let is_sure = is_named(first) || (from.is_none() && now.is_some_and(is_next));
                (rest, last) = (later, now.map_or(last, number).max(last));
                (*from, *now, is_sure)
            }
            _ => (None, None, false),
        }
    });
    found.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Such as `a1 b3`: a name and a number each.
    fn columns(text: &str) -> Vec<SourceColumn> {
        let column = |word: &str| {
            let origin = ColumnOrigin { number: word[1..].parse().unwrap(), version: 5, ..Default::default() };
            SourceColumn { name: word[..1].into(), origin: Some(origin), ..Default::default() }
        };
        text.split(' ').map(column).collect()
    }

    /// Each column's old name or `+`, with `?` if it must be read again.
    fn traced(old: &str, described: &str, now: &str, xid: u32) -> String {
        let old = Definition { columns: columns(old), ..Default::default() };
        let described = Vec::from_iter(described.chars().map(|name| (name.to_string(), (0, 0))));
        let change = to_described(&old, &described, &columns(now), xid, |_| Ok(String::new())).unwrap();
        let Some(Alteration { lineage, rewritten, .. }) = change else { return "same".into() };
        let word = |(at, from): (usize, Option<usize>)| {
            from.map_or("+".into(), |from| old.columns[from].name.clone())
                + if rewritten.contains(&at) { "?" } else { "" }
        };
        lineage.into_iter().enumerate().map(word).collect()
    }

    #[test]
    fn the_catalog_tells_a_rename_from_a_drop_and_an_add() {
        assert_eq!(traced("a1 b2", "ac", "a1 c2", 9), "ab");
        assert_eq!(traced("a1 b2", "ac", "a1 c3", 9), "a+");
        assert_eq!(traced("a1 b2", "ba", "b1 a2", 9), "ab");
        assert_eq!(traced("a1", "abc", "a1 c2 b3", 9), "a++");
    }

    #[test]
    fn a_name_that_is_used_again_goes_by_the_time_of_the_transaction() {
        assert_eq!(traced("a1 b2", "ab", "a1 b3", 4), "same");
        assert_eq!(traced("a1 b2", "ab", "a1 b3", 9), "a+?");
    }

    #[test]
    fn a_name_that_is_used_again_for_another_type_is_a_new_column_whatever_came_later() {
        let old = Definition { columns: columns("a1 b2"), ..Default::default() };
        let mut now = columns("a1 b3 c4");
        now[1].origin.as_mut().unwrap().type_id = (7, 0);
        let described = [("a".to_owned(), (0, 0)), ("b".to_owned(), (7, 0))];
        let change = to_described(&old, &described, &now, 9, |_| Ok(String::new())).unwrap().unwrap();
        assert_eq!((change.lineage, change.rewritten), (vec![Some(0), None], vec![1]));
    }

    #[test]
    fn what_the_catalog_has_forgotten_is_read_again() {
        assert_eq!(traced("a1 b2 c3", "acd", "a1 c3 d4 e5", 9), "ac+");
        assert_eq!(traced("a1 b2 c3", "axc", "a1 c3", 9), "ab?c");
        assert_eq!(traced("a1 b2", "axy", "a1 z2", 9), "ab?+?");
    }
}
