/// A place in `Schema::types`, so that a type can contain itself.
pub type TypeId = usize;

/// How a value is laid out.
#[derive(Clone, Debug, PartialEq)]
pub enum Wire {
    /// JSON of which nothing is known.
    Any,
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Bytes,
    Text,
    Fixed(usize),
    Enum(Vec<String>),
    Array(TypeId),
    Map(TypeId),
    Record(Vec<Member>),
    Union(Vec<TypeId>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    pub name: String,
    pub of: TypeId,
}
