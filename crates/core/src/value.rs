/// One decoded value on its way into a column. It borrows, so decoding allocates nothing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    /// Integers, days and microseconds.
    Int(i64),
    /// A time that is finer than a microsecond. A column cuts it, and counts that.
    Nanos(i128),
    Float(f64),
    /// Unscaled.
    Decimal(i128),
    /// Text, binary and UUIDs.
    Bytes(&'a [u8]),
}

impl<'a> From<Option<&'a [u8]>> for Value<'a> {
    fn from(bytes: Option<&'a [u8]>) -> Self {
        bytes.map_or(Self::Null, Self::Bytes)
    }
}

impl From<Option<i64>> for Value<'_> {
    fn from(number: Option<i64>) -> Self {
        number.map_or(Self::Null, Self::Int)
    }
}

impl Value<'_> {
    pub fn as_int(self) -> Option<i64> {
        if let Self::Int(number) = self { Some(number) } else { None }
    }

    pub fn from_nanos(nanos: i128) -> Option<Self> {
        let micros = i64::try_from(nanos.div_euclid(1000)).ok()?;
        Some(if nanos % 1000 == 0 { Self::Int(micros) } else { Self::Nanos(nanos) })
    }
}
