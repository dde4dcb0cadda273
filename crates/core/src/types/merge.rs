use arrow_schema::DataType;

use super::shapes::{key_and_value, list, map, structure};

/// The type that holds the values of both, if Iceberg can change a column of either to it without rewriting it.
/// A struct has the first one's members first.
pub fn merged(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::{Decimal128, Float32, Float64, Int32, Int64, List, Map, Struct};
    Some(match (a, b) {
        _ if a == b => a.clone(),
        (Int32, Int64) | (Int64, Int32) => Int64,
        (Float32, Float64) | (Float64, Float32) => Float64,
        (Decimal128(digits, scale), Decimal128(other, same)) if scale == same => Decimal128(*digits.max(other), *scale),
        (List(a), List(b)) => list(merged(a.data_type(), b.data_type())?),
        (Map(..), Map(..)) => {
            let ((key, a), (same, b)) = key_and_value(a).zip(key_and_value(b))?;
            map((key == same).then(|| key.clone())?, merged(a, b)?)
        }
        (Struct(a), Struct(b)) => {
            let only_in_b = b.iter().filter(|member| a.find(member.name()).is_none());
            let members = a.iter().chain(only_in_b).map(|member| {
                let other = b.find(member.name()).map_or(member, |(_, other)| other);
                Some((member.name(), merged(member.data_type(), other.data_type())?))
            });
            structure(members.collect::<Option<Vec<_>>>()?)
        }
        _ => return None,
    })
}

/// Whether the second holds all values of the first, and more.
pub fn widens(from: &DataType, to: &DataType) -> bool {
    merged(to, from).is_some_and(|both| both == *to) && merged(from, to).is_some_and(|both| both != *from)
}

/// Whether one column of a target can hold the values of both.
pub fn are_compatible(a: &DataType, b: &DataType) -> bool {
    merged(a, b).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::{name, parse};

    #[test]
    fn types_merge_at_any_depth() {
        for (a, b, both) in [
            ("int", "long", Some("long")),
            ("decimal(5,2)", "decimal(6,1)", None),
            ("list<struct<a: int>>", "list<struct<b: date, a: long>>", Some("list<struct<a: long, b: date>>")),
            ("map<string, float>", "map<string, double>", Some("map<string, double>")),
            ("map<int, int>", "map<long, int>", None),
            ("struct<a: int>", "struct<a: string>", None),
        ] {
            assert_eq!(merged(&parse(a).unwrap(), &parse(b).unwrap()).map(|of| name(&of)).as_deref(), both);
        }
    }

    #[test]
    fn another_order_of_members_is_no_wider() {
        let [one, swapped, more] =
            ["struct<a: int, b: int>", "struct<b: int, a: int>", "struct<c: int, b: int, a: int>"]
                .map(|of| parse(of).unwrap());
        assert!(!widens(&one, &swapped) && widens(&one, &more) && !widens(&more, &one));
    }
}
