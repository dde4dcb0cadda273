//! JSON as spans of bytes, with no tree.
//!
//! Documents are spliced rather than parsed and printed, so that what Tenon does not touch keeps every
//! digit and escape. That needs the exact span of each member, which parsers that build values do not give.

mod outline;
mod pointer;
mod scan;
mod texts;
mod write;

pub use outline::{Outline, Outliner};
pub use pointer::Pointer;
pub use scan::{MAX_DEPTH, Member, Members, SyntaxError, items, members, text_of, value_end};
pub use texts::texts_of;
pub use write::{DocumentsBuilder, JsonColumn, RowEncoder, write_string};

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    fn any_json() -> impl Strategy<Value = Value> {
        let leaf = prop_oneof![
            Just(Value::Null),
            any::<bool>().prop_map(Value::from),
            any::<i64>().prop_map(Value::from),
            (-1e9..1e9f64).prop_map(|number| Value::from(number as f32 as i32 as f64 / 4.0)),
            "(?s).{0,20}".prop_map(Value::from),
        ];
        leaf.prop_recursive(3, 24, 4, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                prop::collection::btree_map("(?s).{0,4}", inner, 0..4).prop_map(|members| json!(members)),
            ]
        })
    }

    fn is_valid(text: &[u8]) -> bool {
        value_end(text, 0).is_ok_and(|end| text[end..].iter().all(|byte| b" \t\r\n".contains(byte)))
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: prop::test_runner::RngSeed::Fixed(1), cases: 2000, ..Default::default()
        })]

        #[test]
        fn members_are_those_that_a_parser_finds(
            object in prop::collection::btree_map("(?s).{0,12}", any_json(), 0..5),
        ) {
            let text = serde_json::to_vec_pretty(&object).unwrap();
            let found: Vec<Member<'_>> = members(&text).collect::<Result<_, _>>().unwrap();
            prop_assert_eq!(found.len(), object.len());
            for (member, (name, value)) in found.iter().zip(&object) {
                prop_assert!(member.is_named(name.as_bytes()));
                prop_assert_eq!(&serde_json::from_slice::<Value>(member.value).unwrap(), value);
            }
        }

        #[test]
        fn damage_is_judged_as_a_parser_judges_it(value in any_json(), at: prop::sample::Index, byte in 0..128u8) {
            let mut text = serde_json::to_vec(&value).unwrap();
            let at = at.index(text.len());
            if text[at].is_ascii() {
                text[at] = byte;
            }
            prop_assert_eq!(is_valid(&text), serde_json::from_slice::<serde::de::IgnoredAny>(&text).is_ok());
        }

        #[test]
        fn strings_round_trip(text in "(?s).*") {
            let mut written = Vec::new();
            write_string(text.as_bytes(), &mut written);
            prop_assert_eq!(&serde_json::from_slice::<String>(&written).unwrap(), &text);
            let mut scratch = Vec::new();
            prop_assert_eq!(text_of(&written, &mut scratch), Some(text.as_bytes()));
        }
    }

    #[test]
    fn mutations_are_judged_as_a_parser_judges_them() {
        let samples = [
            r#"{"a": {"b": [10, {"c": -1.5e+3}, [], null]}, "\u00e9\n": "é\ud83d\ude00\"", "t": true, "f": false}"#,
            "[{\"a\":0},\r\n\t\"a long string, of more than eight bytes\\\\\", {}]",
        ];
        tenon_mutate::survives(&samples.map(str::as_bytes), |text| {
            let found = members(text).flatten().map(|member| member.value).chain(Pointer::new("/a/b/1/c").find(text));
            found.for_each(|value| _ = text_of(value, &mut Vec::new()));
            // That parser has no limit on the depth of what it skips.
            let is_shallow = text.iter().filter(|byte| b"[{".contains(byte)).count() <= MAX_DEPTH;
            if is_shallow && std::str::from_utf8(text).is_ok() {
                assert_eq!(is_valid(text), serde_json::from_slice::<serde::de::IgnoredAny>(text).is_ok());
            }
            is_valid(text)
        });
    }

    #[test]
    fn surrogates_must_come_in_pairs() {
        assert_eq!(text_of(br#""\ud83d\ude00""#, &mut Vec::new()), Some("😀".as_bytes()));
        assert_eq!(text_of(br#""\ud83d""#, &mut Vec::new()), None);
    }

    #[test]
    fn nesting_past_the_limit_is_refused() {
        let nested = |depth| ["[".repeat(depth), "]".repeat(depth)].concat();
        assert!(is_valid(nested(MAX_DEPTH).as_bytes()));
        assert!(!is_valid(nested(MAX_DEPTH + 1).as_bytes()));
    }

    #[test]
    fn pointers_reach_into_objects_and_arrays() {
        let document = br#"{"a": {"b/c": [10, {"d": 1, "d": 2}]}, "/x": 3}"#;
        assert_eq!(Pointer::new("/a/b~1c/1/d").find(document), Some(&b"2"[..]));
        assert_eq!(Pointer::new("/a/b~1c/2").find(document), None);
        assert_eq!(Pointer::new("/~1x").find(document), Some(&b"3"[..]));
    }
}
