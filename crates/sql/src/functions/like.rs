//! `LIKE`, which compares one character at a time.

use std::cell::RefCell;

use tenon_core::Result;
use tenon_core::catalog::{Case, TextType};
use tenon_core::collation::{Collation, Rule};

use super::library::{Library, constant_text};
use crate::expr::Expr;
use crate::kernel::{Kernel, flags};
use crate::types::Type;

enum Token {
    AnyText,
    AnyCharacter,
    Character(char),
}

/// The first of a pattern, and the rest. An escape at the end stands for itself.
fn next_token(pattern: &str, escape: Option<char>) -> Option<(Token, &str)> {
    let mut rest = pattern.chars();
    let token = match rest.next()? {
        own if Some(own) == escape => Token::Character(rest.next().unwrap_or(own)),
        '%' => Token::AnyText,
        '_' => Token::AnyCharacter,
        own => Token::Character(own),
    };
    Some((token, rest.as_str()))
}

/// Only the last `%` is ever tried again, so the time is at most the product of the lengths.
fn matches(mut text: &str, mut pattern: &str, escape: Option<char>, are_equal: impl Fn(char, char) -> bool) -> bool {
    let mut retry = None;
    loop {
        let mut rest = text.chars();
        (text, pattern) = match (next_token(pattern, escape), rest.next()) {
            (Some((Token::AnyText, "")), _) | (None, None) => return true,
            (Some((Token::AnyText, after)), _) => *retry.insert((text, after)),
            (Some((Token::AnyCharacter, after)), Some(_)) => (rest.as_str(), after),
            (Some((Token::Character(wanted), after)), Some(own)) if own == wanted || are_equal(own, wanted) => {
                (rest.as_str(), after)
            }
            _ => {
                let Some((from, after)) = retry.filter(|(from, _)| !from.is_empty()) else { return false };
                *retry.insert((&from[from.ceil_char_boundary(1)..], after))
            }
        };
    }
}

fn weigh_alike(collation: &Collation, pair: [char; 2]) -> bool {
    thread_local!(static KEYS: RefCell<[Vec<u8>; 2]> = RefCell::default());
    KEYS.with_borrow_mut(|keys| {
        for (key, own) in keys.iter_mut().zip(pair) {
            // The digit keeps a space from being taken for padding.
            let mut text = [b'0'; 5];
            let length = own.encode_utf8(&mut text).len();
            key.clear();
            collation.write_key(&text[..=length], key);
        }
        keys[0] == keys[1]
    })
}

impl Library<'_> {
    pub fn like(&self, text: Expr, pattern: Expr, escape: Option<Expr>, ignores_case: bool) -> Result<Expr> {
        let escape = match &escape {
            None => Some('\\'),
            Some(escape) => match Vec::from_iter(constant_text(escape, "the escape")?.chars())[..] {
                [] if !self.is_mysql() => None,
                [one] if !"%_".contains(one) => Some(one),
                _ => {
                    return Err(escape.refusal("the escape must be one character, and no wildcard", "write ESCAPE '!'"));
                }
            },
        };
        let is_caseless = |side: &Expr| side.ty.text().is_some_and(|own| own.kind == TextType::Caseless);
        let ignores_case = ignores_case || is_caseless(&text);
        let mut args = self.as_texts(vec![self.with_padding(text)?, pattern])?;
        let collation = self.equality_of(&args[0])?.filter(|collation| !matches!(collation.rule, Rule::Padded));
        if ignores_case {
            args = args.into_iter().map(|side| self.change_case(Case::Lower, side)).collect::<Result<_>>()?;
        }
        let is_strict = !self.is_mysql();
        let is_cut = move |pattern: &str| {
            is_strict && pattern.chars().rev().take_while(|own| Some(*own) == escape).count() % 2 == 1
        };
        let may_fail = is_strict && args[1].as_text().is_none_or(is_cut);
        let kernel = flags(move |row| {
            let [text, pattern] = [row.text(0)?, row.text(1)?];
            let are_equal = |a, b| collation.as_ref().is_some_and(|collation| weigh_alike(collation, [a, b]));
            // Postgres notices only if it gets that far.
            let reaches_the_end = || {
                matches(
                    text,
                    &format!("{}_%", &pattern[..pattern.floor_char_boundary(pattern.len() - 1)]),
                    escape,
                    are_equal,
                )
            };
            Some(match is_cut(pattern) {
                true if reaches_the_end() => Err("a pattern ends with its escape"),
                true => Ok(false),
                false => Ok(matches(text, pattern, escape, are_equal)),
            })
        });
        Ok(Expr::function("like", Type::Bool, args, Kernel { may_fail, ..kernel }))
    }
}
