//! One definition of a key serves its reader and the JSON Schema, and the manual is tested against it.

use std::time::Duration;

#[derive(Clone, Copy)]
pub struct Key {
    pub name: &'static str,
    pub form: Form,
    pub meaning: &'static str,
    pub absent: Absent,
}

/// What holds if a spec leaves a key out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Absent {
    Nothing,
    /// With what to tell the user.
    Required(&'static str),
    /// It is read as if it had this value.
    Is(&'static str),
    /// Its reader works out what these words describe.
    Derived(&'static str),
}

#[derive(Clone, Copy)]
pub enum Form {
    Text,
    Flag,
    /// The least and the most.
    Count(u64, u64),
    /// The shortest.
    Duration(Duration),
    /// One name, or a list of them.
    Names,
    Choice(&'static dyn Choices),
    List(&'static Form),
    /// A map whose keys are the user's own.
    Map(&'static Form),
    Section(&'static [Key]),
    Either(&'static [Form]),
    Composed(Composed),
}

/// A form that depends on which connectors and operators there are.
#[derive(Clone, Copy)]
pub enum Composed {
    Source,
    SourceKind,
    Sink,
    SinkType,
    Reference,
    /// A reference with the settings of its joins.
    NamedReference,
    Table,
}

/// The array that a reader passes to `Value::choice`.
pub trait Choices: Sync {
    fn names(&self) -> Vec<&'static str>;
}

impl<T: Sync, const N: usize> Choices for [(&'static str, T); N] {
    fn names(&self) -> Vec<&'static str> {
        self.iter().map(|(name, _)| *name).collect()
    }
}

impl Key {
    /// For any reference that is a database.
    pub const QUERY: Self = Self::new("query", Form::Text, "A SELECT of the whole reference.")
        .required("add the SELECT that returns the whole reference");

    pub const fn new(name: &'static str, form: Form, meaning: &'static str) -> Self {
        Self { name, form, meaning, absent: Absent::Nothing }
    }

    pub const fn required(self, help: &'static str) -> Self {
        Self { absent: Absent::Required(help), ..self }
    }

    pub const fn or(self, default: &'static str) -> Self {
        Self { absent: Absent::Is(default), ..self }
    }

    pub const fn or_else(self, described: &'static str) -> Self {
        Self { absent: Absent::Derived(described), ..self }
    }
}

impl Form {
    pub const ANY_DURATION: Self = Self::Duration(Duration::ZERO);

    pub const fn millis_or_more(millis: u64) -> Self {
        Self::Duration(Duration::from_millis(millis))
    }
}
