//! Turns a function of one row into a function of whole columns.

use std::borrow::Cow;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Float64Type};
use arrow_array::{
    Array, ArrayRef, BinaryArray, BooleanArray, Datum, Decimal128Array, Float64Array, StringArray, UInt32Array,
};
use arrow_buffer::{NullBuffer, NullBufferBuilder, OffsetBuffer};
use arrow_select::take::take;
use tenon_core::{Error, Result};

use crate::types::WHOLE;

/// It never quotes a value, since a mirror may come to hold it.
pub type Fault = &'static str;
/// The rows on which an expression has failed, in no order. A row may have several.
pub type Faults = Vec<(usize, Cow<'static, str>)>;

pub const OUT_OF_RANGE: Fault = "a number is out of range";

/// The values of an argument.
pub struct Operand {
    pub array: ArrayRef,
    /// Whether its one value stands for every row.
    pub is_constant: bool,
}

impl Datum for Operand {
    fn get(&self) -> (&dyn Array, bool) {
        (&self.array, self.is_constant)
    }
}

impl Operand {
    pub fn for_all(&self, rows: usize) -> Result<ArrayRef> {
        Ok(if self.is_constant {
            take(&self.array, &UInt32Array::from_value(0, rows), None)?
        } else {
            self.array.clone()
        })
    }
}

type Apply = dyn Fn(&[Operand], usize, &mut Faults) -> Result<ArrayRef> + Send + Sync;

#[derive(Clone)]
pub struct Kernel {
    /// Takes the arguments and the number of rows.
    pub apply: Arc<Apply>,
    pub may_fail: bool,
}

/// What a function of one row returns. Only one that returns a `Result` can fail.
pub trait Answer<T> {
    const MAY_FAIL: bool;

    fn into_result(self) -> Result<T, Fault>;
}

impl<T> Answer<T> for T {
    const MAY_FAIL: bool = false;

    fn into_result(self) -> Result<T, Fault> {
        Ok(self)
    }
}

impl<T> Answer<T> for Result<T, Fault> {
    const MAY_FAIL: bool = true;

    fn into_result(self) -> Self {
        self
    }
}

enum Values<'a> {
    Flags(&'a BooleanArray),
    Wholes(&'a [i128]),
    Floats(&'a [f64]),
    Texts(&'a StringArray),
    Bytes(&'a BinaryArray),
    Other,
}

struct Reader<'a> {
    values: Values<'a>,
    nulls: Option<&'a NullBuffer>,
    /// Zero for a constant.
    stride: usize,
}

impl<'a> Reader<'a> {
    fn new(Operand { array, is_constant }: &'a Operand) -> Self {
        let values = None
            .or_else(|| array.as_boolean_opt().map(Values::Flags))
            .or_else(|| array.as_primitive_opt::<Decimal128Type>().map(|wholes| Values::Wholes(wholes.values())))
            .or_else(|| array.as_primitive_opt::<Float64Type>().map(|floats| Values::Floats(floats.values())))
            .or_else(|| array.as_string_opt().map(Values::Texts))
            .or_else(|| array.as_binary_opt().map(Values::Bytes));
        Self { values: values.unwrap_or(Values::Other), nulls: array.nulls(), stride: usize::from(!is_constant) }
    }
}

/// The arguments of one row, by their numbers. A null is `None`, so `?` passes it on.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    readers: &'a [Reader<'a>],
    at: usize,
}

impl<'a> Row<'a> {
    #[inline]
    fn get(self, argument: usize) -> Option<(&'a Values<'a>, usize)> {
        let reader = self.readers.get(argument)?;
        let at = self.at * reader.stride;
        reader.nulls.is_none_or(|nulls| nulls.is_valid(at)).then_some((&reader.values, at))
    }

    pub fn arguments(self) -> usize {
        self.readers.len()
    }

    #[inline]
    pub fn flag(self, argument: usize) -> Option<bool> {
        if let (Values::Flags(flags), at) = self.get(argument)? { Some(flags.value(at)) } else { None }
    }

    #[inline]
    pub fn whole(self, argument: usize) -> Option<i128> {
        if let (Values::Wholes(wholes), at) = self.get(argument)? { Some(wholes[at]) } else { None }
    }

    #[inline]
    pub fn float(self, argument: usize) -> Option<f64> {
        if let (Values::Floats(floats), at) = self.get(argument)? { Some(floats[at]) } else { None }
    }

    #[inline]
    pub fn text(self, argument: usize) -> Option<&'a str> {
        if let (Values::Texts(texts), at) = self.get(argument)? { Some(texts.value(at)) } else { None }
    }

    /// Of a text too.
    #[inline]
    pub fn bytes(self, argument: usize) -> Option<&'a [u8]> {
        match self.get(argument)? {
            (Values::Bytes(bytes), at) => Some(bytes.value(at)),
            (Values::Texts(texts), at) => Some(texts.value(at).as_bytes()),
            _ => None,
        }
    }
}

/// Returns the nulls of the answers.
fn each_row<T, A: Answer<T>>(
    (operands, rows, faults): (&[Operand], usize, &mut Faults),
    mut function: impl FnMut(Row<'_>) -> Option<A>,
    mut on_answer: impl FnMut(Option<T>),
) -> Option<NullBuffer> {
    let readers = Vec::from_iter(operands.iter().map(Reader::new));
    let mut nulls = NullBufferBuilder::new(rows);
    for at in 0..rows {
        let answer = function(Row { readers: &readers, at });
        let answer =
            answer.and_then(|answer| answer.into_result().map_err(|fault| faults.push((at, fault.into()))).ok());
        nulls.append(answer.is_some());
        on_answer(answer);
    }
    nulls.finish()
}

fn plain<T: Default + 'static, A: Answer<T>>(
    function: impl Fn(Row<'_>) -> Option<A> + Send + Sync + 'static,
    finish: fn(Vec<T>, Option<NullBuffer>) -> ArrayRef,
) -> Kernel {
    let apply = move |operands: &[Operand], rows: usize, faults: &mut Faults| {
        let mut values = Vec::with_capacity(rows);
        let nulls = each_row((operands, rows, faults), &function, |answer| values.push(answer.unwrap_or_default()));
        Ok(finish(values, nulls))
    };
    Kernel { apply: Arc::new(apply), may_fail: A::MAY_FAIL }
}

pub fn flags<A: Answer<bool>>(function: impl Fn(Row<'_>) -> Option<A> + Send + Sync + 'static) -> Kernel {
    plain(function, |values, nulls| Arc::new(BooleanArray::new(values.into(), nulls)))
}

pub fn wholes<A: Answer<i128>>(function: impl Fn(Row<'_>) -> Option<A> + Send + Sync + 'static) -> Kernel {
    plain(function, |values, nulls| Arc::new(Decimal128Array::new(values.into(), nulls).with_data_type(WHOLE)))
}

pub fn floats<A: Answer<f64>>(function: impl Fn(Row<'_>) -> Option<A> + Send + Sync + 'static) -> Kernel {
    plain(function, |values, nulls| Arc::new(Float64Array::new(values.into(), nulls)))
}

fn written<Out: Default + AsRef<[u8]> + 'static, A: Answer<()>>(
    function: impl Fn(Row<'_>, &mut Out) -> Option<A> + Send + Sync + 'static,
    clear: fn(&mut Out),
    finish: fn(BinaryArray) -> Result<ArrayRef>,
) -> Kernel {
    let apply = move |operands: &[Operand], rows: usize, faults: &mut Faults| {
        let mut out = Out::default();
        let mut bytes = Vec::new();
        let mut lengths = Vec::with_capacity(rows);
        let write = |row: Row<'_>| {
            clear(&mut out);
            let has_room = bytes.len() <= i32::MAX as usize;
            let answer = has_room.then(|| function(row, &mut out))??.into_result();
            Some(answer.inspect(|()| bytes.extend_from_slice(out.as_ref())).map(|()| out.as_ref().len()))
        };
        let nulls =
            each_row((operands, rows, faults), write, |length: Option<usize>| lengths.push(length.unwrap_or(0)));
        if bytes.len() > i32::MAX as usize {
            return Err(Error::failed("one batch's column grew past 2 GiB").with_help("make smaller values"));
        }
        finish(BinaryArray::try_new(OffsetBuffer::from_lengths(lengths), bytes.into(), nulls)?)
    };
    Kernel { apply: Arc::new(apply), may_fail: A::MAY_FAIL }
}

/// The function is given an empty text to write to.
pub fn texts<A: Answer<()>>(function: impl Fn(Row<'_>, &mut String) -> Option<A> + Send + Sync + 'static) -> Kernel {
    written(function, String::clear, |bytes| Ok(Arc::new(StringArray::try_from_binary(bytes)?)))
}

pub fn bytes<A: Answer<()>>(function: impl Fn(Row<'_>, &mut Vec<u8>) -> Option<A> + Send + Sync + 'static) -> Kernel {
    written(function, Vec::clear, |bytes| Ok(Arc::new(bytes)))
}

/// For a function that picks a part of its arguments.
pub fn slices(function: impl for<'a> Fn(Row<'a>) -> Option<&'a str> + Send + Sync + 'static) -> Kernel {
    texts(move |row, out| function(row).map(|slice| out.push_str(slice)))
}

/// For one of Arrow's own kernels.
pub fn columns(apply: impl Fn(&[Operand]) -> Result<ArrayRef> + Send + Sync + 'static) -> Kernel {
    Kernel { apply: Arc::new(move |operands, _, _| apply(operands)), may_fail: false }
}

pub fn unchanged() -> Kernel {
    columns(|args| Ok(args[0].array.clone()))
}
