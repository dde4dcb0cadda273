use std::sync::LazyLock;

use arrow_schema::DataType;

use super::{Meaning, Member, TypeId, Wire};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    Json,
    Avro,
}

#[derive(Clone, Debug)]
pub struct Schema {
    pub codec: Codec,
    pub types: Vec<Type>,
    pub root: TypeId,
}

#[derive(Clone, Debug)]
pub struct Type {
    pub wire: Wire,
    pub meaning: Meaning,
    /// Its type in Tenon, unless it is nested.
    pub scalar: Option<DataType>,
}

impl Type {
    pub fn new(wire: Wire, meaning: Meaning) -> Self {
        let meaning = if meaning.suits(&wire) { meaning } else { Meaning::Plain };
        let scalar = meaning.data_type().or(match wire {
            Wire::Boolean => Some(DataType::Boolean),
            Wire::Int => Some(DataType::Int32),
            Wire::Long => Some(DataType::Int64),
            Wire::Float => Some(DataType::Float32),
            Wire::Double => Some(DataType::Float64),
            Wire::Bytes | Wire::Fixed(_) => Some(DataType::Binary),
            Wire::Text | Wire::Enum(_) | Wire::Null => Some(DataType::Utf8),
            Wire::Any | Wire::Array(_) | Wire::Map(_) | Wire::Record(_) | Wire::Union(_) => None,
        });
        Self { wire, meaning, scalar }
    }

    pub fn set_meaning(&mut self, meaning: Meaning) {
        *self = Self::new(std::mem::replace(&mut self.wire, Wire::Any), meaning);
    }
}

impl Schema {
    pub const ANY: TypeId = 0;

    pub fn new(codec: Codec) -> Self {
        Self { codec, types: vec![Type::new(Wire::Any, Meaning::Plain)], root: Self::ANY }
    }

    /// For JSON that has no schema.
    pub fn untyped() -> &'static Self {
        static UNTYPED: LazyLock<Schema> = LazyLock::new(|| Schema::new(Codec::Json));
        &UNTYPED
    }

    pub fn add(&mut self, wire: Wire, meaning: Meaning) -> TypeId {
        self.types.push(Type::new(wire, meaning));
        self.types.len() - 1
    }

    /// The other branch of a union with null, and else the type itself.
    pub fn required(&self, of: TypeId) -> TypeId {
        let Wire::Union(branches) = &self.types[of].wire else { return of };
        let mut others = branches.iter().filter(|branch| self.types[**branch].wire != Wire::Null);
        others.next().filter(|_| others.next().is_none()).map_or(of, |only| *only)
    }

    /// None, unless it is a record.
    pub fn members(&self, of: TypeId) -> &[Member] {
        if let Wire::Record(members) = &self.types[self.required(of)].wire { members } else { &[] }
    }

    pub fn member(&self, of: TypeId, name: &str) -> Option<TypeId> {
        self.members(of).iter().find(|member| member.name == name).map(|member| member.of)
    }

    /// Ends the reading of a schema. What some of Debezium's types mean depends on the database, which its envelope shows.
    pub fn rooted_at(mut self, root: TypeId) -> Self {
        self.root = root;
        if let Some(source) = self.member(root, "source").filter(|_| self.is_envelope()) {
            let is_binlog = self.member(source, "server_id").is_some();
            for one in &mut self.types {
                one.set_meaning(one.meaning.clone().in_envelope(is_binlog));
            }
        }
        self
    }

    pub fn is_envelope(&self) -> bool {
        self.member(self.root, "op").is_some()
            && ["before", "after"]
                .iter()
                .all(|image| self.member(self.root, image).is_some_and(|row| !self.members(row).is_empty()))
    }
}
