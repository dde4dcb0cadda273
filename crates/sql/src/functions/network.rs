//! IP addresses and networks. They are held as text.
//!
//! Postgres needs a cast before it takes a text for one, and that fails on anything else. Without a cast Tenon gives null.

use tenon_core::Result;
use tenon_core::catalog::Integer;

use super::library::{Library, append, wrong_type};
use super::logic::all_of;
use crate::address::Address;
use crate::expr::{Comparison, Expr, Role};
use crate::kernel::{Fault, Kernel, bytes, texts, wholes};
use crate::types::{Type, WHOLE};

const CAST: Role = Role::Function("inet");

/// How a text is taken for an address.
#[derive(Clone, Copy, PartialEq)]
enum Reading {
    Known,
    Cast { is_cidr: bool },
    Lenient,
}

impl Reading {
    #[inline]
    fn read(self, text: &str) -> Option<Result<Address, Fault>> {
        match self {
            Self::Known => Address::parse(text).map(Ok),
            Self::Lenient => Address::parse(text.trim_ascii()).map(|address| Ok(address.unmapped())),
            Self::Cast { is_cidr } => Some(match Address::parse(text) {
                None => Err("a text is not an IP address"),
                Some(own) if is_cidr && own.bits != own.first() => Err("a network has bits set beyond its length"),
                Some(own) => Ok(own),
            }),
        }
    }

    fn numbers(self, number: impl Fn(Address) -> i128 + Send + Sync + 'static) -> Kernel {
        self.marked(wholes(move |row| Some(self.read(row.text(0)?)?.map(&number))))
    }

    fn texts(self, write: impl Fn(Address, &mut String) + Send + Sync + 'static) -> Kernel {
        self.marked(texts(move |row, out| Some(self.read(row.text(0)?)?.map(|own| write(own, out)))))
    }

    fn marked(self, kernel: Kernel) -> Kernel {
        Kernel { may_fail: matches!(self, Self::Cast { .. }), ..kernel }
    }
}

fn write_with_length(address: Address, out: &mut String) {
    append(out, format_args!("{address}/{}", address.length));
}

/// A text that is cast is read once, and not printed in between.
fn without_cast(value: Expr) -> (Expr, Reading) {
    match value.ty {
        Type::Network { is_cidr } if value.role() == Some(CAST) => (value.args[0].clone(), Reading::Cast { is_cidr }),
        _ => (value, Reading::Known),
    }
}

impl Library<'_> {
    fn addresses(&self, value: Expr) -> Result<(Expr, Reading)> {
        match &value.ty {
            Type::Network { .. } => Ok(without_cast(value)),
            Type::Null | Type::Unknown => self.addresses(self.convert(value, &Type::Network { is_cidr: false })?),
            ty if ty.text().is_some() || ty.is_mariadb_address() => {
                self.is_beyond_the_database.set(true);
                Ok((value, Reading::Lenient))
            }
            _ => Err(wrong_type(&value, "an IP address")),
        }
    }

    pub(super) fn to_network(&self, value: Expr, is_cidr: bool) -> Expr {
        self.is_beyond_the_database.update(|is_so| is_so || self.is_mysql());
        let masks = is_cidr && matches!(value.ty, Type::Network { .. });
        let print = move |own: Address, out: &mut String| match own.length == own.width() && !is_cidr {
            true => append(out, own),
            false => write_with_length(Address { bits: if masks { own.first() } else { own.bits }, ..own }, out),
        };
        let (role, reading) = match value.ty {
            Type::Network { .. } => (Role::Implicit, Reading::Known),
            _ => (CAST, Reading::Cast { is_cidr }),
        };
        Expr::call(role, Type::Network { is_cidr }, [value], reading.texts(print))
    }

    pub(super) fn printed_network(&self, value: Expr) -> Expr {
        value.implicit(self.text_type(), Reading::Known.texts(write_with_length))
    }

    pub(super) fn network_key(&self, value: Expr) -> Expr {
        let key = bytes(|row, out| Address::parse(row.text(0)?).map(|own| own.write_sort_key(out)));
        Expr::call(Role::NetworkKey, Type::Bytes, [value], key)
    }

    /// `<<=`, or with `is_strict` `<<`. It is spelled out as comparisons, in which a join finds its key and its range.
    pub fn is_within(&self, inner: Expr, outer: Expr, is_strict: bool) -> Result<Expr> {
        let sides = [self.addresses(inner)?, self.addresses(outer)?];
        let compare = |comparison: Comparison, role: Role, ty: Type, number: fn(Address) -> i128| {
            let sides =
                sides.clone().map(|(own, reading)| Expr::call(role, ty.clone(), [own], reading.numbers(number)));
            comparison.of_wholes(sides)
        };
        let end = || Type::Opaque("address".to_owned(), WHOLE);
        let mut conditions = vec![
            compare(Comparison::Equal, Role::Function("family"), Type::int(32), |own| own.width().into()),
            compare(Comparison::AtLeast, Role::FirstAddress, end(), |own| own.ordinal(own.first())),
            compare(Comparison::AtMost, Role::LastAddress, end(), |own| own.ordinal(own.last())),
        ];
        if is_strict {
            conditions.push(compare(Comparison::Unequal, Role::Implicit, Type::int(32), |own| own.length.into()));
        }
        Ok(all_of(conditions))
    }

    pub fn network_number(&self, name: &'static str, value: Expr, number: fn(Address) -> i128) -> Result<Expr> {
        let (value, reading) = self.addresses(value)?;
        Ok(Expr::function(name, Type::int(32), [value], reading.numbers(number)))
    }

    pub fn host(&self, value: Expr) -> Result<Expr> {
        let (value, reading) = self.addresses(value)?;
        Ok(Expr::function("host", self.text_type(), [value], reading.texts(|own, out| append(out, own))))
    }

    /// MySQL takes fewer than four parts too, of which the last is the lowest byte.
    pub fn inet_aton(&self, text: Expr) -> Result<Expr> {
        let kernel = wholes(|row| {
            let parts = Vec::from_iter(row.text(0)?.split('.'));
            let (last, first) = parts.split_last().filter(|(last, first)| !last.is_empty() && first.len() < 4)?;
            let byte = |part: &str| {
                part.chars().try_fold(0, |all, digit| Some(all * 10 + digit.to_digit(10)?).filter(|all| *all < 256))
            };
            let mut first = first.iter().zip([24, 16, 8]);
            first.try_fold(byte(last)?, |all, (part, shift)| Some(all | byte(part)? << shift)).map(i128::from)
        });
        let ty = Type::Int(Integer { digits: 10, ..Integer::unsigned(64) });
        Ok(Expr::function("inet_aton", ty, [self.as_text(text)?], kernel))
    }

    pub fn inet6_aton(&self, text: Expr) -> Result<Expr> {
        let kernel = bytes(|row, out| {
            Address::parse(row.text(0).filter(|own| !own.contains('/'))?).map(|own| own.write_bytes(own.bits, out))
        });
        Ok(Expr::function("inet6_aton", Type::Bytes, [self.as_text(text)?], kernel))
    }
}
