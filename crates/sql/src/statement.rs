//! The text of a query, read as far as can be without its tables.

use std::ops::Range;

use sqlparser::ast::{self, Spanned};
use sqlparser::dialect::{MySqlDialect, PostgreSqlDialect};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{self, Location, Token, TokenWithSpan, Tokenizer};
use tenon_core::catalog::Dialect;
use tenon_core::{Error, Name, Result, Span};

const MOST_BYTES: usize = 256 << 10;
const MOST_TOKENS: usize = 20_000;
const MOST_BRACKETS: usize = 32;
pub const MOST_DEPTH: usize = 128;
pub const ONE_ROW_EACH: &str = "each row of a target belongs to one row of the first table. To join to many rows, use a subquery that aggregates them, or has ORDER BY ... LIMIT 1";

/// What people paste from Flink and DuckDB.
const FOREIGN_JOINS: [(&str, &str); 2] = [
    (
        "SYSTEM_TIME",
        "leave out FOR SYSTEM_TIME AS OF. To keep each value as it was joined, add references: {NAME: {follow: TABLE, onChange: ignore}}",
    ),
    (
        "ASOF",
        "write an as-of join as LEFT JOIN LATERAL (SELECT ... WHERE key = ... AND time <= ... ORDER BY time DESC LIMIT 1) r ON true",
    ),
];

/// The parser makes a chain such as `a + b + c` as deep as it is long, and recurses through it to say where it stands.
pub fn with_deep_stack<T>(walk: impl FnOnce() -> T) -> T {
    stacker::grow(MOST_TOKENS * (8 << 10), walk)
}

pub struct Statement {
    pub(crate) query: ast::Query,
    pub(crate) script: Script,
    pub(crate) dialect: Dialect,
    /// Without spacing and comments, and with keywords in capitals.
    pub(crate) words: Vec<String>,
}

/// A text, and where each of its bytes and its end stand in the spec.
pub(crate) struct Script {
    pub text: String,
    places: Vec<usize>,
    /// Where each line starts, in characters, and each character, in bytes.
    lines: Vec<usize>,
    characters: Vec<usize>,
}

impl Script {
    fn new(text: String, places: Vec<usize>) -> Self {
        let breaks = text.chars().enumerate().filter(|(_, own)| *own == '\n').map(|(at, _)| at + 1);
        let characters = text.char_indices().map(|(at, _)| at).chain([text.len()]).collect();
        Self { lines: [0].into_iter().chain(breaks).collect(), characters, text, places }
    }

    fn offset(&self, Location { line, column }: Location) -> Option<usize> {
        let start = self.lines.get((line as usize).checked_sub(1)?)?;
        self.characters.get(start + (column as usize).checked_sub(1)?).copied()
    }

    pub fn bytes(&self, span: tokenizer::Span) -> Range<usize> {
        self.offset(span.start).zip(self.offset(span.end)).map_or(0..self.text.len(), |(start, end)| start..end)
    }

    fn place_of(&self, bytes: Range<usize>) -> Span {
        let start = self.places[bytes.start];
        Span { start, end: if bytes.is_empty() { start } else { self.places[bytes.end - 1] + 1 } }
    }

    pub fn place(&self, span: tokenizer::Span) -> Span {
        self.place_of(self.bytes(span))
    }

    pub fn refusal(&self, at: &impl Spanned, message: impl std::fmt::Display, help: impl std::fmt::Display) -> Error {
        Error::spec(self.place(at.span()), message).with_help(help)
    }

    /// The parser says where only at the end of its message.
    fn syntax_error(&self, message: &str) -> Error {
        let located = message.rsplit_once(" at Line: ").and_then(|(what, place)| {
            let (line, column) = place.split_once(", Column: ")?;
            Some((what, self.offset(Location::new(line.parse().ok()?, column.parse().ok()?))?))
        });
        let (what, at) = located.unwrap_or((message, self.text.trim_end().len()));
        // What it has found may be a secret, from a variable.
        let what = what.split(", found: ").next().unwrap_or(what).replace("Expected: ", "expected ");
        let text = self.text.to_uppercase();
        let foreign = FOREIGN_JOINS.iter().find(|(word, _)| text.contains(word));
        Error::spec(self.place_of(at..at), format!("invalid SQL: {what}"))
            .with_help(foreign.map_or("try the query in the database's own client", |(_, help)| help))
    }

