//! An expression whose names and types are resolved.

use std::collections::BTreeSet;
use std::ops::Deref;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Decimal128Type;
use arrow_array::{Array, ArrayRef, BooleanArray, Decimal128Array, StringArray, new_null_array};
use arrow_schema::Field;
use tenon_core::{Error, Span, text};

use crate::kernel::{Kernel, unchanged};
use crate::types::{Type, WHOLE};

/// Its parts are shared, so a clone is cheap.
#[derive(Clone)]
pub struct Expr(Arc<Parts>);

#[derive(Clone)]
pub struct Parts {
    pub(crate) node: Node,
    pub(crate) ty: Type,
    pub(crate) args: Vec<Expr>,
    pub span: Span,
    /// A bit for each table that it reads. The stream's is the lowest.
    pub(crate) tables: u64,
    pub may_fail: bool,
    /// Whether it reads the result of an aggregate, and so has no value for a single row.
    pub(crate) reads_results: bool,
    /// How many nodes an evaluation visits, and how deep.
    pub(crate) size: usize,
    pub(crate) depth: usize,
}

#[derive(Clone)]
pub enum Node {
    Column {
        table: usize,
        name: String,
    },
    /// Not null where the table has a row for the stream's.
    Found {
        table: usize,
    },
    /// That of one of the aggregates over the table.
    Result {
        table: usize,
        number: usize,
    },
    Constant(ArrayRef),
    And,
    Or,
    /// Each condition with its value, and then the value for all else.
    Case,
    Coalesce,
    /// A value that was evaluated earlier, and the text of its fault.
    Raise,
    /// A condition that is taken to hold where it fails.
    Lenient,
    Call(Role, Kernel),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// As a message would name it.
    Function(&'static str),
    /// The SQL does not ask for it in so many words.
    Implicit,
    /// The values stay as they are.
    Retype,
    /// An implicit change of an exact number's type.
    Rescale,
    /// Its arguments are the two sides, in the form in which they are compared.
    Equality,
    /// Gives the form in which a text is compared.
    CollationKey,
    /// The same for `<`, `<=`, `>` and `>=`.
    Order(Comparison),
    /// Gives the form in which an IP address is compared.
    NetworkKey,
    /// They give the ends of a network, as ordinals.
    FirstAddress,
    LastAddress,
    /// Its arguments are the members of a struct.
    Row {
        is_named: bool,
    },
    Arithmetic(Operator),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    /// `DIV`.
    Quotient,
    Remainder,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Comparison {
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

impl Deref for Expr {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.0
    }
}

impl Expr {
    /// One that reads no table becomes a constant, unless it fails.
    pub(crate) fn new(node: Node, ty: Type, args: Vec<Self>) -> Self {
        let own = match node {
            Node::Column { table, .. } | Node::Found { table } | Node::Result { table, .. } => 1 << table,
            _ => 0,
        };
        let may_fail = matches!(&node, Node::Raise | Node::Call(_, Kernel { may_fail: true, .. }));
        let spans = args.iter().map(|arg| arg.span).filter(|span| span.end > 0);
        let span = spans.reduce(|a, b| Span { start: a.start.min(b.start), end: a.end.max(b.end) });
        let expr = Self(Arc::new(Parts {
            tables: args.iter().fold(own, |tables, arg| tables | arg.tables),
            may_fail: may_fail || (!matches!(node, Node::Lenient) && args.iter().any(|arg| arg.may_fail)),
            reads_results: matches!(node, Node::Result { .. }) || args.iter().any(|arg| arg.reads_results),
            size: args.iter().fold(1, |size: usize, arg| size.saturating_add(arg.size)),
            depth: args.iter().map(|arg| arg.depth).max().unwrap_or(0) + 1,
            span: span.unwrap_or_default(),
            node,
            ty,
            args,
        }));
        if expr.tables == 0 && !expr.args.is_empty() { expr.folded() } else { expr }
    }

    /// A loose or retyped number keeps what it was as its argument, for the digits that it is shown with.
    fn folded(self) -> Self {
        let Ok(value) = self.value() else { return self };
        let args = Vec::from_iter((self.ty.is_loose() || self.is_retyped_number()).then(|| self.clone()));
        Self(Arc::new(Parts { args, span: self.span, ..Parts::clone(&Self::constant(value, self.ty.clone())) }))
    }

    pub(crate) fn call(role: Role, ty: Type, args: impl Into<Vec<Self>>, kernel: Kernel) -> Self {
        Self::new(Node::Call(role, kernel), ty, args.into())
    }

    pub(crate) fn function(name: &'static str, ty: Type, args: impl Into<Vec<Self>>, kernel: Kernel) -> Self {
        Self::call(Role::Function(name), ty, args, kernel)
    }

    pub(crate) fn implicit(self, ty: Type, kernel: Kernel) -> Self {
        Self::call(Role::Implicit, ty, [self], kernel)
    }

    /// The same values under another type, which is evaluated alike.
    pub(crate) fn retyped(self, ty: Type) -> Self {
        let role = if ty.fixed().is_some() && self.ty.fixed().is_some() { Role::Rescale } else { Role::Retype };
        if self.ty == ty { self } else { Self::call(role, ty, [self], unchanged()) }
    }

    pub(crate) fn column(table: usize, name: &str, ty: Type) -> Self {
        Self::new(Node::Column { table, name: name.to_owned() }, ty, Vec::new())
    }

    pub(crate) fn constant(value: ArrayRef, ty: Type) -> Self {
        Self::new(Node::Constant(value), ty, Vec::new())
    }

    pub(crate) fn null(ty: Type) -> Self {
        Self::constant(new_null_array(&ty.evaluated_as(), 1), ty)
    }

    pub(crate) fn flag(value: bool) -> Self {
        Self::constant(Arc::new(BooleanArray::from(vec![value])), Type::Bool)
    }

    pub(crate) fn whole(value: i128, ty: Type) -> Self {
        Self::constant(Arc::new(Decimal128Array::from(vec![value]).with_data_type(WHOLE)), ty)
    }

    pub(crate) fn text(value: &str, ty: Type) -> Self {
        Self::constant(Arc::new(StringArray::from(vec![value])), ty)
    }

    pub(crate) fn at(self, span: Span) -> Self {
        Self(Arc::new(Parts { span, ..Parts::clone(&self) }))
    }

    pub(crate) fn with_args(&self, args: Vec<Self>) -> Self {
        Self::new(self.node.clone(), self.ty.clone(), args).at(self.span)
    }

    pub(crate) fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Whether it is sure to have the same values. Kernels cannot be compared, but a conversion is known by its types.
    pub(crate) fn is_alike(&self, other: &Self) -> bool {
        let is_plain = |ty: &Type| ty.is_number() || ty.has_date();
        let has_same_node = match (&self.node, &other.node) {
            (Node::Column { table, name }, Node::Column { table: theirs, name: other }) => {
                (table, name) == (theirs, other)
            }
            (Node::Call(_, own), Node::Call(_, theirs)) if Arc::ptr_eq(&own.apply, &theirs.apply) => true,
            (Node::Call(role, _), Node::Call(theirs, _)) if role == theirs => match role {
                Role::Implicit => self.args.len() == 1 && is_plain(&self.ty) && is_plain(&self.args[0].ty),
                _ => matches!(role, Role::Retype | Role::Rescale | Role::NetworkKey),
            },
            _ => false,
        };
        let has_same_args = || {
            self.args.len() == other.args.len()
                && self.args.iter().zip(&other.args).all(|(own, theirs)| own.is_alike(theirs))
        };
        self.is_same(other) || (has_same_node && self.ty == other.ty && has_same_args())
    }

    /// For a call whose arguments cannot make it fail.
    pub(crate) fn never_failing(self) -> Self {
        let Node::Call(role, kernel) = &self.node else { return self };
        Self::call(*role, self.ty.clone(), self.args.clone(), Kernel { may_fail: false, ..kernel.clone() })
    }

    pub(crate) fn role(&self) -> Option<Role> {
        if let Node::Call(role, _) = self.node { Some(role) } else { None }
    }

    pub(crate) fn is_implicit(&self) -> bool {
        use Role::{CollationKey, FirstAddress, Implicit, LastAddress, NetworkKey, Rescale, Retype, Row};
        matches!(
            self.role(),
            Some(Implicit | Retype | Rescale | CollationKey | NetworkKey | FirstAddress | LastAddress | Row { .. })
        )
    }

    /// For a wide number: itself with the digits that it had before it met others.
    pub(crate) fn before_retyping(&self) -> &Self {
        let is_folded = self.as_constant().is_some() && self.args.first().is_some_and(Self::is_retyped_number);
        if is_folded || self.is_retyped_number() { self.args[0].before_retyping() } else { self }
    }

    fn is_retyped_number(&self) -> bool {
        self.role() == Some(Role::Retype)
            && [self, &self.args[0]].iter().all(|own| matches!(own.ty, Type::Numeric { .. }))
    }

    pub(crate) fn as_constant(&self) -> Option<&ArrayRef> {
        if let Node::Constant(value) = &self.node { Some(value) } else { None }
    }

    pub(crate) fn is_null(&self) -> bool {
        self.as_constant().is_some_and(|value| value.is_null(0))
    }

    pub(crate) fn as_text(&self) -> Option<&str> {
        self.as_constant()?.as_string_opt::<i32>()?.iter().next()?
    }

    pub(crate) fn as_whole(&self) -> Option<i128> {
        self.as_constant()?.as_primitive_opt::<Decimal128Type>()?.iter().next()?
    }

    /// Its name, if it is just a column.
    pub fn as_column(&self) -> Option<&str> {
        if let Node::Column { name, .. } = &self.node { Some(name) } else { None }
    }

    /// The names of the columns that it reads.
    pub fn inputs(&self) -> BTreeSet<String> {
        self.args.iter().flat_map(Self::inputs).chain(self.as_column().map(str::to_owned)).collect()
    }

    /// The column that holds its values.
    pub fn field(&self, name: &str) -> Field {
        self.ty.field(name)
    }

    /// Such as `md5(email)`. It leaves literals out, since one may be a secret.
    pub fn outline(&self) -> String {
        let inputs = Vec::from_iter(self.inputs()).join(", ");
        match self.role() {
            _ if self.as_column().is_some() => inputs,
            Some(Role::Function(name)) => format!("{name}({inputs})"),
            _ if self.is_implicit() => self.args[0].outline(),
            _ => format!("expression({inputs})"),
        }
    }

    /// Its parts and their types. Two that differ only within their kernels have the same.
    pub(crate) fn structure(&self) -> String {
        let own = match &self.node {
            Node::Column { name, .. } => name.clone(),
            Node::Constant(value) if value.is_valid(0) => text::cell(value, 0).to_string(),
            Node::Call(role, _) => format!("{role:?}"),
            other => format!("{:?}", std::mem::discriminant(other)),
        };
        format!("{own} {:?}({})", self.ty, Vec::from_iter(self.args.iter().map(Self::structure)).join(", "))
    }

    pub(crate) fn refusal(&self, message: impl std::fmt::Display, help: impl std::fmt::Display) -> Error {
        Error::spec(self.span, message).with_help(help)
    }
}
