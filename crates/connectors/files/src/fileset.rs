//! The files of one table or reference, which must give the same columns.

use std::collections::HashMap;
use std::path::Path;

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_schema::SchemaRef;
use percent_encoding::percent_decode_str;
use tenon_codec::{FileOptions, FileReader, FolderColumn, Input, Names, Request, Selection};
use tenon_core::settings::Column;
use tenon_core::{Error, Result, Shape, types};

use crate::naming::format_of;

/// What Hive and Spark name the folder of a null.
const NULL_FOLDER: &str = "__HIVE_DEFAULT_PARTITION__";

pub struct FileSet {
    /// In order, and at least one.
    pub files: Vec<String>,
    /// The columns that any of their folders give.
    folder_columns: Vec<String>,
}

impl FileSet {
    pub fn new(files: Vec<String>) -> Self {
        let mut folder_columns = Vec::new();
        for (name, _) in files.iter().flat_map(|file| folder_values(file)) {
            if !folder_columns.contains(&name) {
                folder_columns.push(name);
            }
        }
        Self { files, folder_columns }
    }

    pub fn open(
        &self,
        file: &str,
        input: Input,
        options: &FileOptions,
        columns: Option<&[Column]>,
        names: &Names,
    ) -> Result<Box<dyn FileReader>> {
        let mut values: HashMap<_, _> = folder_values(file).collect();
        let column = |name: &String| FolderColumn { name: name.clone(), value: values.remove(name).flatten() };
        let folders = Vec::from_iter(self.folder_columns.iter().map(column));
        tenon_codec::open(
            input,
            Request { format: format_of(file, options)?, options, columns, names, folders: &folders },
        )
    }

    /// Fails unless a file has the kept columns of the first, in any order.
    pub fn check_alike(&self, first: &Shape, file: &str, own: &Shape, selection: &Selection) -> Result<()> {
        if first == own {
            return Ok(());
        }
        let [first, own] = [first, own].map(|shape| describe(shape, selection));
        if first != own {
            return Err(Error::failed(format!("{file} has {own}, and {} has {first}", self.files[0]))
                .with_help("keep what they share with `columnFilter`, or read them as two tables"));
        }
        Ok(())
    }
}

/// Of each folder such as `zone=north`.
fn folder_values(file: &str) -> impl Iterator<Item = (String, Option<String>)> {
    let decoded = |text: &str| percent_decode_str(text).decode_utf8().map_or(text.to_owned(), Into::into);
    Path::new(file).parent().into_iter().flatten().filter_map(move |folder| {
        let (name, value) = folder.to_str()?.split_once('=').filter(|(name, _)| !name.is_empty())?;
        Some((decoded(name), (!["", NULL_FOLDER].contains(&value)).then(|| decoded(value))))
    })
}

/// The kept columns, in an order that does not depend on the file's.
fn describe(shape: &Shape, selection: &Selection) -> String {
    let Shape::Rows(schema) = shape else { return "documents".to_owned() };
    let kept = schema.fields().iter().filter(|field| selection.keeps(field.name()));
    let mut columns: Vec<_> =
        kept.map(|field| format!("{} {}", field.name(), types::name(field.data_type()))).collect();
    columns.sort();
    format!("the columns ({})", columns.join(", "))
}

pub fn reorder(rows: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let by_name: HashMap<_, _> =
        rows.schema_ref().fields().iter().map(|field| field.name()).zip(rows.columns()).collect();
    let columns = schema.fields().iter().filter_map(|field| by_name.get(field.name()).copied().cloned());
    let count = RecordBatchOptions::new().with_row_count(Some(rows.num_rows()));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns.collect(), &count)?)
}