    fn check_limits(&self, tokens: &[TokenWithSpan]) -> Result<()> {
        let mut depth = 0;
        for (count, token) in tokens.iter().filter(|token| !matches!(token.token, Token::Whitespace(_))).enumerate() {
            match token.token {
                Token::LParen | Token::LBracket => depth += 1,
                Token::RParen | Token::RBracket => depth = usize::saturating_sub(depth, 1),
                _ => {}
            }
            if depth > MOST_BRACKETS {
                return Err(self.refusal(
                    token,
                    format!("the query has brackets more than {MOST_BRACKETS} deep"),
                    "simplify it",
                ));
            } else if count >= MOST_TOKENS {
                let help = "put a long list in a reference, and join it";
                return Err(self.refusal(token, "the query has more than 20,000 tokens", help));
            }
        }
        Ok(())
    }
}

impl Statement {
    /// `places` has the offset in the spec of each byte of the text, and of its end.
    pub fn parse(text: String, places: Vec<usize>, dialect: Dialect) -> Result<Self> {
        let script = Script::new(text, places);
        let refusal =
            |message: &str, help: &str| Error::spec(script.place_of(0..script.text.len()), message).with_help(help);
        if script.text.len() > MOST_BYTES {
            return Err(refusal("the query has more than 256 KiB", "put a long list in a reference, and join it"));
        }
        let grammar: &dyn sqlparser::dialect::Dialect =
            if dialect.is_mysql() { &MySqlDialect {} } else { &PostgreSqlDialect {} };
        let tokens = Tokenizer::new(grammar, &script.text).tokenize_with_location();
        let tokens = with_network_operators(tokens.map_err(|error| script.syntax_error(&error.to_string()))?);
        script.check_limits(&tokens)?;
        let words = tokens.iter().filter_map(|token| match &token.token {
            Token::Whitespace(_) | Token::SemiColon => None,
            Token::Word(word) if word.quote_style.is_none() && word.keyword != Keyword::NoKeyword => {
                Some(word.value.to_uppercase())
            }
            _ => Some(script.text[script.bytes(token.span)].to_owned()),
        });
        let words = words.collect();
        let mut parser = Parser::new(grammar).with_recursion_limit(MOST_DEPTH).with_tokens_with_locations(tokens);
        let statements = parser.parse_statements().map_err(|error| match error {
            ParserError::TokenizerError(message) | ParserError::ParserError(message) => script.syntax_error(&message),
            ParserError::RecursionLimitExceeded => {
                refusal(&format!("the query is nested more than {MOST_DEPTH} deep"), "simplify it")
            }
        })?;
        let Ok([ast::Statement::Query(query)]) = <[_; 1]>::try_from(statements) else {
            return Err(refusal("a query is one SELECT", "write SELECT ... FROM ..."));
        };
        Ok(Self { query: *query, script, dialect, words })
    }

    /// The first table in `FROM`.
    pub fn stream(&self) -> Result<Name> {
        with_deep_stack(|| self.first_table())
    }

    fn first_table(&self) -> Result<Name> {
        let mut query = &self.query;
        let mut named = Vec::new();
        loop {
            named.extend(query.with.iter().flat_map(|with| &with.cte_tables));
            query = match &self.select_of(query, false)?.from[0].relation {
                ast::TableFactor::Derived { subquery, .. } => subquery,
                ast::TableFactor::Table { name, .. } => {
                    let name = self.table_name(name);
                    let Some(at) = self.find_named(&named, &name) else { return Ok(name) };
                    &named.split_off(at)[0].query
                }
                other => return Err(self.no_table(other)),
            };
        }
    }

    /// Whether any of its words is this name.
    pub fn mentions(&self, name: &str) -> bool {
        self.words.iter().any(|word| word.trim_matches(['"', '`']).eq_ignore_ascii_case(name))
    }

    /// Postgres folds a name that has no quotes.
    pub(crate) fn name(&self, ident: &ast::Ident) -> Name {
        let folds = ident.quote_style.is_none() && !self.dialect.is_mysql();
        Name {
            value: if folds { ident.value.to_ascii_lowercase() } else { ident.value.clone() },
            span: self.script.place(ident.span),
        }
    }

