//! Finds the rows that use some keys of a reference, and has them mended.
//!
//! A file never changes, so its lookup keys are read once, when it is first searched, into a sorted list of eight
//! or sixteen bytes a row. A search then reads only the pages that hold its rows.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::SchemaRef;
use roaring::RoaringBitmap;
use tenon_core::{Data, Mend, Op, Result, Search, Stretch, nested};

use crate::catalog::Table;
use crate::contents::File;
use crate::open::Open;
use crate::scan;
use crate::schema::Columns;

struct Listing {
    /// The digest of each row's lookup key, above its number.
    entries: Vec<u64>,
    /// For a join by time or by range, where each lies on the line. Those of one digest are then in this order.
    positions: Vec<f64>,
}

/// By the file's path and the step.
#[derive(Default)]
pub struct Finder(HashMap<(String, usize), Listing>);

impl Finder {
    /// `schema` is the pipeline's columns.
    pub fn revisit(
        &mut self,
        open: &mut Open,
        schema: &SchemaRef,
        searches: Option<&[Search<'_>]>,
        mend: Mend<'_>,
    ) -> Result<()> {
        let Open { table, ledger, changes, evolution, .. } = open;
        let files = changes.files(ledger)?;
        let stored = evolution.staged().current_schema();
        let columns_of = |schema: &SchemaRef| Columns::named(stored, schema.fields().iter().map(|field| field.name()));
        let paths: HashSet<&str> = files.iter().map(|(_, file)| file.path()).collect();
        self.0.retain(|(path, _), _| paths.contains(path.as_str()));
        for search in searches.unwrap_or_default() {
            let key = SchemaRef::new(schema.project(&search.columns)?);
            let columns = columns_of(&key)?;
            let name = |file: &File| (file.path().to_owned(), search.step);
            let unlisted =
                Vec::from_iter(files.iter().map(|(_, file)| file).filter(|file| !self.0.contains_key(&name(file))));
            let listed = crate::in_parallel(unlisted, |file| {
                Ok((name(file), Listing::read(table, file, &columns, &key, search)?))
            });
            self.0.extend(listed?);
        }

        let columns = columns_of(schema)?;
        for (number, file) in &files {
            let mut rows = RoaringBitmap::new();
            match searches {
                None => _ = rows.insert_range(0..file.listing.record_count() as u32),
                Some(searches) => rows.extend(searches.iter().flat_map(|search| {
                    self.0
                        .get(&(file.path().to_owned(), search.step))
                        .into_iter()
                        .flat_map(|listing| listing.rows(search))
                })),
            }
            if !rows.is_empty() {
                rows -= changes.gone_from(ledger, *number);
            }
            if rows.is_empty() {
                continue;
            }
            let unhandled = scan::unhandled_in(table, file)?;
            scan::read_rows(table, file, &columns, Some(&rows), &mut |arrays, _| {
                let mended = mend(typed(arrays, schema)?)?;
                if let Some(reason) = unhandled.clone().filter(|_| mended.ops.iter().any(|op| *op != Op::Delete)) {
                    return Err(reason
                        .within("a row cannot be rewritten without loss")
                        .with_help("move that column to another table, or drop it"));
                }
                match &mended.data {
                    Data::Rows(rows) if !mended.is_empty() => changes.write(ledger, rows.columns(), &mended.ops),
                    _ => Ok(()),
                }
            })?;
        }
        changes.close_files()
    }
}

impl Listing {
    fn read(table: &Table, file: &File, columns: &Columns, key: &SchemaRef, search: &Search<'_>) -> Result<Self> {
        let mut entries = Vec::new();
        let mut placed = Vec::new();
        scan::read_file(table, file, columns, &mut |arrays, first| {
            let keys = typed(arrays, key)?;
            let digests = (search.digest)(&keys)?;
            let own = digests.iter().zip(first..).map(|(digest, row)| Some(u64::from(digest?) << 32 | u64::from(row)));
            match &search.stretches {
                Some((locate, _)) => {
                    placed.extend(own.zip(&locate(&keys)?).filter_map(|(entry, position)| entry.zip(position)))
                }
                None => entries.extend(own.flatten()),
            }
            Ok(())
        })?;
        entries.shrink_to_fit();
        entries.sort_unstable();
        placed.sort_unstable_by(|a, b| (a.0 >> 32).cmp(&(b.0 >> 32)).then(a.1.total_cmp(&b.1)));
        let (entries, positions) = if placed.is_empty() { (entries, Vec::new()) } else { placed.into_iter().unzip() };
        Ok(Self { entries, positions })
    }

    fn of_digest(&self, digest: u32) -> Range<usize> {
        let first = self.entries.partition_point(|entry| entry >> 32 < digest.into());
        first..first + self.entries[first..].partition_point(|entry| entry >> 32 == u64::from(digest))
    }

    fn of_stretch(&self, Stretch { digest, positions }: &Stretch) -> Range<usize> {
        let all = self.of_digest(*digest);
        let before =
            |is_before: &dyn Fn(&f64) -> bool| all.start + self.positions[all.clone()].partition_point(is_before);
        before(&|own| own < positions.start())..before(&|own| own <= positions.end())
    }

    fn rows(&self, search: &Search<'_>) -> impl Iterator<Item = u32> {
        let places = match &search.stretches {
            Some((_, stretches)) => Vec::from_iter(stretches.iter().map(|stretch| self.of_stretch(stretch))),
            None => search.digests.iter().map(|digest| self.of_digest(*digest)).collect(),
        };
        places.into_iter().flatten().map(|at| self.entries[at] as u32)
    }
}

/// The table's type of a column may be wider than the pipeline's.
fn typed(arrays: Vec<ArrayRef>, schema: &SchemaRef) -> Result<RecordBatch> {
    let exactly = CastOptions { safe: false, ..Default::default() };
    let columns = arrays.iter().zip(schema.fields()).map(|(array, field)| {
        nested::convert(array, field.data_type(), &mut |leaf, to| Ok(cast_with_options(leaf, to, &exactly)?))
    });
    Ok(RecordBatch::try_new(schema.clone(), columns.collect::<Result<_>>()?)?)
}
