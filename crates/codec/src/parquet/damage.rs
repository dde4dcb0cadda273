//! Holds a file's lengths and counts against its bytes. The decoder reserves whatever they ask for, and panics on some.

use std::cell::Cell;
use std::fmt::Display;
use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use parquet::file::metadata::ColumnChunkMetaData;
use tenon_core::{Error, Result};
use thrift::protocol::{TCompactInputProtocol, TInputProtocol, TType};

/// Old writers understate a column's size, so a page this small is not held against it.
const SMALL_PAGE_BYTES: i64 = 16 << 20;
/// A column of nulls takes no room, whatever the length of its type.
const SMALL_VALUE_BYTES: i64 = 4 << 10;

pub fn damaged(how: &str) -> Error {
    Error::failed(format!("the file is damaged: {how}")).with_help("write or copy it again")
}

pub fn undecodable(cause: &dyn Display) -> Error {
    damaged(cause.to_string().trim_start_matches("Parquet argument error: ").trim_start_matches("Parquet error: "))
}

/// Gives each 32-bit integer of a Thrift struct, after the ids of the fields that lead to it. The start of each struct
/// counts as its field 0. It fails on a list that is shorter than it claims.
pub fn walk(bytes: impl Read, on_number: &mut dyn FnMut(&[i16], i32)) -> thrift::Result<()> {
    walk_value(&mut TCompactInputProtocol::new(bytes), TType::Struct, &mut Vec::new(), on_number)
}

fn walk_value(
    input: &mut dyn TInputProtocol,
    of: TType,
    path: &mut Vec<i16>,
    on_number: &mut dyn FnMut(&[i16], i32),
) -> thrift::Result<()> {
    match of {
        TType::I32 => input.read_i32().map(|number| on_number(path, number)),
        // Nothing deeper is looked at, and `skip` has a limit of its own.
        TType::Struct if path.len() < 2 => {
            input.read_struct_begin()?;
            on_number(&[path.first().copied().unwrap_or(0), 0], 0);
            while let field = input.read_field_begin()?
                && field.field_type != TType::Stop
            {
                path.push(field.id.unwrap_or_default());
                walk_value(input, field.field_type, path, on_number)?;
                path.pop();
            }
            input.read_struct_end()
        }
        TType::List => {
            let list = input.read_list_begin()?;
            if list.size < 0 {
                return Err("a list has a negative length".into());
            }
            (0..list.size).try_for_each(|_| match list.element_type {
                TType::Struct => walk_value(input, TType::Struct, path, on_number),
                other => input.skip(other),
            })
        }
        other => input.skip(other),
    }
}

/// Reads the header of each page.
pub fn check_pages(file: &File, chunk: &ColumnChunkMetaData) -> Result<()> {
    let broken = |what: &str| damaged(&format!("a page of the column {} has {what}", chunk.column_path()));
    if i64::from(chunk.column_descr().type_length()) > chunk.uncompressed_size().max(SMALL_VALUE_BYTES) {
        return Err(broken("values longer than the whole column"));
    }
    let (start, length) = chunk.byte_range();
    let mut pages = BufReader::with_capacity(1 << 10, file);
    pages.seek(SeekFrom::Start(start))?;
    let mut pages = pages.take(length);
    while pages.limit() > 0 {
        let [mut unpacked, mut packed, mut values, mut entries] = [0; 4];
        let header = walk(&mut pages, &mut |path, number| match path {
            [2] => unpacked = number.into(),
            [3] => packed = number.into(),
            [5 | 8, 1] => values = number.into(),
            [7, 1] => entries = number.into(),
            _ => {}
        });
        header.map_err(|_| broken("a header that cannot be read"))?;
        let fits = (0..=chunk.uncompressed_size().max(SMALL_PAGE_BYTES)).contains(&unpacked)
            && (0..=pages.limit() as i64).contains(&packed)
            && (0..=chunk.num_values()).contains(&values)
            && (0..=unpacked.max(2)).contains(&entries);
        if !fits {
            return Err(broken("a length or a count that cannot be"));
        }
        pages.get_mut().seek_relative(packed)?;
        pages.set_limit(pages.limit() - packed as u64);
    }
    Ok(())
}

/// The decoder panics on some damaged files. That is bad input and no bug of ours, so no backtrace is printed.
pub fn guarded<T>(decode: impl FnOnce() -> Result<T>) -> Result<T> {
    thread_local!(static IS_DECODING: Cell<bool> = const { Cell::new(false) });
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_DECODING.get() {
                report(panic);
            }
        }));
    });
    IS_DECODING.set(true);
    let decoded = panic::catch_unwind(AssertUnwindSafe(decode));
    IS_DECODING.set(false);
    decoded.unwrap_or_else(|_| Err(damaged("it cannot be decoded")))
}