    pub(crate) fn table_name(&self, name: &ast::ObjectName) -> Name {
        let parts = name.0.iter().filter_map(ast::ObjectNamePart::as_ident).map(|part| self.name(part).value);
        Name { value: Vec::from_iter(parts).join("."), span: self.script.place(name.span()) }
    }

    /// Among the clauses of `WITH` that can be seen.
    pub(crate) fn find_named(&self, named: &[&ast::Cte], name: &Name) -> Option<usize> {
        named.iter().rposition(|cte| self.name(&cte.alias.name) == *name)
    }

    pub(crate) fn no_table(&self, factor: &ast::TableFactor) -> Error {
        self.script.refusal(
            factor,
            "Tenon takes only a table or a subquery here",
            "write the joins one after another, with no brackets",
        )
    }

    /// Refuses all that does more than to filter, join and project, or in a reference's subquery to reduce.
    pub(crate) fn select_of<'q>(&self, query: &'q ast::Query, may_reduce: bool) -> Result<&'q ast::Select> {
        let select = match &*query.body {
            ast::SetExpr::Select(select) => select,
            ast::SetExpr::Query(inner) if inner.with.is_none() => self.select_of(inner, false)?,
            ast::SetExpr::SetOperation { op, right, .. } => {
                return Err(self.script.refusal(
                    &**right,
                    format!("Tenon does not take {op}"),
                    "give each part a target of its own",
                ));
            }
            other => {
                return Err(self.script.refusal(other, "Tenon takes only a plain SELECT", "write SELECT ... FROM ..."));
            }
        };
        let whole = select.select_token.0.span;
        let groups =
            !matches!(&select.group_by, ast::GroupByExpr::Expressions(by, more) if by.is_empty() && more.is_empty());
        let reducing = [
            (
                "DISTINCT",
                matches!(select.distinct, Some(ast::Distinct::Distinct | ast::Distinct::On(_))).then_some(whole),
            ),
            ("GROUP BY", groups.then(|| select.group_by.span())),
            ("HAVING", select.having.as_ref().map(Spanned::span)),
            ("ORDER BY", query.order_by.as_ref().map(Spanned::span)),
            ("LIMIT", query.limit_clause.as_ref().map(Spanned::span)),
            ("FETCH", query.fetch.is_some().then_some(whole)),
        ];
        let others = [
            ("WITH RECURSIVE", query.with.as_ref().filter(|with| with.recursive).map(|with| with.with_token.0.span)),
            ("INTO", select.into.as_ref().map(Spanned::span)),
            ("FOR UPDATE", (!query.locks.is_empty() || query.for_clause.is_some()).then_some(whole)),
            ("a SELECT with no FROM", select.from.is_empty().then_some(whole)),
            ("a SELECT of no columns", select.projection.is_empty().then_some(whole)),
            ("this form of SELECT", has_foreign_clause(select).then_some(whole)),
        ];
        match reducing
            .into_iter()
            .filter(|_| !may_reduce)
            .chain(others)
            .find_map(|(clause, span)| Some((clause, span?)))
        {
            Some((clause, span)) => {
                Err(Error::spec(self.script.place(span), format!("Tenon does not take {clause}"))
                    .with_help(ONE_ROW_EACH))
            }
            None => Ok(select),
        }
    }
}

/// Only the tokenizer for Postgres knows `<<=` and `>>=`.
fn with_network_operators(mut tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    tokens.dedup_by(|next, first| {
        let is_one = next.token == Token::Eq && matches!(first.token, Token::ShiftLeft | Token::ShiftRight);
        if is_one {
            *first = TokenWithSpan::new(
                Token::CustomBinaryOperator(format!("{}=", first.token)),
                first.span.union(&next.span),
            );
        }
        is_one
    });
    tokens
}

/// The parser takes some clauses of other databases in every dialect.
fn has_foreign_clause(select: &ast::Select) -> bool {
    let ast::Select { lateral_views, connect_by, cluster_by, distribute_by, sort_by, .. } = select;
    let lengths = [lateral_views.len(), connect_by.len(), cluster_by.len(), distribute_by.len(), sort_by.len()];
    let is_plainly_grouped = matches!(&select.group_by, ast::GroupByExpr::Expressions(_, more) if more.is_empty());
    lengths != [0; 5]
        || !is_plainly_grouped
        || select.top.is_some()
        || select.qualify.is_some()
        || select.prewhere.is_some()
        || select.exclude.is_some()
}
